//! The router's one question to a model, and the checks on its answer.

use std::fmt::Write;

use llm::{Llm, Question, Role, object};
use protocol::text::{clip, one_line};
use protocol::{Heard, State, Task};
use serde::Deserialize;
use serde_json::json;

use crate::decide::{Choice, Options};

#[derive(Deserialize)]
struct Answer {
    action: String,
    repo: Option<String>,
    task: Option<String>,
    text: Option<String>,
}

pub async fn choose(llm: &Llm, report: &[Heard], options: &Options) -> Result<Choice, llm::Error> {
    let actions: &[&str] =
        if options.request { &["start", "attach", "stop", "reply"] } else { &["start", "attach"] };
    let text = json!({"type": "string"});
    let schema = object(
        json!({"action": {"type": "string", "enum": actions}, "repo": text, "task": text, "text": text}),
    );
    let question = Question {
        role: Role::Router,
        task: None,
        system: include_str!("prompt.md"),
        text: render(report, options),
        schema,
    };
    llm.judge(question, |answer| check(answer, options)).await
}

fn render(report: &[Heard], options: &Options) -> String {
    let mut text = format!("Repositories: {}\nTasks:\n", options.repos.join(", "));
    for task in &options.tasks {
        let state = task
            .outcome
            .filter(|_| task.state == State::Ended)
            .map_or_else(|| task.state.to_string(), |outcome| format!("ended ({outcome})"));
        let result = task.result.as_ref().map(|result| format!(" {result}")).unwrap_or_default();
        writeln!(text, "{} {} {state}{result}: {}", task.id, task.mandate.repo, json!(task.title)).ok();
    }
    if options.tasks.is_empty() {
        text += "(none)\n";
    }
    let event = &report[0].event;
    let how = if options.request { "addressed to Tomte" } else { "overheard" };
    writeln!(text, "\nIn {}, {how}:", json!(one_line(&event.thread, 200))).ok();
    if let Some(opening) = &event.opening {
        writeln!(text, "The thread began: {}", json!(clip(&opening.text, 1500))).ok();
    }
    if let Some(task) = &options.thread_task {
        writeln!(text, "It follows up on task {task}.").ok();
    }
    for Heard { event, .. } in report.iter().take(10) {
        writeln!(text, "{}: {}", one_line(&event.author, 40), json!(clip(&event.text, 3000))).ok();
    }
    text
}

fn check(answer: Answer, options: &Options) -> Result<Choice, String> {
    let (repo, id) = (answer.repo.unwrap_or_default(), answer.task.unwrap_or_default());
    let text = Some(answer.text.unwrap_or_default().trim().to_owned())
        .filter(|text| !text.is_empty())
        .ok_or("\"text\" is empty");
    let task = || -> Result<&Task, String> {
        options
            .tasks
            .iter()
            .find(|task| task.id.as_str() == id)
            .ok_or_else(|| format!("no task {id:?} is listed"))
    };
    match answer.action.as_str() {
        "start" => {
            let only = options.repos.first().filter(|_| options.repos.len() == 1 && repo.is_empty());
            let known = options.repos.iter().find(|known| known.eq_ignore_ascii_case(&repo)).or(only);
            Ok(Choice::Start {
                repo: known.ok_or_else(|| format!("no repository {repo:?} is listed"))?.clone(),
                title: text?,
            })
        }
        "attach" if options.request && task()?.state == State::Ended => {
            Err(format!("task {id} has ended: reply with its result, or start a new task"))
        }
        "attach" => Ok(Choice::Attach(task()?.id.clone())),
        "stop" if options.request => Ok(Choice::Stop(task()?.id.clone())),
        "reply" if options.request => Ok(Choice::Reply(clip(&text?, 2000).into_owned())),
        other => Err(format!("the action {other:?} is not allowed here")),
    }
}
