//! Edit a policy, see what would change, and then switch it on.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use policies::folder::{self, Standing};
use policies::replay::Replay;
use policies::{Mode, correction};
use protocol::text::{clip, one_line};
use store::PolicyVersion;

use super::frame::Viewer;
use super::parts::{Search, card, diff, number, segment};
use crate::App;
use crate::editing::{self, Draft, MOST_REPLAYED};
use crate::problem::Problem;

const NEW: &str = "---\nmode: observe\nproof: reproduce\n---\n## When\n\n\n## Do\n\n";
const MOST_SHOWN: usize = 100;
const MOST_VERSIONS: usize = 20;

async fn standing(app: &App) -> anyhow::Result<Vec<Standing>> {
    let Some(dir) = &app.policies_dir else {
        return Ok(app.policies.get().iter().cloned().map(Standing::from).collect());
    };
    let last_good = app.store.read().await?.policy_texts().await?;
    Ok(folder::read(dir)?.iter().map(|file| file.standing(&last_good)).collect())
}

fn fixed(viewer: &Viewer, app: &App) -> Markup {
    let chinese = "内置策略不能编辑：请运行 `tomte init`，或在 tomte.toml 中设置 `policies_dir`。";
    html! { @if app.policies_dir.is_none() { p.banner.plain { (viewer.say(correction::BUILT_IN_IS_FIXED, chinese)) } } }
}

pub async fn list(
    State(app): State<App>,
    viewer: Viewer,
    Query(new): Query<Search>,
) -> Result<Response, Problem> {
    if !new.q.trim().is_empty() {
        return Ok(Redirect::to(&format!("/policies/{}", segment(new.q.trim()))).into_response());
    }
    let (title, all) = (viewer.say("Policies", "策略"), standing(&app).await?);
    let name = viewer.say("A new policy's name", "新策略的名称");
    let content = html! {
        .row.spread {
            h1 { (title) }
            @if viewer.may_act && app.policies_dir.is_some() {
                form.row { input name="q" required placeholder=(name) aria-label=(name); button { (viewer.say("Create", "新建")) } }
            }
        }
        (fixed(&viewer, &app))
        #policies .card data-live {
            @if all.is_empty() { p.empty { (viewer.say("With no policy, Tomte works only when asked.", "没有策略时，Tomte 只在被要求时工作。")) } }
            ul.list {
                @for Standing { name, policy, fault } in &all {
                    li.row {
                        .grow {
                            a.title href={"/policies/" (segment(name))} { (name) }
                            @if let Some(policy) = policy {
                                p.soft { @if let Some(cron) = &policy.schedule { code { (cron) } " " } (one_line(&policy.when, 220)) }
                             }
                            @if let Some(fault) = fault { p.banner.bad.words { (fault) } }
                        }
                        (viewer.mode(policy.as_ref().map_or(Mode::Off, |policy| policy.mode)))
                    }
                }
            }
        }
    };
    Ok(viewer.page(&app, title, content).await?.into_response())
}

pub async fn page(
    State(app): State<App>,
    viewer: Viewer,
    Path(name): Path<String>,
) -> Result<Markup, Problem> {
    let (text, versions) =
        (editing::text_of(&app, &name)?, app.store.read().await?.policy_versions(&name).await?);
    let standing = standing(&app).await?.into_iter().find(|standing| standing.name == name);
    let (policy, fault) = standing.map_or((None, None), |standing| (standing.policy, standing.fault));
    let (page, saves) =
        (format!("/policies/{}", segment(&name)), viewer.may_act && app.policies_dir.is_some());
    let modes = [
        (Mode::Observe, viewer.say("Observe: record verdicts only", "观察：只记录判断")),
        (Mode::Shadow, viewer.say("Shadow: work, and publish on a click", "影子模式：先做，点击后才发布")),
        (Mode::Act, viewer.say("Act: work and publish", "执行：处理并发布")),
        (Mode::Off, viewer.say("Off", "关闭")),
    ];
    let content = html! {
        .stack.tight {
            a.soft href="/policies" { "← " (viewer.say("Policies", "策略")) }
            .row { h1 { (name) } @if let Some(policy) = &policy { (viewer.mode(policy.mode)) } }
        }
        (fixed(&viewer, &app))
        @if let Some(fault) = fault { p.banner.bad.words { (fault) } }
        form.card.pad.stack.tight data-post=[viewer.may_act.then(|| format!("/api/v1{page}"))] {
            input type="hidden" name="revision" value=[text.as_ref().map(protocol::digest)];
            // A parser drops a first line break, so the file's own survives.
            textarea.code name="text" spellcheck="false" readonly[!viewer.may_act] aria-label=(viewer.say("The policy's text", "策略内容")) { "\n" (text.as_deref().unwrap_or(NEW)) }
            @if viewer.may_act {
                .row.spread {
                    button data-post={(page) "/replay"} data-into="replay" { (viewer.say("Replay against last week", "用上周的消息回放")) }
                    @if saves {
                        .row {
                            select name="mode" aria-label=(viewer.say("Mode", "模式")) {
                                option value="" { (viewer.say("Mode as written", "模式以正文为准")) }
                                @for (mode, label) in modes { option value=(mode) { (label) } }
                            }
                            button.primary data-then=(page) { (viewer.say("Save", "保存")) }
                        }
                    }
                }
                p.soft { (viewer.say(
                    format!("A replay puts up to {MOST_REPLAYED} recent events to the filter's model, which costs tokens. It acts on nothing."),
                    format!("回放会把最多 {MOST_REPLAYED} 条近期事件交给筛选模型，会消耗 token，但不会执行任何操作。"),
                )) }
            }
        }
        #replay .stack aria-live="polite" {}
        #history .stack data-live { (history(&viewer, &versions)) }
    };
    viewer.page(&app, &name, content).await
}

fn history(viewer: &Viewer, versions: &[PolicyVersion]) -> Markup {
    let text =
        |index: Option<usize>| index.and_then(|index| versions[index].text.as_deref()).unwrap_or_default();
    let entries = html! {
        ol.list {
            @for (index, version) in versions.iter().enumerate().rev().take(MOST_VERSIONS) {
                @let changes = similar::TextDiff::from_lines(text(index.checked_sub(1)), text(Some(index))).unified_diff().to_string();
                li { details id={"version-" (index)} open[index + 1 == versions.len() && index > 0] {
                    summary { code { (version.version.as_deref().unwrap_or(viewer.say("deleted", "已删除"))) } span.soft { " · " (viewer.ago(version.at)) } }
                    (diff(&changes))
                } }
            }
        }
    };
    html! { @if !versions.is_empty() { (card(viewer.say("History", "历史"), &html! {}, &entries)) } }
}

pub async fn replay(
    State(app): State<App>,
    viewer: Viewer,
    Path(name): Path<String>,
    Json(draft): Json<Draft>,
) -> Result<Markup, Problem> {
    let (Replay { rows, tasks, .. }, tally) = editing::tried(&app, &name, &draft).await?;
    let (changed, read) =
        (rows.iter().filter(|row| row.changed), rows.iter().filter(|row| row.judged).count());
    let (count, tokens, cost) =
        (changed.clone().count(), number(tally.spent.tokens()), viewer.cost(&tally.spent));
    let title = viewer.say(
        format!("{count} of {read} verdicts would change"),
        format!("{read} 个判断中有 {count} 个会改变"),
    );
    let summary = viewer.say(
        format!("Tasks that would start: at most {tasks}. This took {tokens} tokens; cost {cost}."),
        format!("最多会启动 {tasks} 个任务。本次用了 {tokens} token，费用 {cost}。"),
    );
    let content = html! {
        ul.list {
            li.soft { (summary) }
            @for row in changed.take(MOST_SHOWN) {
                li {
                    .row.spread {
                        span.soft { b { (row.author) } " · " (row.source) " " (row.thread) " · " (viewer.ago(row.at)) }
                        span.row { (viewer.verdict(row.earlier_verdict)) "→" (viewer.verdict(row.verdict)) }
                    }
                    p.words { (clip(&row.text, 600)) }
                    p.soft { @if let Some(policy) = &row.policy { (policy) ": " } (row.reason) }
                }
            }
        }
    };
    Ok(card(&title, &html! {}, &content))
}
