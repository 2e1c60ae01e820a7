//! The words that cross a boundary between Tomte's parts. Nothing here does I/O.

mod approval;
mod event;
mod ids;
mod notice;
mod proof;
mod request;
pub mod secrets;
pub mod sources;
mod task;
pub mod text;
mod time;
mod work;
pub mod workspace;

pub use approval::{Approval, Person, Ruling};
pub use event::{
    Address, Attachment, Audience, Event, Fate, Heard, Opening, Signal, Source, Stage, Trust, Verdict,
};
pub use ids::{Secret, TaskId, digest, random_hex};
pub use notice::*;
pub use proof::{Counts, Proof, ProofKind, Reproduction};
pub use request::{Blob, Failure, Request};
pub use task::{Authority, Budget, Deliverable, Heartbeat, Lease, Mandate, Outcome, Repo, State, Task};
pub use time::Time;
pub use work::{Queue, Work};
