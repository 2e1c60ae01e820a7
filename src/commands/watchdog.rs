//! `tomte watchdog replay`: what the watchdog would have made of recorded runs.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use watchdog::replay::{self, Outcome, Run, SOON};

use super::{print, print_json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the progress check over recorded runs, with no model and no configuration
    Replay {
        /// One run a line: {"id", "goal", "outcome", "steps": [{"action", "observation"}]}
        file: PathBuf,
        /// Measure the drift check instead, by splicing each run with the next
        #[arg(long)]
        drift: bool,
    },
}

pub fn run(Command::Replay { file, drift }: Command, json: bool) -> Result<()> {
    let runs = read(&file).with_context(|| format!("cannot read {}", file.display()))?;
    if drift { splice(&runs, json) } else { stop(&runs, json) }
}

fn read(file: &Path) -> Result<Vec<Run>> {
    replay::read(BufReader::new(File::open(file)?))
}

fn stop(runs: &[Run], json: bool) -> Result<()> {
    let stops: Vec<_> = runs.iter().map(|run| (run, run.stopped_at())).collect();
    if json {
        return stops.iter().try_for_each(|(run, at)| print_json(&json!({"id": run.id, "stopped_at": at})));
    }
    let with = |outcome| stops.iter().filter(move |(run, _)| run.outcome == Some(outcome));
    let steps = with(Outcome::Unresolved).map(|(run, _)| run.steps.len()).sum();
    let saved = with(Outcome::Unresolved).filter_map(|(run, at)| at.map(|at| run.steps.len() - at - 1)).sum();
    let lost: Vec<_> = with(Outcome::Resolved).filter_map(|(run, at)| at.map(|at| (run, at))).collect();
    share("Runs stopped", stops.iter().filter(|(_, at)| at.is_some()).count(), runs.len())?;
    share("Steps of unresolved runs saved", saved, steps)?;
    share("Resolved runs stopped", lost.len(), with(Outcome::Resolved).count())?;
    lost.iter().try_for_each(|(run, at)| {
        print(format!("  {} after {} of {} steps", run.id, at + 1, run.steps.len()))
    })
}

fn splice(runs: &[Run], json: bool) -> Result<()> {
    ensure!(runs.len() > 1, "a splice needs two runs, and the file holds one");
    let mut pairs = runs.iter().zip(runs.iter().cycle().skip(1));
    if json {
        return pairs.try_for_each(|(run, next)| {
            print_json(&json!({
                "id": run.id,
                "suspected_at": run.suspected_at(),
                "spliced_with": next.id,
                "noticed_after": run.splice_noticed_after(next),
            }))
        });
    }
    let noticed = pairs.filter_map(|(run, next)| run.splice_noticed_after(next)).count();
    let resolved = runs.iter().filter(|run| run.outcome == Some(Outcome::Resolved));
    let suspicions: Vec<_> = resolved.clone().map(|run| run.suspected_at().len()).collect();
    share(&format!("Splices suspected within {SOON} steps"), noticed, runs.len())?;
    share(
        "Intact resolved runs suspected",
        suspicions.iter().filter(|count| **count > 0).count(),
        suspicions.len(),
    )?;
    share(
        "Their steps that raised a suspicion",
        suspicions.iter().sum(),
        resolved.map(|run| run.steps.len()).sum(),
    )
}

/// Prints nothing where there is nothing to count, as in a file without outcomes.
fn share(what: &str, part: usize, whole: usize) -> Result<()> {
    if whole == 0 {
        return Ok(());
    }
    print(format!("{what}: {part} of {whole} ({:.1}%)", 100.0 * part as f64 / whole as f64))
}
