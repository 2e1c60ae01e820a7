use serde_json::json;

use crate::sandbox::{results, setting, under_both_sandboxes};
use crate::support::model::{Answer, Role, bash, call, give_up, review, submit};
use crate::support::repo::Repo;

const REPORT: &str = "import os, subprocess

def mean(*values):
    rows = ', '.join(f'({value})' for value in values)
    sql = f'CREATE TABLE IF NOT EXISTS t (n int); INSERT INTO t VALUES {rows}; SELECT sum(n) / count(n) FROM t'
    done = subprocess.run(['psql', '-qAtc', sql, *filter(None, [os.environ.get('DATABASE_URL')])], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return float(done.stdout)
";

/// Its test passes only on an empty database.
fn mend_the_query(repo: &Repo) -> [Answer; 3] {
    repo.commit(&[("report.py", REPORT)]);
    let test = "import unittest\nimport report\nclass T(unittest.TestCase):\n    def test_mean(self):\n        self.assertEqual(report.mean(1, 2), 1.5)\n";
    [
        call("write", json!({"path": "tests/test_report.py", "content": test})),
        call("edit", json!({"path": "report.py", "old": "sum(n) / count(n)", "new": "avg(n)"})),
        submit(),
    ]
}

#[tokio::test]
async fn a_fix_whose_test_needs_postgresql_is_proved() {
    let (model, repo, mut tomte) = setting("bubblewrap").await;
    model.then(Role::Worker, mend_the_query(&repo)).then(Role::Reviewer, [review(true)]);
    tomte.declare("services = ['postgres']").start().await;
    tomte.assign("the report's mean is off").await;
    tomte.settle().await;
    assert_eq!(repo.tomtes_branches().len(), 1);
    assert!(model.asked(Role::Reviewer, 1).await.contains("1.0 != 1.5"));
}

#[tokio::test]
async fn without_the_service_the_proof_fails_and_shows_the_connection_error() {
    let (model, repo, mut tomte) = setting("bubblewrap").await;
    model.then(Role::Worker, mend_the_query(&repo)).always(Role::Worker, give_up());
    tomte.start().await;
    let task = tomte.assign("the report's mean is off").await;
    tomte.settle().await;
    assert!(repo.tomtes_branches().is_empty());
    let said =
        format!("{} {}", model.requests(Role::Worker).last().unwrap(), tomte.task(&task).await["reason"]);
    assert!(said.contains("connection to server"), "{said}");
}

#[tokio::test]
async fn each_command_gets_empty_services_and_their_variables_unless_env_sets_them() {
    let (model, _repo, mut tomte) = setting("bubblewrap").await;
    tomte.declare(
        "env = { PGUSER = 'shop', PGDATABASE = 'shop_test', REDIS_URL = 'redis://localhost/3', MODE = \"it's on\" }
         services = ['postgres', 'redis', { name = 'files', command = 'python3 -m http.server 8000', port = 8000 }]",
    );
    tomte.start().await;
    let fill = || {
        bash(
            "psql -qAtc 'CREATE TABLE t (); SELECT user, current_database()'; redis-cli -u $REDIS_URL incr n",
        )
    };
    let steps = [
        fill(),
        fill(),
        bash("echo $MODE $DATABASE_URL $REDIS_URL; curl -s localhost:8000/AGENTS.md; exit 3"),
        bash("ls -A /tmp | grep -c services"),
    ];
    assert_eq!(
        results(&model, &tomte, steps).await,
        [
            "shop|shop_test\n1\n[exit 0]",
            "shop|shop_test\n1\n[exit 0]",
            "it's on postgresql://shop@127.0.0.1:5432/shop_test redis://localhost/3\nKeep functions tiny.\n[exit 3]",
            "0\n[exit 1]"
        ]
    );
}

under_both_sandboxes! {
    async fn a_service_has_its_usual_port_and_starts_empty(kind) {
        let (model, _repo, mut tomte) = setting(kind).await;
        tomte.declare("services = ['redis']").start().await;
        let count = || bash("redis-cli -u $REDIS_URL incr n");
        assert_eq!(results(&model, &tomte, [count(), count()]).await, ["1\n[exit 0]"; 2]);
    }

    async fn a_service_that_does_not_start_is_named(kind) {
        let (model, _repo, mut tomte) = setting(kind).await;
        assert!(
            tomte.declare("services = ['mysql']").refusal_at_start().contains("the service \"mysql\" is not")
        );
        tomte.declare("services = [{ name = 'queue', command = 'echo no licence; false', port = 7000 }]");
        tomte.start().await;
        assert_eq!(
            results(&model, &tomte, [bash("echo ran")]).await,
            ["The service queue did not start on port 7000:\nno licence\nran\n[exit 0]"]
        );
    }
}
