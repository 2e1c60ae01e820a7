//! Which commits are cases. The model has no script, so a call to it fails the test.

use serde_json::json;

use super::{FIXED_SIGN, Ran, SIGN, one_case, test_file};
use crate::support::column;
use crate::support::model::Model;
use crate::support::repo::{Repo, write};
use crate::support::tomte::{Tomte, binary};

#[tokio::test]
async fn the_list_says_why_each_commit_is_no_case() {
    let (model, repo) = (Model::start().await, Repo::calc());
    repo.commit_as("Add signs", &[("a.py", SIGN), ("b.py", SIGN), ("c.py", SIGN), ("d.py", SIGN)]);
    repo.commit_as("Fix a typo", &[("README.md", "Calculates.\n")]);
    let tests = test_file("a", &[("positive", "a.sign(2) == 1")]);
    repo.commit_as("Fix a", &[("a.py", FIXED_SIGN), ("tests/test_a.py", &tests)]);
    let tests = test_file("b", &[("zero", "b.sign(0) == 0 and b.is_zero(0)")]);
    let fix = format!("{FIXED_SIGN}\n\ndef is_zero(value):\n    return value == 0\n");
    repo.commit_as("Fix b", &[("b.py", &fix), ("tests/test_b.py", &tests)]);
    let tests = test_file("c", &[("zero", "c.sign(0) == 0"), ("scaled", "c.sign(2, scale=3) == 3")]);
    let fix = "def sign(value, scale=1):\n    return scale * ((value > 0) - (value < 0))\n";
    repo.commit_as("Fix c", &[("c.py", fix), ("tests/test_c.py", &tests)]);
    repo.git(&["checkout", "--quiet", "-b", "work"]);
    repo.commit_as(
        "Fix d",
        &[("d.py", FIXED_SIGN), ("tests/test_d.py", &test_file("d", &[("zero", "d.sign(0) == 0")]))],
    );
    repo.git(&["checkout", "--quiet", "main"]);
    repo.git(&[
        "merge",
        "--quiet",
        "--no-ff",
        "work",
        "-m",
        "Merge pull request #7 from dev/compare\n\n修复零的符号",
    ]);

    let rows = Tomte::serving(&model, &repo).eval(&["--dry-run", "--json"]).await.rows();

    assert_eq!(
        (&rows[0]["report"], &rows[0]["tests"]),
        (&json!("修复零的符号"), &json!(["test_d.T.test_zero"]))
    );
    assert_eq!(
        column(&rows, "passed_over"),
        [
            "null",
            "it is part of another case",
            "no other fix could pass its tests: what only the real fix adds is needed by test_c.T.test_scaled",
            "no other fix could pass its tests: they use `is_zero`, which only the real fix defines",
            "no new test fails on the base (1 passed, 0 failed, 0 skipped), so no bug is shown",
            "it does not change both code and tests",
            "its message tells of no fix",
            "it has no parent",
        ]
    );
}

#[tokio::test]
async fn a_checkout_is_listed_with_no_configuration_and_no_model() {
    let repo = Repo::calc();
    repo.fix_sign("sign");
    let fix = repo.fix_mean();
    let ran =
        Ran::of(binary().args(["eval", "--list", "--limit", "1"]).current_dir(&repo.path).output().unwrap());
    assert_eq!(
        ran.out.lines().skip(1).collect::<Vec<_>>(),
        [
            &format!(
                "{}  case         Fix the mean of 1 and 2: test_mean.MeanTest.test_fraction",
                &fix[..10]
            ),
            "Cases: 1, after looking at 1 of the 4 commits.",
            "A higher --limit looks further.",
        ]
    );
    assert_eq!(repo.git(&["status", "--short", "--ignored"]), "");
}

#[tokio::test]
async fn mistakes_are_named_before_anything_is_spent() {
    let (_model, repo, mut tomte, fix) = one_case().await;
    let (good, first) = (json!({"commit": fix}), repo.git(&["rev-parse", "HEAD^"]));
    for (file, error) in [
        (format!("{good}\n\n{{\"report\": \"a\"}}"), "cases.jsonl: line 3: missing field `commit`"),
        (
            format!("{good}\n{}", json!({"commit": "--all"})),
            "cases.jsonl: line 2: \"--all\" is no commit on the branch",
        ),
        (json!({"commit": fix, "report": " "}).to_string(), "line 1: `report` must have between"),
        (json!({"commit": first}).to_string(), "no commit can serve as a case"),
        ("\r\n".to_owned(), "holds no case"),
    ] {
        write(&tomte.dir.join("cases.jsonl"), &file);
        let ran = tomte.eval(&["--cases", "cases.jsonl"]).await;
        assert!(!ran.succeeded && ran.err.contains(error), "{error}");
    }
    assert_eq!(tomte.eval(&["--repo", "other"]).await.err, "tomte: --repo must be one of: acme/calc\n");
    let keyless = "protocol = 'openai'\nbase_url = 'http://127.0.0.1:1'\nname = 'b'\napi_key_env = 'NO_KEY'";
    tomte.candidate("keyless", keyless);
    assert!(
        tomte.eval(&["--model", "default", "--model", "keyless"]).await.err.contains("NO_KEY is not set")
    );
}

impl Tomte {
    pub(super) fn candidate(&mut self, name: &str, table: &str) {
        let candidates: toml::Table = format!("[{name}]\n{table}").parse().unwrap();
        self.config["models"].as_table_mut().unwrap().insert("candidates".to_owned(), candidates.into());
    }
}
