//! Which kind of sandbox runs here. Each is tried for real.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use protocol::workspace::Exit;
use serde::Deserialize;

use super::bubblewrap::Bubblewrap;
use super::{Engine, Purpose, Sandbox, landlock};
use crate::folder::{self, Scratch};
use crate::{Settings, Surroundings, process};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Bubblewrap,
    Landlock,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Self::Bubblewrap => "bubblewrap",
            Self::Landlock => "Landlock with seccomp",
        })
    }
}

impl Sandbox {
    /// The strongest that works, and words that say which and why.
    pub async fn choose(dir: &Path, settings: &Settings, around: &Surroundings) -> Result<(Self, String)> {
        ensure!(
            process::can_watch(),
            "this kernel does not list a process's children, so no limit could be kept"
        );
        let mut failures = Vec::new();
        for kind in [Kind::Bubblewrap, Kind::Landlock] {
            if settings.kind.is_some_and(|forced| forced != kind) {
                continue;
            }
            match Self::try_out(kind, dir, settings, around).await {
                Ok(sandbox) => {
                    sandbox.forget_the_others(kind, dir).await?;
                    let why: String = failures.iter().map(|why| format!(", since {why}")).collect();
                    return Ok((sandbox, format!("{kind}{why}")));
                }
                Err(why) => failures.push(format!("{kind} cannot run ({why:#})")),
            }
        }
        bail!("there is no sandbox, so no command runs: {}. See docs/sandbox.md", failures.join(", and "))
    }

    async fn try_out(kind: Kind, dir: &Path, settings: &Settings, around: &Surroundings) -> Result<Self> {
        let (engine, dir): (_, PathBuf) = match kind {
            Kind::Bubblewrap => (Engine::Bubblewrap(Bubblewrap::find().await?), dir.to_owned()),
            Kind::Landlock => (Engine::Landlock, landlock::place(dir)?),
        };
        folder::remove(&dir.join("scratch")).await;
        std::fs::create_dir_all(dir.join("scratch"))?;
        let scratch = Scratch::new(&dir.join("scratch"))?;
        let sandbox = Self::new(engine, dir, settings.clone(), around)?;
        let (exit, output) = sandbox.run(&scratch.folder(None)?, Purpose::Own, "git --version").await?;
        ensure!(
            exit == Exit::Code(0),
            "{}",
            if output.is_empty() { exit.to_string() } else { output.trim().into() }
        );
        Ok(sandbox)
    }

    /// A checkout names the paths that it was made under. Setups run again, and tasks have checkpoints.
    async fn forget_the_others(&self, kind: Kind, dir: &Path) -> Result<()> {
        let note = dir.join("checkouts");
        let now = if kind == Kind::Landlock { self.dir.to_string_lossy() } else { "".into() };
        if std::fs::read_to_string(&note).unwrap_or_default() != now {
            for part in ["setups", "workspaces"] {
                // First out of the way, so that what is half deleted is never used.
                let doomed = self.dir.join("scratch").join(part);
                if self.dir.join(part).exists() {
                    std::fs::rename(self.dir.join(part), &doomed)?;
                }
                folder::remove(&doomed).await;
            }
            std::fs::write(note, &*now)?;
        }
        Ok(())
    }
}
