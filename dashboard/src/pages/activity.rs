//! What operators did.

use axum::extract::{Query, State};
use maud::{Markup, html};
use percent_encoding::percent_decode_str;

use super::frame::Viewer;
use super::parts::{PAGE, Search};
use crate::App;
use crate::problem::Problem;

/// By the last part of a path.
const DEEDS: [(&str, &str, &str); 13] = [
    ("approve", "Approve", "批准"),
    ("deny", "Reject", "拒绝"),
    ("edit", "Edit the wording", "修改文字"),
    ("notes", "Add a note", "添加指示"),
    ("pause", "Pause", "暂停"),
    ("replay", "Replay a policy", "回放策略"),
    ("resume", "Resume", "恢复"),
    ("retry", "Retry a task", "重试任务"),
    ("rollback", "Roll a task back", "回退任务"),
    ("sign-in-links", "Make a sign-in link", "生成登录链接"),
    ("stop", "Stop a task", "停止任务"),
    ("unpair", "Unpair an account", "解除账号配对"),
    ("wrong", "Mark a verdict wrong", "标记判断有误"),
];

pub async fn page(
    State(app): State<App>,
    viewer: Viewer,
    Query(search): Query<Search>,
) -> Result<Markup, Problem> {
    let actions = app.store.read().await?.actions_before(search.before(), PAGE).await?;
    let (title, next) =
        (viewer.say("Activity", "操作记录"), actions.get(PAGE as usize - 1).map(|last| last.seq));
    let content = html! {
        h1 { (title) }
        #activity .stack data-live {
            .card {
                @if actions.is_empty() { p.empty { (viewer.say("Each stop, approval, note and edit is recorded here.", "每次停止、审批、指示和修改都会记录在这里。")) } }
                ul.list {
                    @for action in &actions {
                        li.row {
                            .grow {
                                (what(&viewer, &action.path))
                                p.soft { (if action.via == "dashboard" { viewer.say("in the dashboard", "通过控制台") } else { viewer.say("with the token", "通过令牌") }) " · " (viewer.ago(action.at)) @if action.request.len() > 2 { " · " (protocol::text::one_line(&action.request, 200)) } }
                            }
                            (viewer.badge(match action.status { Some(..400) => ("good", "Done", "完成"), Some(_) => ("bad", "Refused", "被拒绝"), None => ("plain", "Unfinished", "未完成") }))
                        }
                    }
                }
            }
            (viewer.older(&search, next))
        }
    };
    viewer.page(&app, title, content).await
}

fn what(viewer: &Viewer, path: &str) -> Markup {
    let path = path.split('?').next().unwrap_or_default().trim_start_matches("/api/v1");
    let parts: Vec<_> = path.split('/').skip(1).collect();
    let deed = match parts[..] {
        ["policies", _] => Some(viewer.say("Save a policy", "保存策略")),
        _ => DEEDS.iter().find(|deed| parts.last() == Some(&deed.0)).map(|deed| viewer.say(deed.1, deed.2)),
    };
    html! {
        span.title { (deed.unwrap_or(path)) } " "
        @match parts[..] {
            [kind @ ("tasks" | "policies"), name, ..] => a.soft href={"/" (kind) "/" (name)} { (percent_decode_str(name).decode_utf8_lossy()) },
            ["approvals", hash, ..] => code.soft title=(hash) { (hash.get(..10).unwrap_or(hash)) },
            [_, name, _] => code.soft { (percent_decode_str(name).decode_utf8_lossy()) },
            _ => {},
        }
    }
}
