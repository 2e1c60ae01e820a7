//! Runners on other machines.

mod access;
mod folders;
mod permissions;
mod placement;

use serde_json::Value;

use crate::support::eventually;
use crate::support::repo::SUITE;
use crate::support::tomte::Tomte;

/// A repository as a remote runner lists it. The runner never uses the `url`.
fn listed(name: &str) -> String {
    format!("{{ name = '{name}', url = 'file:///nowhere', test = '{SUITE}' }}")
}

/// Not yet started. It has no variable, database or model.
fn remote(name: &str, nats_url: &str) -> Tomte {
    let mut runner = Tomte::bare(None);
    (runner.env, runner.args) = (Vec::new(), vec!["--role".to_owned(), "runner".to_owned()]);
    runner
        .set(&format!("nats_url = '{nats_url}'\nrunner.name = '{name}'\nrepos = [{}]", listed("acme/calc")));
    runner
}

impl Tomte {
    async fn dial_out(&mut self) {
        let connected = |tomte: &Self| tomte.log().matches("is connected\n").count();
        let before = connected(self);
        self.spawn();
        eventually("the runner to connect", async || {
            assert_eq!(self.ended(), None, "the runner ended at start");
            (connected(self) > before).then_some(())
        })
        .await;
    }

    /// What it says as it fails to start.
    async fn refusal_to_run(&self) -> String {
        let mut run = tokio::process::Command::from(self.command());
        let output = run.arg("run").args(&self.args).kill_on_drop(true).output().await.unwrap();
        assert!(!output.status.success());
        String::from_utf8(output.stderr).unwrap()
    }

    fn tie_to(&mut self, runner: &str) -> &mut Self {
        self.config["repos"][0].as_table_mut().unwrap().insert("runners".to_owned(), vec![runner].into());
        self
    }

    fn has_workspace_of(&self, task: &str) -> bool {
        self.dir.join(".tomte/runner/workspaces").join(task).exists()
    }

    async fn task_once(&self, id: &str, is: impl Fn(&Value) -> bool) -> Value {
        eventually("the task to get there", async || Some(self.task(id).await).filter(&is)).await
    }
}
