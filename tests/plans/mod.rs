//! Work that lasts for weeks, on the simulated clock.

mod files;
mod mail;
mod polls;
mod scripts;
mod waits;

use serde_json::{Value, json};

use crate::support::eventually;
use crate::support::model::{Answer, call};
use crate::support::tomte::Tomte;

const ENDS: &str =
    "  - {name: done, end: completed}\n  - {name: off, end: cancelled}\n  - {name: lost, end: failed}\n";

/// Each line is a state, without its braces. The three ends follow.
fn written(states: &str) -> String {
    states.lines().fold("states:\n".to_owned(), |text, state| text + &format!("  - {{{}}}\n", state.trim()))
        + ENDS
}

fn plan(states: &str) -> Answer {
    call("plan", json!({"text": written(states)}))
}

fn go(state: &str, say: &str) -> Answer {
    call("plan", json!({"go": state, "say": say}))
}

/// Some time in March 2031, which no test's real clock will be in.
fn march(day_and_time: &str) -> String {
    format!("2031-03-{day_and_time}:00Z")
}

impl Tomte {
    async fn visits(&self, id: &str) -> Vec<Value> {
        self.get(&format!("tasks/{id}/plan")).await["visits"].as_array().unwrap().clone()
    }

    /// Each state that it has been in, with how it left.
    async fn path(&self, id: &str) -> String {
        let stay = |visit: &Value| {
            format!("{}:{}", visit["state"].as_str().unwrap(), visit["exit"].as_str().unwrap_or(""))
        };
        self.visits(id).await.iter().map(stay).collect::<Vec<_>>().join(" ")
    }

    /// Waits until it is parked in a state, after so many rounds, and gives that stay.
    async fn parked(&self, id: &str, state: &str, rounds: u64) -> Value {
        eventually(&format!("a wait in {state} after {rounds} rounds"), async || {
            let stay = self.visits(id).await.pop()?;
            let task = self.task(id).await;
            assert_ne!(task["state"], "ended", "{}", task["reason"]);
            let is_there = stay["state"] == state && stay["exit"].is_null() && stay["rounds"] == rounds;
            (is_there && task["state"] == "waiting").then_some(stay)
        })
        .await
    }
}
