//! What Tomte picks up, and when it may speak. Decisions only: no SQL and no NATS.

pub mod attention;
pub mod batching;
pub mod briefing;
pub mod correction;
mod current;
pub mod examples;
mod file;
pub mod folder;
pub mod gate;
pub mod links;
pub mod mandate;
pub mod model_filter;
pub mod orders;
pub mod own_words;
pub mod people;
pub mod phrases;
pub mod privacy;
mod rate;
pub mod replay;
pub mod rule_filter;
mod rules;
pub mod schedule;
pub mod trial;
pub mod why;

pub use current::Current;
pub use file::{BUILT_IN, Mode, Policy, built_in, on_one_line, with_mode};
pub use folder::load;
pub use rate::Rate;
