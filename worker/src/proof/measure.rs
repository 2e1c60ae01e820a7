//! The order of a proof: the new test first, then each affected suite.

use futures::future::try_join_all;
use protocol::{Counts, Proof, ProofKind, Reproduction};
use tokio::try_join;

use super::regression::Inquiry;
use super::reproduction::{self, Shown};
use super::selection::Selection;
use super::suite::Suite;
use super::{Bench, Error, Ground, Submission, Terms, affected, compare, needs};

pub(super) async fn try_suites(ground: &Ground<'_, impl Bench>) -> Result<Counts, Error> {
    let mut counts = Counts::default();
    for described in ground.suites {
        counts += Suite::new(ground, described, &Submission::default()).on_base().await?.counts();
    }
    Ok(counts)
}

pub(super) async fn reproduce(
    ground: &Ground<'_, impl Bench>,
    submission: &Submission,
) -> Result<Vec<Reproduction>, Error> {
    let (suites, mut reproductions) = (affected_suites(ground, submission), Vec::new());
    for (suite, shown) in suites.iter().zip(show(&suites, submission).await?) {
        let Some(mut shown) = shown else { continue };
        suite.confirm(submission, &mut shown).await?;
        reproductions.extend(labelled(suite, &shown));
    }
    Ok(reproductions)
}

pub(super) async fn measure(
    ground: &Ground<'_, impl Bench>,
    terms: Terms,
    submission: &Submission,
    mut proof: Proof,
) -> Result<Proof, Error> {
    let mut suites = affected_suites(ground, submission);
    suites.iter_mut().for_each(|suite| suite.strict = terms.kind != ProofKind::Unproved);
    let shown = match terms.kind {
        ProofKind::Reproduce => show(&suites, submission).await?,
        _ => suites.iter().map(|_| None).collect(),
    };
    let mut measuring = Vec::new();
    for (suite, shown) in suites.iter().zip(shown) {
        let cured = match shown {
            Some(shown) => Some(suite.cure(submission, shown).await?),
            None => None,
        };
        measuring.push(async move {
            match measure_suite(suite, terms, submission, cured).await {
                // A draft is still held to the suites that can run.
                Err(Error::Unrunnable(_)) if !suite.strict => Ok((Proof::default(), true)),
                part => part,
            }
        });
    }
    let parts = try_join_all(measuring).await?;
    if terms.adds_test && !parts.iter().any(|(_, gained)| *gained) {
        let why = "a feature comes with tests, but no test that the base lacks ran and passed";
        return Err(Error::Refused(why.to_owned()));
    }
    parts.into_iter().for_each(|(part, _)| add(&mut proof, part));
    proof.suite = suites.iter().map(|suite| suite.described.to_string()).collect::<Vec<_>>().join("\n");
    let names = ground.suites.iter().map(|suite| suite.name.clone()).filter(|name| !name.is_empty());
    (proof.suites_run, proof.suites_not_run) =
        names.partition(|name| suites.iter().any(|suite| suite.described.name == *name));
    Ok(proof)
}

fn affected_suites<'a, B: Bench>(ground: &'a Ground<'a, B>, submission: &Submission) -> Vec<Suite<'a, B>> {
    let affected = affected::by(ground.suites, &submission.whole());
    affected.into_iter().map(|described| Suite::new(ground, described, submission)).collect()
}

/// What each suite shows of the bug. One must show it.
async fn show(
    suites: &[Suite<'_, impl Bench>],
    submission: &Submission,
) -> Result<Vec<Option<Shown>>, Error> {
    let (mut all, mut refusals) = (Vec::new(), Vec::new());
    for suite in suites {
        let mut found = None;
        if suite.has_tests {
            match suite.show(submission, suite.reach.new_tests()).await {
                Ok(shown) => found = Some(shown),
                Err(Error::Refused(why)) => refusals.push(suite.label(&why)),
                Err(error) => return Err(error),
            }
        }
        all.push(found);
    }
    if all.iter().any(Option::is_some) {
        Ok(all)
    } else if refusals.is_empty() {
        Err(Error::Refused("no suite covers the new test".to_owned()))
    } else {
        Err(Error::Refused(refusals.join("\n\n")))
    }
}

/// One suite's part of the proof, and whether it has gained a test.
async fn measure_suite(
    suite: &Suite<'_, impl Bench>,
    terms: Terms,
    submission: &Submission,
    mut shown: Option<Shown>,
) -> Result<(Proof, bool), Error> {
    let (mut inquiry, whole) = (Inquiry::open(suite).await?, submission.whole());
    let confirming = async {
        match &mut shown {
            Some(shown) => suite.confirm(submission, shown).await,
            None => Ok(()),
        }
    };
    let ((fixed, original), (), red_checks) =
        try_join!(inquiry.run(submission), confirming, suite.checks(&whole))?;
    if shown.as_ref().is_some_and(|shown| !shown.passes_in(&fixed)) {
        // Alone it passed, so it is flaky or depends on the order. Full runs tell.
        let mut again = suite.cure(submission, suite.show(submission, Selection::default()).await?).await?;
        suite.confirm(submission, &mut again).await?;
        shown = Some(again);
    }
    let first = fixed.clone();
    let last = inquiry.judge(submission, terms.amends, fixed, original).await?;
    if let Some(shown) = &mut shown {
        let steady = |case: &_| reproduction::passes(&first, case);
        let wavering = shown.failing.extract_if(.., |case| inquiry.flaky.contains(&case.id) || !steady(case));
        let wavering: Vec<String> = wavering.map(|case| case.id).collect();
        if shown.failing.is_empty() {
            return Err(reproduction::flaky(&wavering));
        }
    }
    let (base, label) = (&inquiry.base.results, |id: &String| suite.label(id));
    let red = last.failures().map(|case| &case.id).filter(|id| !inquiry.flaky.contains(*id));
    let before_the_fix = if terms.kind == ProofKind::Reproduce { base.counts() } else { Counts::default() };
    let part = Proof {
        reproductions: shown.iter().flat_map(|shown| labelled(suite, shown)).collect(),
        on_base: base.counts(),
        with_tests: shown.map_or(before_the_fix, |shown| shown.counts),
        with_fix: last.counts(),
        still_failing: red.map(label).chain(red_checks).collect(),
        flaky: inquiry.flaky.iter().map(label).collect(),
        amended: inquiry.amended.iter().map(label).collect(),
        tests_not_run: needs::not_run(&last),
        ..Proof::default()
    };
    Ok((part, terms.adds_test && compare::gained(base, &last)))
}

fn labelled(suite: &Suite<'_, impl Bench>, shown: &Shown) -> Vec<Reproduction> {
    shown
        .reproductions()
        .into_iter()
        .map(|one| Reproduction { test: suite.label(&one.test), ..one })
        .collect()
}

fn add(proof: &mut Proof, part: Proof) {
    proof.reproductions.extend(part.reproductions);
    proof.on_base += part.on_base;
    proof.with_tests += part.with_tests;
    proof.with_fix += part.with_fix;
    proof.still_failing.extend(part.still_failing);
    proof.flaky.extend(part.flaky);
    proof.amended.extend(part.amended);
    proof.tests_not_run += part.tests_not_run;
}
