//! Secrets and private words stay where they are. Every credential here is made up at run time.

mod holding;
mod hostile;
mod masking;

use serde_json::{Value, json};

use crate::support::model::{Answer, Model, Role, call, text};
use crate::support::repo::MEAN_TEST;

/// Shaped like a GitHub token.
fn canary(seed: &str) -> String {
    format!("ghp_{}Zq7x", protocol::digest(seed))
}

fn assert_lacks(what: &str, text: &str, words: &[&str]) {
    for word in words {
        assert!(!text.contains(word), "{what} holds {word}:\n{text}");
    }
}

/// All that Tomte told the model in these roles. The model's own words go back to it verbatim.
fn told(model: &Model, roles: &[Role]) -> String {
    let requests: Vec<Value> = roles.iter().flat_map(|role| model.requests(*role)).collect();
    let messages = requests.iter().flat_map(|request| request["messages"].as_array().unwrap());
    messages.filter(|message| message["role"] != "assistant").map(Value::to_string).collect()
}

/// The worker's steps that fix `Repo::calc`, with more lines in the new test's file.
fn mend_with(lines: &str) -> [Answer; 2] {
    [
        call("write", json!({"path": "tests/test_mean.py", "content": format!("{MEAN_TEST}{lines}\n")})),
        call("edit", json!({"path": "calc.py", "old": "//", "new": "/"})),
    ]
}

fn description() -> Answer {
    text(json!({"title": "Keep fractions", "cause": "Floor division."}))
}
