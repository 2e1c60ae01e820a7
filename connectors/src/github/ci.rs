//! Failed CI as events.

use std::sync::LazyLock;

use protocol::text::{clip, one_line};
use protocol::{Event, Trust};
use regex::Regex;
use serde::Deserialize;

use super::events::{Found, Reader, opening};
use super::objects::{Issue, Repository, Run};
use super::wire::Error;
use super::{GitHub, complete};

/// No account can have this name, so the host is never asked about it.
const AUTHOR: &str = "ci[bot]";
const LONGEST_OUTPUT: usize = 4000;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Workflow,
    Check,
}

impl Kind {
    /// A job of Actions is a check run too, and is heard through its workflow run.
    pub fn reports(self, run: &Run) -> bool {
        let app = run.app.as_ref().and_then(|app| app.slug.as_deref());
        run.failed() && (self == Self::Workflow || app != Some("github-actions"))
    }
}

impl GitHub {
    /// The branch that Tomte works on counts as the default one.
    pub(super) fn as_configured(&self, mut repo: Repository) -> Repository {
        if let Some((_, branch)) =
            self.branches.iter().find(|(name, _)| name.eq_ignore_ascii_case(&repo.full_name))
        {
            repo.default_branch = Some(branch.clone());
        }
        repo
    }

    /// The open ones, then some that closed lately. A run's own list is empty for forks.
    pub(super) async fn pulls_for_ci(&self, repo: &str) -> Result<Vec<Issue>, Error> {
        let order = if self.is_gitea() { "recentupdate" } else { "updated&direction=desc" };
        let mut pulls = self.api.list(repo, "/pulls?state=open").await?;
        pulls
            .extend(self.api.list_until(repo, &format!("/pulls?state=closed&sort={order}"), |_| true).await?);
        Ok(pulls.iter().filter_map(|pull| Issue::deserialize(pull).ok()).collect())
    }
}

impl Reader<'_> {
    /// Nothing, unless it ran on the default branch or on the present head of an open pull request.
    pub fn failure(&self, kind: Kind, run: &Run, pulls: &[Issue]) -> Option<Found> {
        let name_of = |repo: &Option<Repository>| repo.as_ref().map(|repo| repo.full_name.to_lowercase());
        let here = Some(self.repo.full_name.to_lowercase());
        let (branch, code_from) = match kind {
            Kind::Workflow => (run.head_branch.as_ref(), name_of(&run.head_repository)),
            Kind::Check => {
                let branch = run.check_suite.as_ref().and_then(|suite| suite.head_branch.as_ref());
                (branch, branch.and(here.clone()))
            }
        };
        let heads = || pulls.iter().filter_map(|pull| Some((pull, pull.head.as_ref()?)));
        let current = heads().find(|(pull, head)| pull.is_open() && head.sha == run.head_sha);
        let on_default = branch.is_some() && branch == self.repo.default_branch.as_ref() && code_from == here;
        // A branch that was just made from the default one has the same head, but the failure is not its own.
        let current = current.filter(|(_, head)| !on_default || Some(&head.name) == branch);
        if !kind.reports(run) || (current.is_none() && !on_default) {
            return None;
        }
        let attempt = run.run_attempt.unwrap_or(1);
        let id = match kind {
            Kind::Workflow => format!("run-{}:attempt-{attempt}", run.id),
            Kind::Check => format!("check-{}:failed", run.id),
        };
        let thread =
            current.map_or_else(|| format!("{}@{id}", self.repo.full_name), |(pull, _)| self.thread(pull));
        let ours = current.map_or(code_from, |(_, head)| name_of(&head.repo)) == here;
        let mut event = Event {
            author: AUTHOR.to_owned(),
            text: describe(run, current.map(|(_, head)| &head.name).or(branch), on_default),
            bot: true,
            trust: if ours { Trust::Member } else { Trust::Unknown },
            silent: current.is_none(),
            labels: current.map(|(pull, _)| pull.labels()).unwrap_or_default(),
            opening: current.map(|(pull, _)| opening(pull)),
            ..self.event(id, thread, run.ended_at())
        };
        if kind == Kind::Workflow {
            complete::want_logs(&mut event, run.id, attempt);
        }
        Some(event.into())
    }
}

/// Another service's check has no log here, only the output that it chose to show.
fn describe(run: &Run, branch: Option<&String>, on_default: bool) -> String {
    // Policies match these first words, so nothing that a workflow can name comes before them.
    let failed = if on_default { "CI failed on the default branch" } else { "CI failed" };
    let name = one_line(run.name.as_deref().unwrap_or("a workflow"), 200);
    let branch = branch.map(|branch| format!(" of {}", one_line(branch, 200))).unwrap_or_default();
    let output =
        run.output.iter().flat_map(|output| [&output.title, &output.summary, &output.text]).flatten();
    let output = output.map(String::as_str).collect::<Vec<_>>().join("\n");
    format!("{failed}: {name}, on commit {}{branch}.\n\n{}", run.head_sha.0, clip(&output, LONGEST_OUTPUT))
        .trim_end()
        .to_owned()
}

/// What led up to the last error. The log's very end is only cleaning up.
pub fn tail(log: &str) -> String {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^\x{feff}?[0-9-]{10}T[0-9:.]+Z |\x1b\[[0-9;]*[A-Za-z]|\r").expect("a valid pattern")
    });
    let end = log.rfind("##[error]").and_then(|error| Some(error + log[error..].find('\n')?));
    let log = &log[..end.unwrap_or(log.len())];
    let log =
        NOISE.replace_all(&log[log.ceil_char_boundary(log.len().saturating_sub(4 * LONGEST_OUTPUT))..], "");
    log[log.ceil_char_boundary(log.len().saturating_sub(LONGEST_OUTPUT))..].trim().to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_tail_ends_at_the_error() {
        let log = "2027-01-02T09:00:00.1Z \x1b[31mFAIL\x1b[0m a\r\n2027-01-02T09:00:01.1Z ##[error]exit 1\nCleaning up\n";
        assert_eq!(tail(log), "FAIL a\n##[error]exit 1");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_tail_is_short(part in r"(##\[error\]|\n|\x1b\[1m|两|\PC){0,12}", times in 0usize..2000) {
            prop_assert!(tail(&part.repeat(times)).len() <= LONGEST_OUTPUT);
        }
    }
}
