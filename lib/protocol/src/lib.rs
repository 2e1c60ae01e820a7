//! The words that cross a boundary between Tomte's parts. Nothing here does I/O.

mod approval;
pub mod briefing;
pub mod context;
mod event;
mod evidence;
mod ids;
pub mod meeting;
pub mod memory;
mod money;
mod notice;
pub mod outreach;
mod oversight;
pub mod plan;
mod proof;
mod repo;
mod request;
pub mod schedule;
pub mod secrets;
pub mod sources;
pub mod supplement;
mod task;
pub mod text;
mod time;
mod update;
mod work;
pub mod workspace;

pub use approval::{Approval, Person, Ruling};
pub use event::{
    Address, Attachment, Audience, Event, Fate, Heard, Opening, Signal, Source, Stage, Trust, Verdict,
};
pub use evidence::Move;
pub use ids::{Secret, TaskId, digest, random_hex};
pub use money::Money;
pub use notice::*;
pub use oversight::{Directive, Doing, Heartbeat, Intervention, Note, Remedy, Trouble};
pub use proof::*;
pub use repo::{Repo, Suite};
pub use request::{Blob, Failure, Request};
pub use task::{Authority, Budget, Deliverable, Lease, Mandate, Outcome, State, Task};
pub use time::Time;
pub use update::Update;
pub use work::{Queue, Work};
