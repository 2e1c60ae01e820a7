//! The new test: it fails on the base and passes with the fix, every time. It runs alone where it can.

use std::pin::pin;
use std::time::Duration;

use protocol::text::{clip, list};
use protocol::workspace::{Change, Exit};
use protocol::{Counts, Reproduction};
use tokio::try_join;

use super::compare::report;
use super::results::{Case, Results, Status, short_name};
use super::selection::{Selection, name};
use super::source::{pattern, text};
use super::suite::Suite;
use super::{Bench, Error, Submission, needs, new_names, paths};

/// For a test that may go by chance. One that is a coin's toss gets through once in 4,096 times.
const MORE_ROUNDS: usize = 4;
const TIME_FOR_MORE: Duration = Duration::from_secs(30);

/// Tests that fail with the test patch alone.
pub struct Shown {
    pub failing: Vec<Case>,
    /// The base's results, with those of the test patch's run in their place.
    pub counts: Counts,
    only: Selection,
}

impl Shown {
    pub fn reproductions(&self) -> Vec<Reproduction> {
        let one = |case: &Case| Reproduction {
            test: case.id.clone(),
            failure: clip(&case.detail, 2000).into_owned(),
        };
        self.failing.iter().map(one).collect()
    }

    pub fn passes_in(&self, run: &Results) -> bool {
        self.failing.iter().all(|case| passes(run, case))
    }
}

impl<B: Bench> Suite<'_, B> {
    /// The first failure.
    pub async fn show(&self, submission: &Submission, only: Selection) -> Result<Shown, Error> {
        let with_tests = match self.beside_the_base(&submission.tests, &only).await {
            Ok(with_tests) => with_tests,
            // What stops the base too, such as a failing setup, is not the change's fault.
            Err(error) => return self.baseline().await.and(Err(error)),
        };
        let finished = matches!(with_tests.exit, Exit::Code(_));
        match self.shown_in(with_tests, submission, only.clone()).await {
            Err(Error::Refused(_)) if finished && only != *Selection::ALL => {
                let limit = self.baseline().await?.time_limit();
                let with_tests = self.run(&submission.tests, Selection::ALL, Some(limit)).await?;
                self.shown_in(with_tests, submission, Selection::default()).await
            }
            shown => shown,
        }
    }

    /// It starts before any time limit is known, and a new test that passes need not wait for the base.
    async fn beside_the_base(&self, tests: &[Change], only: &Selection) -> Result<Results, Error> {
        let mut with_tests = Box::pin(async {
            let run = self.run(tests, only, None).await?;
            let passed = |test: &String| run.cases.keys().any(|id| name(id) == test);
            let green = run.cases.keys().all(|id| run.passed(id)) && self.reach.added.iter().all(passed);
            if green && self.reach.only_adds() { Err(Error::Refused(no_bug(&run))) } else { Ok(run) }
        });
        let mut baseline = pin!(self.baseline());
        let limit = tokio::select! {
            baseline = &mut baseline => baseline?.time_limit(),
            run = &mut with_tests => {
                let run = run?;
                return baseline.await.map(|_| run);
            }
        };
        if let Ok(run) = tokio::time::timeout(limit, with_tests).await {
            return run;
        }
        // It hangs, or only waited for a free runner. The runner's own clock can tell.
        self.run(tests, only, Some(limit)).await
    }

    async fn shown_in(
        &self,
        mut run: Results,
        submission: &Submission,
        mut only: Selection,
    ) -> Result<Shown, Error> {
        let (base, flakes) = (&self.baseline().await?.results, self.flakes().await);
        let is_own = |id: &str| base.status(id).is_none() || self.reach.rewrites(id);
        if let Some(case) = run.cases.values().find(|case| is_own(&case.id) && needs::lacks_service(case)) {
            return Err(self.unrunnable(case));
        }
        let mut all = base.clone();
        all.cases.retain(|_, _| only != *Selection::ALL);
        all.cases.extend(run.cases.clone());
        // An old test that the patch cannot affect has failed by chance.
        run.cases.retain(|id, case| {
            let may_show = base.status(id).is_none() || self.reach.may_affect(id);
            case.status != Status::Failed || (may_show && !flakes.contains(id) && !needs::lacks_service(case))
        });
        let failing = new_failures(base, &run, submission).map_err(Error::Refused)?;
        if failing.iter().any(|case| case.status == Status::Unloaded) {
            only.tests.clear();
        }
        Ok(Shown { failing, counts: all.counts(), only })
    }

    fn unrunnable(&self, case: &Case) -> Error {
        let (test, cause) = (self.label(&case.id), needs::cause(case));
        Error::Unrunnable(format!("the test {test} cannot run, for want of a service: {cause}"))
    }

    /// The first pass. A test that needs the others around it gets them.
    pub async fn cure(&self, submission: &Submission, mut shown: Shown) -> Result<Shown, Error> {
        let (whole, limit) = (submission.whole(), self.baseline().await?.time_limit());
        let mut run = self.run(&whole, &shown.only, Some(limit)).await?;
        let finished = matches!(run.exit, Exit::Code(_));
        if finished && shown.only != *Selection::ALL && cured(shown.failing.clone(), &run).is_err() {
            run = self.with_fix(&whole, limit).await?;
            if cured(shown.failing.clone(), &run).is_ok() {
                shown = self.show(submission, Selection::default()).await?;
            }
        } else if let Some(why) = run.void() {
            return Err(Error::Refused(self.label(&format!("with the fix, the suite {why}"))));
        }
        let cut_off = |case: &&Case| {
            let now = run.cases.get(&case.id).filter(|now| now.status != Status::Passed);
            needs::unreachable(case).and(now.and_then(needs::unreachable)).is_some()
        };
        if let Some(case) = shown.failing.iter().find(cut_off) {
            return Err(self.unrunnable(case));
        }
        Ok(Shown { failing: cured(shown.failing, &run).map_err(Error::Refused)?, ..shown })
    }

    /// The second failure comes after the first pass, so a test cannot go by the clock.
    pub async fn confirm(&self, submission: &Submission, shown: &mut Shown) -> Result<(), Error> {
        let baseline = self.baseline().await?;
        let (base, limit) = (&baseline.results, Some(baseline.time_limit()));
        let again = self.run(&submission.tests, &shown.only, limit).await?;
        keep_steady(shown, base, |case| again.status(&case.id) == Some(case.status))?;
        let chance = pattern!(r"(?i)rand|uuid|secrets|shuffle|thread|\btime\b|\bnow\(");
        let doubtful = shown.failing.iter().all(|case| base.status(&case.id).is_some())
            || chance.is_match(&submission.added_test_code());
        let (whole, mut spent) = (submission.whole(), again.took);
        for _ in 0..MORE_ROUNDS {
            if !doubtful || submission.fix.is_empty() || spent > TIME_FOR_MORE {
                break;
            }
            let (red, green) = try_join!(
                self.run(&submission.tests, &shown.only, limit),
                self.run(&whole, &shown.only, limit)
            )?;
            keep_steady(shown, base, |case| {
                red.status(&case.id) == Some(case.status) && passes(&green, case)
            })?;
            spent += red.took + green.took;
        }
        Ok(())
    }
}

/// An old test that wavers is only dropped.
fn keep_steady(shown: &mut Shown, base: &Results, holds: impl Fn(&Case) -> bool) -> Result<(), Error> {
    let wavering: Vec<String> =
        shown.failing.extract_if(.., |case| !holds(case)).map(|case| case.id).collect();
    if shown.failing.is_empty() || wavering.iter().any(|id| base.status(id).is_none()) {
        return Err(flaky(&wavering));
    }
    Ok(())
}

pub fn flaky(ids: &[String]) -> Error {
    Error::Refused(format!(
        "the new test is flaky; it must fail twice on the base and pass twice with the fix: {}",
        list(ids)
    ))
}

fn no_bug(with_tests: &Results) -> String {
    format!("no new test fails on the base ({}), so no bug is shown", with_tests.counts())
}

/// The tests that the test patch makes fail on the base, for a reason that could be a bug.
fn new_failures(base: &Results, with_tests: &Results, submission: &Submission) -> Result<Vec<Case>, String> {
    let fresh = with_tests.failures().filter(|case| !base.failed(&case.id));
    let touched = |case: &&Case| {
        let holds = |change: &Change| {
            !paths::is_code(&change.path) || text(&change.after).contains(short_name(&case.id))
        };
        base.status(&case.id).is_none()
            || case.status == Status::Unloaded
            || submission.tests.iter().any(holds)
            || case.id.ends_with("js")
    };
    let (unloaded, failed): (Vec<Case>, Vec<Case>) = fresh.filter(touched).cloned().partition(|case| {
        case.status == Status::Unloaded && !new_names::raised_in_code_under_test(&case.detail)
    });
    let wanted = |case: &Case| new_names::wanted_by(&case.id, &case.detail, submission);
    let real: Vec<Case> = failed.iter().filter(|case| wanted(case).is_none()).cloned().collect();
    let finished = matches!(with_tests.exit, Exit::Code(_));
    if finished && !real.is_empty() {
        return Ok(real);
    }
    let whole_run = Case { id: String::new(), status: Status::Unloaded, detail: with_tests.output.clone() };
    let void = with_tests.void();
    Err(
        if let Some(name) =
            failed.iter().chain(&unloaded).chain(void.is_some().then_some(&whole_run)).find_map(wanted)
        {
            format!(
                "the new test fails on the base only because it uses `{name}` in a way that only the fix allows; show the bug through what exists already"
            )
        } else if let Some(why) = void {
            format!("the new test must run and fail on the base, but with it the suite {why}")
        } else if !unloaded.is_empty() {
            report("the new test must run and fail on the base, but its file does not load", &unloaded)
        } else {
            no_bug(with_tests)
        },
    )
}

/// Where the bug kept a whole file from loading, the file's tests must pass in its place.
pub fn passes(run: &Results, case: &Case) -> bool {
    if case.status != Status::Unloaded {
        return run.passed(&case.id);
    }
    let module = case.id.trim_start_matches("unittest.loader._FailedTest.");
    let inside = |id: &&String| id.strip_prefix(module).is_some_and(|rest| rest.starts_with(['.', ':']));
    run.status(&case.id).is_none() && run.cases.keys().filter(inside).any(|id| run.passed(id))
}

fn cured(failing: Vec<Case>, fixed: &Results) -> Result<Vec<Case>, String> {
    let (cured, left): (Vec<Case>, Vec<Case>) = failing.into_iter().partition(|case| passes(fixed, case));
    let now = |case: Case| match fixed.cases.get(&case.id) {
        Some(now) => Case { detail: format!("{:?}. {}", now.status, now.detail), ..case },
        None => {
            Case { detail: "It did not run. A new test needs the same id in every run.".to_owned(), ..case }
        }
    };
    // One that is absent now may be an old test whose id varies; `compare` tells.
    if cured.is_empty() || left.iter().any(|case| fixed.status(&case.id) == Some(Status::Skipped)) {
        return Err(report(
            "the new test does not pass with the fix",
            &left.into_iter().map(now).collect::<Vec<_>>(),
        ));
    }
    Ok(cured)
}
