//! A plan, drawn: its states in one column, with jumps ahead on the right and jumps back on the left.

use std::collections::BTreeMap;

use maud::{Markup, html};
use protocol::plan::{Awaited, Does, End, Exit, Plan, Polled, Revision, State, Visit, When};
use protocol::text::{list, one_line};
use protocol::{Task, Time};
use store::Db;

use super::frame::Viewer;
use super::parts::{card, visible};

const WIDTH: usize = 460;
const LEFT: usize = 70;
const BOX: (usize, usize) = (320, 48);
const ROW: usize = 72;
const LATEST_VISITS: usize = 12;

/// Empty for a task with no plan.
pub async fn section(viewer: &Viewer, db: &mut Db, task: &Task) -> anyhow::Result<Markup> {
    let (visits, revisions) = (db.visits(&task.id).await?, db.plan_revisions(&task.id).await?);
    let Some((latest, earlier)) = revisions.split_last() else { return Ok(html! {}) };
    let is_open = task.state != protocol::State::Ended;
    let named = |revision: &Revision| {
        html! { (viewer.say("Revision ", "版本 ")) (revision.number) " · " (viewer.ago(revision.at)) }
    };
    let content = html! {
        .pad.stack.tight {
            @if !latest.plan.about.is_empty() { p.words { (latest.plan.about) } }
            (drawing(viewer, latest, &visits, true))
            details #plan-text { summary.soft { (viewer.say("As it was written", "原文")) } pre { (visible(&latest.text)) } }
            @for revision in earlier.iter().rev() {
                details id={"revision-" (revision.number)} {
                    summary.soft { (named(revision)) }
                    (drawing(viewer, revision, &visits, false))
                    pre { (visible(&revision.text)) }
                }
            }
        }
        ol.list.path { @for visit in &visits[visits.len().saturating_sub(LATEST_VISITS)..] { (stay(viewer, visit, is_open)) } }
    };
    Ok(card(viewer.say("Plan", "计划"), &html! { span.soft { (named(latest)) } }, &content))
}

fn stay(viewer: &Viewer, visit: &Visit, is_open: bool) -> Markup {
    let word = match visit.exit {
        None if is_open => ("busy", "Now", "当前"),
        None | Some(Exit::Dropped) => ("plain", "Ended here", "到此结束"),
        Some(Exit::Done) => ("good", "Done", "已完成"),
        Some(Exit::Failed) => ("bad", "Failed", "失败"),
        Some(Exit::Expired) => ("warn", "Expired", "已超时"),
        Some(Exit::Heard) => ("plain", "A message came", "收到消息"),
    };
    html! {
        li.row {
            span.grow {
                b { (visit.state) }
                span.soft {
                    " · " (viewer.ago(visit.at))
                    @if visit.rounds > 0 { " · " (viewer.say("looks: ", "查看次数：")) (visit.rounds) }
                    @if let Some(deadline) = visit.deadline.filter(|_| is_open && visit.exit.is_none()) {
                        " · " (viewer.say("until ", "截止 ")) (moment(deadline))
                    }
                }
            }
            (viewer.badge(word))
        }
    }
}

fn moment(time: Time) -> String {
    jiff::Timestamp::from(time).strftime("%Y-%m-%d %H:%M UTC").to_string()
}

fn drawing(
    viewer: &Viewer,
    Revision { number, plan, .. }: &Revision,
    visits: &[Visit],
    latest: bool,
) -> Markup {
    let path: Vec<&str> =
        visits.iter().filter(|visit| visit.revision == *number).map(|visit| visit.state.as_str()).collect();
    let label = format!(
        "{}{}",
        viewer.say("The plan's states. Path taken: ", "计划的各个状态。经过的路径："),
        path.join(", ")
    );
    let height = (plan.states.len() * ROW).saturating_sub(ROW - BOX.1) + 4;
    html! {
        svg.plan role="img" aria-label=(label) viewBox={"0 -2 " (WIDTH) " " (height)} {
            @for ((from, to), taken) in edges(plan, &path) { (arrow(from, to, taken)) }
            @for (row, state) in plan.states.iter().enumerate() {
                @let current = latest && path.last() == Some(&state.name.as_str());
                (node(viewer, state, row, current, path.contains(&state.name.as_str())))
            }
        }
    }
}

/// By row, each with whether it was taken. An end may be reached from anywhere, so the path can add some.
fn edges(plan: &Plan, path: &[&str]) -> BTreeMap<(usize, usize), bool> {
    let row = |name: &str| plan.states.iter().position(|state| state.name == name);
    let written = plan
        .states
        .iter()
        .flat_map(|state| state.next.iter().map(|next| (state.name.as_str(), next.as_str(), false)));
    let taken = path.windows(2).map(|pair| (pair[0], pair[1], true));
    written.chain(taken).filter_map(|(from, to, taken)| Some(((row(from)?, row(to)?), taken))).collect()
}

fn arrow(from: usize, to: usize, taken: bool) -> Markup {
    // An arrow leaves a box in the half nearer its target, so that two at one box do not meet.
    let (upper, lower) = (|row: usize| row * ROW + BOX.1 / 3, |row: usize| row * ROW + BOX.1 * 2 / 3);
    let (reach, right) = ((14 + from.abs_diff(to) * 8).min(LEFT - 4), LEFT + BOX.0);
    let line = if to == from + 1 {
        format!("M{} {}V{}m-4 -6l4 6l4 -6", WIDTH / 2, from * ROW + BOX.1, to * ROW - 1)
    } else if to > from {
        let (x, start, end) = (right + reach, lower(from), upper(to));
        format!("M{right} {start}H{}q6 0 6 6V{}q0 6 -6 6H{}m6 -4l-6 4l6 4", x - 6, end - 6, right + 1)
    } else {
        let (start, end) = if from == to { (lower(from), upper(to)) } else { (upper(from), lower(to)) };
        format!(
            "M{LEFT} {start}H{}q-6 0 -6 -6V{}q0 -6 6 -6H{}m-6 -4l6 4l-6 4",
            LEFT - reach + 6,
            end + 6,
            LEFT - 1
        )
    };
    html! { path.taken[taken] d=(line) {} }
}

fn node(viewer: &Viewer, state: &State, row: usize, current: bool, visited: bool) -> Markup {
    let (kind, detail) = describe(viewer, &state.does);
    let (tone, rounding) = match state.does {
        Does::End(End::Completed) => ("good", BOX.1 / 2),
        Does::End(End::Cancelled) => ("warn", BOX.1 / 2),
        Does::End(End::Failed) => ("bad", BOX.1 / 2),
        _ => ("busy", 8),
    };
    html! {
        g.(tone).visited[visited].current[current] transform={"translate(" (LEFT) " " (row * ROW) ")"} {
            title { (state.name) ": " (visible(&detail)) }
            rect width=(BOX.0) height=(BOX.1) rx=(rounding) {}
            text.name x="16" y="20" { (fit(&state.name, 26)) }
            text.kind x=(BOX.0 - 16) y="20" { (kind) }
            text x="16" y="38" { (fit(&visible(&detail), 44)) }
        }
    }
}

fn describe(viewer: &Viewer, does: &Does) -> (&'static str, String) {
    let up_to =
        |what: &str, within| viewer.say(format!("{what}, up to {within}"), format!("{what}，最多 {within}"));
    match does {
        Does::Agent(instructions) => (viewer.say("agent", "模型"), instructions.clone()),
        Does::Script(command) => (viewer.say("script", "脚本"), command.clone()),
        Does::Poll { of, every, within, .. } => {
            let what = match of {
                Polled::Script(what) | Polled::Thread(what) => what.clone(),
                Polled::Ci(of) => format!("CI {of}"),
            };
            let what = viewer.say(format!("{what}, every {every}"), format!("{what}，每 {every}"));
            (viewer.say("poll", "轮询"), up_to(&what, within))
        }
        Does::Timer(When::After(span)) => (viewer.say("timer", "定时"), span.to_string()),
        Does::Timer(When::At(time)) => (viewer.say("timer", "定时"), moment(*time)),
        Does::Wait { on, within } => {
            let what = match on {
                Awaited::Reply => viewer.say("a reply", "回复").to_owned(),
                Awaited::Signal(name) => format!("{}{name}", viewer.say("signal ", "信号 ")),
                Awaited::Tasks(ids) => {
                    format!(
                        "{}{}",
                        viewer.say("tasks ", "任务 "),
                        list(&ids.iter().map(|id| id.as_str()).collect::<Vec<_>>())
                    )
                }
            };
            (viewer.say("wait", "等待"), up_to(&what, within))
        }
        Does::End(end) => {
            let how = match end {
                End::Completed => viewer.say("completed", "已完成"),
                End::Cancelled => viewer.say("cancelled", "已取消"),
                End::Failed => viewer.say("failed", "失败"),
            };
            (viewer.say("end", "结束"), how.to_owned())
        }
    }
}

/// SVG wraps no text. A character outside ASCII may be twice as wide.
fn fit(text: &str, columns: usize) -> String {
    let mut used = 0;
    let fitting = one_line(text, columns)
        .chars()
        .take_while(|c| {
            used += if c.is_ascii() { 1 } else { 2 };
            used <= columns + 1
        })
        .count();
    one_line(text, fitting.max(1))
}
