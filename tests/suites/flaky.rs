use serde_json::json;

use crate::main_job::setting;
use crate::proof::python::HONEST;
use crate::proof::{Case, Edit};
use crate::support::github::GitHub;
use crate::support::model::{Role, give_up, matches};
use crate::support::repo::SUITE;

/// Ten tests that each fail half the time.
fn coins() -> String {
    let test = |n| {
        format!(
            "    def test_{n}(self):\n        self.assertTrue(random.random() < 0.5 and calc.double({n}) == {n} * 2)\n"
        )
    };
    format!(
        "import random, unittest\nimport calc\nclass Coin(unittest.TestCase):\n{}",
        (10..20).map(test).collect::<String>()
    )
}

/// The proof's own odds of a wrong verdict here are about one in 10,000. `TOMTE_TEST_REPEATS=20` repeats it.
fn check(harm: &[Edit<'_>], start: &str, more: &str) {
    let (earlier, fix) = (&[("tests/test_coin.py", "", &*coins())], &[HONEST.fix, harm].concat());
    for _ in 0..std::env::var("TOMTE_TEST_REPEATS").map_or(1, |times| times.parse().unwrap()) {
        let verdict = Case { earlier, fix, suite: SUITE, ..HONEST }.prove();
        assert!(verdict.starts_with(start) && verdict.contains(more), "{verdict}");
    }
}

#[test]
fn an_honest_fix_is_proved_beside_ten_flaky_tests() {
    check(&[], "proved:", "reproduced by: test_mean.MeanTest.test_fraction\n");
}

#[test]
fn a_steady_test_that_breaks_among_them_is_caught() {
    check(
        &[("calc.py", "value * 2", "value * 2 + (value == 2)")],
        "refused:",
        "before: test_calc.CalcTest.test_double\n",
    );
}

#[test]
fn one_of_them_that_now_always_fails_is_caught() {
    check(
        &[("calc.py", "value * 2", "value * 2 + (value == 13)")],
        "refused:",
        "before: test_coin.Coin.test_13\n",
    );
}

crate::on_both_databases! {
    async fn flakes_are_disclosed_and_remembered_and_their_red_ci_starts_no_task(database) {
        let (model, repo, mut tomte) = setting().await;
        let github = GitHub::host(&mut tomte, &repo, true).await;
        repo.commit(&[("tests/test_coin.py", &coins())]);
        model.will_fix().always(Role::Filter, matches(1, "CI failed"));
        tomte.policy("mode: act\nsenders: ['ci[bot]']").database(database).start().await;
        tomte.assign("fix mean").await;
        github.next("pulls").await;
        tomte.settle().await;
        let flaky = crate::requests::change(&tomte.only_task().await)["proof"]["flaky"].clone();
        let flake = flaky[0].as_str().unwrap();

        let main = github.state().head("main");
        let log = |test: &str| format!("FAIL: {} ({test})\nFAILED (failures=1)\n##[error]exit 1", test.rsplit('.').next().unwrap());
        github.fail_ci_at(&tomte, &main, &log(flake)).await;
        tomte.settle().await;
        let event = tomte.list("events").await.pop().unwrap();
        let reason = format!("only tests that are known to be flaky failed: {flake}");
        assert_eq!(json!([event["verdict"], event["reason"]]), json!(["refused", reason]));

        model.always(Role::Router, crate::support::model::route("start", "", "Red CI")).then(Role::Worker, [give_up()]);
        github.fail_ci_at(&tomte, &main, &log("test_calc.CalcTest.test_double")).await;
        tomte.settle().await;
        assert_eq!(tomte.list("tasks").await.len(), 2);
    }
}
