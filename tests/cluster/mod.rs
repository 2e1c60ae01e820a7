//! Several nodes on one PostgreSQL and one NATS.

mod outages;
mod roles;
mod takeover;

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::eventually;
use crate::support::model::{Answer, call};
use crate::support::tomte::Tomte;

const LEASES: [&str; 5] = ["announcements", "connectors", "outbox", "router", "watchdog"];

fn answer(text: &str) -> Answer {
    call("answer", json!({"text": text}))
}

async fn holds(node: &Tomte, leases: &[&str]) {
    let held = |lease: &&str| node.log().contains(&format!("holds the lease {lease}"));
    eventually(&format!("the leases {leases:?}"), async || leases.iter().all(held).then_some(())).await;
}

async fn timed<T>(since: Instant, work: impl Future<Output = T>) -> Duration {
    work.await;
    since.elapsed()
}
