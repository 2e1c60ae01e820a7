//! Comments and pull requests. The API has no idempotency key, so a repeat looks first.

use http::Method;
use protocol::text::{clip, one_line};
use protocol::{Enclosure, Failure, Heard, Notice, PullRequest, Source};
use serde::Deserialize;
use serde_json::{Value, json};

use super::wire::Error;
use super::{GitHub, markdown, pull_request, report};
use crate::connector::{Message, NotSent};
use crate::publish::Opened;

/// Escaped, it still fits the 65,536 characters of a body.
pub const LONGEST_TEXT: usize = 20_000;
/// In bytes, with room left for a link and the marker.
const LONGEST_BODY: usize = 65_000;
const MOST_OPTIONS: usize = 20;

#[derive(Deserialize)]
pub struct Comment {
    pub html_url: String,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    html_url: String,
}

impl GitHub {
    pub async fn comment(&self, message: &Message<'_>) -> Result<String, NotSent> {
        let &Message { id, answers, text, link, options, .. } = message;
        let (repo, path) = (&answers.place, format!("/issues/{}/comments", number_in(&answers.thread)));
        if let Some(link) = self.earlier_try(message, &path).await? {
            return Ok(link);
        }
        let mut body = markdown::inert(&clip(text, LONGEST_TEXT));
        for (index, option) in options.iter().take(MOST_OPTIONS).enumerate() {
            let gap = if index == 0 { "\n\n" } else { "\n" };
            body += &format!("{gap}{}. {}", index + 1, markdown::inline(&one_line(option, 200)));
        }
        if let Some(Enclosure::Report(file)) = message.enclosure {
            let room = LONGEST_BODY.saturating_sub(body.len());
            body += &format!("\n\n{}", report::folded(file, room, message.language, message.task));
        }
        let link = link.map(|link| format!("\n{link}")).unwrap_or_default();
        let comment = json!({"body": format!("{body}{link}\n\n{}", markdown::marker(id))});
        Ok(self.api.write(Method::POST, repo, &path, comment).await?.read::<Comment>()?.html_url)
    }

    /// Where the message is among those at `path`, if an earlier try brought it there.
    pub(super) async fn earlier_try(
        &self,
        message: &Message<'_>,
        path: &str,
    ) -> Result<Option<String>, Error> {
        Ok(self.earlier_post::<Comment>(message, path).await?.map(|post| post.html_url))
    }

    pub(super) async fn earlier_post<T: serde::de::DeserializeOwned>(
        &self,
        message: &Message<'_>,
        path: &str,
    ) -> Result<Option<T>, Error> {
        if !message.again {
            return Ok(None);
        }
        let (marker, login) = (markdown::marker(message.id), self.login().await);
        let same = |post: &Value| {
            post["body"].as_str().is_some_and(|body| body.contains(&marker))
                && login.as_ref().is_none_or(|login| post["user"]["login"] == *login)
        };
        self.find(&message.answers.place, path, same).await
    }

    /// Open or not. Gitea ignores the `head` filter, so the branch is compared here too.
    pub async fn find_pull_request(
        &self,
        PullRequest { repo, branch, .. }: &PullRequest,
    ) -> Result<Option<Opened>, Failure> {
        let path = format!("/pulls?state=all&head={}:{branch}", owner_of(repo));
        let same = |pull: &Value| {
            // Gitea keeps the name in `label` once the branch is deleted. A fork may copy the name.
            let (head, from) = (&pull["head"], pull["head"]["repo"]["full_name"].as_str());
            (head["ref"] == *branch || head["label"] == *branch)
                && from.is_some_and(|from| from.eq_ignore_ascii_case(repo))
        };
        Ok(self.find::<Pull>(repo, &path, same).await?.map(|pull| pull.opened(repo)))
    }

    pub async fn open_pull_request(
        &self,
        notice: &Notice,
        change: &PullRequest,
        events: &[Heard],
    ) -> Result<Opened, Failure> {
        let pull = json!({
            "title": self.title_of(change), "head": change.branch, "base": change.base_branch,
            "body": pull_request::body(notice, change, events, None),
        });
        let pull: Pull = match self.post_pull(change, pull).await.map_err(Failure::from) {
            // "It already exists" is a refusal too.
            Err(refusal @ Failure::Refused(_)) => {
                return self.find_pull_request(change).await?.ok_or(refusal);
            }
            reply => reply?.read()?,
        };
        if let Err(why) = self.request_review(&change.repo, pull.number, events).await {
            tracing::warn!("{} has no reviewer: {why}", pull.html_url);
        }
        Ok(pull.opened(&change.repo))
    }

    /// After a new commit on its branch. Safe to repeat. The title and the draft state are people's to
    /// change, unless `remark`: the last version was proved and this one is not, or the reverse.
    pub async fn update_pull_request(
        &self,
        notice: &Notice,
        change: &PullRequest,
        events: &[Heard],
        opened: &Opened,
        remark: bool,
    ) -> Result<(), Failure> {
        let mut edit = json!({"body": pull_request::body(notice, change, events, Some(&opened.thread))});
        if remark {
            edit["title"] = json!(self.title_of(change));
        }
        let path = format!("/pulls/{}", number_in(&opened.thread));
        let pull = self.api.write(Method::PATCH, &change.repo, &path, edit).await?;
        if remark {
            self.set_draft(change, &pull.read()?).await?;
        }
        Ok(())
    }

    async fn request_review(&self, repo: &str, number: u64, events: &[Heard]) -> Result<(), Failure> {
        let reviewers = self.reviewers_for(repo, events).await?;
        let teams: Vec<_> = reviewers.iter().filter_map(|name| Some(name.split_once('/')?.1)).collect();
        let people: Vec<_> = reviewers.iter().filter(|name| !name.contains('/')).collect();
        if !reviewers.is_empty() {
            let request = json!({"reviewers": people, "team_reviewers": teams});
            self.api
                .write(Method::POST, repo, &format!("/pulls/{number}/requested_reviewers"), request)
                .await?;
        }
        Ok(())
    }

    /// Those configured, or else one member: a reporter before the owner. An author cannot review.
    async fn reviewers_for(&self, repo: &str, events: &[Heard]) -> Result<Vec<String>, Failure> {
        let login = self.login().await.unwrap_or_default();
        let is_other = |name: &&str| !name.eq_ignore_ascii_case(&login);
        if !self.reviewers.is_empty() {
            return Ok(self
                .reviewers
                .iter()
                .map(String::as_str)
                .filter(is_other)
                .map(str::to_owned)
                .collect());
        }
        let reporters = events
            .iter()
            .map(|heard| &heard.event)
            .filter(|event| {
                event.address().source == Source::Github
                    && !event.bot
                    && event.place.eq_ignore_ascii_case(repo)
            })
            .map(|event| event.author.as_str());
        let candidates: Vec<&str> = reporters.chain([owner_of(repo)]).filter(is_other).collect();
        for candidate in candidates {
            if self.may_write(repo, candidate).await? {
                return Ok(vec![candidate.to_owned()]);
            }
        }
        Ok(Vec::new())
    }

    async fn find<T: serde::de::DeserializeOwned>(
        &self,
        repo: &str,
        path: &str,
        wanted: impl Fn(&Value) -> bool,
    ) -> Result<Option<T>, Error> {
        let items = self.api.list_until(repo, path, |page| page.iter().any(&wanted)).await?;
        let found = items.into_iter().find(wanted).map(serde_json::from_value);
        found.transpose().map_err(|error| Error::Unclear(format!("{repo}{path}: {error}")))
    }
}

impl Pull {
    fn opened(self, repo: &str) -> Opened {
        Opened { link: self.html_url, thread: format!("{repo}#{}", self.number) }
    }
}

fn number_in(thread: &str) -> &str {
    thread.rsplit('#').next().unwrap_or_default()
}

fn owner_of(repo: &str) -> &str {
    repo.split('/').next().unwrap_or_default()
}
