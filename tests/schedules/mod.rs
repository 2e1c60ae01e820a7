//! Schedules, on a simulated clock.

mod asked;
mod written;

use serde_json::{Value, json};

use crate::support::model::{Answer, call, text};
use crate::support::tomte::{TOKEN, Tomte};
use crate::support::{column, eventually};

impl Tomte {
    /// Moves the clock, and waits until the only schedule has dealt with what was due by then.
    async fn reach(&mut self, time: &str) {
        self.set_clock(time);
        eventually(&format!("the schedule to pass {time}"), async || {
            let due = |one: &Value| one["next_at"].as_str().is_some_and(|next| next <= time);
            (!self.list("schedules").await.iter().any(due)).then_some(())
        })
        .await;
        self.settle().await;
    }

    async fn only_schedule(&self) -> Value {
        eventually("one schedule", async || {
            <[Value; 1]>::try_from(self.list("schedules").await).ok().map(|[one]| one)
        })
        .await
    }

    /// A field of each occurrence's event.
    async fn occurrences(&self, field: &str) -> Vec<String> {
        let mut events = self.list("events?limit=1000").await;
        events.retain(|event| event["id"].as_str().unwrap().starts_with("schedule-"));
        column(&events, field)
    }

    async fn schedules_page(&self, language: &str) -> String {
        let request =
            self.request("GET", "/schedules").bearer_auth(TOKEN).header("accept-language", language);
        request.send().await.unwrap().text().await.unwrap()
    }
}

fn schedule(when: &str, zone: &str, goal: &str) -> Answer {
    text(json!({"action": "schedule", "when": when, "zone": zone, "text": goal}))
}

fn answer(words: &str) -> Answer {
    call("answer", json!({"text": words}))
}

fn id_of(schedule: &Value) -> String {
    schedule["id"].as_str().unwrap().to_owned()
}
