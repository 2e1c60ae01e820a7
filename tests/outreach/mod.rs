//! Threads that Tomte starts, and what a task reads at a source.

mod feishu;
pub mod github;
mod mail;

use serde_json::{Value, json};

use crate::support::model::{Answer, Model, Role, call};
use crate::support::tomte::Tomte;
use crate::support::{column, eventually};

fn send(via: &str, to: &[&str], text: &str) -> Answer {
    call("send", json!({"via": via, "to": to, "subject": "The mean", "text": text}))
}

/// Leaves the task waiting.
fn pause() -> Answer {
    call("ask", json!({"question": "Shall I wait?"}))
}

fn answer(text: &str) -> Answer {
    call("answer", json!({"text": text}))
}

/// The name of the thread that the worker's `nth` request is told of.
async fn thread_name(model: &Model, nth: usize) -> String {
    let result = model.asked(Role::Worker, nth).await;
    result.strip_prefix("Queued as thread ").unwrap().split('.').next().unwrap().to_owned()
}

impl Tomte {
    /// Before the start. The test can then ask what a worker would.
    async fn share_bus(&mut self) -> (bus::Bus, bus::Server) {
        let nats = bus::Server::start(&self.dir).await.unwrap();
        self.env("BUS", nats.token.expose())
            .set(&format!("nats_url = '{}'\nnats_token_env = 'BUS'", nats.url));
        (bus::Bus::connect(&nats.url, Some(&nats.token)).await.unwrap(), nats)
    }

    /// Returns what was approved.
    async fn approve_send(&self) -> Value {
        let (approval, hash) = self.awaited().await;
        self.cli(&["approvals", "approve", &hash]).await;
        approval
    }

    async fn until_task_is(&self, state: &str) {
        eventually(state, async || (self.only_task().await["state"] == state).then_some(())).await
    }

    async fn until_a_notice_is(&self, delivery: &str) {
        eventually(delivery, async || {
            let deliveries = column(self.only_task().await["notices"].as_array().unwrap(), "delivery");
            deliveries.iter().any(|one| one == delivery).then_some(())
        })
        .await
    }
}
