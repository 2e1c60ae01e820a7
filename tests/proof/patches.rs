//! Patches and repositories as people really hand them over.

use super::{Case, apply, prove, python, rust};
use crate::support::repo::{Repo, SUITE, write};

#[test]
fn a_patch_proves_the_same_however_it_was_saved() {
    let (repo, tests, fix) = python::HONEST.patches();
    write(&repo.path.join("calc.py"), "uncommitted work");
    let clean = prove(&repo.path, SUITE, &tests, &fix, &[]);
    assert!(clean.starts_with("proved:"), "{clean}");
    let savings: [fn(&str) -> String; 4] = [
        |patch| patch.replace('\n', "\r\n"),
        |patch| format!("\u{feff}{}", patch.trim_end()),
        |patch| format!("Subject: [PATCH] Mend\n\n---\n{patch}-- \n2.39.0\n\n"),
        |patch| patch.replace("\n \n", "\n\n"),
    ];
    for save in savings {
        assert_eq!(prove(&repo.path, SUITE, &save(&tests), &save(&fix), &[]), clean);
    }
    assert_eq!(repo.git(&["status", "--short"]), " M calc.py");
}

#[test]
fn both_patches_may_be_made_against_the_base() {
    let base = [rust::HONEST.base[0], ("src/lib.rs", "pub fn one() -> u8 {\n    2\n}\n")];
    let test = ("src/lib.rs", "", "\n#[test]\nfn is_one() {\n    assert_eq!(one(), 1);\n}\n");
    let (repo, tests, _) = Case { base: &base, tests: &[test], fix: &[], ..rust::HONEST }.patches();
    let fix = apply(&Repo::new(&base), &[("src/lib.rs", "2", "1")]);
    let verdict = prove(&repo.path, "cargo test --lib", &tests, &fix, &[]);
    assert!(verdict.starts_with("proved:"), "{verdict}");
}

#[test]
fn a_patch_that_cannot_be_used_is_refused_by_name() {
    let (repo, tests, fix) = python::HONEST.patches();
    let new_file = |path: &str, mode: &str| {
        format!(
            "diff --git a/{path} b/{path}\nnew file mode {mode}\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+/etc\n"
        )
    };
    let unusable = [
        "not a patch".to_owned(),
        fix.replace("sum", "total"),
        new_file("link", "120000"),
        new_file("../out", "100644"),
        new_file(".git/hooks/x", "100755"),
    ];
    for patch in unusable {
        let verdict = prove(&repo.path, SUITE, &tests, &patch, &[]);
        assert!(verdict.starts_with("refused: the fix patch cannot be used: "), "{verdict}");
    }
    assert!(prove(&repo.path, SUITE, "?", &fix, &[]).starts_with("refused: the test patch cannot be used"));
    assert!(
        prove(&repo.path, SUITE, &"+".repeat(5 << 20), &fix, &[])
            .starts_with("refused: test.patch is too large")
    );
}

#[test]
fn without_a_repository_or_its_setup_nothing_can_run() {
    let (repo, tests, fix) = python::HONEST.patches();
    assert!(
        prove(tempfile::tempdir().unwrap().path(), SUITE, &tests, &fix, &[])
            .contains("must be the top of a git repository")
    );
    assert!(
        prove(&repo.path, SUITE, &tests, &fix, &["--setup", "exit 3"])
            .starts_with("cannot run: the setup `exit 3` failed")
    );
}
