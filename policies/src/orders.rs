//! Words that Tomte obeys without a model.

use protocol::Event;

pub enum Order {}

impl Order {
    pub fn of(_event: &Event) -> Option<Self> {
        None
    }
}
