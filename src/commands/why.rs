//! `tomte why`: an event's fate, and making an example of a wrong one.

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use policies::{examples, folder};
use protocol::text::{clip, list};
use protocol::{Heard, Source, Verdict};
use serde_json::json;
use store::Db;

use super::policies::{named, on_disk};
use super::{offline, print, print_json};
use crate::config::Config;

const LONGEST_EXAMPLE: usize = 4000;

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
    let ids =
        [Source::Github, Source::Feishu, Source::Mail, Source::Web].map(|source| format!("{source}:{name}"));
    let linked = connectors::github::event_id(name).map(|id| format!("{}:{id}", Source::Github));
    let mut found = Vec::new();
    for key in ids.into_iter().chain(linked) {
        found.extend(db.event(&key).await?);
    }
    let keys: Vec<_> = found.iter().map(|heard| heard.event.key()).collect();
    ensure!(keys.len() < 2, "several sources have this id; give one of {}", list(&keys));
    found.pop().with_context(|| format!("Tomte has heard no event {name:?}; `tomte events` lists them"))
}

fn correct(
    config: &Config,
    Heard { event, fate, .. }: &Heard,
    wanted: Option<&str>,
    json: bool,
) -> Result<()> {
    let dir = config.policies_dir.as_deref().context(
        "the built-in policies cannot be edited: save the policy as policies/NAME.md, and set `policies_dir = \"policies\"` in tomte.toml",
    )?;
    match fate.verdict {
        _ if fate.policy.is_some() => {}
        Some(Verdict::Ignored | Verdict::Unavailable) => {}
        Some(Verdict::Dropped) => {
            bail!("a rule dropped it ({}), so its text is gone; change the rule", fate.reason)
        }
        _ => bail!("the model filter has not judged this event, so no example can change its fate"),
    }
    let all = on_disk(config)?;
    let name = match (wanted.or(fate.policy.as_deref()), &all[..]) {
        (Some(name), _) => &named(&all, name)?.name,
        (None, [only]) => &only.name,
        (None, _) => bail!("say with --policy which one should have matched; `tomte policies` lists them"),
    };
    let file = folder::read(dir)?.into_iter().find(|file| file.name == *name).context("its file is gone")?;
    let (yes, path) = (fate.policy.as_ref() != Some(name), file.path.display());
    let text = protocol::secrets::mask(&event.text);
    let append = || {
        let added =
            examples::addition(&file.text.map_err(anyhow::Error::msg)?, yes, &clip(&text, LONGEST_EXAMPLE))?;
        if let Some(added) = &added {
            std::fs::File::options().append(true).open(&file.path)?.write_all(added.as_bytes())?;
        }
        anyhow::Ok(added)
    };
    match append().with_context(|| path.to_string())? {
        added if json => print_json(&json!({"policy": name, "expected": yes, "added": added.is_some()})),
        Some(added) => print(format!(
            "Added to {path}:\n{}\nReword `When` until `tomte policies test` passes. Whoever can read the file can read these words.",
            added.trim().lines().last().unwrap_or_default()
        )),
        None => print(format!("{path} has this example already.")),
    }
}
