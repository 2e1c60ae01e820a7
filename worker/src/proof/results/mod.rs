//! Per-test results, from whichever runners a suite used.

mod cargo;
mod go;
mod junit;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use protocol::Counts;
use protocol::text::clip;
use protocol::workspace::{CHECKOUT, Exit, Tried};

use super::source::pattern;

const LONGEST_DETAIL: usize = 6000;

/// From best to worst: where two reports disagree about a test, the worse one counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Passed,
    Skipped,
    Failed,
    /// Not a test, but a file or package of them that could not be built or imported.
    Unloaded,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub id: String,
    pub status: Status,
    pub detail: String,
}

#[derive(Clone, Debug)]
pub struct Results {
    pub cases: BTreeMap<String, Case>,
    /// A known runner reported, if only that it had no tests.
    pub reported: bool,
    pub exit: Exit,
    pub took: Duration,
    pub output: String,
}

impl Results {
    pub fn read(tried: Tried) -> Self {
        let (go, output) = go::read(&tried.output);
        let reports =
            tried.reports.iter().map(|report| junit::read(report)).chain([cargo::read(&output), go]);
        let output = clip(&output, LONGEST_DETAIL).into_owned();
        let mut results =
            Self { cases: BTreeMap::new(), reported: false, exit: tried.exit, took: tried.took, output };
        for report in reports.flatten() {
            results.add(report);
        }
        results
    }

    fn add(&mut self, report: Vec<Case>) {
        self.reported = true;
        let mut seen: HashMap<String, usize> = HashMap::new();
        for mut case in report {
            let nth = seen.entry(case.id.clone()).and_modify(|nth| *nth += 1).or_insert(1);
            if *nth > 1 {
                case.id += &format!(" #{nth}");
            }
            // Node reports a file that crashed as one test, and prints the cause elsewhere.
            let whole_file = case.id.starts_with(CHECKOUT) && case.status == Status::Failed;
            case.detail =
                clip(if whole_file { &self.output } else { &case.detail }, LONGEST_DETAIL).into_owned();
            if self.status(&case.id) < Some(case.status) {
                self.cases.insert(case.id.clone(), case);
            }
        }
    }

    pub fn status(&self, id: &str) -> Option<Status> {
        self.cases.get(id).map(|case| case.status)
    }

    pub fn passed(&self, id: &str) -> bool {
        self.status(id) == Some(Status::Passed)
    }

    pub fn failed(&self, id: &str) -> bool {
        self.status(id) >= Some(Status::Failed)
    }

    pub fn failures(&self) -> impl Iterator<Item = &Case> {
        self.cases.values().filter(|case| case.status >= Status::Failed)
    }

    pub fn counts(&self) -> Counts {
        let count = |status| self.cases.values().filter(|case| case.status == status).count();
        Counts {
            passed: count(Status::Passed),
            failed: self.failures().count(),
            skipped: count(Status::Skipped),
        }
    }

    /// Why this run says nothing about the code, if it does not.
    pub fn void(&self) -> Option<String> {
        let unloaded = |case: &Case| {
            case.status == Status::Unloaded
                || (case.status == Status::Failed && case.id.starts_with(CHECKOUT))
        };
        let why = match self.exit {
            Exit::Code(_) if !self.reported => "gave no per-test results",
            Exit::Code(_) if !self.cases.is_empty() && self.cases.values().all(unloaded) => {
                "could not load any test"
            }
            Exit::Code(1..=4 | 6..) if self.cases.is_empty() => "ran no test",
            Exit::Code(_) => return None,
            _ => "did not finish",
        };
        Some(format!("{why} ({}):\n{}", self.exit, clip(self.output.trim(), 3000)))
    }
}

/// A test's own name, as its source has it.
pub fn short_name(id: &str) -> &str {
    let id = pattern!(r" #\d+$").find(id).map_or(id, |nth| &id[..nth.start()]);
    // JavaScript's titles and Go's subtests are free text, where brackets and dots mean nothing.
    let free = pattern!(r"^[^:]*\.[cm]?[jt]sx?::(?:.*::)?(.+)|^[^:]*::((?:Test|Example|Fuzz)\w*)/");
    if let Some(name) = free.captures(id).and_then(|found| found.get(1).or(found.get(2))) {
        return name.as_str();
    }
    let id = id.split('[').next().unwrap_or(id);
    let name = id.rsplit("::").next().unwrap_or(id);
    // JUnit 5 adds a method's parameter types.
    let name = pattern!(r"^\w+\([\w., ]*\)$").find(name).and(name.split('(').next()).unwrap_or(name);
    if name.contains(' ') {
        name
    } else {
        name.rsplit('.').next().and_then(|name| name.split('/').next()).unwrap_or(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_is_what_the_source_says() {
        for (id, name) in [
            ("tests.test_a.A::test_b[1.5-a::b]", "test_b"),
            ("tests.test_a.A.test_b", "test_b"),
            ("calc src/lib.rs::tests::half", "half"),
            ("calc docs::src/lib.rs - mean #2", "src/lib.rs - mean"),
            ("example.com/calc::TestHalf/1.5[a]", "TestHalf"),
            ("app/[id]/page.test.tsx::Page::[a] is 1.5 #2", "[a] is 1.5"),
            ("a.test.js::calc.half", "calc.half"),
            ("shop.CalcTest::half(int, String)[1]", "half"),
        ] {
            assert_eq!(short_name(id), name);
        }
    }
}
