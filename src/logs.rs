//! Where logs go.

use std::io::{self, IsTerminal, Write};

use protocol::secrets::mask;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

use crate::config;

/// `TOMTE_LOG_FORMAT=json` gives one object a line. `TOMTE_LOG` sets Tomte's own level. Libraries stay at warnings, since their detail can hold secrets.
pub fn start(default: LevelFilter) {
    let level = config::variable("TOMTE_LOG").and_then(|level| level.parse().ok()).unwrap_or(default);
    let targets = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("tomte", level);
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Masked).with_target(false);
    let lines = if config::variable("TOMTE_LOG_FORMAT").is_some_and(|format| format == "json") {
        lines.json().flatten_event(true).with_span_list(false).boxed()
    } else {
        lines.with_ansi(io::stderr().is_terminal()).with_filter(filter_fn(|what| what.is_event())).boxed()
    };
    tracing_subscriber::registry().with(lines).with(targets).init();
}

/// Standard error, without credentials. Each record comes in one write, so none is split.
struct Masked;

impl Write for Masked {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(mask(&String::from_utf8_lossy(record)).as_bytes()).map(|()| record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
