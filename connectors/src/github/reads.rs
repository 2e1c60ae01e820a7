//! What a task asks to know: how CI stands, and what was last said in an issue.

use std::collections::HashSet;

use protocol::outreach::{Ci, CiState, Post, Thread};
use protocol::text::one_line;
use protocol::{Audience, Failure};
use serde::Deserialize;
use serde_json::Value;

use super::objects::{Comment, Issue, Repository, Review, Sha};
use super::people::is_name;
use super::wire::Error;
use super::{GitHub, events, markdown};
use crate::connector::Connector;

const MOST_NAMES: usize = 20;

#[derive(Deserialize)]
struct Commit {
    sha: Sha,
}

impl GitHub {
    pub async fn readers_of(&self, repo: &str) -> Result<Audience, Failure> {
        Ok(self.api.get::<Repository>(repo, "").await.map_err(unread)?.audience())
    }

    pub async fn read_ci(&self, repo: &str, of: &str) -> Result<Ci, Failure> {
        let (audience, commit) = (self.readers_of(repo).await?, self.commit_of(repo, of).await?);
        let mut kinds = vec![("Commit statuses", format!("/commits/{commit}/status"))];
        // Gitea's Actions report through statuses.
        if !self.is_gitea() {
            kinds.extend([
                ("Actions", format!("/actions/runs?head_sha={commit}")),
                ("Checks", format!("/commits/{commit}/check-runs")),
            ]);
        }
        let (mut checks, mut forbidden) = (Vec::new(), Vec::new());
        for (kind, path) in &kinds {
            match self.api.list(repo, path).await {
                // A failure among the others is still worth knowing.
                Err(Error::Status(403, _)) if forbidden.len() + 1 < kinds.len() => forbidden.push(*kind),
                listed => checks.extend(listed.map_err(unread)?),
            }
        }
        let (state, failed) = sum_up(&checks);
        if state == CiState::Passed && !forbidden.is_empty() {
            return Err(Failure::Refused(format!(
                "the credential may not read {}, so whether CI passed is unknown; the rest did",
                forbidden.join(" or ")
            )));
        }
        Ok(Ci { state, failed, audience })
    }

    /// Safe as one segment of a path.
    async fn commit_of(&self, repo: &str, of: &str) -> Result<String, Failure> {
        if let Some(number) = of.strip_prefix('#') {
            let path = format!("/pulls/{}", number_of(number)?);
            let pull: Issue = self.api.get(repo, &path).await.map_err(unread)?;
            return pull.head.map(|head| head.sha.0).ok_or_else(|| Failure::refused("it has no head"));
        }
        if of.len() > 250 || !of.split('/').all(is_name) {
            return Err(Failure::Refused(format!("{of:?} is not a branch, a tag, a commit or #NUMBER")));
        }
        let name = of.replace('/', "%2F");
        if self.is_gitea() {
            return Ok(name);
        }
        Ok(self.api.get::<Commit>(repo, &format!("/commits/{name}")).await.map_err(unread)?.sha.0)
    }

    /// Its opening, comments and reviews, oldest first.
    pub async fn read_thread(&self, repo: &str, number: &str) -> Result<Vec<Post>, Failure> {
        let (number, audience) = (number_of(number)?, self.readers_of(repo).await?);
        let issue: Issue = self.api.get(repo, &format!("/issues/{number}")).await.map_err(unread)?;
        let post = |post: &super::objects::Post| Post {
            author: post.author().to_owned(),
            text: post.body().to_owned(),
            at: post.created_at.unwrap_or_default(),
            bot: post.by_bot(),
            member: false,
            audience: audience.clone(),
        };
        let mut posts = vec![Post { text: events::opening(&issue).text, ..post(&issue.post) }];
        let comments = self.api.list(repo, &format!("/issues/{number}/comments")).await.map_err(unread)?;
        posts.extend(comments.iter().filter_map(|one| Some(post(&Comment::deserialize(one).ok()?.post))));
        if issue.is_pull() {
            let reviews = self.api.list(repo, &format!("/pulls/{number}/reviews")).await.map_err(unread)?;
            posts.extend(reviews.iter().filter_map(|one| {
                let Review { post: review, state, submitted_at, .. } = Review::deserialize(one).ok()?;
                let text = format!("[review: {}] {}", state.to_lowercase(), review.body());
                Some(Post { text, at: submitted_at?, ..post(&review) })
            }));
        }
        posts.retain(|post| !markdown::has_marker(&post.text));
        posts.sort_by_key(|post| post.at);
        posts.drain(..posts.len().saturating_sub(Thread::MOST_MESSAGES));
        for post in &mut posts {
            post.member = self.is_member(repo, &post.author).await?;
        }
        Ok(posts)
    }
}

/// A poll must not go on for weeks with a credential that the host refuses.
fn unread(error: Error) -> Failure {
    match error {
        Error::Status(401 | 403, why) | Error::NoToken(why) => Failure::Refused(why),
        error => error.into(),
    }
}

fn number_of(digits: &str) -> Result<u64, Failure> {
    digits
        .parse()
        .map_err(|_| Failure::Refused(format!("{digits:?} is not the number of an issue or pull request")))
}

/// Over statuses, workflow runs and check runs. Runs come newest first, and only a workflow's newest counts.
fn sum_up(checks: &[Value]) -> (CiState, Vec<String>) {
    let (mut failed, mut pending, mut passed, mut workflows) = (Vec::new(), false, false, HashSet::new());
    let mut green_suites: HashSet<u64> = HashSet::new();
    for check in checks {
        if check["workflow_id"].as_u64().is_some_and(|id| !workflows.insert((id, check["event"].as_str()))) {
            continue;
        }
        // A job of Actions is a check run too, and counts through its workflow if that can be read.
        // A workflow that passed may still have reported a check that failed.
        let in_green = check["check_suite"]["id"].as_u64().is_some_and(|id| green_suites.contains(&id));
        if check["app"]["slug"] == "github-actions" && !workflows.is_empty() && !in_green {
            continue;
        }
        let word =
            |fields: &[&str]| fields.iter().find_map(|field| check[*field].as_str()).unwrap_or_default();
        match word(&["conclusion", "state", "status"]) {
            "success" => {
                passed = true;
                green_suites.extend(check["check_suite_id"].as_u64());
            }
            "neutral" | "skipped" | "warning" => {}
            "failure" | "error" | "timed_out" | "startup_failure" | "cancelled" => {
                failed.push(one_line(word(&["name", "context"]), 100));
            }
            _ => pending = true,
        }
    }
    failed.truncate(MOST_NAMES);
    let state = match (failed.is_empty(), passed && !pending) {
        (false, _) => CiState::Failed,
        (true, true) => CiState::Passed,
        (true, false) => CiState::Pending,
    };
    (state, failed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(checks: &[&Value]) -> String {
        let (state, failed) = sum_up(&checks.iter().copied().cloned().collect::<Vec<_>>());
        format!("{state} {}", failed.join(",")).trim().to_owned()
    }

    #[test]
    fn ci_has_passed_only_when_something_has_and_nothing_is_left() {
        let run = |conclusion: Value| json!({"name": "CI", "workflow_id": 1, "event": "push", "status": "queued", "conclusion": conclusion});
        let [green, cancelled, skipped, running] =
            [json!("success"), json!("cancelled"), json!("skipped"), Value::Null].map(run);
        let (waiting, broken) =
            (json!({"context": "a", "state": "pending"}), json!({"context": "b", "status": "error"}));
        assert_eq!(
            [check(&[]), check(&[&skipped]), check(&[&running, &green]), check(&[&waiting, &green])],
            ["pending"; 4]
        );
        assert_eq!(check(&[&green, &cancelled]), "passed");
        assert_eq!(check(&[&broken, &waiting, &cancelled, &green]), "failed b,CI");
        let suite = json!({"workflow_id": 1, "check_suite_id": 5, "conclusion": "success"});
        let report = |suite: u64| json!({"name": "Tests", "app": {"slug": "github-actions"}, "check_suite": {"id": suite}, "conclusion": "failure"});
        assert_eq!([check(&[&suite, &report(5)]), check(&[&suite, &report(4)])], ["failed Tests", "passed"]);
    }
}
