use axum::extract::{Query, State};
use maud::{Markup, html};

use super::frame::Viewer;
use super::parts::{PAGE, Search};
use crate::App;
use crate::problem::Problem;

const TABS: [(&str, &str, &str); 6] = [
    ("", "All", "全部"),
    ("open", "Open", "进行中"),
    ("proved", "Proved", "已验证"),
    ("merged", "Merged", "已合并"),
    ("gave_up", "Gave up", "已放弃"),
    ("failed", "Failed", "失败"),
];

pub async fn page(
    State(app): State<App>,
    viewer: Viewer,
    Query(search): Query<Search>,
) -> Result<Markup, Problem> {
    let found =
        app.store.read().await?.find_tasks(&search.show, search.q.trim(), search.before(), PAGE).await?;
    let title = viewer.say("Tasks", "任务");
    let none = match search.is_narrowed() {
        true => viewer.say("No task is like that.", "没有符合条件的任务。"),
        false => viewer.say(
            "A task starts when a member asks for something, or a policy acts on what Tomte hears.",
            "成员提出请求，或策略命中消息时，就会产生任务。",
        ),
    };
    let content = html! {
        h1 { (title) }
        (viewer.search(&search, &TABS))
        #tasks .stack data-live {
            .card { @if found.items.is_empty() { p.empty { (none) } } @else { ul.list { @for task in &found.items { (viewer.task_row(task)) } } } }
            (viewer.older(&search, found.next))
        }
    };
    viewer.page(&app, title, content).await
}
