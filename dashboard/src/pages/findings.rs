//! What Tomte found and has told nobody.

use axum::extract::{Query, State};
use maud::{Markup, html};
use protocol::text::one_line;

use super::frame::Viewer;
use super::parts::{PAGE, Search, card};
use crate::App;
use crate::problem::Problem;

const MOST_WAITING: usize = 200;

pub async fn page(
    State(app): State<App>,
    viewer: Viewer,
    Query(search): Query<Search>,
) -> Result<Markup, Problem> {
    let mut db = app.store.read().await?;
    let (awaited, found) = (db.awaited().await?, db.latest_findings(search.before(), PAGE).await?);
    drop(db);
    let waiting = html! {
        @if awaited.is_empty() { p.empty { (viewer.say("A policy in shadow mode leaves its work here, for you to publish with a click.", "影子模式的策略会把成果放在这里，由你点击发布。")) } }
        ul.list { @for awaited in awaited.iter().take(MOST_WAITING) { (viewer.approval_row(&awaited.approval)) } }
    };
    let unfixed = html! {
        @if found.items.is_empty() { p.empty { (viewer.say("A bug that Tomte reproduces but cannot fix keeps its failing test and diagnosis here.", "已复现但没能修复的问题，会把失败的测试和诊断留在这里。")) } }
        ul.list {
            @for (task, title, finding) in &found.items {
                li {
                    a.title href={"/tasks/" (task)} { (title) }
                    p { (one_line(&finding.diagnosis, 300)) }
                    @for one in finding.reproductions.iter().take(1) { p.soft { code { (one.test) } } }
                }
            }
        }
    };
    let title = viewer.say("Findings", "发现");
    let content = html! {
        h1 { (title) }
        #findings .stack data-live {
            (card(viewer.say("Waiting for approval", "等待审批"), &html! { span.soft { (awaited.len()) } }, &waiting))
            (card(viewer.say("Reproduced, not fixed", "已复现，未修复"), &html! {}, &unfixed))
            (viewer.older(&search, found.next))
        }
    };
    viewer.page(&app, title, content).await
}
