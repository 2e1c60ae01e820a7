//! Where logs go.

use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config;

/// `TOMTE_LOG` sets Tomte's own level. Libraries stay at warnings, since their detail can hold secrets.
pub fn start(default: LevelFilter) {
    let level = config::variable("TOMTE_LOG").and_then(|level| level.parse().ok()).unwrap_or(default);
    let targets = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("tomte", level);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal());
    tracing_subscriber::registry().with(lines.with_target(false)).with(targets).init();
}
