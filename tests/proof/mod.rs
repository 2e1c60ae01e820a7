//! `tomte prove`: honest fixes pass, and false ones are refused for the right reason.

pub mod other_runners;
mod patches;
pub mod python;
pub mod rust;

use std::path::Path;

use crate::support::repo::{Repo, write};
use crate::support::tomte::binary;

/// A file, the text to replace in it, and what to put there. An empty `old` appends or creates.
pub type Edit<'a> = (&'a str, &'a str, &'a str);
/// As `old`, deletes the file.
const DELETE: &str = "\0";

pub struct Case<'a> {
    pub base: &'a [(&'a str, &'a str)],
    /// Made before the base is committed.
    pub earlier: &'a [Edit<'a>],
    pub suite: &'a str,
    pub tests: &'a [Edit<'a>],
    pub fix: &'a [Edit<'a>],
}

/// Each row changes some fields of an honest case, and gives the start of the verdict and more of it.
macro_rules! cases {
    ($honest:expr; $($name:ident { $($field:ident: $value:expr),* $(,)? } => $start:literal $(.. $more:literal)*;)+) => {$(
        #[test]
        fn $name() {
            let verdict = super::Case { $($field: $value,)* ..$honest }.prove();
            assert!(verdict.starts_with($start) $(&& verdict.contains($more))*, "{verdict}");
        }
    )+};
}
use cases;

impl Case<'_> {
    pub fn prove(&self) -> String {
        let (repo, tests, fix) = self.patches();
        prove(&repo.path, self.suite, &tests, &fix, &[])
    }

    pub fn patches(&self) -> (Repo, String, String) {
        let repo = Repo::new(self.base);
        apply(&repo, self.earlier);
        let base = repo.git(&["rev-parse", "HEAD"]);
        let (tests, fix) = (apply(&repo, self.tests), apply(&repo, self.fix));
        repo.git(&["reset", "--hard", &base]);
        (repo, tests, fix)
    }
}

/// Commits the edits, and returns them as a patch.
fn apply(repo: &Repo, edits: &[Edit<'_>]) -> String {
    for &(name, old, new) in edits {
        let path = repo.path.join(name);
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        match old {
            DELETE => std::fs::remove_file(path).unwrap(),
            "" => write(&path, &(text + new)),
            _ if text.contains(old) => write(&path, &text.replacen(old, new, 1)),
            _ => panic!("{old:?} is not in {name}"),
        }
    }
    repo.commit(&[]);
    let output = crate::support::command("git")
        .args(["diff", "--binary", "HEAD~", "HEAD"])
        .current_dir(&repo.path)
        .output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

/// What it printed, after checking that the exit code says the same.
pub fn prove(repo: &Path, suite: &str, tests: &str, fix: &str, more: &[&str]) -> String {
    let dir = tempfile::tempdir().unwrap();
    write(&dir.path().join("test.patch"), tests);
    write(&dir.path().join("fix.patch"), fix);
    let mut command = binary();
    command
        .args(["prove", "--suite", suite, "--test-patch", "test.patch", "--fix-patch", "fix.patch", "--repo"])
        .arg(repo);
    let output = command.args(more).current_dir(&dir).env("TMPDIR", dir.path()).output().unwrap();
    let verdict = String::from_utf8(output.stdout).unwrap();
    let code = ["proved:", "refused:", "cannot run:"].iter().position(|start| verdict.starts_with(start));
    assert_eq!(
        output.status.code(),
        code.map(|code| code as i32),
        "{verdict}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    assert_eq!(dir.path().read_dir().unwrap().count(), 2, "it left files behind");
    verdict
}
