//! Comments and pull requests. The API has no idempotency key, so a repeat looks first.

use protocol::{Failure, Heard, Notice, PullRequest};
use serde::Deserialize;
use serde_json::json;

use super::{GitHub, User, markdown, pull_request};
use crate::connector::Message;
use crate::publish::Opened;

#[derive(Deserialize)]
struct Comment {
    html_url: String,
    body: Option<String>,
    user: Option<User>,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    html_url: String,
    head: Option<Branch>,
}

#[derive(Deserialize)]
struct Branch {
    #[serde(rename = "ref")]
    name: String,
    /// Gitea keeps the name here once the branch is deleted.
    label: Option<String>,
}

impl GitHub {
    pub async fn comment(
        &self,
        &Message { id, answers, text, link, again, .. }: &Message<'_>,
    ) -> Result<String, Failure> {
        let path = format!(
            "/repos/{}/issues/{}/comments",
            answers.place,
            answers.thread.rsplit('#').next().unwrap_or_default()
        );
        let marker = markdown::marker(id);
        if again {
            let login = self.login().await;
            let by_tomte = |comment: &Comment| {
                login.as_ref().zip(comment.user.as_ref()).is_none_or(|(login, user)| *login == user.login)
            };
            let same = |comment: &Comment| {
                comment.body.as_ref().is_some_and(|body| body.contains(&marker)) && by_tomte(comment)
            };
            if let Some(sent) = self.api.find(&format!("{path}?per_page=100"), same).await? {
                return Ok(sent.html_url);
            }
        }
        let link = link.map(|link| format!("\n{link}")).unwrap_or_default();
        let body = format!("{}{link}\n\n{marker}", markdown::inert(text));
        Ok(self.api.post::<Comment>(&path, json!({"body": body})).await?.html_url)
    }

    /// Open or not. Gitea ignores the `head` filter, so the branch is compared here too.
    pub async fn find_pull_request(
        &self,
        PullRequest { repo, branch, .. }: &PullRequest,
    ) -> Result<Option<Opened>, Failure> {
        let owner = repo.split('/').next().unwrap_or_default();
        let path = format!("/repos/{repo}/pulls?state=all&head={owner}:{branch}&per_page=100");
        let same = |pull: &Pull| {
            pull.head.as_ref().is_some_and(|head| head.name == *branch || head.label.as_ref() == Some(branch))
        };
        Ok(self.api.find(&path, same).await?.map(|pull| pull.opened(repo)))
    }

    pub async fn open_pull_request(
        &self,
        notice: &Notice,
        change: &PullRequest,
        events: &[Heard],
    ) -> Result<Opened, Failure> {
        let body = pull_request::body(change, events);
        let pull = json!({
            "title": markdown::plain(&change.title), "head": change.branch, "base": change.base_branch,
            "body": format!("{body}\n{}", markdown::marker(&notice.id)),
        });
        match self
            .api
            .post::<Pull>(&format!("/repos/{}/pulls", change.repo), pull)
            .await
            .map_err(Failure::from)
        {
            // "It already exists" is a refusal too.
            Err(refusal @ Failure::Refused(_)) => self.find_pull_request(change).await?.ok_or(refusal),
            result => Ok(result?.opened(&change.repo)),
        }
    }

    /// After a new commit on its branch. Safe to repeat.
    pub async fn update_pull_request(
        &self,
        _notice: &Notice,
        _change: &PullRequest,
        _events: &[Heard],
        _opened: &Opened,
    ) -> Result<(), Failure> {
        Ok(())
    }
}

impl Pull {
    fn opened(self, repo: &str) -> Opened {
        Opened { link: self.html_url, thread: format!("{repo}#{}", self.number) }
    }
}
