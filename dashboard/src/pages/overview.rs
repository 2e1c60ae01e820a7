//! What needs a person, then what Tomte did and what it cost.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::{Query, State};
use maud::{Markup, html};
use protocol::sources::{Health, Healths};
use protocol::text::one_line;
use protocol::{State as TaskState, Verdict};
use serde::Deserialize;
use store::{Db, Funnel};

use super::frame::Viewer;
use super::parts::{bar, card, number};
use super::spending;
use crate::App;
use crate::problem::Problem;

const SPANS: [u16; 3] = [1, 7, 30];
const MOST_SHOWN: usize = 8;

#[derive(Deserialize)]
pub struct Span {
    days: Option<u16>,
}

pub async fn page(
    State(app): State<App>,
    viewer: Viewer,
    Query(Span { days }): Query<Span>,
) -> Result<Markup, Problem> {
    let days = days.filter(|days| SPANS.contains(days)).unwrap_or(7);
    let since = viewer.now - Duration::from_secs(u64::from(days) * 86_400);
    let healths = app.bus.call(&Healths).await.ok();
    let mut db = app.store.read().await?;
    let needs = needs(&viewer, &mut db).await?;
    let (tallies, tasks, paused) = (db.tallies(since).await?, db.funnel(since).await?, db.paused().await?);
    let latest = db.find_tasks("", "", i64::MAX, 6).await?.items;
    let spent = spending::section(&viewer, &app, &mut db, days).await?;
    drop(db);
    let title = viewer.say("Overview", "概览");
    let latest = html! {
        @if latest.is_empty() { p.empty { (viewer.say("No task yet. ", "还没有任务。")) a href="/chat" { (viewer.say("Ask for something.", "提个请求吧。")) } } }
        ul.list { @for task in &latest { (viewer.task_row(task)) } }
    };
    let content = html! {
        #overview .stack data-live {
            .row.spread {
                h1 { (title) }
                .row {
                    nav.tabs aria-label=(viewer.say("Span", "时间范围")) {
                        @for span in SPANS {
                            a href={"?days=" (span)} aria-current=[(span == days).then_some("true")] { (span) (viewer.say(if span == 1 { " day" } else { " days" }, " 天")) }
                        }
                    }
                    @if !paused { (viewer.button("/api/v1/pause", viewer.say("Pause", "暂停"), false)) }
                }
            }
            (needs)
            (funnel(&viewer, &tallies, tasks))
            .split {
                .stack { (spent) (card(viewer.say("Latest tasks", "最近的任务"), &html! { a.soft href="/tasks" { (viewer.say("All tasks", "全部任务")) } }, &latest)) }
                .stack { (quiet(&viewer, &tallies, tasks)) (connectors(&viewer, healths.as_deref())) }
            }
        }
    };
    viewer.page(&app, title, content).await
}

async fn needs(viewer: &Viewer, db: &mut Db) -> anyhow::Result<Markup> {
    let (mut alerts, awaited, mut stuck) =
        (db.alerts().await?, db.awaited().await?, db.stuck_tasks(MOST_SHOWN as i64).await?);
    alerts.retain(|alert| alert.open);
    stuck.retain(|task| awaited.iter().all(|awaited| awaited.approval.task != task.id));
    let count = alerts.len() + awaited.len() + stuck.len();
    if count == 0 {
        return Ok(
            html! { p.banner.good { "✓ " (viewer.say("Nothing needs you.", "没有需要你处理的事。")) } },
        );
    }
    let items = html! {
        ul.list {
            @for alert in &alerts {
                li.row { .grow { p.title { (alert.text) } p.soft { (viewer.ago(alert.since)) } } (viewer.badge(("bad", "Alert", "告警"))) }
            }
            @for awaited in awaited.iter().take(MOST_SHOWN) { (viewer.approval_row(&awaited.approval)) }
            @if awaited.len() > MOST_SHOWN { li { a href="/findings" { "+" (awaited.len() - MOST_SHOWN) (viewer.say(" more to review", " 项待审批")) } } }
            @for task in &stuck {
                li.row {
                    .grow {
                        a.title href={"/tasks/" (task.id)} { (task.title) }
                        p.soft { @if task.state == TaskState::Blocked { (one_line(&task.reason, 200)) } @else { (viewer.say("It waits for an answer.", "正在等待回答。")) } }
                    }
                    (viewer.state(task))
                }
            }
        }
    };
    Ok(card(viewer.say("Needs you", "需要你处理"), &html! { span.badge.warn { (count) } }, &items))
}

fn tally(tallies: &BTreeMap<String, i64>, name: &str) -> u64 {
    tallies.get(name).map_or(0, |count| count.unsigned_abs())
}

fn funnel(viewer: &Viewer, tallies: &BTreeMap<String, i64>, tasks: Funnel) -> Markup {
    let heard = tally(tallies, store::HEARD);
    let stages = [
        ("Heard", "听到", heard, "/events"),
        (
            "Passed the rules",
            "通过规则",
            heard.saturating_sub(tally(tallies, Verdict::Dropped.into())),
            "/events",
        ),
        ("Matched", "命中策略", tally(tallies, store::MATCHED), "/events?show=matched"),
        ("Reproduced", "已复现", tasks.reproduced.unsigned_abs(), "/tasks"),
        ("Proved", "已验证", tasks.proved.unsigned_abs(), "/tasks?show=proved"),
        ("Merged", "已合并", tasks.merged.unsigned_abs(), "/tasks?show=merged"),
    ];
    html! {
        ol.card.funnel aria-label=(viewer.say("Funnel", "漏斗")) {
            @for (index, (english, chinese, count, link)) in stages.into_iter().enumerate() {
                @let before = stages[index.saturating_sub(1)].2;
                li title=[(index > 0).then(|| viewer.say(format!("{count} of {before}"), format!("{before} 个中的 {count} 个")))] {
                    a.title href=(link) { span.soft { (viewer.say(english, chinese)) } span.figure { (number(count)) } }
                    (bar(count, before))
                }
            }
        }
    }
}

fn quiet(viewer: &Viewer, tallies: &BTreeMap<String, i64>, tasks: Funnel) -> Markup {
    let (interruptions, merged) = (tally(tallies, store::INTERRUPTION), tasks.merged);
    let content = html! {
        .pad {
            span.figure { @if merged == 0 { "–" } @else { (format!("{:.1}", interruptions as f64 / merged as f64)) } }
            p.soft { (viewer.say(
                format!("Questions and unasked messages: {interruptions}. Merged pull requests: {merged}."),
                format!("提问和主动发言 {interruptions} 次，合并的 PR {merged} 个。"),
            )) }
        }
    };
    card(viewer.say("Interruptions per accepted result", "每个被采纳结果的打扰次数"), &html! {}, &content)
}

fn connectors(viewer: &Viewer, healths: Option<&[Health]>) -> Markup {
    let content = html! {
        @match healths {
            None => p.empty { (viewer.say("The connectors do not answer.", "连接器没有响应。")) },
            Some([]) => p.empty { (viewer.say("None yet. Add GitHub, Feishu or mail in tomte.toml.", "还没有。请在 tomte.toml 中添加 GitHub、飞书或邮件。")) },
            Some(healths) => ul.list {
                @for Health { source, health, last_event, faults } in healths {
                    li {
                        .row.spread {
                            span.title { (source) }
                            (viewer.badge(match health.as_str() { "ok" => ("good", "Hearing", "正常"), "failing" => ("bad", "Failing", "故障"), _ => ("plain", "Unverified", "未验证") }))
                        }
                        p.soft { @if let Some(at) = last_event { (viewer.say("Last event ", "最近事件：")) (viewer.ago(*at)) } @else { (viewer.say("No event yet", "还没有事件")) } }
                        @for (part, why) in faults { p.soft { (part) ": " (one_line(why, 300)) } }
                    }
                }
            },
        }
    };
    card(viewer.say("Connectors", "连接器"), &html! {}, &content)
}
