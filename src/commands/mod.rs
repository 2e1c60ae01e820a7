//! One file for each command, or family of commands.

pub mod authority;
pub mod backup;
pub mod listings;
pub mod memory;
pub mod offline;
pub mod pause;
pub mod plans;
pub mod policies;
pub mod prove;
mod replay;
pub mod run;
pub mod say;
pub mod schedules;
pub mod spending;
pub mod task;
pub mod watchdog;
pub mod why;

use std::io::Write;

use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Prints a line with nothing in it that a terminal would obey, and fails if nobody reads.
pub fn print(line: impl std::fmt::Display) -> anyhow::Result<()> {
    let line = line
        .to_string()
        .replace("\r\n", "\n")
        .replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}");
    Ok(writeln!(std::io::stdout(), "{line}")?)
}

pub fn print_json(value: &Value) -> anyhow::Result<()> {
    Ok(writeln!(std::io::stdout(), "{value}")?)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// For commands that must clean up after Ctrl-C.
pub fn on_signal() -> anyhow::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signal, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signal.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
