//! What Tomte will do, and when.

use axum::extract::State;
use maud::{Markup, html};
use policies::schedule::wording;
use protocol::schedule::{Owner, Scheduled};
use protocol::text::Language;

use super::frame::Viewer;
use super::parts::segment;
use crate::App;
use crate::problem::Problem;

pub async fn page(State(app): State<App>, viewer: Viewer) -> Result<Markup, Problem> {
    let schedules = app.store.read().await?.schedules().await?;
    let title = viewer.say("Schedules", "日程");
    let none = viewer.say(
        "Nothing is scheduled. Tell Tomte “every Monday at nine, …”, or give a policy a schedule.",
        "还没有日程。可以对 Tomte 说“每周一九点……”，或给策略加上 schedule。",
    );
    let content = html! {
        h1 { (title) }
        #schedules .card data-live {
            @if schedules.is_empty() { p.empty { (none) } }
            ul.list { @for scheduled in &schedules { (row(&viewer, scheduled)) } }
        }
    };
    viewer.page(&app, title, content).await
}

fn row(viewer: &Viewer, scheduled: &Scheduled) -> Markup {
    let path = |verb| format!("/api/v1/schedules/{}/{verb}", scheduled.id);
    let standing = wording::standing(viewer.say(Language::English, Language::Chinese), scheduled);
    html! {
        li.row {
            .grow {
                p.title.words { (scheduled.goal) }
                p { @for (index, part) in standing.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
                p.soft {
                    @match &scheduled.owner {
                        Owner::Member { request } => { (request.author) " · " (request.address().thread_key()) }
                        Owner::Policy { name, .. } => { a href={"/policies/" (segment(name))} { (viewer.say("policy ", "策略 ")) (name) } }
                    }
                    @if !scheduled.repo.is_empty() { " · " (scheduled.repo) }
                    @if let Some(task) = &scheduled.task { " · " a href={"/tasks/" (task)} { (viewer.say("latest run", "最近一次")) } }
                }
            }
            @if scheduled.paused.is_some() { (viewer.button(&path("resume"), viewer.say("Resume", "恢复"), true)) }
            @if scheduled.policy().is_none() { (viewer.button(&path("cancel"), viewer.say("Cancel", "取消"), false)) }
        }
    }
}
