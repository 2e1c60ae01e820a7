//! Comments and pull requests. The API has no idempotency key, so a repeat looks first.

use protocol::{Failure, Notice, PullRequest};
use serde::Deserialize;
use serde_json::json;

use super::{GitHub, User, markdown};

#[derive(Deserialize)]
struct Comment {
    html_url: String,
    body: Option<String>,
    user: Option<User>,
}

#[derive(Deserialize)]
struct Pull {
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
        notice: &Notice,
        text: &str,
        link: Option<&str>,
        again: bool,
    ) -> Result<String, Failure> {
        let address = &notice.to.address;
        let path = format!(
            "/repos/{}/issues/{}/comments",
            address.place,
            address.thread.rsplit('#').next().unwrap_or_default()
        );
        let marker = markdown::marker(&notice.id);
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
    ) -> Result<Option<String>, Failure> {
        let owner = repo.split('/').next().unwrap_or_default();
        let path = format!("/repos/{repo}/pulls?state=all&head={owner}:{branch}&per_page=100");
        let same = |pull: &Pull| {
            pull.head.as_ref().is_some_and(|head| head.name == *branch || head.label.as_ref() == Some(branch))
        };
        Ok(self.api.find(&path, same).await?.map(|pull| pull.html_url))
    }

    pub async fn open_pull_request(
        &self,
        notice: &Notice,
        change: &PullRequest,
        body: &str,
    ) -> Result<String, Failure> {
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
            result => Ok(result?.html_url),
        }
    }
}
