//! The day's messages, each with what should become of it. They are made up, and model-labelled.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

pub static DAY: LazyLock<Vec<Line>> = LazyLock::new(|| {
    include_str!("day.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Line {
    /// A round is said once the one before has settled.
    pub round: usize,
    /// As the event API takes it. With a `source`, it comes through that vendor's fake.
    pub event: Value,
    pub verdict: String,
    /// The bug or request that it is about.
    pub matter: Option<String>,
    pub policy: Option<String>,
    pub remark: Option<Remark>,
    /// The router's answer to a request, less the ids.
    pub route: Option<Value>,
    /// All that Tomte says in reply. `<matter>` stands for a task's id.
    #[serde(default)]
    pub says: Vec<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Remark {
    Adds,
    Stops,
}

impl Line {
    pub fn get(&self, field: &str) -> &str {
        self.event[field].as_str().unwrap_or_default()
    }
}
