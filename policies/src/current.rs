//! The policies in force, which an edit may replace at any time.

use std::sync::{Arc, PoisonError, RwLock};

use crate::Policy;

#[derive(Clone, Default)]
pub struct Current(Arc<RwLock<Arc<[Policy]>>>);

impl Current {
    pub fn new(policies: Vec<Policy>) -> Self {
        Self(Arc::new(RwLock::new(policies.into())))
    }

    pub fn get(&self) -> Arc<[Policy]> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set(&self, policies: Vec<Policy>) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = policies.into();
    }
}
