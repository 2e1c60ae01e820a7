//! Cheap signs that work has left its mandate. They only say when a model is worth asking.
//!
//! Names are compared, not prose, and the subject grows with the work that belongs to it. So a
//! report needs to share neither a language nor a single word with the code.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use protocol::Move;
use protocol::text::{clip, list};
use regex::Regex;

use crate::progress::fingerprint;

/// The first steps are taken on trust: they translate the mandate into the code's names.
const OPENING: usize = 2;
/// A step with fewer names says too little to be judged.
const FEWEST_NAMES: usize = 4;
const MOST_STRAYS: usize = 2;
const MOST_STEPS_AWAY: usize = 6;
const LONGEST_MANDATE: usize = 16_000;

#[derive(Default)]
pub struct Drift {
    mandate: Memory,
    /// The names in the work that has belonged to the mandate.
    subject: Memory,
    /// The lines of that work's results. When they come again they are a tool's fixed wording.
    lines: Memory,
    steps: usize,
    strays: usize,
    /// Steps since a name from the mandate came up, if one has since the last suspicion.
    away: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suspicion {
    /// One sentence, for the model and the operator. It may quote names from the work.
    pub evidence: String,
}

impl Drift {
    pub fn new(mandate: &str) -> Self {
        let mut drift = Self::default();
        drift.add_to_mandate(mandate);
        drift
    }

    /// A later message may turn the work elsewhere, so the steps after it are an opening again.
    pub fn add_to_mandate(&mut self, text: &str) {
        self.mandate.extend(names(&clip(text, LONGEST_MANDATE)));
        (self.steps, self.strays, self.away) = (0, 0, None);
    }

    pub fn see(&mut self, step: &Move) -> Option<Suspicion> {
        self.steps += 1;
        let called: BTreeSet<_> = names(&step.action).collect();
        let new_lines = step.result.lines().filter(|line| !self.lines.has(&wording(line)));
        let met: BTreeSet<_> = new_lines.flat_map(names).chain(called.iter().cloned()).collect();
        let evidence = self.strays(step, &called, &met).or_else(|| self.forgets(step, &met))?;
        // One turn is worth one question.
        self.subject.extend(&met);
        (self.strays, self.away) = (0, None);
        Some(Suspicion { evidence })
    }

    /// A sudden turn: steps whose names come from neither the mandate nor the work so far.
    fn strays(&mut self, step: &Move, called: &BTreeSet<String>, met: &BTreeSet<String>) -> Option<String> {
        let telling = met.len() >= FEWEST_NAMES;
        let follows_a_lead = self.known_share(called) >= 0.75;
        if self.steps <= OPENING || follows_a_lead || (telling && self.known_share(met) >= 0.5) {
            self.subject.extend(met);
            self.lines.extend(step.result.lines().map(wording));
            self.strays = self.strays.saturating_sub(1);
        } else if telling && self.known_share(met) < 0.25 {
            self.strays += 1;
        }
        if self.strays < MOST_STRAYS {
            return None;
        }
        let mut seen = HashSet::new();
        let strange: Vec<_> =
            called.iter().chain(met).filter(|name| !self.knows(name) && seen.insert(*name)).take(5).collect();
        Some(format!("Recent steps are about names that nothing earlier led to: {}.", list(&strange)))
    }

    /// A slow walk: each step follows from the last, but the mandate no longer comes up.
    fn forgets(&mut self, step: &Move, met: &BTreeSet<String>) -> Option<String> {
        if names(&step.action).chain(names(&step.result)).any(|name| self.mandate.has(&name)) {
            self.away = Some(0);
        } else if met.len() >= FEWEST_NAMES {
            self.away = self.away.map(|away| away + 1);
        }
        let away = self.away.filter(|away| *away >= MOST_STEPS_AWAY)?;
        Some(format!("Nothing that the request names has come up in {away} steps."))
    }

    fn knows(&self, name: &str) -> bool {
        self.mandate.has(name) || self.subject.has(name)
    }

    fn known_share(&self, names: &BTreeSet<String>) -> f64 {
        names.iter().filter(|name| self.knows(name)).count() as f64 / names.len().max(1) as f64
    }
}

/// Identifiers and words in lower case, but for those made only of words that any project has.
fn names(text: &str) -> impl Iterator<Item = String> {
    static COMMON: LazyLock<HashSet<&str>> =
        LazyLock::new(|| include_str!("drift/common-words.txt").split_whitespace().collect());
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[A-Z][a-z]{2,}|[a-z]{3,}|[A-Z]{3,}").expect("the pattern is valid"));
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|name| WORD.find_iter(name).any(|word| !COMMON.contains(&*word.as_str().to_lowercase())))
        .map(|name| name.trim_start_matches(|c: char| c.is_ascii_digit()).trim_matches('_').to_lowercase())
}

fn wording(line: &str) -> String {
    line.trim().replace(|c: char| c.is_ascii_digit(), "")
}

/// A set that forgets what it has not been told for longest.
#[derive(Default)]
struct Memory {
    newer: HashSet<u64>,
    older: HashSet<u64>,
}

impl Memory {
    const GENERATION: usize = 1750;

    fn extend(&mut self, texts: impl IntoIterator<Item = impl AsRef<str>>) {
        for text in texts {
            if self.newer.len() == Self::GENERATION {
                self.older = std::mem::take(&mut self.newer);
            }
            self.newer.insert(fingerprint(text.as_ref()));
        }
    }

    fn has(&self, text: &str) -> bool {
        let key = fingerprint(text);
        self.newer.contains(&key) || self.older.contains(&key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIX: [(&str, &str); 6] = [
        ("bash ls src", "invoice.py\nledger.py\nrounding.py"),
        ("bash grep -rn amount src", "src/invoice.py:4: amount = round_cents(price * quantity)"),
        ("read src/rounding.py 1", "from decimal import Decimal\ndef round_cents(amount):\n  floor(amount)"),
        ("edit src/rounding.py\nfloor(amount)\nDecimal(amount).quantize(CENT)", "Edited."),
        ("bash pytest", "tests/test_invoice.py ..\n2 passed"),
        ("read src/ledger.py 1", "class Ledger:\n  def post(self, debit, credit, journal, account):"),
    ];
    const DETOUR: [(&str, &str); 4] = [
        ("read web/theme.css 1", ".navbar { background: teal; margin: auto; padding: 0 }"),
        ("edit web/theme.css\nbackground: teal\nbackground: navy", "Edited."),
        ("edit web/theme.css\nbackground: navy\nbackground: teal", "Edited."),
        ("read web/theme.css 1", ".navbar { background: teal; margin: auto; padding: 0 }"),
    ];

    fn check(drift: &mut Drift, steps: &[(impl AsRef<str>, impl AsRef<str>)]) -> Vec<(usize, String)> {
        let steps = steps.iter().map(|(action, result)| Move::new(action.as_ref(), result.as_ref()));
        steps.enumerate().filter_map(|(at, step)| Some((at, drift.see(&step)?.evidence))).collect()
    }

    #[test]
    fn a_turn_is_suspected_once_whatever_the_language_of_the_report() {
        for report in
            ["The invoice amount is a cent short", "发票金额少了一分钱", "round_cents算错了", "its off again"]
        {
            let mut drift = Drift::new(report);
            assert_eq!(check(&mut drift, &FIX), [], "{report}");
            let evidence = "Recent steps are about names that nothing earlier led to: \
                            background, css, navy, teal, theme.";
            assert_eq!(check(&mut drift, &DETOUR), [(1, evidence.to_owned())], "{report}");
        }
    }

    #[test]
    fn a_turn_that_was_asked_for_is_not_drift() {
        let mut drift = Drift::new("发票金额少了一分钱");
        check(&mut drift, &FIX);
        drift.add_to_mandate("顺便把导航栏改成深蓝色");
        assert_eq!(check(&mut drift, &DETOUR), []);
    }

    #[test]
    fn a_slow_walk_away_is_suspected_once_and_memory_is_bounded() {
        let mut drift = Drift::new("parta is wrong");
        let name = |n: u32| {
            n.to_string()
                .bytes()
                .fold("part".to_owned(), |name, digit| format!("{name}{}", char::from(digit - b'0' + b'a')))
        };
        let link = |n| {
            let next = name(n + 1);
            (format!("read {}.py 1", name(n)), format!("{next} {next}_left {next}_right {next}_size"))
        };
        let found = check(&mut drift, &(0..2000).map(link).collect::<Vec<_>>());
        assert_eq!(found, [(6, "Nothing that the request names has come up in 6 steps.".to_owned())]);
        assert!(drift.subject.newer.len() + drift.subject.older.len() <= 2 * Memory::GENERATION);
    }
}
