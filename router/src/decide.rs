//! Routing that needs no model, as a plain function of the task table.

use policies::links;
use policies::phrases::Phrase;
use protocol::text::one_line;
use protocol::{Audience, Deliverable, Event, Outcome, Repo, State, Task, TaskId, Time};
use store::Claim;

use crate::Limits;
use crate::catalog::{Catalog, Clues, claim_id};
use crate::lasting::Change;

/// So that "stop that" finds what was just asked for, though it shares no word with it.
const MOST_FROM_HERE: usize = 3;

/// Why an event is with the router.
#[derive(Clone, Debug, PartialEq)]
pub enum Errand {
    Request,
    /// It matched a policy, which delivers this.
    Report(Deliverable),
    /// It adds to a task.
    Remark(TaskId),
    /// It says that a person is fixing a bug, or calls this task off.
    Claim(Option<TaskId>),
}

/// What the store held at one moment.
#[derive(Default)]
pub struct Table {
    /// The task that subscribes to the event's thread, or those that share it.
    pub subscriber: Option<Task>,
    pub sharing: Vec<Task>,
    /// Newest first.
    pub recent: Vec<Task>,
    pub claims: Vec<Claim>,
    /// Nobody has read their pull requests.
    pub unread: Vec<Task>,
}

pub struct Situation<'a> {
    pub event: &'a Event,
    pub errand: &'a Errand,
    pub member: bool,
    pub clues: &'a Clues,
    pub table: &'a Table,
    pub catalog: &'a Catalog,
    pub repos: &'a [Repo],
    pub limits: &'a Limits,
    pub now: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    Start {
        repo: String,
        title: String,
    },
    /// With the ground for it.
    Attach(TaskId, String),
    Stop(TaskId),
    /// Remember that a person is fixing this.
    Leave(String),
    /// A person is fixing it, as was known.
    Claimed(String),
    Reply(String),
    /// To schedules or to memory.
    Lasting(Box<Change>),
    /// A stranger's request: it gets no work of its own, but a policy may cover it.
    Overhear,
    Ignore(String),
    Refuse {
        reason: String,
        phrase: Option<Phrase>,
    },
    Unavailable(String),
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    Made(Choice),
    Ask(Options),
    /// Until fewer unprompted tasks are at work.
    Wait,
}

/// What the model may choose from. For a request, it holds nothing that the thread's audience may not see.
#[derive(Debug, PartialEq)]
pub struct Options {
    pub errand: Errand,
    pub repos: Vec<String>,
    pub rows: Vec<Row>,
    /// For a request, every open task that it may know of.
    pub open: Vec<Task>,
}

#[derive(Debug, PartialEq)]
pub struct Row {
    pub id: String,
    /// `None` for a person's claim.
    pub task: Option<Task>,
    pub excerpt: String,
    pub same_thread: bool,
    pub same_place: bool,
}

pub fn decide(situation: &Situation<'_>) -> Decision {
    match situation.errand {
        Errand::Request => situation.request(),
        Errand::Report(delivers) => situation.report(*delivers == Deliverable::Change),
        Errand::Remark(task) => {
            Decision::Made(Choice::Attach(task.clone(), "it adds to the task".to_owned()))
        }
        Errand::Claim(task) => situation.claim(task.as_ref()),
    }
}

impl Situation<'_> {
    fn request(&self) -> Decision {
        if let Some(task) = self.table.subscriber.as_ref().filter(|task| task.state != State::Ended) {
            return Decision::Made(Choice::Attach(task.id.clone(), "in the task's thread".to_owned()));
        } else if !self.member {
            return Decision::Made(Choice::Overhear);
        } else if self.repos().is_empty() && self.event.repo.is_some() {
            return no_repository();
        }
        let tasks = self.tasks(|task| task.mandate.audience.may_reach(&self.event.audience));
        let open =
            tasks.iter().filter(|task| task.state != State::Ended).map(|task| self.shown(task)).collect();
        Decision::Ask(Options { open, ..self.options(&tasks, &[]) })
    }

    /// An overheard report gets no words back, so it may be compared with tasks that it may not see.
    fn report(&self, fixes: bool) -> Decision {
        let (table, repos) = (self.table, self.repos());
        if let Some(task) = table.subscriber.as_ref().filter(|task| owns(task)) {
            return Decision::Made(Choice::Attach(task.id.clone(), "in the task's thread".to_owned()));
        } else if repos.is_empty() {
            return no_repository();
        }
        // A task that may only answer would leave the bug unfixed.
        let tasks = self.tasks(|task| owns(task) && !(fixes && task.mandate.delivers == Deliverable::Answer));
        let concerned =
            |claim: &&Claim| fixes && claim.heard.event.repo.as_ref().is_none_or(|repo| self.concerns(repo));
        let claims: Vec<&Claim> = table.claims.iter().filter(concerned).collect();
        if let Some(choice) = self.certain_owner(&tasks, &claims, fixes) {
            return Decision::Made(choice);
        }
        let unread = |repo: &String| self.limits.too_many_unread(repo, &table.unread).filter(|_| fixes);
        let everywhere = || repos.iter().map(unread).collect::<Option<Vec<_>>>()?.pop();
        if let Some(reason) =
            self.limits.reached_today(&table.recent, self.member, self.now).or_else(everywhere)
        {
            return Decision::Made(Choice::Refuse { reason, phrase: None });
        } else if fixes && repos.iter().any(|repo| self.limits.is_crowded(repo, &table.unread, &table.recent))
        {
            return Decision::Wait;
        }
        let options =
            self.options(&tasks, &claims.into_iter().filter(|claim| claim.member).collect::<Vec<_>>());
        match &repos[..] {
            [repo] if options.rows.is_empty() => {
                Decision::Made(Choice::Start { repo: repo.clone(), title: one_line(&self.event.text, 100) })
            }
            _ => Decision::Ask(options),
        }
    }

    fn certain_owner(&self, tasks: &[&Task], claims: &[&Claim], fixes: bool) -> Option<Choice> {
        if let Some(assignee) = self.event.assignee.as_ref().filter(|_| fixes) {
            return Some(Choice::Leave(format!("it is assigned to {assignee}")));
        }
        let claimed = claims.iter().find_map(|claim| {
            let known = self.catalog.get(&claim_id(claim))?;
            // A stranger's pull request covers the issues that it names, and nothing else.
            let why = if claim.member { known.same_as(self.clues) } else { known.same_issue(self.clues) }?;
            Some(Choice::Claimed(format!("{} ({why})", claimed_in(claim))))
        });
        self.certain_task(tasks).map(|(task, why)| Choice::Attach(task, why)).or(claimed)
    }

    fn claim(&self, task: Option<&TaskId>) -> Decision {
        let leave = Choice::Leave(format!("{} is fixing it", self.event.author));
        Decision::Made(match task {
            _ if !self.member && !links::fixed_by(self.event).is_empty() => leave,
            _ if !self.member => {
                Choice::Ignore("only a member can claim a bug or call a task off".to_owned())
            }
            Some(task) => Choice::Stop(task.clone()),
            None => {
                let tasks = self.tasks(|task| {
                    task.state != State::Ended && task.result.is_none() && task.mandate.is_unprompted()
                });
                match self.certain_task(&tasks) {
                    Some((task, _)) => Choice::Stop(task),
                    None if tasks.is_empty() => leave,
                    None => return Decision::Ask(self.options(&tasks, &[])),
                }
            }
        })
    }

    /// Where two are certain, as the parts of one message are, the model has to choose.
    fn certain_task(&self, tasks: &[&Task]) -> Option<(TaskId, String)> {
        let same =
            |task: &&Task| Some((task.id.clone(), self.catalog.get(task.id.as_str())?.same_as(self.clues)?));
        let mut certain = tasks.iter().filter_map(same);
        certain.next().filter(|_| certain.next().is_none())
    }

    fn options(&self, tasks: &[&Task], claims: &[&Claim]) -> Options {
        let claim_ids: Vec<String> = claims.iter().map(|claim| claim_id(claim)).collect();
        let (open, ended) = tasks.split_at(tasks.partition_point(|task| task.state != State::Ended));
        let among: Vec<&str> =
            ids(open).chain(claim_ids.iter().map(String::as_str)).chain(ids(ended)).collect();
        let in_thread: Vec<&str> =
            self.table.subscriber.iter().chain(&self.table.sharing).map(|task| task.id.as_str()).collect();
        let same_place = |id: &str| self.catalog.get(id).is_some_and(|known| known.place == self.event.place);
        let most_from_here = if matches!(self.errand, Errand::Report(_)) { 0 } else { MOST_FROM_HERE };
        let from_here = ids(open).filter(|id| same_place(id)).take(most_from_here);
        let named = ids(tasks).filter(|id| self.event.text.contains(id));
        let favoured: Vec<&str> = named.chain(in_thread.iter().copied()).chain(from_here).collect();
        let row = |id: &str| Row {
            id: id.to_owned(),
            task: tasks.iter().find(|task| task.id.as_str() == id).map(|task| self.shown(task)),
            excerpt: self.catalog.get(id).map(|known| known.excerpt.clone()).unwrap_or_default(),
            same_thread: in_thread.contains(&id),
            same_place: same_place(id),
        };
        let rows = self.catalog.offered(self.clues, &among, &favoured).into_iter().map(row).collect();
        Options { errand: self.errand.clone(), repos: self.repos(), rows, open: Vec::new() }
    }

    /// Open ones first, and newest first.
    fn tasks(&self, listed: impl Fn(&Task) -> bool) -> Vec<&Task> {
        let mut tasks: Vec<&Task> = self
            .table
            .recent
            .iter()
            .filter(|task| self.concerns(&task.mandate.repo) && listed(task))
            .collect();
        tasks.sort_by_key(|task| task.state == State::Ended);
        tasks
    }

    /// Outsiders get no link to a repository.
    fn shown(&self, task: &Task) -> Task {
        let result = task.result.clone().filter(|_| !matches!(self.event.audience, Audience::Chat(_)));
        Task { result, ..task.clone() }
    }

    fn repos(&self) -> Vec<String> {
        self.repos.iter().map(|repo| repo.name.clone()).filter(|name| self.concerns(name)).collect()
    }

    fn concerns(&self, repo: &str) -> bool {
        self.event.repo.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(repo))
    }
}

fn ids<'a>(tasks: &'a [&Task]) -> impl Iterator<Item = &'a str> {
    tasks.iter().map(|task| task.id.as_str())
}

fn owns(task: &Task) -> bool {
    task.state != State::Ended
        || task.result.is_some()
        || matches!(task.outcome, Some(Outcome::Proved | Outcome::Drafted | Outcome::Stopped))
        || task.reproduced
}

pub fn claimed_in(claim: &Claim) -> String {
    format!("a person is fixing it, says {}", claim.heard.event.key())
}

fn no_repository() -> Decision {
    let reason = "no repository in the configuration is for this".to_owned();
    Decision::Made(Choice::Refuse { reason, phrase: Some(Phrase::NoRepository) })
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
        let repos = &[Repo {
            name: "acme/shop".into(),
            setup: None,
            suites: Vec::new(),
            runners: Default::default(),
        }];
        let limits = &Limits {
            budget: Budget::default(),
            unprompted_tasks_per_day: 4,
            strangers_tasks_per_day: 2,
            unread_pull_requests: 3,
        };
        let errand = &if event.addressed { Errand::Request } else { Errand::Report(Deliverable::Change) };
        let table = &Table { subscriber: subscriber.cloned(), recent: recent.to_vec(), ..Table::default() };
        let (clues, catalog) = (&Clues::of([event], None), &Catalog::default());
        match decide(&Situation { event, errand, member, clues, table, catalog, repos, limits, now: Time(1) })
        {
            Decision::Made(Choice::Attach(..)) => "attach".to_owned(),
            Decision::Made(Choice::Refuse { reason, .. }) => reason,
            Decision::Made(choice) => format!("{choice:?}"),
            Decision::Wait => "wait".to_owned(),
            Decision::Ask(options) => {
                let tasks = options.rows.iter().flat_map(|row| &row.task);
                format!("ask about {:?}", tasks.map(|task| &task.title).collect::<Vec<_>>())
            }
        }
    }

    #[test]
    fn an_assigned_issue_is_left_alone_unless_a_member_asks() {
        let assigned = Event { assignee: Some("maintainer".into()), ..report() };
        assert_eq!(check(&assigned, true, None, &[]), r#"Leave("it is assigned to maintainer")"#);
        assert_eq!(check(&Event { addressed: true, ..assigned }, true, None, &[]), "ask about []");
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
    fn a_bug_is_never_given_to_a_task_that_may_only_answer() {
        let mut tasks = ["question", "bug"].map(|title| task(title, Audience::Public, None));
        tasks[0].mandate.delivers = Deliverable::Answer;
        assert_eq!(check(&report(), true, None, &tasks), r#"ask about ["bug"]"#);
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
