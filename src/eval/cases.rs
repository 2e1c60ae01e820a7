//! Which commits can serve as cases. No model is asked.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result};
use protocol::secrets::mask;
use protocol::text::{list, one_line};
use serde_json::json;
use worker::proof::{Error, PastFix, touches_code_and_tests};

use super::history::{Commit, History, MOST_COMMITS};
use super::supplied::Supplied;
use super::{Output, message};

/// A suite that runs on no old commit must not be tried on all of them.
const PROOFS_PER_CASE: usize = 10;
const NO_TEST: &str = "it does not change both code and tests";

pub struct Case {
    pub candidate: Candidate,
    pub parent: String,
    pub real: PastFix,
}

#[derive(Clone)]
pub struct Candidate {
    pub commit: Commit,
    pub report: String,
    /// The report is the user's, and not the commit's message.
    pub supplied: bool,
    /// The user asked for this commit.
    named: bool,
}

enum Finding {
    Case(Box<Case>),
    /// Seen without a run. Most commits are like this, so they are only counted.
    Unlike(&'static str),
    Refused(String),
}

impl Candidate {
    fn new(commit: Commit, report: Option<String>, named: bool) -> Self {
        let supplied = report.is_some();
        Self {
            report: report.unwrap_or_else(|| message::as_report(&commit.message)),
            commit,
            supplied,
            named,
        }
    }

    pub fn short_id(&self) -> &str {
        self.commit.id.get(..10).unwrap_or_default()
    }

    pub fn title(&self) -> String {
        let first =
            self.report.lines().chain(self.commit.message.lines()).find(|line| !line.trim().is_empty());
        one_line(&mask(first.unwrap_or_default()), 60)
    }

    pub fn report_from(&self) -> &'static str {
        if self.supplied { "file" } else { "commit message" }
    }

    fn unlike_a_case(&self, taken: &HashSet<String>) -> Option<&'static str> {
        let files: Vec<_> = self.commit.files.iter().map(String::as_str).collect();
        if self.commit.parents.is_empty() {
            Some("it has no parent")
        } else if taken.contains(&self.commit.id) {
            Some("it is part of another case")
        } else if self.report.is_empty() || !(self.named || message::tells_of_fix(&self.report)) {
            Some("its message tells of no fix")
        } else {
            (!touches_code_and_tests(&files)).then_some(NO_TEST)
        }
    }
}

/// At most `limit` cases. `listing` shows what became of each commit.
pub async fn find(
    history: &History,
    supplied: Option<Vec<Supplied>>,
    limit: usize,
    listing: bool,
    output: Output,
) -> Result<Vec<Case>> {
    let candidates = candidates(history, supplied).await?;
    let (total, mut seen, mut proofs) = (candidates.len(), 0, 0);
    let (mut cases, mut taken, mut unlike) = (Vec::new(), HashSet::new(), BTreeMap::<_, usize>::new());
    output.note(format!(
        "Looking for cases in {}. This runs its tests, and calls no model.",
        history.repo.name
    ))?;
    for candidate in candidates {
        if cases.len() == limit || (proofs == limit * PROOFS_PER_CASE && !candidate.named) {
            break;
        }
        seen += 1;
        let finding = examine(history, &candidate, &taken).await?;
        let is_common = matches!(finding, Finding::Unlike(_)) && !candidate.named;
        if if output.json { listing } else { (listing || candidate.named) && !is_common } {
            show(&candidate, &finding, output)?;
        }
        proofs += usize::from(!matches!(finding, Finding::Unlike(_)));
        match finding {
            Finding::Case(case) => {
                taken.extend(history.parts_of(&candidate.commit).await?);
                cases.push(*case);
            }
            Finding::Unlike(why) => *unlike.entry(why).or_default() += 1,
            Finding::Refused(_) => {
                *unlike.entry("the proof refuses it, or its tests fit no other fix").or_default() += 1
            }
        }
    }
    let newest = if total == MOST_COMMITS { " newest" } else { "" };
    output
        .note(format!("Cases: {}, after looking at {seen} of the {total}{newest} commits.", cases.len()))?;
    for (why, count) in unlike {
        output.note(format!("{count:>6} passed over: {why}"))?;
    }
    if seen < total {
        output.note("A higher --limit looks further.")?;
    }
    Ok(cases)
}

async fn candidates(history: &History, supplied: Option<Vec<Supplied>>) -> Result<Vec<Candidate>> {
    let Some(supplied) = supplied else {
        return Ok(history
            .commits()
            .await?
            .into_iter()
            .map(|commit| Candidate::new(commit, None, false))
            .collect());
    };
    let mut candidates = Vec::new();
    for Supplied { commit, report, place } in supplied {
        candidates.push(Candidate::new(history.commit(&commit).await.context(place)?, report, true));
    }
    Ok(candidates)
}

async fn examine(history: &History, candidate: &Candidate, taken: &HashSet<String>) -> Result<Finding> {
    if let Some(why) = candidate.unlike_a_case(taken) {
        return Ok(Finding::Unlike(why));
    }
    let parent = candidate.commit.parents[0].clone();
    let confirmed = match history.halves(&parent, &candidate.commit.id).await {
        // Only its content tells whether a Rust file's tests changed.
        Ok(real) if real.tests.is_empty() || real.fix.is_empty() => return Ok(Finding::Unlike(NO_TEST)),
        Ok(real) => history.confirm(&parent, real).await,
        Err(failure) => Err(failure.into()),
    };
    match confirmed {
        Ok(real) => Ok(Finding::Case(Box::new(Case { candidate: candidate.clone(), parent, real }))),
        Err(Error::Refused(why) | Error::Unrunnable(why)) => Ok(Finding::Refused(mask(&why).into_owned())),
        Err(error) => Err(error.into()),
    }
}

fn show(candidate: &Candidate, finding: &Finding, output: Output) -> Result<()> {
    let (tests, why) = match finding {
        Finding::Case(case) => (&case.real.reproducing[..], None),
        Finding::Unlike(why) => (&[][..], Some(*why)),
        Finding::Refused(why) => (&[][..], Some(why.as_str())),
    };
    let row = json!({
        "commit": candidate.commit.id, "case": why.is_none(), "passed_over": why, "tests": tests,
        "report": mask(&candidate.report), "report_from": candidate.report_from(),
    });
    let (verdict, detail) = why.map_or(("case", list(tests)), |why| ("passed over", one_line(why, 240)));
    output.row(&row, &format!("{}  {verdict:<11}  {}: {detail}", candidate.short_id(), candidate.title()))
}
