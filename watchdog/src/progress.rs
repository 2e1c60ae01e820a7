//! Tells progress from motion, with no model. `docs/progress.md` has the rules and the figures.

use std::collections::{BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use protocol::Move;
use protocol::text::one_line;
use regex::Regex;

/// Going back to something older than this is looking it up again, not repeating it.
const REMEMBERED: usize = 32;
const MOST_DOUBT: u32 = 12;

/// Judges one run. Steps that bring nothing add doubt and steps that bring news take it away, so
/// the length of a run counts for nothing.
#[derive(Default)]
pub struct Progress {
    recent: VecDeque<Trace>,
    /// The last step did something new that did not fail, so checking again is reasonable.
    changed: bool,
    doubt: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub kind: Stall,
    /// One sentence, for the model and the operator. It quotes the start of an action.
    pub evidence: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    Looping,
    NoProgress,
}

impl Progress {
    /// After a finding, the next needs as much cause again.
    pub fn see(&mut self, step: &Move) -> Option<Finding> {
        let trace = Trace::of(step);
        let news = self.news(&trace);
        self.doubt = self.doubt.saturating_add_signed(news.doubt(self.changed));
        self.changed = news.new_action && !news.failed && news.repeats == 0;
        if self.recent.len() == REMEMBERED {
            self.recent.pop_front();
        }
        self.recent.push_back(trace);
        if self.doubt < MOST_DOUBT {
            return None;
        }
        self.doubt = 0;
        Some(news.finding(step))
    }

    fn news(&self, trace: &Trace) -> News {
        let unseen = |lines: fn(&Trace) -> &BTreeSet<u64>| {
            lines(trace)
                .iter()
                .filter(|line| !self.recent.iter().any(|old| lines(old).contains(line)))
                .count()
        };
        let new_lines = unseen(|trace| &trace.result);
        News {
            repeats: self.recent.iter().filter(|old| old.whole == trace.whole).count(),
            new_action: unseen(|trace| &trace.action) > 0,
            new_result: new_lines > 0 && new_lines * 4 >= trace.result.len(),
            failed: trace.failed,
        }
    }
}

/// How a step compares with the recent ones.
struct News {
    repeats: usize,
    new_action: bool,
    new_result: bool,
    failed: bool,
}

impl News {
    fn doubt(&self, after_change: bool) -> i32 {
        match self {
            Self { repeats: 1.., failed, .. } if after_change => i32::from(*failed),
            Self { repeats: 1, .. } => 2,
            Self { repeats: 2.., .. } => 3,
            Self { new_result: true, .. } => -2,
            // The same check, and the change made a difference to it.
            Self { new_action: false, .. } if after_change => -1,
            Self { failed: true, .. } if !after_change => 2,
            Self { new_action: false, .. } => 1,
            _ => 0,
        }
    }

    fn finding(&self, step: &Move) -> Finding {
        let action = one_line(step.action.trim_start().lines().next().unwrap_or_default(), 80);
        let (kind, evidence) = match (self.repeats + 1, self.failed) {
            (times @ 3.., _) => (Stall::Looping, format!("`{action}` gave the same result {times} times.")),
            (_, true) => (Stall::NoProgress, format!("Steps keep failing in the same way, last `{action}`.")),
            (_, false) => (Stall::NoProgress, format!("Recent steps brought nothing new, last `{action}`.")),
        };
        Finding { kind, evidence }
    }
}

/// What is remembered of a step: fingerprints of the whole, and of each line.
struct Trace {
    whole: u64,
    action: BTreeSet<u64>,
    result: BTreeSet<u64>,
    failed: bool,
}

impl Trace {
    fn of(step: &Move) -> Self {
        let failed = step.result.lines().any(tells_of_failure);
        let mut result = Move::steady(&step.result).into_owned();
        if failed {
            // An error that has moved to another line is the same error.
            result.retain(|c| !c.is_ascii_digit());
        }
        // Only the call itself: in the text of an edit, every number matters.
        let (call, text) = step.action.split_once('\n').unwrap_or((&step.action, ""));
        Self {
            whole: fingerprint(&step.digest),
            action: lines(&Move::steady(call)).chain(lines(text)).collect(),
            result: lines(&result).collect(),
            failed,
        }
    }
}

fn lines(text: &str) -> impl Iterator<Item = u64> {
    text.lines()
        .map(|line| without_number(line).split_whitespace().collect::<Vec<_>>())
        .filter(|words| !words.is_empty())
        .map(fingerprint)
}

/// A line of a listing, without the line number before it.
fn without_number(line: &str) -> &str {
    let rest = line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit());
    rest.strip_prefix([':', '\t']).unwrap_or(line)
}

fn tells_of_failure(line: &str) -> bool {
    static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?i-u)(\b0 )?(?:(?:error|exception)s?|\b(?:traceback|fail(?:s|ed|ures?)?|not found|no such|no match(?:es)?|cannot|invalid|denied|refused|panicked))\b",
        )
        .expect("the pattern is valid")
    });
    // Indented and numbered lines are mostly source code, which speaks of errors without having one.
    let is_code = line.starts_with(char::is_whitespace) || without_number(line) != line;
    !is_code && FAILURE.captures_iter(line).any(|found| found.get(1).is_none())
}

pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The findings, each with its step.
    fn check(steps: impl IntoIterator<Item = Move>) -> Vec<(usize, Stall, String)> {
        let mut progress = Progress::default();
        let found = |(at, step)| progress.see(&step).map(|found| (at, found.kind, found.evidence));
        steps.into_iter().enumerate().filter_map(found).collect()
    }

    fn edit(from: usize, to: usize) -> Move {
        Move::new(&format!("edit a.py\nlimit = 0.{from}\nlimit = 0.{to}"), "Edited.")
    }

    fn test(summary: &str) -> Move {
        Move::new(
            "bash pytest",
            &format!("session starts\nplatform linux\nroot /a\nplugins\n{summary}\n[exit]"),
        )
    }

    fn read(n: usize) -> Move {
        Move::new(&format!("read f{n}.py 1"), &format!("import os\ndef f{n}():\n    return {n}"))
    }

    #[test]
    fn a_poll_is_a_loop_whatever_the_clock_says_and_each_finding_needs_fresh_cause() {
        let polls = (10..20).map(|n| Move::new("bash ./status", &format!("12:00:{n} pending ({n} ms)")));
        let looping =
            |at, times| (at, Stall::Looping, format!("`bash ./status` gave the same result {times} times."));
        assert_eq!(check(polls.chain((0..50).map(read))), [looping(5, 6), looping(9, 10)]);
    }

    #[test]
    fn different_edits_that_keep_failing_are_no_progress() {
        let refused = |n| Move::new(&format!("edit a.py\nold{n}\nnew"), "Error: `old` does not occur");
        let evidence = "Steps keep failing in the same way, last `edit a.py`.".to_owned();
        assert_eq!(check((0..8).map(refused)), [(6, Stall::NoProgress, evidence)]);
    }

    #[test]
    fn edits_that_undo_one_another_are_a_loop() {
        let found = check((0..3).flat_map(|_| [edit(1, 2), test("1 failed"), edit(2, 1), test("2 failed")]));
        assert_eq!(found, [(8, Stall::Looping, "`edit a.py` gave the same result 3 times.".to_owned())]);
    }

    #[test]
    fn cycles_of_editing_and_testing_are_left_alone() {
        let cycles = |count, summary: fn(usize) -> String| {
            check((0..count).flat_map(|n| [edit(n, n + 1), test(&summary(n))])).len()
        };
        assert_eq!(cycles(200, |n| format!("{} failed", 200 - n)), 0);
        assert_eq!(cycles(200, |n| format!("{n} passed")), 0);
        assert_eq!(cycles(200, |_| "ok. 9 passed; 0 failed".to_owned()), 0);
        assert_eq!(cycles(12, |_| "1 failed".to_owned()), 0);
        assert_eq!(cycles(13, |_| "1 failed".to_owned()), 1);
        assert_eq!(check((0..200).map(|n| edit(n, n + 1))), []);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 16, ..Default::default() })]

        #[test]
        fn a_long_run_that_keeps_learning_is_never_stopped(detours in prop::collection::vec(0..4, 300)) {
            let steps = detours.into_iter().enumerate().flat_map(|(n, detour)| {
                let detour = match detour {
                    0 => test("1 failed"),
                    1 => read(0),
                    2 => Move::new(&format!("read g{n}.py 1"), "Error: no such file"),
                    _ => edit(n, n + 1),
                };
                [read(n), detour]
            });
            prop_assert_eq!(check(steps), []);
        }

        #[test]
        fn any_step_repeated_is_found_and_memory_is_bounded(action in "(?s).{0,600}", result in "(?s).{0,600}") {
            let (mut progress, step) = (Progress::default(), Move::new(&action, &result));
            let found: Vec<_> = (0..40).map(|_| progress.see(&step)).collect();
            prop_assert!(found[..7].iter().any(Option::is_some));
            prop_assert_eq!(progress.recent.len(), REMEMBERED);
        }
    }
}
