//! Tomte's own binary, started again for one command: as its supervisor under Landlock, or as its way
//! to the proxy under bubblewrap. None of this runs in the service's process.

mod attributes;
mod bridge;
mod caller;
mod filter;
mod rules;
mod segments;
mod sockets;
mod supervisor;
mod sys;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use serde::{Deserialize, Serialize};

pub const SUPERVISE: &str = "--supervise-sandbox";
pub const BRIDGE: &str = "--bridge-sandbox";
/// Where a command finds the proxy, on its own loopback.
pub const PROXY_PORT: u16 = 3128;
const CANNOT_RUN: u8 = 125;

/// All that a supervisor is told, as one line on its input. It ends the command when that input closes.
#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    pub folder: PathBuf,
    pub readable: Vec<PathBuf>,
    pub listable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Where in the folder to make each, and what it leads to.
    pub links: Vec<(PathBuf, PathBuf)>,
    pub network: bool,
    pub proxy: Option<PathBuf>,
    pub env: Vec<(OsString, OsString)>,
    pub words: Vec<String>,
}

/// For the top of `main`, before any thread starts. `None` unless this process was started for a command.
pub fn launch() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    let ended = match args.next()?.to_str()? {
        SUPERVISE => supervisor::run(),
        BRIDGE => bridge::around(args),
        _ => return None,
    };
    let code = |status: ExitStatus| status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8;
    Some(ExitCode::from(ended.map(code).unwrap_or_else(|why| {
        eprintln!("{why:#}");
        CANNOT_RUN
    })))
}
