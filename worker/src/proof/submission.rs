//! A change in two halves: the tests, and the fix that goes on top of them.

use protocol::workspace::{Applied, Apply, Base, Change};
use protocol::{Blob, Failure};

use super::source::{self, text};
use super::{Bench, Error, paths, rust_tests};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Submission {
    pub tests: Vec<Change>,
    pub fix: Vec<Change>,
}

impl Submission {
    /// Sorts a workspace's changes into the two halves.
    pub fn split(changes: Vec<Change>) -> Self {
        let mut halves = Self::default();
        for change in changes {
            let (before, after) = (text(&change.before), text(&change.after));
            let mixed = paths::is_mixed(&change.path) && change.before.is_some() && change.after.is_some();
            if paths::is_test(&change.path)
                || (mixed && rust_tests::code(&before) == rust_tests::code(&after))
            {
                halves.tests.push(change);
            } else if mixed && rust_tests::tests(&before) != rust_tests::tests(&after) {
                let between = Some(rust_tests::graft(&before, &after).into());
                halves.tests.push(Change { after: between.clone(), ..change.clone() });
                halves.fix.push(Change { before: between, ..change });
            } else {
                halves.fix.push(change);
            }
        }
        halves
    }

    /// The fix may have been made on top of the tests, or on the base.
    pub async fn from_patches(
        bench: &impl Bench,
        base: &Base,
        tests: &[u8],
        fix: &[u8],
    ) -> Result<Self, Error> {
        let (tests, fix) = (&as_git_wrote_it(tests), &as_git_wrote_it(fix));
        let apply = |patches: &[&Blob]| {
            bench.apply(Apply { base: base.clone(), patches: patches.iter().copied().cloned().collect() })
        };
        let named = |which: &str, failure| match failure {
            Failure::Refused(why) => Error::Refused(format!("the {which} patch cannot be used: {why}")),
            other => other.into(),
        };
        let on_top = match apply(&[tests, fix]).await {
            Ok(Applied { mut changes, .. }) => {
                return Ok(Self { fix: changes.remove(1), tests: changes.remove(0) });
            }
            Err(failure) => failure,
        };
        let tests = apply(&[tests]).await.map_err(|failure| named("test", failure))?.changes.concat();
        let mut fix = apply(&[fix]).await.map_err(|_| named("fix", on_top.clone()))?.changes.concat();
        for change in &mut fix {
            let Some(tested) = tests.iter().find(|test| test.path == change.path) else { continue };
            let (before, after) = (text(&change.before), text(&change.after));
            if !paths::is_mixed(&change.path) || rust_tests::tests(&before) != rust_tests::tests(&after) {
                return Err(named("fix", on_top));
            }
            change.after = Some(rust_tests::graft(&after, &text(&tested.after)).into());
            change.before = tested.after.clone();
        }
        Ok(Self { tests, fix })
    }

    pub fn whole(&self) -> Vec<Change> {
        [&self.tests[..], &self.fix].concat()
    }

    /// The fix alone, against the tests as they were.
    pub fn fix_only(&self) -> Vec<Change> {
        let restore = |change: &Change| match self.tests.iter().find(|test| test.path == change.path) {
            Some(test) if change.after.is_some() => Change {
                after: Some(rust_tests::graft(&text(&change.after), &text(&test.before)).into()),
                ..change.clone()
            },
            _ => change.clone(),
        };
        self.fix.iter().map(restore).collect()
    }

    /// Both halves, with enough around each hunk to judge it.
    pub fn diffs(&self) -> (String, String) {
        let diff = |changes: &[Change], context| {
            changes.iter().map(|change| source::unified(change, context)).collect()
        };
        (diff(&self.tests, 5), diff(&self.fix, 20))
    }

    /// The existing files that lose or change a line of a test.
    pub fn rewritten_tests(&self) -> Vec<String> {
        let loses =
            |change: &&Change| source::unified(change, 0).lines().skip(2).any(|line| line.starts_with('-'));
        let examples = |change: &&Change| {
            !super::scope::keeps_examples(&change.path, &text(&change.before), &text(&change.after))
        };
        self.tests
            .iter()
            .filter(loses)
            .chain(self.fix.iter().filter(examples))
            .map(|change| change.path.clone())
            .collect()
    }

    pub(super) fn added_test_code(&self) -> String {
        self.tests.iter().filter(|change| paths::is_code(&change.path)).map(source::added_code).collect()
    }
}

/// Undoes what editors do to a saved patch. Git's own header lines never end in a carriage return.
fn as_git_wrote_it(patch: &[u8]) -> Blob {
    let patch = patch.strip_prefix("\u{feff}".as_bytes()).unwrap_or(patch);
    let lines = || patch.split_inclusive(|&byte| byte == b'\n');
    let converted =
        lines().find(|line| line.starts_with(b"+++ ")).is_some_and(|header| header.ends_with(b"\r\n"));
    let mut restored = Vec::new();
    for line in lines() {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        restored.extend_from_slice(line.strip_suffix(b"\r").filter(|_| converted).unwrap_or(line));
        restored.push(b'\n');
    }
    Blob(restored)
}
