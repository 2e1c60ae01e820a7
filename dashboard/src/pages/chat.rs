//! One chat with Tomte. The router finds the task that a message is for, so there is nothing to manage.

use axum::extract::State;
use maud::{Markup, html};
use protocol::{Body, Heard, Time};
use serde_json::json;
use store::Outgoing;

use super::frame::Viewer;
use super::parts::outward;
use crate::App;
use crate::problem::Problem;

const THREAD: &str = "dashboard";
const SHOWN: i64 = 50;

fn envelope(reply_to: Option<&str>) -> String {
    json!({"thread": THREAD, "author": "operator", "addressed": true, "reply_to": reply_to}).to_string()
}

pub async fn page(State(app): State<App>, viewer: Viewer) -> Result<Markup, Problem> {
    let (mut said, answers) = app.store.read().await?.chat(THREAD, SHOWN).await?;
    // A message that became several tasks is stored once for each.
    said.sort_by(|a, b| a.event.id.cmp(&b.event.id));
    said.dedup_by(|a, b| a.event.id == b.event.id);
    let latest = said.iter().map(|heard| heard.event.at).max();
    let answers = answers
        .iter()
        .map(|answer| (answer.created_at, self::answer(&viewer, answer, Some(answer.created_at) > latest)));
    let mut all: Vec<(Time, Markup)> =
        said.iter().map(|heard| (heard.event.at, own(&viewer, heard))).chain(answers.rev()).collect();
    all.sort_by_key(|(at, _)| *at);
    let (title, prompt) = (
        viewer.say("Chat", "对话"),
        viewer.say("Ask for a fix, an answer or the state of things", "提出修复请求、问题，或询问进展"),
    );
    let content = html! {
        h1 { (title) }
        ol #chat .chat data-live data-follow {
            @if all.is_empty() {
                li.empty { (viewer.say("Say what you need, such as “export crashes on an empty cart” or “what are you working on?”", "直接说你的需求，比如“购物车为空时导出会崩溃”或“你在忙什么？”")) }
            }
            @for (_, message) in all { (message) }
        }
        @if viewer.may_act {
            form.row.composer data-post="/api/v1/events" data-with=(envelope(None)) {
                textarea name="text" rows="2" required autofocus data-enter-sends aria-label=(prompt) placeholder=(prompt) {}
                button.primary { (viewer.say("Send", "发送")) }
            }
        }
    };
    viewer.page(&app, title, content).await
}

fn own(viewer: &Viewer, Heard { event, fate, .. }: &Heard) -> Markup {
    html! { li.own { p.words { (event.text) } p.soft { (viewer.ago(event.at)) @if fate.verdict.is_none() { " · " (viewer.say("being read", "正在阅读")) } } } }
}

/// `open` if nothing has been said since.
fn answer(viewer: &Viewer, Outgoing { notice, created_at, .. }: &Outgoing, open: bool) -> Markup {
    let Body::Message { text, link, options } = &notice.body else { return html! {} };
    // An approval is decided on its task's page, beside what it allows.
    let is_order = |option: &&String| {
        policies::orders::Order::of(&protocol::Event { text: (*option).clone(), ..Default::default() }, false)
            .is_some()
    };
    html! {
        li.stack.tight {
            p.words { (text) @if let Some(link) = link { "\n" (outward(link)) } }
            @if open && viewer.may_act && !options.is_empty() {
                form.row data-post="/api/v1/events" data-with=(envelope(Some(&notice.id))) {
                    @for option in options.iter().filter(|option| !is_order(option)) { button name="text" value=(option) { (option) } }
                }
            }
            p.soft { (viewer.ago(*created_at)) @if let Some(task) = &notice.task { " · " a href={"/tasks/" (task)} { (viewer.say("Open the task", "查看任务")) } } }
        }
    }
}
