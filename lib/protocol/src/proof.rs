use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProofKind {
    /// A new test fails, then passes, and nothing regresses.
    #[default]
    Reproduce,
    /// Nothing regresses.
    Suite,
    /// For prose alone.
    None,
    /// A draft of what cannot be tested. Only a request may end so.
    Unproved,
}

/// Test results that Tomte measured itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Proof {
    pub kind: ProofKind,
    pub base: String,
    pub setup: Option<String>,
    pub suite: String,
    pub reproductions: Vec<Reproduction>,
    pub on_base: Counts,
    pub with_tests: Counts,
    pub with_fix: Counts,
    /// Tests, builds and lints that are red before the change and after it.
    pub still_failing: Vec<String>,
    /// Gave different results on the same code.
    pub flaky: Vec<String>,
    /// Passed on the base, and pass now only because the change alters them.
    #[serde(default)]
    pub amended: Vec<String>,
    /// By name, where the repository names its suites.
    #[serde(default)]
    pub suites_run: Vec<String>,
    /// The change does not affect these.
    #[serde(default)]
    pub suites_not_run: Vec<String>,
    /// In the suites that ran: skipped, not loaded, or cut off from a service.
    #[serde(default)]
    pub tests_not_run: usize,
}

/// A test that failed twice on the base and passed twice with the fix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reproduction {
    pub test: String,
    pub failure: String,
}

/// A bug that was reproduced but not fixed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub base: String,
    /// Adds the tests that failed twice on the base.
    pub patch: String,
    pub reproductions: Vec<Reproduction>,
    /// In the model's words.
    pub diagnosis: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.passed += more.passed;
        self.failed += more.failed;
        self.skipped += more.skipped;
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed, {} skipped", self.passed, self.failed, self.skipped)
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "base:          {}", self.base)?;
        if self.kind == ProofKind::Unproved {
            return writeln!(f, "Unproved: no test shows that this change works.");
        } else if self.kind == ProofKind::None {
            return writeln!(f, "Only prose changed, so no test was run.");
        }
        if let Some(setup) = &self.setup {
            writeln!(f, "setup:         {setup}")?;
        }
        writeln!(f, "suite:         {}", self.suite)?;
        writeln!(f, "on the base:   {}", self.on_base)?;
        if self.kind == ProofKind::Reproduce {
            writeln!(f, "test added:    {}", self.with_tests)?;
        }
        writeln!(f, "with the fix:  {}", self.with_fix)?;
        if self.tests_not_run > 0 {
            writeln!(f, "tests not run: {}", self.tests_not_run)?;
        }
        let reproductions: Vec<_> = self.reproductions.iter().map(|one| one.test.clone()).collect();
        for (label, tests) in [
            ("suites run:", &self.suites_run),
            ("not affected:", &self.suites_not_run),
            ("reproduced by:", &reproductions),
            ("red before too:", &self.still_failing),
            ("flaky:", &self.flaky),
            ("tests changed:", &self.amended),
        ] {
            if !tests.is_empty() {
                writeln!(f, "{label:<14} {}", crate::text::list(tests))?;
            }
        }
        Ok(())
    }
}
