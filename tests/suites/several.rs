use serde_json::json;

use super::write;
use crate::support::model::{Model, Role, bash, review, submit};
use crate::support::repo::{CALC, CALC_TESTS, MEAN_TEST, Repo, SUITE};
use crate::support::tomte::Tomte;

/// `app` tests what `lib` builds. Nothing in `other` may ever run.
fn monorepo(model: &Model, app_needs: &str) -> (Repo, Tomte) {
    let repo = Repo::new(&[
        ("lib/calc.py", CALC),
        ("lib/tests/test_calc.py", CALC_TESTS),
        ("app/tests/test_calc.py", CALC_TESTS),
        ("other/x", ""),
    ]);
    let mut tomte = Tomte::new(&model.url);
    tomte.set(&format!(
        "[[repos]]\nname = 'acme/calc'\nurl = '{}'\nsuites = [
           {{ name = 'lib', folder = 'lib', build = 'mkdir dist && cp calc.py dist', lint = '! grep -n TODO calc.py', test = '{SUITE}' }},
           {{ name = 'app', folder = 'app', depends_on = ['{app_needs}'], lint = 'false', test = 'PYTHONPATH=../lib/dist {SUITE}' }},
           {{ name = 'other', folder = 'other', test = 'false' }}]",
        repo.path.display()
    ));
    (repo, tomte)
}

#[tokio::test]
async fn a_fix_in_one_suite_is_proved_by_a_test_in_another_and_no_third_runs() {
    let model = Model::start().await;
    let (_repo, mut tomte) = monorepo(&model, "lib");
    let (test, untidy) =
        (write("app/tests/test_mean.py", MEAN_TEST), bash(r"sed -i 's|//\(.*\)|/\1 # TODO|' lib/calc.py"));
    let tidy = bash("sed -i 's/ # TODO//' lib/calc.py; echo Mended. > NEWS.md");
    model.then(Role::Worker, [test, untidy, submit(), tidy, submit()]).then(Role::Reviewer, [review(true)]);
    tomte.start().await;
    let proof = tomte.proof_of("fix mean").await;
    let refusal = model.asked(Role::Worker, 4).await;
    assert!(
        refusal.starts_with("Refused: lib: the lint `! grep -n TODO calc.py` passes on the base"),
        "{refusal}"
    );
    assert_eq!(
        json!([
            proof["suites_run"],
            proof["suites_not_run"],
            proof["still_failing"],
            proof["with_fix"]["passed"]
        ]),
        json!([["lib", "app"], ["other"], ["app: lint `false`"], 5])
    );
    assert_eq!(proof["reproductions"][0]["test"], "app: test_mean.MeanTest.test_fraction");
}

#[tokio::test]
async fn suites_that_cannot_be_ordered_are_refused_at_start() {
    let model = Model::start().await;
    for (needs, why) in [("lbi", "depends on \"lbi\", which is no suite"), ("app", "depends on itself")] {
        let (_repo, tomte) = monorepo(&model, needs);
        let said = String::from_utf8(tomte.command().arg("run").output().unwrap().stderr).unwrap();
        assert!(said.contains(&format!("the suite \"app\" {why}")), "{said}");
    }
}
