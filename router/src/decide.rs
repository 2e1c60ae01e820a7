//! Routing that needs no model, as a plain function of the task table.

use std::time::Duration;

use policies::phrases::Phrase;
use protocol::text::one_line;
use protocol::{Audience, Authority, Event, Outcome, Repo, State, Task, TaskId, Time};

use crate::Limits;

pub const DAY: Duration = Duration::from_secs(86_400);
/// How long an ended task still owns its bug.
pub const RECENT: Duration = Duration::from_secs(14 * 86_400);
const MOST_TASKS_SHOWN: usize = 40;

pub struct Situation<'a> {
    pub event: &'a Event,
    /// It matched a policy; otherwise it is a request.
    pub matched: bool,
    pub member: bool,
    /// The task that subscribes to its thread.
    pub subscriber: Option<&'a Task>,
    /// Newest first.
    pub recent: &'a [Task],
    pub repos: &'a [Repo],
    pub limits: &'a Limits,
    pub now: Time,
}

#[derive(Debug, PartialEq)]
pub enum Choice {
    Start {
        repo: String,
        title: String,
    },
    Attach(TaskId),
    Stop(TaskId),
    Reply(String),
    /// A stranger's request: it gets no work of its own, but a policy may cover it.
    Overhear,
    Refuse {
        reason: String,
        phrase: Option<Phrase>,
    },
    Unavailable(String),
}

/// What the model may choose from. It holds nothing that the thread's audience may not see.
#[derive(Debug, PartialEq)]
pub struct Options {
    pub request: bool,
    pub repos: Vec<String>,
    pub tasks: Vec<Task>,
    pub thread_task: Option<TaskId>,
}

/// A choice, or else the options to put to the model.
pub fn decide(situation: &Situation<'_>) -> Result<Choice, Options> {
    let Situation { event, matched, member, subscriber, .. } = *situation;
    let owns = |task: &Task| {
        task.state != State::Ended
            || task.result.is_some()
            || matches!(task.outcome, Some(Outcome::Proved | Outcome::Stopped))
    };
    if let Some(task) = subscriber.filter(|task| task.state != State::Ended || (matched && owns(task))) {
        return Ok(Choice::Attach(task.id.clone()));
    }
    if !matched && !member {
        return Ok(Choice::Overhear);
    }
    let concerned = |name: &str| event.repo.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(name));
    let repos: Vec<String> =
        situation.repos.iter().map(|repo| repo.name.clone()).filter(|name| concerned(name)).collect();
    if repos.is_empty() && (matched || event.repo.is_some()) {
        let reason = "no repository in the configuration is for this".to_owned();
        return Ok(Choice::Refuse { reason, phrase: Some(Phrase::NoRepository) });
    }
    if let Some(reason) = over_limit(situation).filter(|_| matched) {
        return Ok(Choice::Refuse { reason, phrase: None });
    }
    // An overheard report gets no words back, so it may be compared with tasks that it may not see.
    let listed = |task: &&Task| {
        concerned(&task.mandate.repo)
            && if matched { owns(task) } else { task.mandate.audience.may_reach(&event.audience) }
    };
    let mut tasks: Vec<Task> = situation.recent.iter().filter(listed).cloned().collect();
    tasks.sort_by_key(|task| task.state == State::Ended);
    tasks.truncate(MOST_TASKS_SHOWN);
    if matches!(event.audience, Audience::Chat(_)) {
        tasks.iter_mut().for_each(|task| task.result = None);
    }
    match &repos[..] {
        [repo] if matched && tasks.is_empty() => {
            Ok(Choice::Start { repo: repo.clone(), title: one_line(&event.text, 100) })
        }
        _ => {
            let thread_task =
                subscriber.map(|task| task.id.clone()).filter(|id| tasks.iter().any(|task| task.id == *id));
            Err(Options { request: !matched, repos, tasks, thread_task })
        }
    }
}

fn over_limit(situation: &Situation<'_>) -> Option<String> {
    let today = situation.recent.iter().filter(|task| situation.now.since(task.created_at) < DAY);
    let unprompted = today.filter_map(|task| match task.mandate.authority {
        Authority::Policy { stranger, .. } => Some(stranger),
        Authority::Member { .. } => None,
    });
    let (all, strangers) =
        unprompted.fold((0, 0), |(all, strangers), stranger| (all + 1, strangers + usize::from(stranger)));
    if all >= situation.limits.unprompted_tasks_per_day {
        Some("limits.unprompted_tasks_per_day is reached".to_owned())
    } else if !situation.member && strangers >= situation.limits.strangers_tasks_per_day {
        Some("limits.strangers_tasks_per_day is reached".to_owned())
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use protocol::Budget;

    use super::*;

    fn task(title: &str, audience: Audience, outcome: Option<Outcome>) -> Task {
        let policy = &policies::built_in().unwrap()[0];
        let report = Event { audience, ..Event::default() };
        let mandate = policies::mandate::under_policy(policy, &report, true, "acme/shop", Budget::default());
        let state = if outcome.is_some() { State::Ended } else { State::Running };
        Task { state, outcome, ..Task::new(title, mandate, Time(0)) }
    }

    fn check(event: &Event, member: bool, subscriber: Option<&Task>, recent: &[Task]) -> String {
        let repos = &[Repo { name: "acme/shop".into(), setup: None, test: String::new() }];
        let limits = &Limits {
            budget: Budget::default(),
            unprompted_tasks_per_day: 4,
            strangers_tasks_per_day: 2,
            unread_pull_requests: 3,
            tasks_at_once: 8,
        };
        let situation = Situation {
            event,
            matched: !event.addressed,
            member,
            subscriber,
            recent,
            repos,
            limits,
            now: Time(1),
        };
        match decide(&situation) {
            Ok(Choice::Attach(_)) => "attach".to_owned(),
            Ok(Choice::Refuse { reason, .. }) => reason,
            Ok(choice) => format!("{choice:?}"),
            Err(options) => {
                format!("ask about {:?}", options.tasks.iter().map(|task| &task.title).collect::<Vec<_>>())
            }
        }
    }

    fn report() -> Event {
        Event { text: "it\ncrashes".into(), audience: Audience::Public, ..Event::default() }
    }

    #[test]
    fn a_report_with_nothing_to_compare_needs_no_model() {
        let given_up = [task("old", Audience::Public, Some(Outcome::GaveUp))];
        assert_eq!(
            check(&report(), true, given_up.first(), &given_up),
            r#"Start { repo: "acme/shop", title: "it crashes" }"#
        );
    }

    #[test]
    fn a_thread_that_has_its_fix_gets_no_second_one() {
        assert_eq!(
            check(&report(), true, Some(&task("a", Audience::Public, Some(Outcome::Proved))), &[]),
            "attach"
        );
    }

    #[test]
    fn a_public_request_is_shown_no_private_task() {
        let tasks = [task("private", Audience::Team, None), task("public", Audience::Public, None)];
        assert_eq!(
            check(&Event { addressed: true, ..report() }, true, None, &tasks),
            r#"ask about ["public"]"#
        );
        assert_eq!(check(&report(), true, None, &tasks), r#"ask about ["private", "public"]"#);
    }

    #[test]
    fn strangers_cannot_ask_and_share_a_small_budget() {
        assert_eq!(check(&Event { addressed: true, ..report() }, false, None, &[]), "Overhear");
        let tasks = vec![task("a", Audience::Public, None); 4];
        assert_eq!(check(&report(), false, None, &tasks[..2]), "limits.strangers_tasks_per_day is reached");
        assert_eq!(check(&report(), true, None, &tasks), "limits.unprompted_tasks_per_day is reached");
    }

    #[test]
    fn a_report_never_moves_to_another_repository() {
        let elsewhere = Event { repo: Some("acme/other".into()), ..report() };
        assert_eq!(check(&elsewhere, true, None, &[]), "no repository in the configuration is for this");
    }
}
