//! The router's one question to a model, and the checks on its answer.

use std::fmt::Write;

use llm::{Llm, Question, Role, object};
use policies::phrases;
use protocol::text::{Language, clip, one_line};
use protocol::{Audience, Deliverable, Event, Heard, State, Task};
use serde::Deserialize;
use serde_json::json;

use crate::decide::{Choice, Errand, Options, Row};
use crate::lasting::Known;

/// In one message.
const MOST_REQUESTS: usize = 5;

#[derive(Deserialize)]
pub struct Answer {
    pub action: String,
    pub repo: Option<String>,
    pub task: Option<String>,
    pub text: Option<String>,
    pub when: Option<String>,
    pub zone: Option<String>,
    also: Option<Vec<Answer>>,
}

/// One choice for each request that the message holds; never none.
pub async fn choose(
    llm: &Llm,
    report: &[Heard],
    options: &Options,
    known: &Known,
) -> Result<Vec<Choice>, llm::Error> {
    let (text, (actions, rules)) = (json!({"type": "string"}), actions(&options.errand));
    let action = json!({"type": "string", "enum": actions});
    let mut fields = json!({"action": action, "repo": text, "task": text, "text": text});
    if options.errand == Errand::Request {
        (fields["when"], fields["zone"]) = (text.clone(), text);
        fields["also"] = json!({"type": "array", "items": object(fields.clone())});
    }
    let question = Question {
        role: Role::Router,
        task: None,
        system: &[include_str!("prompt.md"), rules].concat(),
        text: render(report, options, known),
        schema: object(fields),
    };
    llm.judge(question, |answer| check_all(answer, &report[0].event, options, known)).await
}

/// With the words that explain them.
fn actions(errand: &Errand) -> (&'static [&'static str], &'static str) {
    match errand {
        Errand::Request => (
            &[
                "start",
                "attach",
                "stop",
                "leave",
                "status",
                "reply",
                "schedule",
                "schedules",
                "cancel",
                "resume",
                "rule",
                "fact",
                "forget",
            ],
            include_str!("request.md"),
        ),
        Errand::Claim(_) => (&["stop", "leave"], include_str!("claim.md")),
        Errand::Report(_) | Errand::Remark(_) => (&["start", "attach"], include_str!("report.md")),
    }
}

fn render(report: &[Heard], options: &Options, known: &Known) -> String {
    let mut text = format!("Repositories: {}\nTasks:\n", options.repos.join(", "));
    text.extend(options.rows.iter().map(line));
    if options.rows.is_empty() {
        text += "(none)\n";
    }
    text += &known.render(&options.errand);
    let event = &report[0].event;
    let how = if options.errand == Errand::Request { "addressed to Tomte" } else { "overheard" };
    writeln!(text, "\nIn {}, {how}:", json!(one_line(&event.thread, 200))).ok();
    if let Some(opening) = &event.opening {
        writeln!(text, "The thread began: {}", json!(clip(&opening.text, 1500))).ok();
    }
    for Heard { event, .. } in report.iter().take(10) {
        writeln!(text, "{}: {}", one_line(&event.author, 40), json!(clip(&event.text, 3000))).ok();
    }
    text
}

fn line(row: &Row) -> String {
    let from = match (row.same_thread, row.same_place) {
        (true, _) => ", from this thread",
        (_, true) => ", from this chat or repository",
        _ => "",
    };
    let Some(task) = &row.task else {
        return format!("{} a person is fixing it{from}: {}\n", row.id, json!(row.excerpt));
    };
    let state = match (task.state, task.outcome) {
        (State::Ended, Some(outcome)) => format!("ended ({outcome})"),
        (State::Waiting, None) => "waiting, perhaps for an answer".to_owned(),
        (state, _) => state.to_string(),
    };
    let result = task.result.as_ref().map(|result| format!(" {result}")).unwrap_or_default();
    let words = match row.excerpt.starts_with(task.title.trim_end_matches('…')) {
        true => json!(row.excerpt).to_string(),
        false => format!("{}, reported as {}", json!(task.title), json!(row.excerpt)),
    };
    let answers =
        if task.mandate.delivers == Deliverable::Answer { ", may answer but change nothing" } else { "" };
    format!("{} {} {state}{result}{answers}{from}: {words}\n", row.id, task.mandate.repo)
}

fn check_all(
    mut answer: Answer,
    event: &Event,
    options: &Options,
    known: &Known,
) -> Result<Vec<Choice>, String> {
    let also = answer.also.take().filter(|_| options.errand == Errand::Request).unwrap_or_default();
    if also.len() >= MOST_REQUESTS {
        return Err(format!(
            "at most {MOST_REQUESTS} requests are taken from a message: reply, and ask for fewer"
        ));
    }
    let (mut choices, mut named) = (Vec::new(), Vec::new());
    for answer in [answer].into_iter().chain(also) {
        let choice = check(answer, event, options, known)?;
        if choices.contains(&choice) {
            continue;
        }
        if let Choice::Attach(task, _) | Choice::Stop(task) = &choice {
            if named.contains(task) {
                return Err(format!("task {task} cannot be both stopped and added to"));
            }
            named.push(task.clone());
        }
        choices.push(choice);
    }
    Ok(choices)
}

fn check(answer: Answer, event: &Event, options: &Options, known: &Known) -> Result<Choice, String> {
    let request = options.errand == Errand::Request;
    let (repo, id) = (answer.repo.clone().unwrap_or_default(), answer.task.clone().unwrap_or_default());
    let only = options.repos.first().filter(|_| options.repos.len() == 1 && repo.is_empty());
    let listed = options.repos.iter().find(|listed| listed.eq_ignore_ascii_case(&repo)).or(only);
    let repo = listed.ok_or_else(|| format!("no repository {repo:?} is listed"));
    let text = Some(answer.text.as_deref().unwrap_or_default().trim().to_owned())
        .filter(|text| !text.is_empty())
        .ok_or("\"text\" is empty");
    let row = options.rows.iter().find(|row| row.id == id);
    let task = || -> Result<&Task, String> {
        row.and_then(|row| row.task.as_ref()).ok_or_else(|| format!("no task {id:?} is listed"))
    };
    let action = Some(answer.action.as_str()).filter(|action| actions(&options.errand).0.contains(action));
    match action.unwrap_or_default() {
        "start" => {
            Ok(Choice::Start {
                repo: repo?.clone(),
                // For an overheard report the model has seen tasks that its audience may not.
                title: if request { text? } else { event.text.clone() },
            })
        }
        "attach" if row.is_some_and(|row| row.task.is_none()) => Ok(Choice::Claimed(id)),
        "attach" if request && task()?.state == State::Ended => {
            Err(format!("task {id} has ended: give its status, or start a new task"))
        }
        "attach" => Ok(Choice::Attach(task()?.id.clone(), "the router's model found it the same".to_owned())),
        "stop" => Ok(Choice::Stop(task()?.id.clone())),
        "leave" => Ok(Choice::Leave(format!("{} says that a person is fixing it", event.author))),
        "status" => {
            let tasks = if id.is_empty() { &options.open } else { std::slice::from_ref(task()?) };
            Ok(Choice::Reply(phrases::status(Language::of(&event.text), tasks)))
        }
        "reply" => {
            let text = text?;
            let names_private = |repo: &String| {
                let name = repo.rsplit('/').next().unwrap_or(repo).to_lowercase();
                text.to_lowercase().contains(&name) && !event.text.to_lowercase().contains(&name)
            };
            if matches!(event.audience, Audience::Chat(_)) && options.repos.iter().any(names_private) {
                return Err("outsiders read this chat, so name no repository".to_owned());
            }
            Ok(Choice::Reply(clip(&text, 2000).into_owned()))
        }
        "" => Err(format!("the action {:?} is not allowed here", answer.action)),
        _ => known.check(&answer, repo, event, options),
    }
}
