//! Policy files: their rules, their edits, and trying them out.

mod editing;
mod rules;
mod trying;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::eventually;
use crate::support::model::{Answer, text};
use crate::support::repo::write;
use crate::support::tomte::Tomte;

fn matching(policy: &str, messages: &[usize], quote: &str) -> Answer {
    text(json!({"matches": [{"policy": policy, "messages": messages, "quote": quote}]}))
}

fn rows(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

impl Tomte {
    fn policy_file(&self) -> PathBuf {
        self.dir.join("policies/fix-bugs.md")
    }

    fn policy_with_examples(&self, rules: &str, examples: &str) {
        let text = format!("---\n{rules}\n---\n## When\nA bug.\n## Do\nFix it.\n## Examples\n{examples}");
        write(&self.policy_file(), &text);
    }

    /// What a command that must exit 1 prints, and then its errors.
    async fn cli_failing(&self, args: &[&str]) -> String {
        let output = tokio::process::Command::from(self.command()).args(args).output().await.unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(1), "{printed}");
        printed.trim_end().to_owned()
    }

    /// Waits until the policies in force are as wanted.
    async fn policies_become(&self, wanted: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        eventually("the policies to change", async || {
            Some(self.list("policies").await).filter(|all| wanted(all))
        })
        .await
    }
}
