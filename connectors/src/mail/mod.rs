use std::sync::Arc;

use crate::connector::{Connector, Secrets};
use crate::inlet::Inlet;

#[derive(serde::Deserialize)]
pub struct Settings {}

pub(crate) fn connect(_: &Settings, _: Secrets<'_>, _: Inlet) -> anyhow::Result<Arc<dyn Connector>> {
    anyhow::bail!("not built")
}
