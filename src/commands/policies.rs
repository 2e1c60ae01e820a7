//! Listing policies, their versions, and running their examples.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use policies::folder::{self, Standing};
use policies::{Policy, trial};
use protocol::text::{list, one_line};
use serde_json::{Value, json};

use super::listings::minute;
use super::{offline, print, print_json, replay, spending, text};
use crate::client::{Client, NotRunning};
use crate::config::Config;
use crate::terminal::pad;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Every version of one policy; with --json, their texts too
    History { name: String },
    /// Run the examples in the policy files; fails on a miss
    Test { name: Option<String> },
    /// Judge stored events, or a file of them, under the policy files as they are now; acts on nothing
    Replay(replay::Args),
}

pub async fn run(config: &Config, command: Option<Command>, json: bool) -> Result<()> {
    match command {
        None => show(config, json).await,
        Some(Command::History { name }) => history(config, &name, json).await,
        Some(Command::Test { name }) => test(config, name.as_deref(), json).await,
        Some(Command::Replay(args)) => replay::run(config, args, json).await,
    }
}

pub fn on_disk(config: &Config) -> Result<Vec<Policy>> {
    config.policies_dir.as_deref().map_or_else(policies::built_in, policies::load)
}

pub fn named<'a>(all: &'a [Policy], name: &str) -> Result<&'a Policy> {
    let names: Vec<_> = all.iter().map(|policy| &policy.name).collect();
    let found = all.iter().find(|policy| policy.name == name);
    found.with_context(|| format!("there is no policy {name:?}, only: {}", list(&names)))
}

pub fn repos(config: &Config) -> Vec<String> {
    config.repos.iter().map(|repo| repo.name.clone()).collect()
}

/// This command's own, whatever the service spends meanwhile.
pub fn cost(llm: &llm::Llm) -> String {
    let llm::Tally { spent, request_bytes } = llm.tally();
    let store::Spent { calls, input, cached, output, .. } = spent;
    let cost = spending::cost(&json!(spent));
    format!(
        "{calls} calls, {input} tokens in ({cached} cached), {output} out, {request_bytes} bytes sent, cost {cost}"
    )
}

async fn show(config: &Config, json: bool) -> Result<()> {
    let live = async { Client::of(config)?.all(&["policies"], &[]).await };
    let rows = match live.await {
        Err(error) if error.is::<NotRunning>() => at_next_start(config).await?,
        rows => rows?,
    };
    if json {
        return rows.iter().try_for_each(print_json);
    }
    let line = |[name, mode, version, fault]: [&str; 4]| {
        print(format!("{}  {mode:<7}  {version:<12}  {}", pad(name, 20), one_line(fault, 500)).trim_end())
    };
    line(["POLICY", "MODE", "VERSION", "FAULT"])?;
    rows.iter().try_for_each(|row| line(["name", "mode", "version", "fault"].map(|field| text(&row[field]))))
}

async fn at_next_start(config: &Config) -> Result<Vec<Value>> {
    let Some(dir) = &config.policies_dir else {
        return Ok(policies::built_in()?.into_iter().map(|policy| Standing::from(policy).row()).collect());
    };
    let last_good = match offline::has_record(config) {
        true => offline::record(config).await?.read().await?.policy_texts().await?,
        false => HashMap::new(),
    };
    Ok(folder::read(dir)?.iter().map(|file| file.standing(&last_good).row()).collect())
}

async fn history(config: &Config, name: &str, json: bool) -> Result<()> {
    let versions = offline::record(config).await?.read().await?.policy_versions(name).await?;
    ensure!(!versions.is_empty(), "no file in policies_dir has been in force as {name:?}");
    if json {
        return versions.iter().try_for_each(|version| print_json(&json!(version)));
    }
    let line =
        |at: &str, version: &str, mode: &str| print(format!("{at:<16}  {version:<12}  {mode}").trim_end());
    line("SINCE (UTC)", "VERSION", "MODE")?;
    versions.iter().try_for_each(|one| {
        let mode = one.text.as_ref().and_then(|text| Some(Policy::parse(name, text).ok()?.mode.to_string()));
        let version = one.version.as_deref().unwrap_or("deleted");
        line(&minute(text(&json!(one.at))), version, &mode.unwrap_or_default())
    })
}

async fn test(config: &Config, name: Option<&str>, json: bool) -> Result<()> {
    let all = on_disk(config)?;
    let chosen = name.map_or(Ok(&all[..]), |name| named(&all, name).map(std::slice::from_ref))?;
    let examples =
        chosen.iter().flat_map(|policy| policy.examples.iter().map(move |example| (policy, example)));
    let count = examples.clone().count();
    ensure!(count > 0, "there are no examples; add `- yes: …` and `- no: …` lines under `## Examples`");
    let (llm, mut missed) = (offline::metered(config).await?, 0);
    for (policy, example) in examples {
        let place = format!("{}.md, line {}", policy.name, example.line);
        let tried = trial::run(&llm, &all, &repos(config), policy, example).await;
        let tried = tried.with_context(|| format!("{place} could not be judged"))?;
        missed += usize::from(!tried.passed);
        if json {
            print_json(&json!(tried))?;
        } else if !tried.passed {
            let expected = if tried.expected { "yes" } else { "no" };
            print(format!(
                "{place}: expected {expected}, but {}\n  {}",
                tried.reason,
                one_line(&tried.text, 200)
            ))?;
        }
    }
    if !json {
        print(format!("{} of {count} examples passed: {}", count - missed, cost(&llm)))?;
    }
    ensure!(missed == 0, "{missed} missed");
    Ok(())
}
