//! A fix from a repository's history, as the judge of another fix for the same bug.

use protocol::text::list;
use protocol::workspace::Change;

use super::source::{self, mentions, pattern, text};
use super::{Bench, Error, Ground, Submission, Terms, paths, prove, reproduce, rust_tests};

/// A real commit that the proof accepts, and whose tests any right fix can pass.
pub struct PastFix {
    tests: Vec<Change>,
    /// The tests that fail on the parent and pass on the commit.
    pub reproducing: Vec<String>,
}

/// Whether a commit that changes these files could hold both a fix and its test.
pub fn touches_code_and_tests(files: &[&str]) -> bool {
    files.iter().any(|path| paths::is_test(path) || paths::is_mixed(path))
        && files.iter().any(|path| !paths::is_test(path) && !paths::is_prose(path))
}

impl PastFix {
    /// `ground` is the parent of the commit that `real` came from.
    pub async fn confirm(ground: &Ground<'_, impl Bench>, real: Submission) -> Result<Self, Error> {
        let unfair = |what| Error::Refused(format!("no other fix could pass its tests: {what}"));
        if let Some(name) = shared_name(&real) {
            return Err(unfair(format!("they use `{name}`, which only the real fix defines")));
        }
        let proof = prove(ground, Terms::default(), &real).await?;
        let reproducing: Vec<_> = proof.reproductions.into_iter().map(|one| one.test).collect();
        // The proof sets aside a test that fails for want of a new name. With no fix to look at, this does not.
        let failing = reproduce(ground, &real).await?.into_iter().map(|one| one.test);
        let set_aside: Vec<_> = failing.filter(|test| !reproducing.contains(test)).collect();
        if !set_aside.is_empty() {
            return Err(unfair(format!("what only the real fix adds is needed by {}", list(&set_aside))));
        }
        Ok(Self { tests: real.tests, reproducing })
    }

    /// Refuses `changes` unless, under the real tests in place of their own, they cure the bug and break nothing.
    pub async fn judge(&self, ground: &Ground<'_, impl Bench>, changes: Vec<Change>) -> Result<(), Error> {
        let terms = Terms { large: true, ..Terms::default() };
        let proof = prove(ground, terms, &self.over(&Submission::split(changes))).await?;
        let is_cured = |test: &&String| proof.reproductions.iter().any(|one| one.test == **test);
        match &self.reproducing.iter().filter(|test| !is_cured(test)).collect::<Vec<_>>()[..] {
            [] => Ok(()),
            left => Err(Error::Refused(format!("these real tests do not pass: {}", list(left)))),
        }
    }

    /// A Rust file keeps the other fix's code, and gets the real commit's inline tests.
    fn over(&self, other: &Submission) -> Submission {
        let lay = |fix: Change| {
            let in_file = |tests: &[Change]| tests.iter().find(|test| test.path == fix.path).cloned();
            match (in_file(&self.tests), in_file(&other.tests)) {
                (Some(real), _) => {
                    let graft =
                        |code: &protocol::Blob| rust_tests::graft(&code.text(), &text(&real.after)).into();
                    Change { after: fix.after.as_ref().map(graft), before: real.after, ..fix }
                }
                (None, Some(own)) => Change { before: own.before, ..fix },
                (None, None) => fix,
            }
        };
        Submission { tests: self.tests.clone(), fix: other.fix_only().into_iter().map(lay).collect() }
    }
}

/// A name that the fix introduces and the tests use. No run shows it if the test fails on the bug first.
fn shared_name(real: &Submission) -> Option<String> {
    let defines = pattern!(r"\b(?:def|class|fn|func|function|struct|enum|trait) +(?:\([^)]*\) *)?(\w+)");
    let test_code = real.added_test_code();
    let touched = || real.fix.iter().chain(&real.tests);
    let is_new = |name: &str| {
        // The fix half of a Rust file starts from the tests' half, which holds the new tests.
        let original = |change: &Change| {
            touched().rfind(|first| first.path == change.path).map(|first| text(&first.before))
        };
        !touched().filter_map(original).any(|before| mentions(&before, name))
    };
    real.fix.iter().filter(|change| paths::is_code(&change.path)).find_map(|change| {
        let added = source::added_code(change);
        let mut names = defines.captures_iter(&added).map(|found| found.extract::<1>().1[0]);
        names.find(|name| mentions(&test_code, name) && is_new(name)).map(str::to_owned)
    })
}
