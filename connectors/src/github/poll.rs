//! Polling, which works alone and also finds what webhooks missed.
//!
//! A cursor moves only when something changes, so a quiet repository is asked the same URLs and
//! answers 304. All times are the host's.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use http::Method;
use jiff::Timestamp;
use protocol::Time;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::GitHub;
use super::ci::Kind;
use super::events::{Found, Reader};
use super::objects::{Comment, Issue, Review, Run};
use super::wire::Error;

/// A change can show in a listing later than a newer one.
const OVERLAP: Duration = Duration::from_secs(60);
/// For how long after its last change someone else's pull request has its checks read.
const CHECKS_WATCHED: Duration = Duration::from_secs(3 * 3600);
/// A poll that takes longer counts as failing.
const LONGEST_POLL: Duration = Duration::from_secs(300);

/// One repository's bookmark: its first poll, and the latest change seen in each listing.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Cursors {
    start: Time,
    issues: Time,
    comments: Time,
    ci: Time,
}

/// One look at one repository.
struct Poll<'a> {
    github: &'a GitHub,
    repo: &'a str,
    reader: Reader<'a>,
    issues: HashMap<u64, Issue>,
    found: Vec<Found>,
}

impl GitHub {
    pub(super) async fn keep_polling(&self, login: &str) {
        if self.repos.is_empty() && self.webhook_key.is_none() {
            return self
                .inlet
                .fails("polling", "no repository's url is on this host, and there is no webhook secret");
        }
        let mut announced = false;
        loop {
            self.deliveries.check();
            for repo in &self.repos {
                let part = format!("polling {repo}");
                match self.poll(repo, login, self.webhook_key.is_some() && !announced).await {
                    Ok(()) => self.inlet.works(&part, self.poll_interval.saturating_add(LONGEST_POLL)),
                    Err(why) => self.inlet.fails(&part, why),
                }
            }
            announced = tokio::time::timeout(self.poll_interval, self.poll_now.notified()).await.is_ok();
        }
    }

    async fn poll(&self, repo: &str, login: &str, expect_webhooks: bool) -> Result<()> {
        let reply = self.api.send(Method::GET, repo, "", None).await?;
        let up_since = reply.date().unwrap_or_else(Time::now) - self.started.elapsed();
        let before = self.cursors(repo, Time(up_since.0 / 1000 * 1000)).await?;

        let repository = self.as_configured(reply.read()?);
        let reader = Reader { repo: &repository, login: Some(login), site: &self.site };
        let mut poll = Poll { github: self, repo, reader, issues: HashMap::new(), found: Vec::new() };
        // One listing that fails holds back no other.
        let mut after = before;
        let results = [
            poll.issues(before.issues).await.map(|latest| after.issues = latest),
            poll.comments(before.comments).await.map(|latest| after.comments = latest),
            poll.ci(before.ci).await.map(|latest| after.ci = latest),
        ];
        poll.found.sort_by_key(|found| (found.event.at, found.event.signal.is_some()));
        for found in poll.found {
            let (id, at) = (found.event.id.clone(), found.event.at);
            let is_edit = found.as_edit.as_ref().is_some_and(|(_, edited)| *edited > at);
            // Before it is stored, since its webhook may be only a moment behind.
            if expect_webhooks && at > up_since && !is_edit {
                self.deliveries.expect(id.clone());
            }
            let new = self.hear_polled(found, before.start).await;
            if !matches!(new, Ok(true)) {
                self.deliveries.forget(&id);
            }
            new?;
        }
        // A poll does not show when a label came. On an issue from before `start` it may be years old.
        for issue in poll.issues.values().filter(|issue| issue.post.created_at >= Some(before.start)) {
            self.hear_labels(&poll.reader, issue).await?;
        }
        if after != before {
            self.set_cursors(repo, after).await?;
        }
        results.into_iter().collect()
    }

    /// A first poll begins at `start`, and so imports no history.
    async fn cursors(&self, repo: &str, start: Time) -> Result<Cursors> {
        if let Some(saved) = self.inlet.bookmark(&self.bookmark(repo)).await? {
            return Ok(serde_json::from_str(&saved)?);
        }
        let first = Cursors { start, issues: start, comments: start, ci: start };
        self.set_cursors(repo, first).await.map(|()| first)
    }

    async fn set_cursors(&self, repo: &str, cursors: Cursors) -> Result<()> {
        self.inlet.set_bookmark(&self.bookmark(repo), &serde_json::to_string(&cursors)?).await
    }

    fn bookmark(&self, repo: &str) -> String {
        format!("poll:{}{}", self.site, repo.to_lowercase())
    }
}

/// Each listing's method takes its cursor, and returns the next.
impl Poll<'_> {
    async fn issues(&mut self, mut latest: Time) -> Result<Time> {
        let mut issues: Vec<Issue> =
            self.list("issue", &format!("/issues?state=all&{}", since(latest))).await?;
        issues.sort_by_key(|issue| issue.number);
        // One that the host cannot serve keeps the cursor where it is, and the others go on.
        let mut served = Ok(());
        for issue in issues {
            latest = latest.max(issue.post.updated_at.unwrap_or_default());
            if issue.is_pull() {
                served = served.and(self.pull(&issue).await);
            } else {
                self.found.push(self.reader.opened(&issue));
            }
            self.issues.insert(issue.number, issue);
        }
        served.map(|()| latest)
    }

    /// Reviews have no listing of their own, but each one updates its pull request.
    async fn pull(&mut self, issue: &Issue) -> Result<()> {
        let path = format!("/pulls/{}", issue.number);
        let Some(mut pull) = self.get::<Issue>("pull request", &path).await? else { return Ok(()) };
        // Gitea lists a pull request's uploads only with its issue.
        pull.post.assets.clone_from(&issue.post.assets);
        self.found.push(self.reader.opened(&pull));
        let mut comments: Vec<Comment> = Vec::new();
        for review in self.list::<Review>("review", &format!("{path}/reviews")).await? {
            self.found.extend(self.reader.review(&pull, &review));
            if review.comments_count > Some(0) && review.state != "PENDING" {
                let listed =
                    self.list("line comment", &format!("{path}/reviews/{}/comments", review.id)).await?;
                comments.extend(listed.into_iter().map(Comment::with_giteas_line));
            }
        }
        if !self.github.is_gitea() {
            comments = self.list("line comment", &format!("{path}/comments")).await?;
        }
        self.found.extend(comments.iter().map(|comment| self.reader.line_comment(&pull, comment)));
        self.found.extend(self.reader.closed(&pull));
        Ok(())
    }

    async fn comments(&mut self, mut latest: Time) -> Result<Time> {
        let mut comments: Vec<Comment> =
            self.list("comment", &format!("/issues/comments?{}", since(latest))).await?;
        comments.sort_by_key(|comment| comment.id);
        let mut served = Ok(());
        for comment in comments {
            latest = latest.max(comment.post.updated_at.unwrap_or_default());
            let Some(number) = comment.issue_number() else {
                self.github
                    .set_aside(self.repo, "comment", &comment.id.to_be_bytes(), "it names no issue")
                    .await?;
                continue;
            };
            if !self.issues.contains_key(&number) {
                let issue = self.get("issue", &format!("/issues/{number}")).await;
                served =
                    served.and(issue.map(|issue| self.issues.extend(issue.map(|issue| (number, issue)))));
            }
            self.found.extend(self.issues.get(&number).map(|issue| self.reader.comment(issue, &comment)));
        }
        served.map(|()| latest)
    }

    async fn ci(&mut self, cursor: Time) -> Result<Time> {
        let is_new = |run: &Run| run.ended_at() >= Some(cursor - OVERLAP);
        let all_old =
            |page: &[Value]| !page.iter().any(|run| Run::deserialize(run).is_ok_and(|run| is_new(&run)));
        let runs = match self.github.api.list_until(self.repo, "/actions/runs?status=failure", all_old).await
        {
            // Actions are switched off.
            Err(Error::Status(404, _)) => Vec::new(),
            // Gitea lists runs only to the repository's owner.
            Err(Error::Status(403, _)) if self.github.is_gitea() => Vec::new(),
            runs => self.read::<Run>("workflow run", runs?).await?,
        };
        let (pulls, mut latest) = (self.github.pulls_for_ci(self.repo).await?, cursor);
        for run in runs.iter().rev().filter(|run| is_new(run)) {
            latest = latest.max(run.ended_at().unwrap_or_default());
            self.found.extend(self.reader.failure(Kind::Workflow, run, &pulls));
        }
        for pull in pulls.iter().filter(|pull| pull.is_open() && !self.github.is_gitea()) {
            let watched = self.reader.is_tomtes(pull)
                || self.issues.contains_key(&pull.number)
                || pull.post.updated_at > Some(Time::now() - CHECKS_WATCHED);
            let Some(head) = pull.head.as_ref().filter(|_| watched) else { continue };
            let checks =
                match self.github.api.list(self.repo, &format!("/commits/{}/check-runs", head.sha.0)).await {
                    // A fine-grained token cannot be given the right to read checks.
                    Err(Error::Status(403 | 404 | 422, _)) => continue,
                    checks => self.read::<Run>("check run", checks?).await?,
                };
            self.found
                .extend(checks.iter().filter_map(|check| self.reader.failure(Kind::Check, check, &pulls)));
        }
        Ok(latest)
    }

    async fn list<T: DeserializeOwned>(&self, kind: &str, path: &str) -> Result<Vec<T>> {
        self.read(kind, self.github.api.list(self.repo, path).await?).await
    }

    /// Nothing, if it was deleted meanwhile or cannot be read.
    async fn get<T: DeserializeOwned>(&self, kind: &str, path: &str) -> Result<Option<T>> {
        match self.github.api.get(self.repo, path).await {
            Err(Error::Status(404 | 410, _)) => Ok(None),
            object => Ok(self.read(kind, vec![object?]).await?.pop()),
        }
    }

    async fn read<T: DeserializeOwned>(&self, kind: &str, objects: Vec<Value>) -> Result<Vec<T>> {
        let mut read = Vec::new();
        for object in objects {
            match T::deserialize(&object) {
                Ok(one) => read.push(one),
                Err(error) => {
                    let name = object.get("id").unwrap_or(&object).to_string();
                    self.github.set_aside(self.repo, kind, name.as_bytes(), &error.to_string()).await?;
                }
            }
        }
        Ok(read)
    }
}

/// Newest first, so that a change during the paging repeats an item instead of hiding one.
fn since(cursor: Time) -> String {
    format!("sort=updated&direction=desc&since={:.0}", Timestamp::from(cursor - OVERLAP))
}
