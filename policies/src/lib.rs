//! What Tomte picks up, and when it may speak. Decisions only: no SQL and no NATS.

pub mod attention;
mod file;
pub mod mandate;
pub mod model_filter;
pub mod phrases;
pub mod rule_filter;

pub use file::{BUILT_IN, Mode, Policy, built_in, load};
