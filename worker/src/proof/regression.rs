//! Whether any test of a suite got worse. Only suspects run again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use protocol::text::clip;
use protocol::workspace::{Change, Exit};
use tokio::try_join;

use super::baseline::Baseline;
use super::chance::{self, Finding, Suspect};
use super::results::{Case, Results, Status};
use super::selection::{Selection, name};
use super::suite::Suite;
use super::{Bench, Error, Submission, compare, needs};

/// How often the whole suite runs again on both sides, for what running alone cannot settle.
const RERUNS: usize = 2;
/// A suite this quick always runs whole in its original form too.
const QUICK: Duration = Duration::from_secs(5);
/// For running suspects alone, unless two runs of the suite take longer.
const TIME_FOR_SUSPECTS: Duration = Duration::from_secs(300);
const ORIGINAL: &str = "in their original form";
const HINT: &str =
    "If an existing test or snapshot enshrines the bug, change it, and say why in submit's `changes_tests`.";

/// One suite's evidence.
pub struct Inquiry<'a, B> {
    suite: &'a Suite<'a, B>,
    pub base: Baseline,
    /// Further full runs of the base.
    more_bases: Vec<Results>,
    known_flaky: BTreeSet<String>,
    pub flaky: BTreeSet<String>,
    pub amended: BTreeSet<String>,
}

/// The full runs of one form of the change.
struct Form<'a> {
    changes: &'a [Change],
    runs: Vec<Results>,
    /// Tests that may be worse here.
    excused: &'a (dyn Fn(&str) -> bool + Sync),
}

impl<'a, B: Bench> Inquiry<'a, B> {
    pub async fn open(suite: &'a Suite<'a, B>) -> Result<Self, Error> {
        let (base, known_flaky) = (suite.baseline().await?.clone(), suite.flakes().await);
        let (flaky, amended) = Default::default();
        Ok(Self { suite, base, more_bases: Vec::new(), known_flaky, flaky, amended })
    }

    /// The one full run with the change and, unless the test patch cannot matter, one with the fix alone.
    pub async fn run(&self, submission: &Submission) -> Result<(Results, Option<Results>), Error> {
        let (suite, limit, base) = (self.suite, self.base.time_limit(), &self.base.results);
        let (whole, fix_only) = (submission.whole(), submission.fix_only());
        let original = async {
            let needed = suite.reach.wide
                || (suite.has_tests && base.took < QUICK)
                || !self.changed_tests_hold(&fix_only).await?;
            if needed { suite.with_fix(&fix_only, limit).await.map(Some) } else { Ok(None) }
        };
        let (fixed, mut original) = try_join!(suite.with_fix(&whole, limit), original)?;
        if original.is_none() && suite.has_tests && base.cases.keys().any(|id| fixed.status(id).is_none()) {
            original = Some(suite.with_fix(&fix_only, limit).await?);
        }
        Ok((fixed, original))
    }

    /// Whether the tests that the patch changes plainly pass as they were.
    async fn changed_tests_hold(&self, fix_only: &[Change]) -> Result<bool, Error> {
        let (only, base) = (self.suite.reach.changed_tests(), &self.base.results);
        if only.tests.is_empty() {
            return Ok(true);
        }
        let run = self.suite.run(fix_only, &only, Some(self.base.time_limit())).await?;
        let shown: BTreeSet<&str> = run.cases.keys().map(|id| name(id)).collect();
        let holds = |id: &String| run.passed(id) || !base.passed(id) || !only.tests.contains(name(id));
        Ok(only.tests.iter().all(|test| shown.contains(test.as_str()))
            && run.failures().next().is_none()
            && base.cases.keys().all(holds))
    }

    /// Refuses a change that makes anything worse. Otherwise returns the last full run with it.
    pub async fn judge(
        &mut self,
        submission: &Submission,
        amends: bool,
        fixed: Results,
        original: Option<Results>,
    ) -> Result<Results, Error> {
        let (suite, base, first) = (self.suite, self.base.results.clone(), fixed.clone());
        let checked_apart = original.is_some();
        // A row added to a table of cases renumbers the rest. Their original form is checked without the test patch.
        let renumbered = |id: &str| checked_apart && compare::renumbered(id, &base, &first);
        let amended = |id: &str| amends && suite.reach.amends(id) && (first.passed(id) || renumbered(id));
        let refusal = |form: &str, worse: &[Case]| {
            let headline = format!("these tests do not pass {form}, and were not red before");
            let hint = if form == ORIGINAL && !amends { HINT } else { "" };
            Error::Refused(suite.label(format!("{}\n\n{hint}", compare::report(&headline, worse)).trim_end()))
        };
        if let Some(original) = original {
            let mut form = Form { changes: &submission.fix_only(), runs: vec![original], excused: &amended };
            let (allowed, worse): (Vec<Case>, Vec<Case>) =
                self.worse(&mut form).await?.into_iter().partition(|case| amended(&case.id));
            if !worse.is_empty() {
                return Err(refusal(ORIGINAL, &worse));
            }
            self.amended.extend(allowed.into_iter().map(|case| case.id));
            self.check_exit(&form.runs).await?;
        }
        let mut form = Form { changes: &submission.whole(), runs: vec![fixed], excused: &renumbered };
        let mut worse = self.worse(&mut form).await?;
        worse.retain(|case| !renumbered(&case.id));
        if !worse.is_empty() {
            let untouched =
                |case: &Case| base.status(&case.id).is_some() && !suite.reach.may_affect(&case.id);
            let as_they_were = !checked_apart && worse.iter().all(untouched);
            return Err(refusal(if as_they_were { ORIGINAL } else { "with both patches" }, &worse));
        }
        self.check_exit(&form.runs).await?;
        Ok(form.runs.pop().unwrap_or(first))
    }

    async fn worse(&mut self, form: &mut Form<'_>) -> Result<Vec<Case>, Error> {
        let findings = self.try_alone(form).await?;
        let found = |id: &str| findings.get(id).copied();
        let case = |id: &String| form.runs[0].cases.get(id).cloned();
        let mut regressed: Vec<Case> =
            findings.keys().filter(|id| found(id) == Some(Finding::Regressed)).filter_map(case).collect();
        if regressed.iter().any(|case| !(form.excused)(&case.id)) {
            return Ok(regressed);
        }
        let mut outdated = self.base.recalled && findings.values().any(|found| *found == Finding::Unclear);
        loop {
            let bases = [std::slice::from_ref(&self.base.results), &self.more_bases].concat();
            let mut worse = compare::worse(&bases, &form.runs);
            worse.retain(|case| found(&case.id).is_none_or(|found| found == Finding::Unclear));
            if (worse.iter().all(|case| (form.excused)(&case.id)) && !outdated) || form.runs.len() > RERUNS {
                self.flaky.extend(compare::flaky(&[&bases, &form.runs]));
                regressed.extend(worse);
                return Ok(regressed);
            }
            let (base, run) =
                try_join!(self.suite.on_base(), self.suite.with_fix(form.changes, self.base.time_limit()))?;
            if self.base.recalled {
                self.base = Baseline::fresh(base);
            } else {
                self.more_bases.push(base);
            }
            form.runs.push(run);
            outdated = false;
        }
    }

    /// A test that is red on both sides is a suspect too: it may have failed on the base by chance.
    fn suspects(&self, run: &Results) -> BTreeMap<String, Suspect> {
        let Baseline { results: base, recalled, red } = &self.base;
        let suspect = |case: &Case| {
            let before = base.status(&case.id)?;
            let by_chance = before == Status::Failed && !red.contains(&case.id);
            let suspect = Suspect {
                was_green: before == Status::Passed,
                known_flaky: self.known_flaky.contains(&case.id),
                red_after: if by_chance { chance::RED } else { usize::from(*recalled) },
                ..Suspect::default()
            };
            let newly_red = before == Status::Skipped && case.status != Status::Skipped;
            (case.status != Status::Passed && !newly_red).then(|| (case.id.clone(), suspect))
        };
        run.cases.values().filter_map(suspect).collect()
    }

    /// Stops at the first regression that nothing excuses.
    async fn try_alone(&mut self, form: &Form<'_>) -> Result<BTreeMap<String, Finding>, Error> {
        let (suite, limit) = (self.suite, Some(self.base.time_limit()));
        let (mut open, mut findings) = (self.suspects(&form.runs[0]), BTreeMap::new());
        let (mut spent, mut flakes, reds) = (Duration::ZERO, Vec::new(), self.base.red.len());
        loop {
            let out_of_time = spent > TIME_FOR_SUSPECTS.max(self.base.results.took * 2);
            open.retain(|id, suspect| {
                let Some(finding) = suspect.finding(out_of_time) else { return true };
                match finding {
                    Finding::Red if suspect.base.failed >= chance::RED => self.base.red.extend([id.clone()]),
                    Finding::Flaky => self.flaky.extend([id.clone()]),
                    _ => {}
                }
                flakes.extend((finding == Finding::Flaky && suspect.base.failed > 0).then(|| id.clone()));
                findings.insert(id.clone(), finding);
                false
            });
            let refused =
                findings.iter().any(|(id, found)| *found == Finding::Regressed && !(form.excused)(id));
            if open.is_empty() || refused {
                break;
            }
            let (only, both) = (Selection::of(open.keys()), open.values().any(Suspect::ever_green));
            let with_change =
                async { if both { suite.run(form.changes, &only, limit).await.map(Some) } else { Ok(None) } };
            let (base, changed) = try_join!(suite.run(&[], &only, limit), with_change)?;
            spent += base.took;
            open.retain(|id, suspect| {
                let changed = changed.as_ref().filter(|_| suspect.ever_green());
                let lacks_service = base.cases.get(id).is_some_and(needs::lacks_service);
                if changed.into_iter().chain([&base]).any(|run| run.status(id).is_none())
                    || (lacks_service && suspect.was_green && self.base.recalled)
                {
                    findings.insert(id.clone(), Finding::Unclear);
                    return false;
                }
                changed.inspect(|run| suspect.change.add(run.passed(id)));
                suspect.base.add(base.passed(id));
                true
            });
        }
        // Keeping what was recalled would make it look younger than it is.
        if self.base.red.len() > reds && !self.base.recalled && suite.strict {
            suite.keep(&self.base).await;
        }
        suite.ground.bench.keep_flakes(&suite.ground.base.repo, &suite.described.name, &flakes).await;
        self.known_flaky.extend(flakes);
        Ok(findings)
    }

    /// A suite may have steps that are no tests.
    async fn check_exit(&mut self, runs: &[Results]) -> Result<(), Error> {
        let unexplained = |run: &Results| run.exit != Exit::Code(0) && run.failures().next().is_none();
        let Some(run) = runs.last().filter(|_| runs.iter().all(unexplained)) else { return Ok(()) };
        if self.base.recalled {
            self.base = Baseline::fresh(self.suite.on_base().await?);
        }
        if unexplained(&self.base.results) {
            return Ok(());
        }
        let why = format!(
            "with the fix, no test fails but the suite does ({}):\n{}",
            run.exit,
            clip(&run.output, 3000)
        );
        Err(Error::Refused(self.suite.label(&why)))
    }
}
