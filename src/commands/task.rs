use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use protocol::text::{clip, one_line};
use protocol::{Finding, Intervention, Proof, Review};
use serde_json::{Value, json};

use super::{listings, print, print_json, text};
use crate::client::Client;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Its state, messages, cost, proof and diff
    Show { id: String },
    /// The file that it delivered; save it with `> FILE`
    Report { id: String },
    /// Every step that it took
    Logs {
        id: String,
        /// Go on printing steps until the task ends
        #[arg(long, short)]
        follow: bool,
    },
    /// End it, and withdraw a change that is not published yet
    Stop { id: String },
    /// Tell it something, from its next step on
    Note {
        id: String,
        #[arg(required = true)]
        text: Vec<String>,
        /// How long the note lasts [default: the whole task]
        #[arg(long)]
        steps: Option<std::num::NonZeroU64>,
    },
    /// Send the signal that its plan waits for; one that comes early is kept
    Signal { id: String, name: String, text: Vec<String> },
    /// Its plan, as a file for plans_dir; save it with `> FILE`
    Plan {
        id: String,
        /// Counted from 1 [default: the latest]
        #[arg(long)]
        revision: Option<i64>,
    },
    /// Put its workspace back as it was at a step, and restart it with what it has learned
    Rollback {
        id: String,
        /// As numbered by `task logs`
        step: u64,
    },
    /// Let a blocked task go on
    Retry { id: String },
    /// Publish the change that it holds
    Approve {
        id: String,
        /// The tree that you read in `task show`; needed once the change has had several versions
        #[arg(long)]
        tree: Option<String>,
    },
}

pub async fn run(client: &Client, command: Command, json: bool) -> Result<()> {
    match command {
        Command::Show { id } => {
            let task = client.get(&["tasks", &id]).await?;
            if json { print_json(&task) } else { show(&task, &client.get(&["tasks", &id, "plan"]).await?) }
        }
        Command::Report { id } => {
            let task = client.get(&["tasks", &id]).await?;
            let report = items(&task["notices"]).filter_map(|notice| notice.get("report")).last();
            let report = report.with_context(|| format!("task {id} has no report"))?;
            print_file(report, json)
        }
        Command::Plan { id, revision } => {
            let plan = client.get(&["tasks", &id, "plan"]).await?;
            let wanted =
                items(&plan["revisions"]).filter(|one| revision.is_none_or(|number| one["number"] == number));
            let which = revision.map(|number| format!(" with a revision {number}")).unwrap_or_default();
            print_file(wanted.last().with_context(|| format!("task {id} has no plan{which}"))?, json)
        }
        Command::Signal { id, name, text } => {
            let signal = json!({"name": name, "text": text.join(" ")});
            client
                .post(&["tasks", &id, "signals"], &[], Some(&signal))
                .await
                .and_then(|_| print("Signalled."))
        }
        Command::Logs { id, follow } => logs(client, &id, follow, json).await,
        Command::Stop { id } => {
            client.post(&["tasks", &id, "stop"], &[], None).await.and_then(|_| print("Stopped."))
        }
        Command::Note { id, text, steps } => {
            let note = json!({"text": text.join(" "), "steps": steps});
            client.post(&["tasks", &id, "notes"], &[], Some(&note)).await.and_then(|_| print("Noted."))
        }
        Command::Rollback { id, step } => {
            client.post(&["tasks", &id, "rollback"], &[], Some(&json!({"step": step}))).await?;
            print("It rolls back before its next step.")
        }
        Command::Retry { id } => {
            client.post(&["tasks", &id, "retry"], &[], None).await.and_then(|_| print("Queued."))
        }
        Command::Approve { id, tree } => client
            .post(&["tasks", &id, "approve"], tree.as_deref().map(|tree| ("tree", tree)).as_slice(), None)
            .await
            .and_then(|_| print("Approved.")),
    }
}

/// Byte for byte, unless a terminal would read it.
fn print_file(file: &Value, json: bool) -> Result<()> {
    if json {
        print_json(file)
    } else if std::io::stdout().is_terminal() {
        print(text(&file["text"]))
    } else {
        Ok(std::io::stdout().write_all(text(&file["text"]).as_bytes())?)
    }
}

async fn logs(client: &Client, id: &str, follow: bool, json: bool) -> Result<()> {
    let (mut shown, mut last_state) = (0, String::new());
    loop {
        // Read before the steps, so that an ended task has none to come.
        let task = client.get(&["tasks", id]).await?;
        for step in client.all(&["tasks", id, "steps"], &[]).await?.iter().skip(shown) {
            if json { print_json(step) } else { log(shown, step) }?;
            shown += 1;
        }
        if !follow {
            return Ok(());
        }
        let state = text(&task["state"]);
        if state != last_state && !["queued", "running"].contains(&state) {
            eprintln!("Task {id}: {}", listings::state(&task));
        }
        if state == "ended" {
            return Ok(());
        }
        last_state = state.to_owned();
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

fn show(task: &Value, plan: &Value) -> Result<()> {
    let (usage, authority) = (&task["usage"], &task["mandate"]["authority"]);
    print(format!("Task {}: {}", text(&task["id"]), text(&task["title"])))?;
    print(format!("state:      {}", listings::state(task)))?;
    for field in ["reason", "result"].into_iter().filter(|field| !text(&task[field]).is_empty()) {
        print(format!("{field}:     {}", text(&task[field])))?;
    }
    print(format!("repository: {}", text(&task["mandate"]["repo"])))?;
    print(format!("allowed by: {} {}", text(&authority["by"]), text(&authority["name"])))?;
    print(format!(
        "model:      {} calls, {} tokens in ({} cached), {} out; cost {}",
        usage["calls"],
        usage["input"],
        usage["cached"],
        usage["output"],
        super::spending::cost(usage)
    ))?;
    if let Some(why) = task["stalled_by"].as_str().filter(|_| task["state"] != "ended") {
        print(format!("waits for:  {why}"))?;
    }
    if let Some(last) = items(&plan["visits"]).last() {
        let path: Vec<_> = items(&plan["visits"]).map(|visit| text(&visit["state"])).collect();
        let lasts = last["deadline"].as_str().filter(|_| last["exit"].is_null() && task["state"] != "ended");
        let until = lasts.map(|deadline| format!(", until {deadline} at most")).unwrap_or_default();
        print(format!("plan:       {}{until}", path.join(" → ")))?;
    }
    for found in serde_json::from_value::<Vec<Intervention>>(task["interventions"].clone())? {
        let Intervention { step, trouble, evidence, remedy } = found;
        print(format!("watchdog:   step {step}, {trouble}, remedy {remedy}: {}", one_line(&evidence, 400)))?;
    }
    for event in items(&task["events"]) {
        print(format!(
            "heard:      {} in {}: {}",
            text(&event["author"]),
            text(&event["thread"]),
            one_line(text(&event["text"]), 200)
        ))?;
    }
    for notice in items(&task["notices"]) {
        let what = notice["text"].as_str().unwrap_or("the change");
        let label = format!("{}:", text(&notice["delivery"]));
        print(
            format!("{label:<11} {} {}", one_line(what, 200), one_line(text(&notice["detail"]), 300))
                .trim_end(),
        )?;
        if let Some(line) = report_line(notice) {
            print(line)?;
        }
        if let Some(Review { number, commit, comments, .. }) =
            serde_json::from_value(notice["review"].clone())?
        {
            print(format!("review:     pull request {number} at {commit}"))?;
            comments.iter().try_for_each(|one| print(format!("            {one}")))?;
        }
    }
    if let Some(Finding { base, patch, reproductions, diagnosis }) =
        serde_json::from_value(task["finding"].clone())?
    {
        print(format!("\nReproduced on {base}, but not fixed.\n\n{diagnosis}\n\n{}", patch.trim_end()))?;
        reproductions
            .iter()
            .try_for_each(|one| print(format!("\n{} fails so:\n{}", one.test, one.failure)))?;
    }
    show_change(task)
}

/// Names the file that comes with a notice, and the way to get it.
pub fn report_line(notice: &Value) -> Option<String> {
    let (name, task) = (text(&notice.get("report")?["name"]), text(&notice["task"]));
    Some(format!("file:       tomte task report {task} > ./{name}"))
}

pub fn show_change(task: &Value) -> Result<()> {
    if let Some(change) = items(&task["notices"]).filter_map(|notice| notice.get("change")).last() {
        items(&change["held_for"]).try_for_each(|reason| print(format!("held for:   {}", text(reason))))?;
        let proof: Proof = serde_json::from_value(change["proof"].clone())?;
        print(format!(
            "\n{}\n\n{}\n\n{proof}tree:          {}\n\n{}",
            text(&change["title"]),
            text(&change["cause"]),
            text(&change["tree"]),
            text(&change["patch"]).trim_end()
        ))?;
    }
    Ok(())
}

fn log(number: usize, step: &Value) -> Result<()> {
    let calls =
        items(&step["calls"]).map(|call| format!("\n{} {}", text(&call["name"]), text(&call["arguments"])));
    let said = format!(
        "{}{}{}{}{}",
        text(&step["state"]),
        text(&step["brief"]),
        text(&step["summary"]),
        text(&step["text"]),
        calls.collect::<String>()
    );
    print(format!(
        "── {number} {} ({} ms)\n{}",
        text(&step["step"]),
        step["took_ms"],
        clip(said.trim(), 4000)
    ))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
