use anyhow::Result;
use protocol::{Approval, Person};
use serde_json::{Value, json};

use super::{print, print_json, text};
use crate::client::Client;
use crate::terminal::pad;

#[derive(clap::Subcommand)]
pub enum Approvals {
    /// Let the action with this hash go ahead
    Approve { hash: String },
    /// Refuse it
    Deny { hash: String },
}

#[derive(clap::Subcommand)]
pub enum People {
    /// Give a person the account that got this code by saying "pair" to Tomte
    Pair { code: String, name: String },
    /// Take a paired account, such as github:ana, from its person
    Unpair { account: String },
}

pub async fn approvals(client: &Client, command: Option<Approvals>, json: bool) -> Result<()> {
    let (hash, verb, done) = match command {
        Some(Approvals::Approve { hash }) => (hash, "approve", "Approved."),
        Some(Approvals::Deny { hash }) => (hash, "deny", "Denied."),
        None => return list(client, "approvals", json, "Nothing waits for approval.", describe).await,
    };
    client.post(&["approvals", &hash, verb], &[], None).await?;
    print(done)
}

pub async fn people(client: &Client, command: Option<People>, json: bool) -> Result<()> {
    let line = |Person { name, approver, accounts }| {
        format!(
            "{}  {:<8}  {}",
            pad(&name, 16),
            if approver { "approver" } else { "member" },
            accounts.join(", ")
        )
    };
    match command {
        Some(People::Pair { code, name }) => {
            let paired =
                client.post(&["people", "pair"], &[], Some(&json!({"code": code, "name": name}))).await?;
            print(format!("{} is now {name}'s.", text(&paired["account"])))
        }
        Some(People::Unpair { account }) => {
            client.post(&["people", "unpair"], &[], Some(&json!({"account": account}))).await?;
            print("Unpaired.")
        }
        None => list(client, "people", json, "Nobody is listed in [[people]].", line).await,
    }
}

fn describe(Approval { hash, task, action, reasons, expires_at }: Approval) -> String {
    let reasons: String = reasons.iter().map(|reason| format!("\n  because: {reason}")).collect();
    let action = action.replace('\n', "\n  | ");
    format!("{hash}  task {task}, until {}{reasons}\n  | {action}", text(&json!(expires_at)))
}

async fn list<T: serde::de::DeserializeOwned>(
    client: &Client,
    name: &str,
    json: bool,
    none: &str,
    line: impl Fn(T) -> String,
) -> Result<()> {
    let items: Vec<Value> = client.all(&[name], &[]).await?;
    if items.is_empty() && !json {
        return print(none);
    }
    items.into_iter().try_for_each(|item| {
        if json { print_json(&item) } else { print(line(serde_json::from_value(item)?)) }
    })
}
