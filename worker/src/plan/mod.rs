//! Long work, as states. The model writes a plan and chooses each transition through one tool.

mod course;
mod file;
mod follow;
mod poll;

use std::fmt::Write;

use anyhow::Result;
use llm::{Tool, ToolCall};
use policies::gate;
use protocol::plan::{Awaited, Does, Plan, State};
use protocol::text::fenced;
use protocol::{Audience, Authority, Kind, Task, TaskId, Time, secrets};
use serde::Deserialize;
use store::{Db, Tx};

pub use self::course::Course;
use self::course::{arrival, stamp};
pub use self::file::Saved;
use crate::Worker;
use crate::agent::Agent;
use crate::ending::Ending;
use crate::journal::{Mark, Step};
use crate::tools::Done;

const TOOL: &str = "plan";
const MOST_LISTED: usize = 40;

/// For requests, and for policies that speak of a plan. A stranger's report never starts weeks of work.
pub async fn tools(_worker: &Worker, task: &Task) -> Result<Vec<Tool>> {
    let useful = match &task.mandate.authority {
        Authority::Member { .. } => true,
        Authority::Policy { instructions, stranger, .. } => !stranger && speaks_of_a_plan(instructions),
    };
    Ok(if useful { vec![serde_json::from_str(include_str!("tool.json"))?] } else { Vec::new() })
}

fn speaks_of_a_plan(text: &str) -> bool {
    let is_plan = |word: &str| ["plan", "plans"].iter().any(|plan| word.eq_ignore_ascii_case(plan));
    text.contains("计划") || text.split(|c: char| !c.is_ascii_alphabetic()).any(is_plan)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Use {
    text: Option<String>,
    saved: Option<String>,
    go: Option<String>,
    say: Option<String>,
}

fn not_run(why: impl std::fmt::Display) -> Done {
    Done::Result(format!("Not run: {why:#}."), Some(Mark::Nonsense))
}

impl Agent<'_> {
    /// Nothing, if the tool is not one of this module's.
    pub async fn use_plan_tool(&mut self, call: &ToolCall) -> Result<Option<Done>> {
        if call.name != TOOL || !self.opening.tools.iter().any(|tool| tool.name == TOOL) {
            return Ok(None);
        }
        let arguments = Some(call.arguments.as_str()).filter(|text| !text.trim().is_empty()).unwrap_or("{}");
        Ok(Some(match serde_json::from_str(arguments) {
            Ok(arguments) => self.plan(arguments).await?,
            Err(error) => not_run(error),
        }))
    }

    async fn plan(&mut self, Use { text, saved, go, say }: Use) -> Result<Done> {
        // Some models fill in every parameter.
        let [text, saved, go, say] =
            [text, saved, go, say].map(|one| one.filter(|one| !one.trim().is_empty()));
        if let Some(stay) = self.transcript.course.running() {
            return Ok(not_run(format!("state {} has yet to run", stay.state.name)));
        }
        let written = match (text, &saved) {
            (None, None) if go.is_none() && say.is_none() => return Ok(Done::Result(self.manual(), None)),
            (Some(_), Some(_)) => return Ok(not_run("give `text` or `saved`, not both")),
            (None, None) => None,
            (Some(text), None) => Some(Ok(text)),
            (None, Some(name)) => Some(self.saved_text(name.trim())),
        };
        let revision = match written.map(|text| revision(&text?)).transpose() {
            Ok(revision) => revision,
            Err(fault) => {
                return Ok(not_run(format!("{fault:#}. Call plan with no arguments for the format")));
            }
        };
        let state = match self
            .destination(revision.as_ref().map(|(_, plan)| plan), go.as_deref().map(str::trim))
            .await?
        {
            Ok(state) => state,
            Err(why) => return Ok(not_run(why)),
        };
        let is_end = matches!(state.does, Does::End(_));
        if is_end && revision.is_some() {
            return Ok(not_run("a plan cannot begin at its end"));
        }
        // Where nobody asked, the words at an end are for the record alone.
        let heard = self.has_listeners(Kind::Answer).await?;
        if is_end && heard && say.is_none() {
            return Ok(not_run("an end needs `say`, your answer to whoever asked"));
        }
        let mut news = None;
        if let Some(text) = say.clone().filter(|_| heard) {
            if let Some(stopped) =
                self.gate(&gate::Action { tool: gate::ANSWER, text: &text, paths: &[] }).await?
            {
                return Ok(stopped);
            }
            match self.speak(Kind::Answer, text, |text| Ending::Answered(text, None)).await? {
                Done::End(ending) => news = Some(ending),
                refused => return Ok(refused),
            }
        }
        if let Does::End(end) = state.does {
            return Ok(Done::End(Ending::Reached { state: state.name, end, text: say.unwrap_or_default() }));
        }
        self.go(revision, saved.is_some(), &state, news).await.map(|()| Done::Recorded)
    }

    /// The result, the position and the notices are one transaction, so a restart repeats none of them.
    async fn go(
        &mut self,
        revision: Option<(String, Plan)>,
        unseen: bool,
        state: &State,
        news: Option<Ending>,
    ) -> Result<()> {
        let (mut tx, mut told) = (self.worker.store.begin().await?, String::new());
        if let Some((text, plan)) = revision {
            told.extend(unseen.then(|| fenced(&text) + "\n"));
            tx.revise_plan(&self.task.id, &text, &plan, Time::now()).await?;
            self.append(&mut tx, Step::Planned { text, plan }).await?;
        }
        let deadline = self.transcript.course.deadline(state, Time::now());
        self.append(&mut tx, Step::Result { text: told + &arrival(state, deadline), mark: None }).await?;
        if let Some(news) = news {
            self.tell(&mut tx, &news).await?;
        }
        self.enter(&mut tx, &state.name, deadline).await?;
        tx.commit().await
    }

    pub async fn enter(&mut self, tx: &mut Tx, state: &str, deadline: Option<Time>) -> Result<()> {
        let step = self.transcript.steps;
        self.append(tx, Step::Entered { state: state.to_owned(), deadline }).await?;
        tx.enter_state(&self.task.id, step, state, deadline, Time::now()).await
    }

    /// A new plan may begin anywhere.
    async fn destination(&self, new: Option<&Plan>, go: Option<&str>) -> Result<Result<State, String>> {
        let course = &self.transcript.course;
        let Some(plan) = new else {
            return Ok(match go {
                _ if course.plan.is_none() => {
                    Err("there is no plan yet; call plan with no arguments for the format".to_owned())
                }
                Some(name) => course.choose(name).cloned(),
                None => Err("it needs `go`, which may name the state that you are in".to_owned()),
            });
        };
        let mut db = self.worker.store.read().await?;
        for state in &plan.states {
            let Does::Wait { on: Awaited::Tasks(ids), .. } = &state.does else { continue };
            for id in ids {
                if known(&mut db, self.task, id).await?.is_none() {
                    return Ok(Err(format!("there is no task {id} that this one can wait for")));
                }
            }
        }
        let first = go.map_or(plan.states.first(), |name| plan.state(name));
        Ok(first.cloned().ok_or_else(|| format!("the plan has no state {:?}", go.unwrap_or_default())))
    }

    fn manual(&self) -> String {
        let mut manual = format!("{}\nIt is now {}.\n", include_str!("manual.md"), stamp(Time::now()));
        for (name, _, plan) in self.saved().into_iter().take(MOST_LISTED) {
            writeln!(manual, "Saved plan {name:?}: {}", plan.about).ok();
        }
        manual
    }

    fn saved_text(&self, name: &str) -> Result<String> {
        let found = self.saved().into_iter().find(|(saved, ..)| saved == name);
        found
            .map(|(_, text, _)| text)
            .ok_or_else(|| anyhow::anyhow!("this task has no sound saved plan named {name:?}"))
    }

    /// They are the team's writing, so a task with other readers gets only those that are `public`.
    fn saved(&self) -> Vec<(String, String, Plan)> {
        let Some(dir) = &self.worker.plans_dir else { return Vec::new() };
        let warn = |fault: anyhow::Error| tracing::warn!("{fault:#}; `tomte plans` checks the saved plans");
        let teams = Audience::Team.may_reach(&self.task.mandate.audience);
        let usable = |Saved { name, read }| {
            let (text, plan) = read.map_err(warn).ok()?;
            (teams || plan.public).then_some((name, text, plan))
        };
        Saved::all(dir, Time::now()).map_err(warn).into_iter().flatten().filter_map(usable).collect()
    }
}

/// It is shown and kept, and a masked script would not be the one that was meant.
fn revision(text: &str) -> Result<(String, Plan)> {
    let plan = file::parse(text, Time::now())?;
    anyhow::ensure!(secrets::find(text).is_empty(), "part of the plan looks like a credential");
    Ok((text.to_owned(), plan))
}

/// Another task, with who may know how it ends. One that `task` may not know of is as if it were not there.
async fn known(db: &mut Db, task: &Task, id: &TaskId) -> Result<Option<(Task, Audience)>> {
    let Some(other) = db.task(id).await?.filter(|other| other.id != task.id) else { return Ok(None) };
    let readers = match &other.mandate.audience {
        // Its repository may be private though it was asked for in public.
        Audience::Public if !other.mandate.repo.eq_ignore_ascii_case(&task.mandate.repo) => Audience::Team,
        audience => audience.clone(),
    };
    Ok(readers.may_reach(&task.mandate.audience).then_some((other, readers)))
}
