//! Carries out the words that need no model.

use anyhow::Result;
use protocol::Heard;

use crate::Router;

impl Router {
    /// Says whether the event was an order, and is dealt with.
    pub(crate) async fn obey(&self, _heard: &Heard) -> Result<bool> {
        Ok(false)
    }
}
