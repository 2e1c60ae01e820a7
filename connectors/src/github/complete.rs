//! What is fetched once an event is stored: uploads, a pull request's diff, and CI's logs.
//! The event's `extra` says which.

use protocol::text::{fenced, one_line};
use protocol::{Audience, Event, Failure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::objects::{Issue, Run};
use super::uploads::Upload;
use super::wire::{Error, Keep};
use super::{GitHub, ci};
use crate::files::{File, MOST_FILES};

const UPLOADS: &str = "uploads";
const DIFF: &str = "diff";
const LOGS: &str = "logs";
/// A matrix tends to fail the same way in every job.
const MOST_LOGS: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct Diff {
    pub number: u64,
    /// Base and head when the event happened. A comment does not give them.
    pub commits: Option<(String, String)>,
}

pub fn want_uploads(event: &mut Event, more: Vec<Upload>) {
    let mut uploads: Vec<Upload> = wanted(event, UPLOADS).unwrap_or_default();
    for upload in more {
        if uploads.iter().all(|known| known.url != upload.url) {
            uploads.push(upload);
        }
    }
    if !uploads.is_empty() {
        event.extra.insert(UPLOADS.to_owned(), json!(uploads).to_string());
    }
}

pub fn want_diff(event: &mut Event, pull: &Issue) {
    event
        .extra
        .insert(DIFF.to_owned(), json!(Diff { number: pull.number, commits: commits(pull) }).to_string());
}

pub fn want_logs(event: &mut Event, run: u64, attempt: u64) {
    event.extra.insert(LOGS.to_owned(), json!((run, attempt)).to_string());
}

pub fn has_diff(event: &Event) -> bool {
    event.extra.contains_key(DIFF)
}

fn wanted<T: DeserializeOwned>(event: &Event, key: &str) -> Option<T> {
    serde_json::from_str(event.extra.get(key)?).ok()
}

fn commits(pull: &Issue) -> Option<(String, String)> {
    Some((pull.base.as_ref()?.sha.0.clone(), pull.head.as_ref()?.sha.0.clone()))
}

impl GitHub {
    pub(super) async fn fetch_rest(&self, event: &mut Event) -> Result<Vec<File>, Failure> {
        let (repo, mut files) = (&event.place.clone(), Vec::new());
        if let Some(diff) = wanted(event, DIFF)
            && let Some((head, file)) = unless_refused(self.diff(repo, diff).await, "The diff", event)?
        {
            event.text += &format!("\n\n[{} is the pull request's diff at commit {head}.]", file.name);
            files.push(file);
        }
        if let Some((run, attempt)) = wanted(event, LOGS) {
            let jobs = unless_refused(self.failed_jobs(repo, run, attempt).await, "The list of jobs", event)?;
            for job in jobs.into_iter().flatten().take(MOST_LOGS) {
                let log = self
                    .api
                    .download(repo, &format!("/actions/jobs/{}/logs", job.id), "*/*", Keep::End)
                    .await;
                let Some(content) = unless_refused(log, "A job's log", event)? else { continue };
                let name = one_line(job.name.as_deref().unwrap_or_default(), 200);
                let tail = fenced(&ci::tail(&String::from_utf8_lossy(&content)));
                event.text += &format!("\n\nJob {name} failed. From job-{}.log:\n{tail}", job.id);
                files.push(File { name: format!("job-{}.log", job.id), content });
            }
        }
        for Upload { name, url } in wanted::<Vec<_>>(event, UPLOADS).unwrap_or_default() {
            if files.len() >= MOST_FILES {
                event.text += &format!("\n[More uploads are left out: the limit is {MOST_FILES} files.]");
                break;
            }
            // A public repository's uploads need no token, so a stranger cannot borrow it for another's.
            let private = event.audience != Audience::Public && url.starts_with(self.site.as_str());
            let content = self.api.upload(private.then_some(repo), &url).await;
            files.extend(unless_refused(content, "An upload", event)?.map(|content| File { name, content }));
        }
        Ok(files)
    }

    /// With the head that it shows. A fork's commits are in the base repository too.
    pub(super) async fn diff(
        &self,
        repo: &str,
        Diff { number, commits: known }: Diff,
    ) -> Result<(String, File), Error> {
        let path = &format!("/pulls/{number}");
        let current = || async move {
            commits(&self.api.get(repo, path).await?)
                .ok_or_else(|| Error::Unclear(format!("{path} has no head")))
        };
        let file = |content| File { name: format!("pull-{number}.diff"), content };
        if self.is_gitea() {
            // Its API has no diff between two commits, so the head must hold still meanwhile.
            let (_, head) = current().await?;
            let diff = self.api.download(repo, &format!("{path}.diff"), "*/*", Keep::Start).await?;
            let still = current().await?.1 == head;
            return still.then(|| (head, file(diff))).ok_or_else(|| Error::Unclear(format!("{path} moved")));
        }
        let (base, head) = match known {
            Some(commits) => commits,
            None => current().await?,
        };
        let path = format!("/compare/{base}...{head}");
        Ok((head, file(self.api.download(repo, &path, "application/vnd.github.diff", Keep::Start).await?)))
    }

    async fn failed_jobs(&self, repo: &str, run: u64, attempt: u64) -> Result<Vec<Run>, Error> {
        let jobs = self.api.list(repo, &format!("/actions/runs/{run}/jobs?filter=all")).await?;
        // Gitea counts a job's attempts apart from its run's, and lists only the last.
        let in_attempt = |job: &Run| self.is_gitea() || job.run_attempt.is_none_or(|its| its == attempt);
        Ok(jobs
            .iter()
            .filter_map(|job| Run::deserialize(job).ok())
            .filter(|job| job.failed() && in_attempt(job))
            .collect())
    }
}

/// Waiting does not bring back what is gone or forbidden, so the event says so and goes on.
fn unless_refused<T>(result: Result<T, Error>, what: &str, event: &mut Event) -> Result<Option<T>, Failure> {
    match result {
        Err(Error::Status(status, why)) => {
            tracing::warn!(event = event.id, "goes on without a part: {why}");
            event.text += &format!("\n[{what} could not be fetched: HTTP {status}.]");
            Ok(None)
        }
        result => Ok(Some(result?)),
    }
}
