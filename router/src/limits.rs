//! When unprompted work may not start.

use std::time::Duration;

use policies::Policy;
use protocol::{Authority, Budget, Deliverable, State, Task, Time};

use crate::decide::Table;

pub const DAY: Duration = Duration::from_secs(86_400);

pub struct Limits {
    pub budget: Budget,
    pub unprompted_tasks_per_day: usize,
    pub strangers_tasks_per_day: usize,
    /// In one repository. At this many, no unprompted task starts there.
    pub unread_pull_requests: usize,
}

impl Limits {
    /// The daily limit that a report has met, if any.
    pub(crate) fn reached_today(&self, recent: &[Task], member: bool, now: Time) -> Option<String> {
        let today =
            recent.iter().filter(|task| now.since(task.created_at) < DAY && task.mandate.is_unprompted());
        let strangers =
            |task: &&Task| matches!(task.mandate.authority, Authority::Policy { stranger: true, .. });
        if today.clone().count() >= self.unprompted_tasks_per_day {
            Some("limits.unprompted_tasks_per_day is reached".to_owned())
        } else if !member && today.filter(strangers).count() >= self.strangers_tasks_per_day {
            Some("limits.strangers_tasks_per_day is reached".to_owned())
        } else {
            None
        }
    }

    /// Why a policy may not start another task in this repository, if it may not.
    pub(crate) fn refusal(&self, policy: &Policy, repo: &str, table: &Table, now: Time) -> Option<String> {
        let its_own = |task: &&Task| matches!(&task.mandate.authority, Authority::Policy { name, .. } if *name == policy.name);
        let starts = table.recent.iter().filter(its_own).map(|task| task.created_at);
        let unread =
            self.too_many_unread(repo, &table.unread).filter(|_| policy.delivers == Deliverable::Change);
        policy.rate.exceeded(starts, now).or(unread)
    }

    pub(crate) fn too_many_unread(&self, repo: &str, unread: &[Task]) -> Option<String> {
        (unprompted_in(repo, unread).count() >= self.unread_pull_requests)
            .then(|| format!("limits.unread_pull_requests is reached in {repo}"))
    }

    /// Whether the tasks at work could make it twice the limit. Many will give up, so a report waits to see.
    pub(crate) fn is_crowded(&self, repo: &str, unread: &[Task], recent: &[Task]) -> bool {
        let at_work = unprompted_in(repo, recent).filter(|task| {
            matches!(task.state, State::Queued | State::Running)
                && task.result.is_none()
                && !task.mandate.held
                && task.mandate.delivers == Deliverable::Change
        });
        self.too_many_unread(repo, unread).is_none()
            && unprompted_in(repo, unread).count() + at_work.count()
                >= self.unread_pull_requests.saturating_mul(2)
    }
}

fn unprompted_in<'a>(repo: &'a str, tasks: &'a [Task]) -> impl Iterator<Item = &'a Task> {
    tasks
        .iter()
        .filter(move |task| task.mandate.is_unprompted() && task.mandate.repo.eq_ignore_ascii_case(repo))
}
