//! What operators did.

use axum::extract::{Query, State};
use maud::{Markup, html};

use super::frame::Viewer;
use super::parts::{PAGE, Search};
use crate::App;
use crate::problem::Problem;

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
                                code.title { (action.path.trim_start_matches("/api/v1")) }
                                p.soft { (action.via) " · " (viewer.ago(action.at)) @if action.request.len() > 2 { " · " (protocol::text::one_line(&action.request, 200)) } }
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
