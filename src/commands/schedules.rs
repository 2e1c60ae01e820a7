//! `tomte schedules`.

use anyhow::Result;
use protocol::text::one_line;
use serde_json::Value;

use super::{print, print_json, text};
use crate::client::Client;
use crate::config::Config;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// End a schedule that a member asked for
    Cancel { id: String },
    /// Let a paused schedule run again
    Resume { id: String },
}

pub async fn run(config: &Config, args: Args, json: bool) -> Result<()> {
    let client = Client::of(config)?;
    let schedules = match args.command {
        Some(Command::Cancel { id }) => {
            client.post(&["schedules", &id, "cancel"], &[], None).await?;
            return print("Cancelled.");
        }
        Some(Command::Resume { id }) => vec![client.post(&["schedules", &id, "resume"], &[], None).await?],
        None => client.all(&["schedules"], &[]).await?,
    };
    if schedules.is_empty() && !json {
        return print("Nothing is scheduled.");
    }
    schedules
        .iter()
        .try_for_each(|schedule| if json { print_json(schedule) } else { print(describe(schedule)) })
}

fn describe(schedule: &Value) -> String {
    let [id, standing, goal, member, thread] =
        ["id", "standing", "goal", "member", "thread"].map(|field| text(&schedule[field]));
    let owner =
        schedule["policy"].as_str().map_or(format!("{member} in {thread}"), |name| format!("policy {name}"));
    format!("{id}  {standing}\n          {}: {}", one_line(&owner, 100), one_line(goal, 100))
}
