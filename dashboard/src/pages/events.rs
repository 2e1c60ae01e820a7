//! What Tomte heard, and what it chose to do or not to do.

use axum::extract::{Query, State};
use maud::{Markup, html};
use policies::{Policy, correction};
use protocol::text::clip;
use protocol::{Heard, Stage};

use super::frame::Viewer;
use super::parts::{PAGE, Search, segment};
use crate::App;
use crate::problem::Problem;

const TABS: [(&str, &str, &str); 5] = [
    ("", "All", "全部"),
    ("matched", "Matched", "命中"),
    ("ignored", "Ignored", "已忽略"),
    ("refused", "Refused", "已拒绝"),
    ("dropped", "Dropped", "被丢弃"),
];

pub async fn page(
    State(app): State<App>,
    viewer: Viewer,
    Query(search): Query<Search>,
) -> Result<Markup, Problem> {
    let found =
        app.store.read().await?.find_events(&search.show, search.q.trim(), search.before(), PAGE).await?;
    let (title, policies) = (viewer.say("Events", "事件"), app.policies.get());
    let none = match (search.is_narrowed(), found.next) {
        (_, Some(_)) => viewer.say("None among these 20,000 events.", "这 20,000 条事件中没有符合条件的。"),
        (true, None) => viewer.say("No event is like that.", "没有符合条件的事件。"),
        (false, None) => viewer.say(
            "Tomte has heard nothing yet. Each message will show here, with what became of it.",
            "Tomte 还没有听到任何消息。每条消息及其处理结果都会显示在这里。",
        ),
    };
    let content = html! {
        h1 { (title) }
        (viewer.search(&search, &TABS))
        #events .stack data-live {
            .card { @if found.items.is_empty() { p.empty { (none) } } @else { ul.list { @for heard in &found.items { (row(&viewer, heard, &policies)) } } } }
            (viewer.older(&search, found.next))
        }
    };
    viewer.page(&app, title, content).await
}

fn row(viewer: &Viewer, heard: &Heard, policies: &[Policy]) -> Markup {
    let Heard { event, fate, seq, .. } = heard;
    let settled = matches!(fate.stage, Stage::Worker | Stage::Done);
    html! {
        li id={"event-" (seq)} {
            .row.spread {
                span.soft.grow { b { (event.author) } @if !event.author.is_empty() { " · " } (event.source) " " (event.thread) " · " (viewer.ago(event.at)) }
                (viewer.verdict(fate.verdict.filter(|_| settled)))
            }
            p.words { (clip(&event.text, 600)) }
            details id={"why-" (seq)} {
                summary.soft {
                    @if let Some(policy) = &fate.policy { (policy) ": " }
                    @if fate.reason.is_empty() { (viewer.say("Why?", "原因")) } @else { (clip(&fate.reason, 300)) }
                }
                // Its first sentence would repeat the message.
                p.soft { (policies::why::explain(heard, None)[usize::from(!event.text.is_empty())..].join(" ")) }
                .row {
                    @if let Some(task) = &fate.task { a.button href={"/tasks/" (task)} { (viewer.say("Open its task", "查看任务")) } }
                    @if viewer.may_act && correction::applies(fate) { (wrong(viewer, heard, policies)) }
                }
            }
        }
    }
}

fn wrong(viewer: &Viewer, heard: &Heard, policies: &[Policy]) -> Markup {
    let done = viewer.say("It is now one of the policy's examples.", "已加入该策略的示例。");
    html! {
        form.row data-post={"/api/v1/events/" (segment(&heard.event.key())) "/wrong"} data-done=(done) {
            @if heard.fate.policy.is_some() {
                button { (viewer.say("Wrong: it should not match", "判断有误：不应命中")) }
            } @else {
                button { (viewer.say("Wrong: it should match", "判断有误：应命中")) }
                select name="policy" aria-label=(viewer.say("Policy", "策略")) { @for policy in policies { option { (policy.name) } } }
            }
        }
    }
}
