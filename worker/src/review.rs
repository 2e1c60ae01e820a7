//! Two readers with fresh contexts: one judges a change, and one describes it for a wider audience.

use llm::{Llm, Question, Role, object};
use protocol::text::{clip, fenced};
use protocol::workspace::Change;
use protocol::{Proof, Task};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::proof::Submission;

#[derive(Serialize, Deserialize)]
pub struct Description {
    pub title: String,
    pub cause: String,
}

#[derive(Deserialize)]
struct Review {
    reason: String,
    reported: bool,
    behaviour: bool,
    general: bool,
}

/// The reviewer's objection, if it has one.
pub async fn review(
    llm: &Llm,
    task: &Task,
    heard: &str,
    claims: &str,
    submission: &Submission,
    proof: &Proof,
) -> Result<Option<String>, llm::Error> {
    let description = fenced(&clip(claims, 5000));
    let text = format!(
        "# Messages\n{}\n# The agent's description\n{description}\n\n{}",
        clip(heard, 30_000),
        evidence(submission, proof)
    );
    let yes = json!({"type": "boolean"});
    let schema =
        object(json!({"reason": {"type": "string"}, "reported": yes, "behaviour": yes, "general": yes}));
    let question = Question {
        role: Role::Reviewer,
        task: Some(&task.id),
        system: include_str!("prompts/reviewer.md"),
        text,
        schema,
    };
    llm.judge(question, |review: Review| {
        Ok((!(review.reported && review.behaviour && review.general)).then_some(review.reason))
    })
    .await
}

/// Sees nothing that anyone said.
pub async fn describe(
    llm: &Llm,
    task: &Task,
    conventions: &str,
    submission: &Submission,
    proof: &Proof,
) -> Result<Description, llm::Error> {
    let schema = object(json!({"title": {"type": "string"}, "cause": {"type": "string"}}));
    let (system, text) =
        (include_str!("prompts/describer.md"), format!("{conventions}\n{}", evidence(submission, proof)));
    let check = |description: Description| {
        if description.title.trim().is_empty() {
            Err("the title is empty".to_owned())
        } else {
            Ok(description)
        }
    };
    llm.judge(Question { role: Role::Reviewer, task: Some(&task.id), system, text, schema }, check).await
}

/// These change only through an approved install, or in a draft that is held.
fn is_lock_file(path: &str) -> bool {
    [".lock", "package-lock.json", "pnpm-lock.yaml", "go.sum"].iter().any(|end| path.ends_with(end))
        && crate::proof::is_configuration(path)
}

/// The diffs are whole: the proof has bounded their size, and a cut could hide anything.
fn evidence(submission: &Submission, proof: &Proof) -> String {
    let written = |change: &&Change| !is_lock_file(&change.path);
    let fix = submission.fix.iter().filter(written).cloned().collect();
    let (tests, fix) = Submission { tests: submission.tests.clone(), fix }.diffs();
    let mut text = format!("# Tests\n{}\n\n# Fix\n{}\n\n# Results\n{proof}", fenced(&tests), fenced(&fix));
    for reproduction in proof.reproductions.iter().take(3) {
        text += &format!(
            "\nWithout the fix, {} fails so:\n{}\n",
            reproduction.test,
            fenced(&reproduction.failure)
        );
    }
    text
}
