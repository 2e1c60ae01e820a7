//! One task: its change first, then how it got there.

use axum::extract::{Path, Query, State};
use maud::{Markup, html};
use protocol::text::clip;
use protocol::{
    Approval, Authority, Body, Heard, Intervention, ProofKind, Ruling, State as TaskState, Task, Time,
};
use store::{Outgoing, Spent};

use super::frame::Viewer;
use super::parts::{Search, bar, card, number, outward};
use super::{change, plan, steps};
use crate::App;
use crate::listings::find;
use crate::problem::Problem;

const LONGEST_MESSAGE: usize = 3000;

pub async fn page(
    State(app): State<App>,
    viewer: Viewer,
    Path(id): Path<String>,
    Query(search): Query<Search>,
) -> Result<Markup, Problem> {
    let mut db = app.store.read().await?;
    let task = find(&mut db, &id).await?;
    let (events, notices) = (db.events_of(&task.id).await?, db.notices_of(&task.id).await?);
    let (spent, interventions, rulings) =
        (db.spent_by(&task.id).await?, db.interventions(&task.id).await?, db.rulings(&task.id).await?);
    let change = change::section(&viewer, &mut db, &task, &notices).await?;
    let steps = steps::section(&viewer, &mut db, &task, &search).await?;
    let plan = plan::section(&viewer, &mut db, &task).await?;
    drop(db);
    let content = html! {
        #head .stack.tight data-live { (head(&viewer, &task)) }
        .split {
            .stack {
                (change)
                #plan .slot data-live { (plan) }
                #threads data-live { (threads(&viewer, &events, &notices)) }
                #steps data-live { (steps) }
            }
            .stack {
                #facts .stack data-live { (mandate(&viewer, &task)) (cost(&viewer, &task, &spent)) (oversight(&viewer, &interventions, &rulings)) }
                #note .stack data-live { @if viewer.may_act && task.state != TaskState::Ended { (note(&viewer, &task)) } }
            }
        }
    };
    viewer.page(&app, &task.title, content).await
}

fn head(viewer: &Viewer, task: &Task) -> Markup {
    let api = format!("/api/v1/tasks/{}", task.id);
    let (tone, why) = match (task.state, task.outcome, &task.stalled_by) {
        (TaskState::Queued, _, Some(why)) => ("warn", why.as_str()),
        (TaskState::Blocked, ..) | (_, Some(protocol::Outcome::Failed), _) => ("bad", task.reason.as_str()),
        // Its finding has the same words.
        (_, Some(protocol::Outcome::GaveUp), _) if task.reproduced => ("", ""),
        (TaskState::Ended, Some(protocol::Outcome::GaveUp | protocol::Outcome::Stopped), _) => {
            ("plain", task.reason.as_str())
        }
        _ => ("", ""),
    };
    html! {
        .row.spread {
            h1.grow { (task.title) }
            .row {
                @if task.state == TaskState::Blocked { (viewer.button(&format!("{api}/retry"), viewer.say("Retry", "重试"), true)) }
                @if viewer.may_act && task.state != TaskState::Ended {
                    form data-post={(api) "/stop"} data-confirm=(viewer.say("Stop this task for good?", "确定要停止这个任务吗？")) { button { (viewer.say("Stop", "停止")) } }
                }
            }
        }
        .row {
            (viewer.state(task))
            span.soft { code { (task.id) } " · " (viewer.ago(task.created_at)) @if let Some(result) = &task.result { " · " (outward(result)) } }
        }
        @if !why.is_empty() { p.banner.words.(tone) { (clip(why, LONGEST_MESSAGE)) } }
    }
}

fn threads(viewer: &Viewer, events: &[Heard], notices: &[Outgoing]) -> Markup {
    let heard = events.iter().map(|Heard { event, fate, .. }| {
        (event.at, html! {
            .row.spread { span.soft { b { (event.author) } " · " (event.source) " " (event.thread) " · " (viewer.ago(event.at)) } (viewer.verdict(fate.verdict)) }
            p.words { (clip(&event.text, LONGEST_MESSAGE)) }
            @for file in &event.attachments { p.soft { (viewer.say("Attached: ", "附件：")) (file.name) } }
        })
    });
    let said = notices.iter().filter_map(|Outgoing { notice, delivery, created_at, .. }| {
        let Body::Message { text, link, .. } = &notice.body else { return None };
        let address = &notice.to.address;
        Some((*created_at, html! {
            .row.spread { span.soft { b { "Tomte" } " → " (address.source) " " (address.thread) " · " (viewer.ago(*created_at)) } (viewer.delivery(*delivery)) }
            p.words { (clip(text, LONGEST_MESSAGE)) @if let Some(link) = link { " " (outward(link)) } }
        }))
    });
    let mut all: Vec<(Time, Markup)> = heard.chain(said).collect();
    all.sort_by_key(|(at, _)| *at);
    card(
        viewer.say("Threads", "消息"),
        &html! {},
        &html! { ol.list { @for (_, message) in all { li { (message) } } } },
    )
}

fn mandate(viewer: &Viewer, task: &Task) -> Markup {
    let mandate = &task.mandate;
    let proof = match mandate.proof {
        _ if mandate.delivers == protocol::Deliverable::Answer => {
            viewer.say("It may only answer", "只能回答")
        }
        ProofKind::Reproduce if mandate.is_unprompted() => {
            viewer.say("A new test fails, then passes", "新测试先失败，修复后通过")
        }
        ProofKind::Reproduce | ProofKind::Unproved => viewer.say("As the request needs", "视请求而定"),
        ProofKind::Suite => viewer.say("Nothing regresses", "没有回归"),
        ProofKind::None => viewer.say("None: prose only", "无需验证：仅限文字"),
    };
    let content = html! {
        .pad.stack.tight {
            dl.facts {
                dt { (viewer.say("Authority", "授权")) } dd { (viewer.authority(task)) }
                dt { (viewer.say("Repository", "仓库")) } dd { (mandate.repo) }
                dt { (viewer.say("Proof", "验证")) } dd { (proof) }
                dt { (viewer.say("Publishes", "发布")) } dd { (if mandate.held { viewer.say("After approval", "审批后") } else { viewer.say("By itself", "自动") }) }
            }
            @if let Authority::Policy { instructions, version, .. } = &mandate.authority {
                details #instructions { summary.soft { (viewer.say("Instructions, version ", "指令，版本 ")) (version) } p.words.soft { (instructions) } }
            }
        }
    };
    card(viewer.say("Mandate", "授权范围"), &html! {}, &content)
}

fn cost(viewer: &Viewer, task: &Task, spent: &Spent) -> Markup {
    let content = html! {
        .pad {
            dl.facts {
                dt { (viewer.say("Model calls", "模型调用")) } dd { (spent.calls) }
                dt { (viewer.say("Tokens in", "输入")) } dd { (number(spent.input)) " (" (number(spent.cached)) (viewer.say(" cached)", " 已缓存)")) }
                dt { (viewer.say("Tokens out", "输出")) } dd { (number(spent.output)) }
                dt { (viewer.say("Budget", "预算")) } dd { (number(task.mandate.budget.tokens)) }
            }
            (bar(spent.tokens(), task.mandate.budget.tokens))
        }
    };
    card(viewer.say("Cost", "费用"), &html! { span.soft { (viewer.cost(spent)) } }, &content)
}

fn oversight(
    viewer: &Viewer,
    interventions: &[Intervention],
    rulings: &[(Approval, Option<(Ruling, String)>)],
) -> Markup {
    let found = html! {
        @if interventions.is_empty() { p.pad.soft { (viewer.say("It has found nothing wrong.", "没有发现异常。")) } }
        ul.list {
            @for one in interventions {
                li { .row { (viewer.trouble(one.trouble)) span.soft { "#" (one.step) " · " (viewer.remedy(one.remedy)) } } p.soft { (one.evidence) } }
            }
        }
    };
    let ruled: Vec<_> =
        rulings.iter().filter_map(|(approval, ruling)| Some((approval, ruling.as_ref()?))).collect();
    let decided = html! {
        ul.list {
            @for (approval, (ruling, by)) in &ruled {
                @let word = match ruling { Ruling::Approved => ("good", "Approved", "已批准"), Ruling::Denied => ("bad", "Rejected", "已拒绝"), Ruling::Lapsed => ("plain", "Lapsed", "已失效") };
                li { .row { (viewer.badge(word)) span.soft { (by) } } p.soft { (protocol::text::one_line(&approval.action, 200)) } }
            }
        }
    };
    html! {
        (card(viewer.say("Watchdog", "看门狗"), &html! {}, &found))
        @if !ruled.is_empty() { (card(viewer.say("Decisions", "审批记录"), &html! {}, &decided)) }
    }
}

fn note(viewer: &Viewer, task: &Task) -> Markup {
    let title = viewer.say("Add a note", "添加指示");
    let form = html! {
        form.pad.stack.tight data-post={"/api/v1/tasks/" (task.id) "/notes"} data-done=(viewer.say("It is in force from the next step.", "从下一步起生效。")) {
            textarea name="text" rows="3" required aria-label=(title) placeholder=(viewer.say("Leave the public API as it is.", "不要改动公开接口。")) {}
            .row.spread {
                input type="number" name="steps" min="1" placeholder=(viewer.say("All steps", "一直有效")) aria-label=(viewer.say("For how many steps", "有效步数"));
                button { (viewer.say("Add", "添加")) }
            }
        }
    };
    card(title, &html! {}, &form)
}
