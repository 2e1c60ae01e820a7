//! `tomte plans`: the saved plans, each checked. It needs no running service.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use protocol::Time;
use protocol::text::one_line;
use serde_json::json;
use worker::SavedPlan;

use super::{print, print_json};
use crate::config::Config;
use crate::terminal::pad;

#[derive(clap::Args)]
pub struct Args {
    /// Check these files [default: all in plans_dir]
    files: Vec<PathBuf>,
}

pub async fn run(config: &Config, Args { files }: Args, json: bool) -> Result<()> {
    let plans = if files.is_empty() {
        let dir = config
            .plans_dir
            .as_ref()
            .context("no plans are saved; set plans_dir in tomte.toml, or name a file")?;
        SavedPlan::all(dir, Time::now())?
    } else {
        files.iter().map(|path| SavedPlan::read(path, Time::now())).collect()
    };
    if plans.is_empty() && !json {
        print("No plans yet. Save one with `tomte task plan ID > NAME.yaml`, in plans_dir.")?;
    }
    for SavedPlan { name, read } in &plans {
        let (shown, read) =
            (pad(&one_line(name, 60), 20), read.as_ref().map_err(|fault| format!("{fault:#}")));
        match read {
            _ if json => {
                let plan = read.as_ref().ok().map(|(_, plan)| plan);
                print_json(&json!({"name": name, "plan": plan, "fault": read.as_ref().err()}))
            }
            Ok((_, plan)) => {
                print(format!("{shown} {} states  {}", plan.states.len(), plan.about).trim_end())
            }
            Err(fault) => print(format!("{shown} broken: {fault}")),
        }?;
    }
    let broken = plans.iter().filter(|saved| saved.read.is_err()).count();
    ensure!(broken == 0, "{broken} of {} plans cannot be used", plans.len());
    Ok(())
}
