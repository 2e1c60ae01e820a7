//! Calendars.

use std::sync::Arc;

use crate::connector::{Connector, Secrets};
use crate::inlet::Inlet;

#[derive(Clone, serde::Deserialize)]
pub struct Settings {}

pub(crate) fn connect(
    _settings: &[Settings],
    _secrets: Secrets,
    _inlet: Inlet,
    _attention: &policies::attention::Settings,
) -> anyhow::Result<Arc<dyn Connector>> {
    anyhow::bail!("no calendar can be read")
}
