//! Posts the sample chat, and reports what the service does about it.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use protocol::text::one_line;
use serde_json::Value;

use crate::client::Client;
use crate::commands::{listings, print, task, text};

pub async fn tell(client: &Client, live: bool) -> Result<()> {
    print("\nIn the team's chat, nobody mentions Tomte:")?;
    for line in include_str!("chat.jsonl").lines() {
        let message: Value = serde_json::from_str(line)?;
        client.post(&["events"], &[], Some(&message)).await?;
        print(format!("  {:>8}: {}", text(&message["author"]), text(&message["text"])))?;
    }
    print("\nMeanwhile, in silence:")?;
    let tasks = watch(client).await?;
    for task in &tasks {
        task::show_change(task)?;
    }
    print("\nAll that Tomte said in the chat:")?;
    let said = client.all(&["notices"], &[("thread", "general")]).await?;
    for notice in &said {
        print(format!("     tomte: {}", text(&notice["text"])))?;
    }
    if said.is_empty() {
        print("  (nothing)")?;
    }
    ensure!(live || said.len() == 1, "the recorded story should end in one proved change");
    Ok(())
}

/// Prints each new development until nothing is left to do, and returns the tasks.
async fn watch(client: &Client) -> Result<Vec<Value>> {
    let mut told = HashSet::new();
    let mut tell = |key: String, line: String| if told.insert(key) { print(line) } else { Ok(()) };
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let events = client.all(&["events"], &[]).await?;
        for event in events.iter().filter(|event| !event["verdict"].is_null()) {
            tell(
                event["seq"].to_string(),
                format!("  {:<10}  {}", text(&event["verdict"]), one_line(text(&event["text"]), 70)),
            )?;
        }
        let mut tasks = Vec::new();
        for listed in client.all(&["tasks"], &[]).await? {
            let id = text(&listed["id"]);
            let task = client.get(&["tasks", id]).await?;
            for (number, step) in client.all(&["tasks", id, "steps"], &[]).await?.iter().enumerate() {
                for (nth, call) in step["calls"].as_array().into_iter().flatten().enumerate() {
                    let arguments: Value = serde_json::from_str(text(&call["arguments"])).unwrap_or_default();
                    let first = arguments
                        .as_object()
                        .and_then(|arguments| arguments.values().next())
                        .map(text)
                        .unwrap_or_default();
                    tell(
                        format!("{id} {number} {nth}"),
                        format!("  {id}  {} {}", text(&call["name"]), one_line(first, 62)),
                    )?;
                }
            }
            if task["state"] == "ended" {
                let why = if task["outcome"] == "failed" { text(&task["reason"]) } else { "" };
                tell(
                    id.to_owned(),
                    format!("  {id}  ended: {} {why}", listings::state(&task)).trim_end().to_owned(),
                )?;
            }
            tasks.push(task);
        }
        let sent = |task: &Value| {
            task["notices"].as_array().into_iter().flatten().all(|notice| notice["delivery"] != "pending")
        };
        let published = |task: &Value| task["outcome"] != "proved" || !task["result"].is_null();
        if events.iter().all(|event| !event["verdict"].is_null())
            && tasks.iter().all(|task| task["state"] == "ended" && sent(task) && published(task))
        {
            return Ok(tasks);
        }
    }
}
