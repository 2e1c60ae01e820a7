//! A task's steps, as they are stored.

use llm::{Picture, Reply, Tool};
use protocol::plan::{Exit, Plan};
use protocol::sources::Head;
use protocol::workspace::{Base, Change};
use protocol::{Audience, Note, Proof, Suite, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub step: Step,
    pub took_ms: u64,
    /// How much of that went on tests and setups, which count against no budget.
    #[serde(default)]
    pub free_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    Opening(Opening),
    Heard(Words),
    /// Kept, so that a tree is proved once, whatever befalls the review.
    Proved {
        tree: String,
        proof: Proof,
    },
    /// The provider refused the pictures, so the model goes on without them.
    Blinded,
    /// The runner refused a checkpoint, so only the workspace has the changes.
    Unsaved,
    /// The default branch moved under the change, so work goes on from its new tip.
    Moved {
        head: Head,
        base: Base,
    },
    /// The task has had its say, and waits on its pull request, whose content is `tree`.
    Rested {
        tree: String,
    },
    Reply(Reply),
    /// The oldest call that has no result waits for an approver.
    Awaits {
        hash: String,
    },
    Approved,
    /// From here on, the setup is for these.
    Installed {
        manifests: Vec<Change>,
    },
    Note(Note),
    /// A model's answer that the pending call needed, kept so that it is paid for once.
    Judged {
        question: String,
        answer: serde_json::Value,
    },
    /// A new transcript begins.
    Compacted {
        summary: String,
        /// What the model is told, if the workspace was rolled back too.
        restart: Option<String>,
    },
    /// Of the oldest call that has none.
    Result {
        text: String,
        mark: Option<Mark>,
    },
    /// Tomte's own words to the model.
    Reminder {
        text: String,
    },
    /// A plan, or a revision of it.
    Planned {
        text: String,
        plan: Plan,
    },
    Entered {
        state: String,
        deadline: Option<Time>,
    },
    /// The state's script may have run from here on.
    Started,
    /// What a poll saw first, which it waits to see changed.
    Sighted {
        digest: String,
    },
    Left(Finished),
}

/// How a state of a plan came out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finished {
    pub exit: Exit,
    /// What the model is told.
    pub text: String,
    /// Who could read what it quotes.
    pub audiences: Vec<Audience>,
    /// It quotes a stranger,
    pub stranger: bool,
    /// and no member.
    pub strangers_alone: bool,
    /// A polled thread, and the time of its last post.
    pub read_until: Option<(String, Time)>,
    /// The time in a poll's rounds, which are no steps.
    pub polled_ms: u64,
}

impl Finished {
    pub fn new(exit: Exit, text: impl Into<String>) -> Self {
        let (audiences, stranger, strangers_alone, read_until, polled_ms) = Default::default();
        Self { exit, text: text.into(), audiences, stranger, strangers_alone, read_until, polled_ms }
    }
}

impl Step {
    /// A model that asks again for what killed its worker has got nowhere.
    pub fn is_progress(&self) -> bool {
        match self {
            Self::Result { mark, .. } => *mark != Some(Mark::Interrupted),
            Self::Opening(_) | Self::Heard(_) | Self::Proved { .. } | Self::Rested { .. } => true,
            Self::Left(finished) => finished.exit != Exit::Failed,
            _ => false,
        }
    }
}

/// Fixed at the start, so that the prompt's prefix survives restarts and upgrades.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opening {
    pub head: Head,
    pub base: Base,
    #[serde(alias = "suite", deserialize_with = "suites")]
    pub suites: Vec<Suite>,
    pub system: String,
    pub tools: Vec<Tool>,
    pub conventions: String,
    pub brief: String,
}

/// A stored opening may have one command in place of the list.
fn suites<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<Suite>, D::Error> {
    match serde_json::Value::deserialize(from)? {
        serde_json::Value::String(test) => Ok(vec![Suite::whole(&test)]),
        list => Vec::deserialize(list).map_err(serde::de::Error::custom),
    }
}

/// What people said.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Words {
    pub text: String,
    pub pictures: Vec<Picture>,
    /// They must hold the push back.
    pub stranger: bool,
    pub strangers_turns: usize,
    /// Who could read them.
    pub audiences: Vec<Audience>,
    /// The events' sequence numbers.
    pub events: Vec<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Refusal,
    Question,
    /// The model called no tool that exists, or called it wrongly.
    Nonsense,
    /// A command goes on as a job.
    Running,
    /// The call did not run, or may not have, through no fault of the model.
    Interrupted,
}
