//! A pnpm workspace that also holds an editable Python package. `cart` (Vitest) depends on `money` (Jest).

use serde_json::{Value, json};

use super::test_runners::peer;
use crate::requests::change;
use crate::support::model::{Model, Role, call, review, submit};
use crate::support::repo::Repo;
use crate::support::tomte::Tomte;

const PYTEST: &str = "~/venv/bin/python -m pytest";

/// The manifests are those in `workspace/`, for which `make test-peers` made a lock file and filled a store.
pub fn workspace() -> Repo {
    let repo = Repo::new(&[
        (".gitignore", "node_modules\n*.egg-info\n"),
        ("packages/money/index.js", "exports.cents = (amount) => Math.floor(amount * 100);\n"),
        ("packages/money/money.test.js", "test('whole', () => expect(require('.').cents(1)).toBe(100));\n"),
        (
            "packages/cart/index.js",
            "import { cents } from 'money';\nexport const total = (price, count) => cents(price) * count;\n",
        ),
        ("packages/cart/cart.test.js", &cart_test("whole", "total(1, 2)", 200)),
        ("packages/banner/banner.test.js", "require('node:test')('red', () => { throw 1 });\n"),
        ("ledger/pyproject.toml", "[project]\nname = 'ledger'\nversion = '1'\n"),
        ("ledger/src/ledger/__init__.py", "def cents(amount):\n    return int(amount * 100)\n"),
        ("ledger/tests/test_whole.py", &ledger_test("whole", "1", 100)),
    ]);
    let packages = ["money", "cart", "banner"].map(|name| format!("packages/{name}/package.json"));
    for file in
        packages.iter().map(String::as_str).chain(["package.json", "pnpm-workspace.yaml", "pnpm-lock.yaml"])
    {
        std::fs::copy(peer("js/workspace").join(file), repo.path.join(file)).unwrap();
    }
    repo.commit(&[]);
    repo
}

fn cart_test(name: &str, call: &str, cents: u32) -> String {
    format!(
        "import {{ expect, test }} from 'vitest';\nimport {{ total }} from './index.js';\ntest('{name}', () => expect({call}).toBe({cents}));\n"
    )
}

fn ledger_test(name: &str, amount: &str, cents: u32) -> String {
    format!("import ledger\n\n\ndef test_{name}():\n    assert ledger.cents({amount}) == {cents}\n")
}

/// pnpm writes to its store, so it gets a copy.
pub fn pnpm_install() -> String {
    let js = peer("js").display().to_string();
    format!(
        "cp -r {js}/store ~/store && {js}/node_modules/.bin/pnpm install --offline --frozen-lockfile --ignore-scripts --store-dir ~/store && rm -r ~/store"
    )
}

/// Fixes `money` for a test in `cart`, and the same bug in `ledger`. Returns the proof.
async fn fix_rounding(suites: &str) -> Value {
    let (model, repo) = (Model::start().await, workspace());
    let write = |path: &str, content: String| call("write", json!({"path": path, "content": content}));
    let edit = |path: &str, old: &str| call("edit", json!({"path": path, "old": old, "new": "round("}));
    let steps = [
        write("packages/cart/odd.test.js", cart_test("odd", "total(0.29, 2)", 58)),
        write("ledger/tests/test_odd.py", ledger_test("odd", "0.29", 29)),
        edit("packages/money/index.js", "floor("),
        edit("ledger/src/ledger/__init__.py", "int("),
        submit(),
    ];
    model.then(Role::Worker, steps).then(Role::Reviewer, [review(true)]);
    let setup = pnpm_install()
        + " && python3 -m venv --system-site-packages ~/venv"
        + " && ~/venv/bin/python -m pip install --no-index --no-build-isolation -e ledger";
    let (js, mut tomte) = (peer("js").display().to_string(), Tomte::new(&model.url));
    tomte.set(&format!(
        "sandbox.read_only = ['{js}']\n[[repos]]\nname = 'acme/shop'\nurl = '{}'\nsetup = '{setup}'\n{suites}",
        repo.path.display()
    ));
    let path = tomte.command().get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap().to_owned();
    tomte.env("PATH", &format!("{}:{js}/node_modules/.bin", path.display())).start().await;

    let task = tomte.assign("Two items at 0.29 cost 56 cents").await;
    tomte.settle().await;

    let task = tomte.task(&task).await;
    assert_eq!(repo.tomtes_branches().len(), 1, "{task:#}");
    let proof = change(&task)["proof"].clone();
    let reproduced = proof["reproductions"].to_string();
    for test in ["packages/cart/odd.test.js::odd", "test_odd::test_odd"] {
        assert!(reproduced.contains(test), "{task:#}");
    }
    proof
}

#[tokio::test]
async fn links_and_editable_installs_lead_to_the_code_on_trial() {
    let proof = fix_rounding(&format!("test = 'pnpm -r test; {PYTEST} ledger'")).await;
    assert_eq!(proof["with_fix"]["passed"], 5);
    assert_eq!(proof["still_failing"], json!(["packages/banner/banner.test.js::red"]));
}

#[tokio::test]
async fn a_fix_across_packages_runs_only_the_affected_suites() {
    let proof = fix_rounding(&format!(
        "suites = [
          {{ name = 'banner', folder = 'packages/banner', test = 'pnpm test' }},
          {{ name = 'money', folder = 'packages/money', test = 'pnpm test' }},
          {{ name = 'cart', folder = 'packages/cart', depends_on = ['money'], test = 'pnpm test' }},
          {{ name = 'ledger', folder = 'ledger', test = '{PYTEST}' }},
        ]"
    ))
    .await;
    // The banner's test is red, so it would show here had it run.
    assert_eq!(proof["with_fix"]["passed"], 5);
    assert_eq!(proof["still_failing"], json!([]));
}
