//! Where a task is in its plan, as a plain function of its steps.

use std::collections::HashMap;

use protocol::Time;
use protocol::plan::{Does, Exit, Plan, State};
use protocol::text::fenced;

use crate::journal::{Finished, Step};

#[derive(Default)]
pub struct Course {
    /// With its text.
    pub plan: Option<(String, Plan)>,
    pub stay: Option<Stay>,
    /// Events in the transcript that the model has not had a turn to read.
    pub unseen: Vec<i64>,
    /// The same holds of a person's note, or a restart.
    pub overruled: bool,
    /// For each polled thread, when the last post that the model was shown was written.
    pub read_until: HashMap<String, Time>,
    /// How often strangers alone have ended a poll.
    pub strangers_turns: usize,
}

#[derive(Clone)]
pub struct Stay {
    pub state: State,
    pub deadline: Option<Time>,
    /// Its script may have run.
    pub started: bool,
    /// The digest of what its poll saw first.
    pub first_sight: Option<String>,
    pub exit: Option<Exit>,
}

impl Course {
    pub fn add(&mut self, step: &Step) {
        match (step, &mut self.stay) {
            (Step::Planned { text, plan }, _) => {
                (self.plan, self.stay) = (Some((text.clone(), plan.clone())), None)
            }
            (Step::Entered { state, deadline }, _) => {
                let first_sight = self.resumes(state).and_then(|stay| stay.first_sight.clone());
                let stay = |state: &State| Stay {
                    state: state.clone(),
                    deadline: *deadline,
                    started: false,
                    first_sight,
                    exit: None,
                };
                self.stay = self.state(state).map(stay);
            }
            (Step::Started, Some(stay)) => stay.started = true,
            (Step::Sighted { digest }, Some(stay)) => stay.first_sight = Some(digest.clone()),
            (Step::Left(Finished { exit, read_until, strangers_alone, .. }), Some(stay)) => {
                stay.exit = Some(*exit);
                self.read_until.extend(read_until.clone());
                self.strangers_turns += usize::from(*strangers_alone);
            }
            (Step::Heard(words), _) => self.unseen.extend(&words.events),
            (Step::Note(note), _) => self.overruled |= note.author.is_some(),
            (Step::Compacted { restart, .. }, _) => self.overruled |= restart.is_some(),
            (Step::Reply(_), _) => (self.unseen, self.overruled) = (Vec::new(), false),
            _ => {}
        }
    }

    pub fn state(&self, name: &str) -> Option<&State> {
        self.plan.as_ref()?.1.state(name)
    }

    /// The stay that goes on with no model, if it is not the model's turn.
    pub fn running(&self) -> Option<&Stay> {
        self.stay.as_ref().filter(|stay| stay.exit.is_none() && stay.state.does.is_automatic())
    }

    pub fn is_open(&self) -> bool {
        self.stay
            .as_ref()
            .is_some_and(|stay| stay.exit != Some(Exit::Dropped) && !matches!(stay.state.does, Does::End(_)))
    }

    fn resumes(&self, name: &str) -> Option<&Stay> {
        self.stay.as_ref().filter(|stay| stay.state.name == name && stay.exit == Some(Exit::Heard))
    }

    /// No message moves a deadline.
    pub fn deadline(&self, state: &State, now: Time) -> Option<Time> {
        self.resumes(&state.name).map_or_else(|| state.does.deadline(now), |stay| stay.deadline)
    }

    /// The state that the model has chosen, or why it may not.
    pub fn choose(&self, name: &str) -> Result<&State, String> {
        let state = self.state(name).ok_or_else(|| format!("the plan has no state {name:?}"))?;
        let Some(Stay { state: from, .. }) = self.stay.as_ref().filter(|_| self.is_open()) else {
            return Ok(state);
        };
        if from.name == name || from.next.contains(&state.name) || matches!(state.does, Does::End(_)) {
            Ok(state)
        } else {
            Err(format!("{name} does not follow {}. {} Or revise the plan", from.name, choices(from)))
        }
    }

    /// What follows with no choice to make. An end needs an answer, which the model writes.
    pub fn follows(&self, from: &State, exit: Exit) -> Option<&State> {
        let ([only], Exit::Done) = (&from.next[..], exit) else { return None };
        self.state(only).filter(|state| !matches!(state.does, Does::End(_)))
    }

    /// For a new transcript.
    pub fn restated(&self) -> Option<String> {
        let ((text, _), stay) = (self.plan.as_ref()?, self.stay.as_ref().filter(|_| self.is_open())?);
        let exit = stay.exit.map(|exit| format!(", which is over ({exit})")).unwrap_or_default();
        Some(format!(
            "\nYour plan:\n{}\nYou are in state {}{exit}. {}\n",
            fenced(text),
            stay.state.name,
            choices(&stay.state)
        ))
    }
}

pub fn choices(from: &State) -> String {
    format!("Call plan with `go`: {}, or an end.", from.next.join(", "))
}

/// What the model is told on entering a state.
pub fn arrival(state: &State, deadline: Option<Time>) -> String {
    match (&state.does, deadline) {
        (Does::Agent(instructions), _) => {
            format!("State {}: {instructions}\nWhen that is done: {}", state.name, choices(state))
        }
        (_, Some(deadline)) => {
            format!("State {} has begun, and lasts until {} at most.", state.name, stamp(deadline))
        }
        _ => format!("State {} has begun.", state.name),
    }
}

/// To the second, in UTC.
pub fn stamp(time: Time) -> String {
    serde_json::json!(Time(time.0 - time.0 % 1000)).as_str().unwrap_or_default().to_owned()
}
