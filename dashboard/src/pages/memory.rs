//! What Tomte remembers, for the operator to search, correct and carry away.

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use protocol::memory::{Kind, Memory, Priority};
use protocol::text::clip;
use store::Store;

use super::frame::Viewer;
use super::parts::{PAGE, Search, segment, visible};
use crate::App;
use crate::problem::Problem;

const TABS: [(&str, &str, &str); 5] = [
    ("", "All", "全部"),
    ("instruction", "Instructions", "长期指令"),
    ("fact", "Facts", "事实"),
    ("observation", "Observations", "观察"),
    ("message", "Imported", "导入的消息"),
];
/// Of a search's matches, from which a tab takes its kind.
const MOST_MATCHES: usize = 1000;
const LONGEST_SHOWN: usize = 2000;
const ROWS_AT_ONCE: i64 = 1000;

pub async fn page(
    State(app): State<App>,
    viewer: Viewer,
    Query(search): Query<Search>,
) -> Result<Response, Problem> {
    if search.show == "export" {
        return Ok(export(app.store.clone()));
    }
    let (memories, next) = find(&app, &search).await?;
    let title = viewer.say("Memory", "记忆");
    let none = if search.is_narrowed() {
        viewer.say("No memory is like that.", "没有符合条件的记忆。")
    } else {
        viewer.say(
            "Tomte remembers nothing yet. What its tasks learn and members tell it will show here.",
            "Tomte 还没有任何记忆。任务学到的内容和成员的嘱咐都会显示在这里。",
        )
    };
    let content = html! {
        .row.spread { h1 { (title) } a.button href="/memory?show=export" download { (viewer.say("Export", "导出")) } }
        @if viewer.may_act { (additions(&viewer, &app.repos)) }
        (viewer.search(&search, &TABS))
        // A live region is asked for again and again, which for a search may cost an embedding each time.
        #memories .stack data-live[search.q.is_empty()] {
            .card {
                @if memories.is_empty() { p.empty { (none) } }
                ul.list { @for memory in &memories { (row(&viewer, memory, &app.repos, &search)) } }
            }
            (viewer.older(&search, next))
        }
    };
    Ok(viewer.page(&app, title, content).await?.into_response())
}

async fn find(app: &App, search: &Search) -> anyhow::Result<(Vec<Memory>, Option<i64>)> {
    let kind: Option<Kind> = search.show.parse().ok();
    if !search.q.trim().is_empty() {
        let found =
            app.memories.search(&search.q, None, kind.map_or(PAGE as usize, |_| MOST_MATCHES)).await?;
        let of_kind = found.into_iter().filter(|memory| kind.is_none_or(|kind| memory.kind == kind));
        return Ok((of_kind.take(PAGE as usize).collect(), None));
    }
    let page = app.store.read().await?.latest_memories(kind, search.before(), PAGE).await?;
    let next = page.last().map(|kept| kept.seq).filter(|_| page.len() as i64 == PAGE);
    Ok((page.into_iter().map(|kept| kept.memory).collect(), next))
}

fn export(store: Store) -> Response {
    let parts = futures::stream::try_unfold((store, 0), |(store, after)| async move {
        let page = store.read().await?.memories(after, ROWS_AT_ONCE).await?;
        let lines: String = page.iter().map(|kept| format!("{}\n", serde_json::json!(kept.memory))).collect();
        anyhow::Ok(page.last().map(|last| (lines, (store, last.seq))))
    });
    let headers = [
        (CONTENT_TYPE, "application/x-ndjson"),
        (CONTENT_DISPOSITION, "attachment; filename=\"memory.jsonl\""),
    ];
    (headers, Body::from_stream(parts)).into_response()
}

fn additions(viewer: &Viewer, repos: &[String]) -> Markup {
    let (text, lines) = (viewer.say("What to remember", "要记住的内容"), viewer.say("Event lines", "事件行"));
    html! {
        .card { ul.list {
            li { details #add {
                summary { (viewer.say("Add a memory", "添加记忆")) }
                form.stack.tight data-post="/api/v1/memory" data-then="/memory" {
                    textarea name="text" required placeholder=(text) aria-label=(text) {}
                    .row { (choices(viewer, None, repos)) button.primary { (viewer.say("Add", "添加")) } }
                }
            } }
            li { details #import {
                summary { (viewer.say("Import", "导入")) }
                form.stack.tight data-post="/api/v1/memory/import" data-then="/memory" {
                    p.soft { (viewer.say(
                        "Event lines or an export, up to 1 MiB. For more, run `tomte memory import`.",
                        "事件行或导出的文件，最大 1 MiB。更大的文件请运行 `tomte memory import`。",
                    )) }
                    input type="file" aria-label=(viewer.say("File", "文件"));
                    textarea name="lines" required spellcheck="false" placeholder=(lines) aria-label=(lines) {}
                    .row { button.primary { (viewer.say("Import", "导入")) } }
                }
            } }
        } }
    }
}

fn row(viewer: &Viewer, memory: &Memory, repos: &[String], search: &Search) -> Markup {
    html! {
        li {
            .row.spread {
                span.soft.grow {
                    b { (memory.author) } " · " (memory.source) " " (memory.thread) " · " (viewer.ago(memory.at))
                    " · " (memory.audience_names()) @if let Some(repo) = &memory.repo { " · " (repo) }
                }
                span.row {
                    @if memory.stranger { (viewer.badge(("warn", "A stranger's: not recalled", "来自外部人员：不会被引用"))) }
                    @if memory.replaced_by.is_some() { (viewer.badge(("plain", "Replaced", "已被取代"))) }
                    (viewer.badge(kind(memory.kind)))
                }
            }
            p.words { (visible(&clip(&memory.text, LONGEST_SHOWN))) }
            details id={"memory-" (protocol::digest(memory.key()))} {
                summary.soft { (memory.id) }
                @if let Some(task) = &memory.task { p { a href={"/tasks/" (task)} { (viewer.say("Open its task", "查看任务")) } } }
                @if viewer.may_act { (changes(viewer, memory, repos, search)) }
            }
        }
    }
}

fn changes(viewer: &Viewer, memory: &Memory, repos: &[String], search: &Search) -> Markup {
    let path = format!("/api/v1/memory/{}", segment(&memory.key()));
    let again = (!search.q.is_empty())
        .then(|| format!("/memory?show={}&q={}", segment(&search.show), segment(&search.q)));
    let sure = viewer.say("Forget it for good?", "确定永久忘记？");
    html! {
        form.stack.tight data-post=(path) data-then=[again] data-done=(viewer.say("Done.", "已完成。")) {
            @let editable = memory.replaced_by.is_none();
            // A parser drops a first line break, so the text's own survives.
            @if editable { textarea name="text" aria-label=(viewer.say("Its text", "内容")) { "\n" (memory.text) } }
            .row {
                @if editable { (choices(viewer, Some(memory), repos)) button.primary { (viewer.say("Save", "保存")) } }
                button data-post={(path) "/forget"} data-confirm=(sure) { (viewer.say("Forget", "忘记")) }
            }
        }
    }
}

/// Each list begins with what holds now, as an empty value, which changes nothing.
fn choices(viewer: &Viewer, memory: Option<&Memory>, repos: &[String]) -> Markup {
    let said = |(_, english, chinese): (&str, &'static str, &'static str)| viewer.say(english, chinese);
    let (now, every) =
        (memory.map_or(Kind::Fact, |memory| memory.kind), viewer.say("Every repository", "所有仓库"));
    let repo = memory.and_then(|memory| memory.repo.as_ref());
    let rank = memory.map(|memory| memory.priority);
    let audiences = memory.map_or_else(|| "team".to_owned(), Memory::audience_names);
    html! {
        select name="kind" aria-label=(viewer.say("Kind", "类型")) {
            option value="" { (said(kind(now))) }
            @for other in [Kind::Fact, Kind::Instruction] {
                @if now != other && now != Kind::Message { option value=(other) { (said(kind(other))) } }
            }
        }
        select name="audience" aria-label=(viewer.say("Audience", "可见范围")) {
            option value="" { (audiences) }
            @for other in ["team", "public"] { @if audiences != other { option { (other) } } }
        }
        select name="repo" aria-label=(viewer.say("Repository", "仓库")) {
            option value="" { (repo.map_or(every, String::as_str)) }
            @if repo.is_some() { option value="*" { (every) } }
            @for other in repos { @if repo != Some(other) { option { (other) } } }
        }
        select name="priority" aria-label=(viewer.say("Priority", "优先级")) {
            option value="" { (rank.map_or(viewer.say("Usual priority", "默认优先级"), |rank| priority(viewer, rank))) }
            @for other in [Priority::High, Priority::Normal, Priority::Low] {
                @if rank != Some(other) { option value=(other) { (priority(viewer, other)) } }
            }
        }
    }
}

fn kind(kind: Kind) -> (&'static str, &'static str, &'static str) {
    match kind {
        Kind::Instruction => ("good", "Instruction", "长期指令"),
        Kind::Fact => ("busy", "Fact", "事实"),
        Kind::Observation => ("plain", "Observation", "观察"),
        Kind::Message => ("plain", "Imported", "导入的消息"),
    }
}

fn priority(viewer: &Viewer, priority: Priority) -> &'static str {
    match priority {
        Priority::High => viewer.say("High priority", "高优先级"),
        Priority::Normal => viewer.say("Normal priority", "普通优先级"),
        Priority::Low => viewer.say("Low priority", "低优先级"),
    }
}
