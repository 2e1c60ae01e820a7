use std::io::Read;
use std::time::Instant;

use super::write;
use crate::main_job::setting;
use crate::support::model::{Role, bash, give_up, mend, review, submit};
use crate::support::repo::{MEAN_TEST, SUITE};
use crate::support::tomte::Tomte;

impl Tomte {
    /// A folder that every sandbox sees.
    fn share(&mut self) -> tempfile::TempDir {
        let shared = tempfile::tempdir().unwrap();
        self.set(&format!("sandbox.read_only = ['{}']", shared.path().display()));
        shared
    }
}

/// The slow test takes a byte from a pipe each time, which counts its runs.
/// With `TOMTE_TEST_SECONDS=20` and `--nocapture`, this measures the proof against its suite.
async fn check(suite: &str) {
    let seconds: f64 = std::env::var("TOMTE_TEST_SECONDS").map_or(5.0, |seconds| seconds.parse().unwrap());
    let (model, repo, mut tomte) = setting().await;
    let shared = tomte.share();
    let pipe = shared.path().join("runs");
    crate::support::stdout(crate::support::command("mkfifo").arg(&pipe).output().unwrap());
    let mut runs = std::fs::File::options().read(true).write(true).open(&pipe).unwrap();
    let mut count = || {
        std::io::Write::write_all(&mut runs, &[0; 100]).unwrap();
        let mut runs = runs.try_clone().unwrap();
        move || 100 - runs.read(&mut [0; 100]).unwrap()
    };
    let slow = format!(
        "import time, unittest\nimport calc\nclass T(unittest.TestCase):\n    def test_slow(self):\n        open('{}', 'rb', 0).read(1)\n        time.sleep({seconds})\n",
        pipe.display()
    );
    repo.commit(&[("tests/test_slow.py", &slow)]);
    model.will_fix();
    tomte.set_repo("test", suite).start().await;
    let mut counted = count();
    tomte.proof_of("fix mean").await;
    assert!(counted() >= 2);

    // The new test shares the slow one's file.
    let test = "\n    def test_fraction(self):\n        self.assertEqual(calc.mean([1, 2]), 1.5)\n";
    let [_, fix] = mend();
    let idle = write("tests/test_slow.py", &(slow.clone() + &test.replace("1.5", "calc.mean([2, 1])")));
    model.then(Role::Worker, [idle, fix, submit(), write("tests/test_slow.py", &(slow + test)), submit()]);
    model.then(Role::Reviewer, [review(true)]);
    let mut counted = count();
    tomte.assign("fix it again").await;
    assert!(model.asked(Role::Worker, 7).await.starts_with("Refused: no new test fails"));
    model.asked(Role::Worker, 8).await;
    let started = Instant::now();
    model.asked(Role::Reviewer, 2).await;
    println!("{suite}: the proof took {:.2} times {seconds} s", started.elapsed().as_secs_f64() / seconds);
    tomte.settle().await;
    assert_eq!(counted(), 1);
}

#[tokio::test]
async fn with_the_base_known_unittest_runs_whole_once() {
    check(SUITE).await;
}

#[tokio::test]
async fn with_the_base_known_pytest_runs_whole_once() {
    check("python3 -m pytest").await;
}

#[tokio::test]
async fn a_kept_base_neither_blames_nor_excuses_a_change() {
    let (model, repo, mut tomte) = setting().await;
    let shared = tomte.share();
    let day = shared.path().join("day");
    let dated = format!(
        "import unittest\nimport calc\nDAY = open('{}').read()\nclass T(unittest.TestCase):
    def test_monday(self):\n        assert DAY == 'monday'
    def test_tuesday(self):\n        assert DAY == 'tuesday' and calc.double(5) == 10\n",
        day.display()
    );
    repo.commit(&[("tests/test_day.py", &dated)]);
    crate::support::repo::write(&day, "monday");
    model.will_fix();
    tomte.start().await;
    tomte.proof_of("on monday").await;

    crate::support::repo::write(&day, "tuesday");
    let harm = bash("sed -i 's|//|/|; s/value \\* 2/value * 2 + (value == 5)/' calc.py");
    model.then(Role::Worker, [write("tests/test_mean.py", MEAN_TEST), harm, submit(), give_up()]);
    tomte.assign("with harm").await;
    let refusal = model.asked(Role::Worker, 7).await;
    assert!(refusal.contains("were not red before: test_day.T.test_tuesday\n"), "{refusal}");
    tomte.settle().await;

    model.will_fix();
    assert_eq!(
        tomte.proof_of("on tuesday").await["still_failing"],
        serde_json::json!(["test_day.T.test_monday"])
    );
}
