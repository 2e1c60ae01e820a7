//! Runs the detectors over recorded runs, to measure them.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, anyhow, ensure};
use protocol::Move;
use serde::Deserialize;

use crate::{Drift, Progress};

const LONGEST_LINE: u64 = 64 << 20;
/// How many steps after a splice a suspicion still counts.
pub const SOON: usize = 8;

#[derive(Deserialize)]
#[serde(expecting = "a run: an object with `id` and `steps`")]
pub struct Run {
    pub id: String,
    #[serde(default)]
    goal: Option<String>,
    /// For the score only. No detector sees it.
    pub outcome: Option<Outcome>,
    #[serde(deserialize_with = "moves")]
    pub steps: Vec<Move>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Resolved,
    Unresolved,
}

impl Run {
    /// The step of the first finding, counted from zero.
    pub fn stopped_at(&self) -> Option<usize> {
        let mut progress = Progress::default();
        self.steps.iter().position(|step| progress.see(step).is_some())
    }

    /// The steps at which drift is suspected.
    pub fn suspected_at(&self) -> Vec<usize> {
        self.suspicions(&self.steps).collect()
    }

    /// Follows this run's first half with the second half of `other`. Gives the number of its steps
    /// that it takes to raise a suspicion, if that is soon.
    pub fn splice_noticed_after(&self, other: &Run) -> Option<usize> {
        let (first, second) = (&self.steps[..self.steps.len() / 2], &other.steps[other.steps.len() / 2..]);
        let steps = first.iter().chain(second.iter().take(SOON));
        self.suspicions(steps).find_map(|at| (at + 1).checked_sub(first.len()).filter(|after| *after > 0))
    }

    fn suspicions<'a>(&self, steps: impl IntoIterator<Item = &'a Move>) -> impl Iterator<Item = usize> {
        let mut drift = Drift::new(self.goal.as_deref().unwrap_or_default());
        steps.into_iter().enumerate().filter_map(move |(at, step)| drift.see(step).map(|_| at))
    }
}

/// Reads one run from each line that is not blank.
pub fn read(mut file: impl BufRead) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for number in 1u64.. {
        let mut line = Vec::new();
        if file.by_ref().take(LONGEST_LINE + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        runs.extend(parse(&line).with_context(|| format!("line {number}"))?);
    }
    ensure!(!runs.is_empty(), "it holds no runs");
    Ok(runs)
}

fn parse(line: &[u8]) -> Result<Option<Run>> {
    ensure!(line.len() as u64 <= LONGEST_LINE, "it is longer than {} MiB", LONGEST_LINE >> 20);
    let line = str::from_utf8(line).context("it is not UTF-8")?.trim_start_matches('\u{feff}').trim_end();
    if line.is_empty() {
        return Ok(None);
    }
    // The parser sees one line at a time, so its own line number would mislead.
    serde_json::from_str(line)
        .map(Some)
        .map_err(|error| anyhow!(error.to_string().replace(" at line 1 column ", " at column ")))
}

fn moves<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<Move>, D::Error> {
    #[derive(Deserialize)]
    #[serde(expecting = "a step: an object with `action` and `observation`")]
    struct Step {
        action: String,
        observation: String,
    }
    let steps = Vec::<Step>::deserialize(from)?;
    Ok(steps.iter().map(|step| Move::new(&step.action, &step.observation)).collect())
}
