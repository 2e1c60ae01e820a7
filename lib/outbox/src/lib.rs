//! Carries committed work from the store over the bus, and settles which node does it.

mod consume;
mod node;
mod relay;
mod seat;

pub use consume::{Lanes, consume, consume_all};
pub use node::Node;
pub use relay::relay;
pub use seat::Seat;

const AFTER_ERROR: std::time::Duration = std::time::Duration::from_millis(500);
