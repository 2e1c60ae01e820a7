//! The runs of a proof, two at a time, each in a fresh sandbox.

use std::pin::pin;
use std::time::Duration;

use protocol::text::{clip, list};
use protocol::workspace::{Change, Exit, Trial};
use protocol::{Counts, Proof, ProofKind, Reproduction};
use tokio::try_join;

use super::results::{Case, Results, Status, short_name};
use super::source::text;
use super::{Bench, Error, Submission, Suite, compare, new_names, paths};

/// How often an apparent regression is run again on both sides.
const RERUNS: usize = 2;
const ORIGINAL: &str = "in their original form";

/// Runs the unpatched suite once.
pub(super) async fn try_suite(suite: &Suite<'_, impl Bench>) -> Result<Counts, Error> {
    Ok(suite.on_base().await?.counts())
}

pub(super) async fn reproduce(
    suite: &Suite<'_, impl Bench>,
    submission: &Submission,
) -> Result<Vec<Reproduction>, Error> {
    let (base, with_tests) = suite.first_runs(&submission.tests).await?;
    let failing = new_failures(&base, &with_tests, submission).map_err(Error::Refused)?;
    let again = suite.run(&submission.tests, Some(time_limit(&base))).await?;
    let steady = failing.into_iter().filter(|case| again.failed(&case.id));
    Ok(steady
        .map(|case| Reproduction { test: case.id, failure: clip(&case.detail, 2000).into_owned() })
        .collect())
}

pub(super) async fn measure(
    suite: &Suite<'_, impl Bench>,
    submission: &Submission,
    mut proof: Proof,
) -> Result<Proof, Error> {
    let (whole, fix_only) = (submission.whole(), submission.fix_only());
    let base;
    let mut failing = Vec::new();
    if proof.kind == ProofKind::Reproduce {
        let with_tests;
        (base, with_tests) = suite.first_runs(&submission.tests).await?;
        failing = new_failures(&base, &with_tests, submission).map_err(Error::Refused)?;
        proof.with_tests = with_tests.counts();
    } else {
        base = suite.on_base().await?;
    }
    let limit = time_limit(&base);
    let (fixed, original) = try_join!(suite.with_fix(&whole, limit), suite.with_fix(&fix_only, limit))?;
    let (mut fixed, mut original) = (vec![fixed], vec![original]);

    if proof.kind == ProofKind::Reproduce {
        let cured = cured(failing, &fixed[0]).map_err(Error::Refused)?;
        // The second failure comes after the first pass, so a test cannot go by the clock.
        let (with_tests, fixed_again) =
            try_join!(suite.run(&submission.tests, Some(limit)), suite.with_fix(&whole, limit))?;
        proof.reproductions = confirmed(cured, &base, &with_tests, &fixed_again).map_err(Error::Refused)?;
        fixed.push(fixed_again);
    }

    let mut bases = vec![base];
    for (runs, changes, form) in
        [(&mut original, &fix_only, ORIGINAL), (&mut fixed, &whole, "with both patches")]
    {
        for rerun in 0.. {
            let mut worse = compare::worse(&bases, runs);
            // A row added to a table of cases renumbers the rest. Their original form is checked without the test patch.
            worse.retain(|case| form == ORIGINAL || !compare::renumbered(&case.id, &bases[0], &runs[0]));
            if worse.is_empty() {
                break;
            } else if rerun == RERUNS {
                return Err(Error::Refused(report(
                    &format!("these tests do not pass {form}, and were not red before"),
                    &worse,
                )));
            }
            let (base, run) = try_join!(suite.on_base(), suite.with_fix(changes, limit))?;
            bases.push(base);
            runs.push(run);
        }
    }
    conclude(proof, &bases, &fixed, &original).map_err(Error::Refused)
}

impl<B: Bench> Suite<'_, B> {
    async fn run(&self, changes: &[Change], time_limit: Option<Duration>) -> Result<Results, Error> {
        let trial = Trial {
            base: self.base.clone(),
            changes: changes.to_vec(),
            installed: self.installed.iter().filter(|manifest| changes.contains(manifest)).cloned().collect(),
            suite: self.command.to_owned(),
            time_limit,
        };
        Ok(Results::read(self.bench.trial(trial).await?))
    }

    async fn on_base(&self) -> Result<Results, Error> {
        let results = self.run(&[], None).await.map_err(|error| match error {
            Error::Refused(why) => Error::Unrunnable(why),
            other => other,
        })?;
        results.void().map_or(Ok(results), |why| {
            Err(Error::Unrunnable(format!("the unpatched suite `{}` {why}", self.command)))
        })
    }

    /// The base, and the base with the tests. They start together, before any time limit is known.
    async fn first_runs(&self, tests: &[Change]) -> Result<(Results, Results), Error> {
        let mut with_tests = Box::pin(futures::future::maybe_done(self.run(tests, None)));
        let mut on_base = pin!(self.on_base());
        let base = tokio::select! {
            base = &mut on_base => base?,
            () = &mut with_tests => on_base.await?,
        };
        let limit = time_limit(&base);
        tokio::time::timeout(limit, &mut with_tests).await.ok();
        if let Some(results) = with_tests.as_mut().take_output() {
            return Ok((base, results?));
        }
        // It hangs, or only waited for a free runner. The runner's own clock can tell.
        drop(with_tests);
        Ok((base, self.run(tests, Some(limit)).await?))
    }

    async fn with_fix(&self, changes: &[Change], limit: Duration) -> Result<Results, Error> {
        let results = self.run(changes, Some(limit)).await?;
        results
            .void()
            .map_or(Ok(results), |why| Err(Error::Refused(format!("with the fix, the suite {why}"))))
    }
}

/// A change that makes the suite hang should not cost the sandbox's whole time limit.
fn time_limit(base: &Results) -> Duration {
    Duration::from_secs(30) + base.took * 5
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
            format!("no new test fails on the base ({}), so no bug is shown", with_tests.counts())
        },
    )
}

/// Where the bug kept a whole file from loading, the file's tests must pass in its place.
fn passes(run: &Results, case: &Case) -> bool {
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

fn confirmed(
    cured: Vec<Case>,
    base: &Results,
    with_tests: &Results,
    fixed: &Results,
) -> Result<Vec<Reproduction>, String> {
    let (steady, wavering): (Vec<Case>, Vec<Case>) = cured
        .into_iter()
        .partition(|case| with_tests.status(&case.id) == Some(case.status) && passes(fixed, case));
    if steady.is_empty() || wavering.iter().any(|case| base.status(&case.id).is_none()) {
        let ids: Vec<_> = wavering.iter().map(|case| &case.id).collect();
        return Err(format!(
            "the new test is flaky; it must fail twice on the base and pass twice with the fix: {}",
            list(&ids)
        ));
    }
    Ok(steady
        .into_iter()
        .map(|case| Reproduction { test: case.id, failure: clip(&case.detail, 2000).into_owned() })
        .collect())
}

fn conclude(
    proof: Proof,
    bases: &[Results],
    fixed: &[Results],
    original: &[Results],
) -> Result<Proof, String> {
    let (base, last) = (&bases[0], &fixed[fixed.len() - 1]);
    let unexplained = |run: &Results| run.exit != Exit::Code(0) && run.failures().next().is_none();
    if !unexplained(base) && (fixed.iter().all(unexplained) || original.iter().all(unexplained)) {
        let run = if unexplained(last) { last } else { &original[0] };
        return Err(format!(
            "with the fix, no test fails but the suite does ({}):\n{}",
            run.exit,
            clip(&run.output, 3000)
        ));
    }
    let flaky = compare::flaky(&[bases, fixed, original]);
    let still_failing =
        last.failures().map(|case| case.id.clone()).filter(|id| !flaky.contains(id)).collect();
    Ok(Proof { on_base: base.counts(), with_fix: last.counts(), still_failing, flaky, ..proof })
}

fn report(headline: &str, cases: &[Case]) -> String {
    let ids: Vec<_> = cases.iter().map(|case| &case.id).collect();
    let details = cases.iter().take(2).map(|case| format!("\n\n{}:\n{}", case.id, clip(&case.detail, 2000)));
    format!("{headline}: {}{}", list(&ids), details.collect::<String>())
}
