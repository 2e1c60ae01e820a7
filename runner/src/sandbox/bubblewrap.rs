//! A view as bubblewrap's arguments.

use std::path::PathBuf;

use anyhow::{Context, Result};
use protocol::workspace::CHECKOUT;
use tokio::process::Command;

use super::view::{Entry, View};
use crate::launcher::BRIDGE;
use crate::process::Launch;

const PROGRAM: &str = "/tomte/bridge";
const SOCKET: &str = "/tomte/proxy";

pub struct Bubblewrap {
    program: PathBuf,
    can_disable_userns: bool,
    /// Found at the start: once an upgrade has replaced the file, the kernel no longer names it.
    tomte: PathBuf,
}

impl Bubblewrap {
    pub async fn find() -> Result<Self> {
        let program = which::which("bwrap").or_else(|_| which::which("/usr/bin/bwrap")).ok();
        let program =
            program.context("it is not installed; on Debian or Ubuntu: sudo apt-get install bubblewrap")?;
        let help = Command::new(&program).arg("--help").output().await?.stdout;
        let can_disable_userns = String::from_utf8_lossy(&help).contains("--disable-userns");
        Ok(Self { program, can_disable_userns, tomte: std::env::current_exe()? })
    }

    pub fn launch(&self, view: View, words: &[String]) -> Launch {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(view.private_env);
        command.args("--unshare-all --unshare-user --uid 1000 --gid 1000 --cap-drop ALL".split(' '));
        command.args("--hostname sandbox --die-with-parent --new-session --proc /proc --dev /dev".split(' '));
        command.args(self.can_disable_userns.then_some("--disable-userns"));
        command.args(view.network.then_some("--share-net"));
        for entry in view.entries {
            match entry {
                Entry::Shown { source, target } => command.arg("--ro-bind-try").args([source, target]),
                Entry::Writable { source, target } => command.arg("--bind").args([source, target]),
                Entry::Link { to, target } => command.arg("--symlink").args([to, target]),
                Entry::HiddenFolder(path) => command.args(["--size", "4096", "--tmpfs"]).arg(path),
                Entry::HiddenFile(path) => command.args(["--dev-bind", "/dev/null"]).arg(path),
            };
        }
        for (name, value) in view.env {
            command.arg("--setenv").args([name, value]);
        }
        if let Some(socket) = &view.proxy {
            command.arg("--ro-bind").arg(socket).arg(SOCKET).arg("--ro-bind").arg(&self.tomte).arg(PROGRAM);
        }
        command.args(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", CHECKOUT, "--"]);
        command.args(view.proxy.iter().flat_map(|_| [PROGRAM, BRIDGE, SOCKET])).args(words);
        Launch { command, plan: None }
    }
}
