//! What Tomte picks up, and when it may speak. Decisions only: no SQL and no NATS.

pub mod attention;
mod current;
mod file;
pub mod gate;
pub mod links;
pub mod mandate;
pub mod model_filter;
pub mod orders;
pub mod people;
pub mod phrases;
pub mod privacy;
pub mod rule_filter;

pub use current::Current;
pub use file::{BUILT_IN, Mode, Policy, built_in, load};
