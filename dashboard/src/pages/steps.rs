//! A task's journal, and the exact context that its model saw.

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use maud::{Markup, html};
use protocol::Task;
use protocol::context::Context;
use protocol::text::{clip, one_line};
use serde::Deserialize;
use serde_json::Value;
use store::Db;

use super::frame::Viewer;
use super::parts::{PAGE, Search, card};
use crate::App;
use crate::listings::find;
use crate::problem::Problem;

const LONGEST_STEP: usize = 6000;

pub async fn section(viewer: &Viewer, db: &mut Db, task: &Task, search: &Search) -> anyhow::Result<Markup> {
    let steps = db.latest_steps(&task.id, search.before(), PAGE).await?;
    let context = format!("/tasks/{}/context", task.id);
    let content = html! {
        @if steps.is_empty() { p.empty { (viewer.say("No step is on record.", "没有步骤记录。")) } }
        ol.list.steps {
            @for (number, step) in steps.iter().rev() {
                @let (kind, text) = (step["step"].as_str().unwrap_or_default(), text_of(step));
                li { details id={"step-" (number)} {
                    summary {
                        span.soft { (number) }
                        span.badge.(if kind == "reply" { "busy" } else { "plain" }) { (name(viewer, kind)) }
                        code { (one_line(&text, 160)) }
                        span.soft { (format!("{:.1} s", step["took_ms"].as_f64().unwrap_or_default() / 1e3)) }
                    }
                    @if !text.is_empty() { pre { (clip(&text, LONGEST_STEP)) } }
                    @if kind == "reply" { a.soft href={(context) "?step=" (number)} { (viewer.say("What the model saw", "模型看到的内容")) } }
                } }
            }
        }
        @if let Some((first @ 1.., _)) = steps.first() { .pad { (viewer.older(search, Some(*first))) } }
    };
    Ok(card(
        viewer.say("Steps", "步骤"),
        &html! { a.soft href=(context) { (viewer.say("The model's context", "模型的上下文")) } },
        &content,
    ))
}

fn name<'a>(viewer: &Viewer, kind: &'a str) -> &'a str {
    match kind {
        "opening" => viewer.say("brief", "任务说明"),
        "heard" => viewer.say(kind, "消息"),
        "reply" => viewer.say("model", "模型"),
        "result" => viewer.say(kind, "结果"),
        "proved" => viewer.say(kind, "验证"),
        "judged" => viewer.say(kind, "评审"),
        "note" => viewer.say(kind, "指示"),
        "compacted" => viewer.say(kind, "压缩"),
        "awaits" => viewer.say(kind, "待审批"),
        "approved" => viewer.say(kind, "已批准"),
        "installed" => viewer.say(kind, "安装"),
        "moved" => viewer.say("new base", "基线更新"),
        "rested" => viewer.say("handed over", "已交付"),
        "unsaved" => viewer.say("no checkpoint", "未能存档"),
        "blinded" => viewer.say("no pictures", "忽略图片"),
        "planned" => viewer.say("plan", "计划"),
        "entered" => viewer.say("state", "状态"),
        "started" => viewer.say("script", "脚本"),
        "sighted" => viewer.say("first look", "首次查看"),
        "left" => viewer.say("state over", "状态结束"),
        _ => kind,
    }
}

/// The journal is the worker's, so this reads only the fields that the API documents.
fn text_of(step: &Value) -> String {
    let calls = Vec::<llm::ToolCall>::deserialize(&step["calls"]).unwrap_or_default();
    let proof = protocol::Proof::deserialize(&step["proof"]).ok().map(|proof| proof.to_string());
    let texts = ["brief", "text", "summary", "question", "state"]
        .into_iter()
        .filter_map(|field| step[field].as_str())
        .map(str::to_owned);
    let answer = step.get("answer").filter(|answer| !answer.is_null()).map(Value::to_string);
    texts
        .chain(calls.iter().map(llm::ToolCall::plain))
        .chain(proof)
        .chain(answer)
        .collect::<Vec<_>>()
        .join("\n")
        .trim()
        .to_owned()
}

#[derive(Deserialize)]
pub struct At {
    step: Option<usize>,
}

pub async fn context(
    State(app): State<App>,
    viewer: Viewer,
    Path(id): Path<String>,
    Query(At { step }): Query<At>,
) -> Result<Markup, Problem> {
    let task = find(&mut app.store.read().await?, &id).await?;
    let turns = app.bus.call(&Context { task: task.id.clone(), step }).await;
    let turns = turns.map_err(|why| Problem::new(StatusCode::SERVICE_UNAVAILABLE, why.to_string()))?;
    let title = match step {
        Some(step) => {
            viewer.say(format!("What the model saw at step {step}"), format!("模型在第 {step} 步看到的内容"))
        }
        None => viewer.say("The model's context", "模型的上下文").to_owned(),
    };
    let content = html! {
        .stack.tight { a.soft href={"/tasks/" (task.id)} { "← " (task.title) } h1 { (title) } }
        .card {
            @if turns.is_empty() { p.empty { (viewer.say("No step is on record.", "没有步骤记录。")) } }
            ol.list.steps { @for turn in &turns { li { details open[turn.role != "tools"] { summary { span.badge.plain { (turn.role) } } pre { (turn.text) } } } } }
        }
    };
    viewer.page(&app, &title, content).await
}
