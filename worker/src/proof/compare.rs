//! Which tests got worse, as a plain function of the runs on both sides.

use std::collections::{BTreeMap, BTreeSet};

use protocol::text::{clip, list};

use super::results::{Case, Results, Status};
use super::source::pattern;

/// Tests that passed in every base run and in no later one, or that turned red in every later one.
pub fn worse(bases: &[Results], later: &[Results]) -> Vec<Case> {
    let (bases, later) = (aligned(bases, bases), aligned(bases, later));
    let Some((first, last)) = bases.first().zip(later.last()) else { return Vec::new() };
    let lost = first
        .cases
        .keys()
        .filter(|id| bases.iter().all(|run| run.passed(id)) && !later.iter().any(|run| run.passed(id)));
    let is_new = |id: &str| bases.iter().all(|run| run.status(id).is_none());
    let red = later.iter().flat_map(Results::failures).map(|case| &case.id);
    // A new test has no past to excuse it, so one failure is enough.
    let red = red.filter(|id| {
        is_new(id) || (!bases.iter().any(|run| run.failed(id)) && later.iter().all(|run| run.failed(id)))
    });
    let case = |id: &String| {
        let found = later.iter().filter_map(|run| run.cases.get(id)).max_by_key(|case| case.status);
        found.cloned().unwrap_or_else(|| Case {
            id: id.clone(),
            status: Status::Unloaded,
            detail: format!("It did not run ({}).", last.exit),
        })
    };
    lost.chain(red).collect::<BTreeSet<_>>().into_iter().map(case).collect()
}

/// Whether a test is gone while as many of its family pass as before.
pub fn renumbered(id: &str, base: &Results, later: &Results) -> bool {
    let family_of_id = family(id);
    let passing = |run: &Results| {
        run.cases.keys().filter(|other| run.passed(other) && family(other) == family_of_id).count()
    };
    later.status(id).is_none() && id.contains('[') && passing(later) >= passing(base)
}

/// Whether a test passes that the base lacks. One whose id merely varies is not new.
pub fn gained(base: &Results, later: &Results) -> bool {
    let size = |run: &Results, of: &str| run.cases.keys().filter(|id| family(id) == of).count();
    let mut new = later.cases.keys().filter(|id| later.passed(id) && base.status(id).is_none());
    new.any(|id| size(later, &family(id)) > size(base, &family(id)))
}

pub fn report(headline: &str, cases: &[Case]) -> String {
    let ids: Vec<_> = cases.iter().map(|case| &case.id).collect();
    let details = cases.iter().take(2).map(|case| format!("\n\n{}:\n{}", case.id, clip(&case.detail, 2000)));
    format!("{headline}: {}{}", list(&ids), details.collect::<String>())
}

/// Tests that both passed and failed within one of these groups of like runs.
pub fn flaky(groups: &[&[Results]]) -> Vec<String> {
    let mixed = |runs: &[Results]| {
        let failed = runs.iter().flat_map(Results::failures).map(|case| case.id.clone());
        failed.filter(|id| runs.iter().any(|run| run.passed(id))).collect::<Vec<_>>()
    };
    groups.iter().flat_map(|runs| mixed(runs)).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Some ids hold a time or a random value. Those that differ between base runs are renamed, in each
/// of `runs`, to what the first base run called them. No other id is, so no test can stand in for another.
fn aligned(bases: &[Results], runs: &[Results]) -> Vec<Results> {
    let Some((first, others)) = bases.split_first() else { return runs.to_vec() };
    let varying: Vec<&String> =
        first.cases.keys().filter(|id| others.iter().any(|run| run.status(id).is_none())).collect();
    let align = |run: &Results| {
        let mut unknown: BTreeMap<String, Vec<&String>> = BTreeMap::new();
        for id in run.cases.keys().rev().filter(|id| !varying.is_empty() && first.status(id).is_none()) {
            unknown.entry(family(id)).or_default().push(id);
        }
        let mut renamed = run.clone();
        for &id in varying.iter().filter(|id| run.status(id).is_none()) {
            let Some(twins) = unknown.get_mut(&family(id)) else { continue };
            let alike = twins.iter().rposition(|twin| run.status(twin) == first.status(id));
            let twin = alike.map(|index| twins.remove(index)).or_else(|| twins.pop());
            if let Some(case) = twin.and_then(|twin| renamed.cases.remove(twin)) {
                renamed.cases.insert(id.clone(), Case { id: id.clone(), ..case });
            }
        }
        renamed
    };
    runs.iter().map(align).collect()
}

/// An id without its parameters, subtest name or anything with a digit in it.
fn family(id: &str) -> String {
    pattern!(r"\[.*|(::Test\w*)/.*|\b[\w.-]*\d[\w.-]*\b").replace_all(id, "$1").into_owned()
}

#[cfg(test)]
mod tests {
    use protocol::workspace::Exit;

    use super::*;

    /// Each run is a list of ids, each after `+` for passed, `-` for failed or `~` for skipped.
    fn check(bases: &[&str], later: &[&str]) -> String {
        let run = |tests: &&str| {
            let case = |test: &str| {
                let status =
                    [Status::Passed, Status::Failed, Status::Skipped]["+-~".find(&test[..1]).unwrap()];
                (test[1..].to_owned(), Case { id: test[1..].to_owned(), status, detail: String::new() })
            };
            Results {
                cases: tests.split(' ').map(case).collect(),
                reported: true,
                exit: Exit::Code(0),
                took: Default::default(),
                output: String::new(),
            }
        };
        let [bases, later] = [bases, later].map(|runs| runs.iter().map(run).collect::<Vec<_>>());
        worse(&bases, &later).iter().map(|case| case.id.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn failing_skipping_and_vanishing_are_all_worse() {
        assert_eq!(check(&["+a +b +c +d -e ~f"], &["+a -b ~c -e -f -g ~h"]), "b c d f g");
    }

    #[test]
    fn a_test_that_wavers_on_either_side_is_not_held_against_the_fix() {
        assert_eq!(check(&["+a +b", "-a +b"], &["-a -b", "-a +b"]), "");
    }

    #[test]
    fn a_new_test_must_always_pass() {
        assert_eq!(check(&["+a"], &["+a +new", "+a -new"]), "new");
    }

    #[test]
    fn ids_that_vary_on_the_base_are_matched_by_family() {
        let bases = ["+t[10:01] -u[x1] +t[fixed]", "+t[10:02] -u[x2] +t[fixed]"];
        assert_eq!(check(&bases, &["+t[10:03] -u[x3] +t[fixed]"]), "");
        assert_eq!(check(&bases, &["-t[10:03] -u[x3] +t[fixed]"]), "t[10:01]");
        assert_eq!(check(&bases, &["+t[10:03] -u[x3] +t[other]"]), "t[fixed]");
    }
}
