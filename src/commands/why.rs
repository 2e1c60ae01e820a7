//! `tomte why`: an event's fate, and making an example of a wrong one.

use anyhow::{Context, Result, ensure};
use policies::correction;
use protocol::text::list;
use protocol::{Heard, Source};
use serde_json::json;
use store::Db;

use super::{offline, print, print_json};
use crate::config::Config;

#[derive(clap::Args)]
pub struct Args {
    /// Its id or key, as in `tomte events`, or a link to an issue, pull request or comment
    event: String,
    /// The verdict is wrong: add the event to a policy's examples, with the right answer
    #[arg(long)]
    wrong: bool,
    /// The policy that should have matched
    #[arg(long, value_name = "NAME", requires = "wrong")]
    policy: Option<String>,
}

pub async fn run(config: &Config, args: Args, json: bool) -> Result<()> {
    let mut db = offline::record(config).await?.read().await?;
    let heard = find(&mut db, &args.event).await?;
    if args.wrong {
        return correct(config, &heard, args.policy.as_deref(), json);
    }
    let task = match &heard.fate.task {
        Some(id) => db.task(id).await?,
        None => None,
    };
    let sentences = policies::why::explain(&heard, task.as_ref());
    if !json {
        return print(sentences.join("\n"));
    }
    let mut row = json!(heard);
    (row["why"], row["outcome"]) = (json!(sentences), json!(task.and_then(|task| task.outcome)));
    print_json(&row)
}

async fn find(db: &mut Db, name: &str) -> Result<Heard> {
    if let Some(heard) = db.event(name).await? {
        return Ok(heard);
    }
    let ids = [Source::Github, Source::Feishu, Source::Mail, Source::Calendar, Source::Web]
        .map(|source| format!("{source}:{name}"));
    let linked = connectors::github::event_id(name).map(|id| format!("{}:{id}", Source::Github));
    let mut found = Vec::new();
    for key in ids.into_iter().chain(linked) {
        found.extend(db.event(&key).await?);
    }
    let keys: Vec<_> = found.iter().map(|heard| heard.event.key()).collect();
    ensure!(keys.len() < 2, "several sources have this id; give one of {}", list(&keys));
    found.pop().with_context(|| format!("Tomte has heard no event {name:?}; `tomte events` lists them"))
}

fn correct(config: &Config, heard: &Heard, wanted: Option<&str>, json: bool) -> Result<()> {
    let made = correction::add(
        config.policies_dir.as_deref().context(correction::BUILT_IN_IS_FIXED)?,
        heard,
        wanted,
    )?;
    let (path, line) = (made.path.display(), &made.line);
    match made.added {
        _ if json => print_json(&json!(made)),
        true => print(format!(
            "Added to {path}:\n{line}\nReword `When` until `tomte policies test` passes. Whoever can read the file can read these words."
        )),
        false => print(format!("{path} has this example already.")),
    }
}
