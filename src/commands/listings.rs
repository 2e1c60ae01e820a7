use anyhow::Result;
use protocol::text::one_line;
use serde_json::Value;

use super::{print, print_json, text};
use crate::client::Client;
use crate::terminal::{cell, pad};

pub async fn events(client: &Client, json: bool) -> Result<()> {
    let row = |[id, at, thread, author, verdict, text]: [&str; 6]| {
        format!(
            "{}  {:<16}  {}  {}  {verdict:<11}  {}",
            pad(&one_line(id, 500), 24),
            minute(at),
            cell(thread, 20),
            cell(author, 12),
            one_line(text, 60)
        )
    };
    table(client, "events", json, row(["ID", "TIME (UTC)", "THREAD", "AUTHOR", "VERDICT", "TEXT"]), |event| {
        let shown = if event["verdict"] == "dropped" { &event["reason"] } else { &event["text"] };
        row([
            text(&event["id"]),
            text(&event["at"]),
            text(&event["thread"]),
            text(&event["author"]),
            event["verdict"].as_str().unwrap_or("pending"),
            text(shown),
        ])
    })
    .await
}

pub async fn tasks(client: &Client, json: bool) -> Result<()> {
    let row = |[id, at, state, title, result]: [&str; 5]| {
        format!("{id:<10}  {:<16}  {state:<8}  {}  {}", minute(at), cell(title, 50), one_line(result, 80))
    };
    table(client, "tasks", json, row(["ID", "STARTED (UTC)", "STATE", "TITLE", "RESULT"]), |task| {
        let result = task["result"].as_str().unwrap_or(text(&task["reason"]));
        row([text(&task["id"]), text(&task["created_at"]), state(task), text(&task["title"]), result])
    })
    .await
}

pub async fn status(client: &Client, json: bool) -> Result<()> {
    let row = |[source, health, last, faults]: [&str; 4]| {
        format!("{source:<8}  {health:<10}  {:<16}  {faults}", minute(last))
    };
    table(client, "connectors", json, row(["SOURCE", "HEALTH", "LAST EVENT (UTC)", "FAULTS"]), |connector| {
        let faults = connector["faults"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(part, why)| format!("{part}: {}", one_line(text(why), 300)));
        let last = connector["last_event"].as_str().unwrap_or("never");
        row([
            text(&connector["source"]),
            text(&connector["health"]),
            last,
            &faults.collect::<Vec<_>>().join("; "),
        ])
    })
    .await?;
    let failing =
        client.all(&["connectors"], &[]).await?.iter().any(|connector| connector["health"] == "failing");
    let policies = client.all(&["policies"], &[]).await?;
    let broken = policies.iter().filter_map(|policy| Some(one_line(policy["fault"].as_str()?, 500)));
    let alerts = client.all(&["alerts"], &[]).await?;
    let failing = failing.then(|| "a connector is failing".to_owned());
    let faults: Vec<_> = failing.into_iter().chain(alerts.iter().map(alert)).chain(broken).collect();
    super::pause::remind(client).await?;
    anyhow::ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

pub async fn findings(client: &Client, json: bool) -> Result<()> {
    let row = |[task, test, diagnosis]: [&str; 3]| {
        format!("{task:<10}  {}  {}", cell(test, 50), one_line(diagnosis, 80))
    };
    table(client, "findings", json, row(["TASK", "FAILING TEST", "DIAGNOSIS"]), |finding| {
        row([&finding["task"], &finding["reproductions"][0]["test"], &finding["diagnosis"]].map(text))
    })
    .await
}

fn alert(alert: &Value) -> String {
    let recovering = if alert["recovering"] == true { ", recovering" } else { "" };
    format!("alert since {} UTC{recovering}: {}", minute(text(&alert["since"])), text(&alert["text"]))
}

pub fn state(task: &Value) -> &str {
    task["outcome"].as_str().unwrap_or(text(&task["state"]))
}

async fn table(
    client: &Client,
    name: &str,
    json: bool,
    header: String,
    row: impl Fn(&Value) -> String,
) -> Result<()> {
    if json {
        return client.list(&[name], &[], print_json).await;
    }
    let mut header = Some(header);
    client
        .list(&[name], &[], |item| {
            header.take().into_iter().chain([row(item)]).try_for_each(|line| print(line.trim_end()))
        })
        .await?;
    header.map_or(Ok(()), |_| print(format!("No {name} yet.")))
}

pub fn minute(time: &str) -> String {
    time.get(..16)
        .filter(|_| time.ends_with('Z'))
        .map_or_else(|| time.to_owned(), |time| time.replace('T', " "))
}
