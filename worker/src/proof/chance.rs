//! Telling a regression from chance, by running the suspects alone on both sides.
//!
//! Take a test that fails half the time whatever the change. It is called a regression if it passes
//! [`STEADY`] times on the base and fails as often with the change (4⁻⁹), or does much worse over
//! [`MOST`] runs (2 × 2⁻²⁰). Ten such tests in two forms stop about one honest fix in 10,000. If the
//! change makes it fail always, it hides only by failing [`RED`] more times on the base (2⁻¹⁴).

const STEADY: usize = 9;
pub const RED: usize = 13;
const MOST: usize = 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
}

impl Tally {
    pub fn add(&mut self, passed: bool) {
        *if passed { &mut self.passed } else { &mut self.failed } += 1;
    }

    pub fn wavers(self) -> bool {
        self.passed > 0 && self.failed > 0
    }
}

/// A test that did not pass in the full run with the change.
#[derive(Clone, Copy, Debug, Default)]
pub struct Suspect {
    /// In the full run of the base.
    pub was_green: bool,
    pub known_flaky: bool,
    /// How many more failures on the base show that it is simply red.
    pub red_after: usize,
    /// Its runs alone.
    pub base: Tally,
    pub change: Tally,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    Red,
    Flaky,
    Regressed,
    /// Alone it behaves otherwise, so only full runs can tell.
    Unclear,
}

impl Suspect {
    pub fn ever_green(&self) -> bool {
        self.was_green || self.base.passed > 0
    }

    /// `None` asks for another run. Out of time, doubt counts against the change.
    pub fn finding(&self, out_of_time: bool) -> Option<Finding> {
        let Self { base, change, .. } = *self;
        let runs = change.passed + change.failed;
        if !self.ever_green() {
            return (base.failed >= self.red_after || out_of_time).then_some(Finding::Red);
        }
        if change.passed == 0 {
            if base.passed == 0 {
                return (runs >= RED || out_of_time).then_some(Finding::Unclear);
            }
            let enough = if base.failed == 0 { STEADY } else { MOST };
            return (runs >= enough || (out_of_time && runs > 1)).then_some(Finding::Regressed);
        }
        if self.known_flaky || base.wavers() || (base.failed > 0 && change.wavers()) {
            Some(Finding::Flaky)
        } else if change.failed == 0 {
            let enough = if base.failed == 0 { STEADY } else { MOST };
            (runs >= enough || out_of_time).then_some(Finding::Unclear)
        } else {
            // Steady on the base so far: the change may have made it flaky.
            let finding = if change.failed * 3 > runs { Finding::Regressed } else { Finding::Flaky };
            (runs >= MOST || out_of_time).then_some(finding)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::Rng;
    use proptest::test_runner::{RngAlgorithm, TestRng};

    use super::*;

    /// How many of 100,000 suspects end as `wanted`, given how many of 100 runs pass on each side.
    fn check(on_base: u32, with_change: u32, wanted: Finding) -> usize {
        let mut chance = TestRng::deterministic_rng(RngAlgorithm::XorShift);
        let mut passes = |share| chance.next_u32() % 100 < share;
        let mut judge = || {
            let mut suspect = Suspect { was_green: passes(on_base), red_after: RED, ..Suspect::default() };
            loop {
                if let Some(finding) = suspect.finding(false) {
                    return finding;
                } else if suspect.ever_green() {
                    suspect.change.add(passes(with_change));
                }
                suspect.base.add(passes(on_base));
            }
        };
        (0..100_000).filter(|_| judge() == wanted).count()
    }

    #[test]
    fn chance_is_rarely_blamed_on_the_change_and_rarely_hides_a_regression() {
        assert!(check(50, 50, Finding::Regressed) <= 3);
        assert!(check(50, 0, Finding::Regressed) >= 99_970);
        assert!(check(100, 50, Finding::Regressed) >= 90_000);
        assert_eq!(check(100, 0, Finding::Regressed), 100_000);
        assert_eq!(check(0, 0, Finding::Red), 100_000);
        assert_eq!(check(100, 100, Finding::Unclear), 100_000);
    }
}
