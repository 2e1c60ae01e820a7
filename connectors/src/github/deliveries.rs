//! The health of webhooks. Silence proves nothing; an event that only a poll found does.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::inlet::Inlet;

const PART: &str = "webhooks";

pub struct Deliveries {
    inlet: Inlet,
    /// Events that the last poll found before their webhook came.
    awaited: Mutex<HashSet<String>>,
}

impl Deliveries {
    pub fn new(inlet: Inlet) -> Self {
        Self { inlet, awaited: Mutex::default() }
    }

    pub fn came(&self, id: &str) {
        self.forget(id);
        self.inlet.works(PART, Duration::MAX);
    }

    /// For a webhook that names no event.
    pub fn all_came(&self) {
        self.awaited().clear();
        self.inlet.works(PART, Duration::MAX);
    }

    pub fn expect(&self, id: String) {
        self.awaited().insert(id);
    }

    pub fn forget(&self, id: &str) {
        self.awaited().remove(id);
    }

    /// Before a poll: a whole interval is time enough for a delivery.
    pub fn check(&self) {
        if let Some(id) = self.awaited().drain().min() {
            self.inlet.fails(PART, format!("polling found {id}, and no webhook came for it"));
        }
    }

    fn awaited(&self) -> MutexGuard<'_, HashSet<String>> {
        self.awaited.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
