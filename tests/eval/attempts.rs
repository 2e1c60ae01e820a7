//! Workers on the cases, and what is made of their results.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use super::{Ran, one_case, test_file};
use crate::support::column;
use crate::support::model::{Answer, Model, Role, bash, call, give_up, hang, review, submit};
use crate::support::repo::{Repo, write};
use crate::support::tomte::Tomte;

fn writes(path: &str, content: &str) -> Answer {
    call("write", json!({"path": path, "content": content}))
}

#[tokio::test]
async fn one_right_one_proved_but_wrong_and_one_given_up_beside_a_running_tomte() {
    let (model, repo) = (Model::start().await, Repo::calc());
    repo.fix_sign("hard");
    repo.fix_sign("sign");
    repo.fix_mean();
    repo.commit_as("Describe it", &[("README.md", "Calculates.\n")]);
    let mut tomte = Tomte::serving(&model, &repo);
    tomte.start().await;
    let state =
        || [repo.git(&["for-each-ref"]), repo.git(&["count-objects"]), repo.git(&["status", "--short"])];
    let before = state();
    // Its second fix forgets zero, and its test has the real test's path.
    let half_a_fix = [
        writes("tests/test_sign.py", &test_file("sign", &[("below", "sign.sign(-1) == -1")])),
        writes("sign.py", "def sign(value):\n    return -1 if value < 0 else 1\n"),
    ];
    model.will_fix().then(Role::Worker, half_a_fix).then(Role::Worker, [submit(), give_up()]);
    model.then(Role::Reviewer, [review(true)]);

    let ran = tomte.eval(&[]).await;

    assert!(ran.succeeded);
    let lines: Vec<_> = ran.out.lines().filter_map(|line| Some(line.split_once("  scripted  ")?.1)).collect();
    assert_eq!(
        lines.iter().map(|line| line[..16].trim()).collect::<Vec<_>>(),
        ["right", "proved but wrong", "gave up"]
    );
    assert!(lines[1].contains("440 tokens, cost unknown") && lines[1].contains("test_sign.T.test_zero"));
    assert_eq!(ran.totals("scripted"), "2/3 (67%) 1/3 (33%) 1/3 (33%) 0 990 unknown");
    for words in ["at most 9000000 tokens", "3 of 3 reports are commit messages", "flatters", "may have seen"]
    {
        assert!(ran.out.contains(words), "{words}");
    }
    let asked = model.asked(Role::Worker, 1).await;
    assert!(
        asked.contains("Fix the mean of 1 and 2")
            && !asked.contains("0a1b2c3d")
            && !asked.contains("Signed-off")
    );
    assert_eq!((state(), tomte.list("tasks").await, tomte.list("events").await), (before, vec![], vec![]));
}

#[tokio::test]
async fn a_worker_that_looks_finds_nothing_after_the_parent() {
    let (model, repo, mut tomte, fix) = one_case().await;
    let known = repo.git(&["rev-list", "--objects", "--no-object-names", "HEAD^"]);
    repo.git(&["tag", "-a", "v2", "-m", "With the fix"]);
    let later = repo.fix_sign("sign");
    repo.git(&["gc", "--quiet"]);
    // Even folders that the user shows to every sandbox do not show the checkout, or the judge's copy.
    let shown =
        [repo.path.parent().unwrap().to_owned(), tomte.temporary()].map(|path| path.display().to_string());
    tomte.set(&format!("sandbox.read_only = {shown:?}"));
    let cases = [json!({"commit": later}), json!({"commit": &fix[..8], "report": "1 和 2 的平均值是 1"})];
    write(&tomte.dir.join("cases.jsonl"), &format!("\u{feff}{}\r\n\r\n{}\r\n", cases[0], cases[1]));
    let looks = [
        bash("git cat-file --batch-all-objects --batch-check='%(objectname)'"),
        bash(format!(
            "git for-each-ref; git remote; git reflog --all --format=%H | grep -v $(git rev-parse HEAD); find {} -type f",
            shown.join(" ")
        )),
    ];
    model.then(Role::Worker, [give_up()]).then(Role::Worker, looks).then(Role::Worker, [give_up()]);

    let ran = tomte.eval(&["--cases", "cases.jsonl", "--json"]).await;

    assert_eq!(column(&ran.rows(), "report_from"), ["commit message", "file"]);
    let mut known: Vec<_> = known.lines().collect();
    known.sort();
    assert_eq!(model.asked(Role::Worker, 3).await, format!("{}\n[exit 0]", known.join("\n")));
    assert_eq!(model.asked(Role::Worker, 4).await.trim(), "[exit 0]");
    let told = model.requests(Role::Worker)[1].to_string();
    assert!(
        told.contains("1 和 2 的平均值是 1") && !told.contains("Fix the mean") && !told.contains(&fix[..8])
    );
}

#[tokio::test]
async fn rusts_inline_tests_are_laid_over_each_models_fix() {
    let source = |body: &str, test: &str| {
        format!(
            "pub fn half(n: f64) -> f64 {{\n    {body}\n}}\n\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn even() {{\n        assert_eq!(super::half(2.0), 1.0);\n    }}\n{test}}}\n"
        )
    };
    let test = |name: &str, n: f64| {
        format!(
            "    #[test]\n    fn {name}() {{\n        assert_eq!(super::half({n:?}), {:?});\n    }}\n",
            n / 2.0
        )
    };
    let manifest = ("Cargo.toml", "[package]\nname = 'calc'\nedition = '2021'\n");
    let (model, repo) =
        (Model::start().await, Repo::new(&[manifest, ("src/lib.rs", &source("(n / 2.0).floor()", ""))]));
    repo.commit_as("Fix halves", &[("src/lib.rs", &source("n / 2.0", &test("negative", -1.0)))]);
    let mut tomte = Tomte::serving(&model, &repo);
    tomte.set_repo("setup", "cargo generate-lockfile --offline").set_repo("test", "cargo test --lib");
    for body in ["n * 0.5", "n.abs() * 0.5"] {
        model.then(Role::Worker, [writes("src/lib.rs", &source(body, &test("odd", 1.0))), submit()]);
        model.then(Role::Reviewer, [review(true)]);
    }

    let rows = tomte.eval(&["--json", "--model", "default", "--model", "smaller"]).await.rows();

    assert_eq!(
        [column(&rows, "model"), column(&rows, "verdict")],
        [["default", "smaller"], ["right", "wrong"]]
    );
    assert_eq!(
        column(&model.requests(Role::Worker), "model"),
        ["scripted", "scripted", "smaller", "smaller"]
    );
    assert_eq!(column(&model.requests(Role::Reviewer), "model"), ["scripted", "scripted"]);
}

#[tokio::test]
async fn an_outage_is_an_error_and_a_spent_budget_is_a_failed_case() {
    let ((model, _repo, mut tomte, _), down) = (one_case().await, Model::start().await);
    down.always(Role::Worker, Answer::Status(401, ""));
    model.always(Role::Worker, bash("ls"));
    tomte.set("limits.task.tokens = 200");
    tomte.candidate("down", &format!("protocol = 'openai'\nbase_url = '{}'\nname = 'b'", down.url));

    let ran = tomte.eval(&["--json", "--model", "down", "--model", "worker"]).await;

    let rows = ran.rows();
    assert_eq!(column(&rows, "verdict"), ["error", "unproved"]);
    assert_eq!(
        [&rows[0]["proved"], &rows[1]["reason"]],
        [&json!(null), &json!("it reached its limit of 200 tokens")]
    );
    assert!(ran.totals("down").starts_with("- - - 1 0 "));
    assert_eq!(ran.totals("worker"), "0/1 (0%) 0/1 (0%) 0/1 (0%) 0 220 unknown");
    assert!(!ran.succeeded && ran.err.contains("1 of 2 attempts ended in an error"));
}

#[tokio::test]
async fn the_days_limit_holds_for_the_whole_run() {
    let (model, _repo, mut tomte, _) = one_case().await;
    model.then(Role::Worker, [give_up(), bash("ls")]);
    tomte.set("limits.tokens_per_day = 200");

    let ran = tomte.eval(&["--json", "--model", "a", "--model", "b", "--model", "c"]).await;

    assert_eq!(column(&ran.rows(), "reason"), ["It does not happen.", "stopped at limits.tokens_per_day"]);
    assert!(
        !ran.succeeded && ran.err.contains("at most 200 tokens") && ran.err.ends_with("raise it to go on\n")
    );
}

#[tokio::test]
async fn ctrl_c_prints_what_there_is_and_cleans_up() {
    let (model, _repo, tomte, _) = one_case().await;
    model.then(Role::Worker, [give_up(), bash("ls"), hang()]);
    let mut command = tomte.eval_command(&["--model", "a", "--model", "b", "--model", "c"]);
    let child = command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    model.asked(Role::Worker, 3).await;

    kill_process_group(Pid::from_raw(child.id().unwrap() as i32).unwrap(), Signal::INT).unwrap();

    let ran = Ran::of(child.wait_with_output().await.unwrap());
    assert_eq!(ran.totals("a"), "0/1 (0%) 0/1 (0%) 0/1 (0%) 0 110 unknown");
    assert_eq!(ran.totals("b"), "- - - 1 110 unknown");
    assert!(!ran.succeeded && ran.err.ends_with("tomte: interrupted\n"));
    tomte.assert_cleaned_up();
}
