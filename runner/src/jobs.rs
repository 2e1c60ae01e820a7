//! A workspace's commands, which may outlast the request that started them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use protocol::text::clip;
use protocol::workspace::{Acted, Exit};
use tokio_util::task::AbortOnDropHandle;

use crate::folder::Folder;
use crate::process::{self, Output};
use crate::sandbox::{LOGS, Purpose, Sandbox};

/// How long a request waits before it reports that the command still runs.
const MOMENT: Duration = Duration::from_millis(500);
const MOST_RUNNING: usize = 4;
const MOST_SHOWN: usize = 8000;
const LONGEST_COMMAND: usize = 100_000;

/// Dropping it ends every command.
#[derive(Default)]
pub struct Jobs(HashMap<u64, Job>);

struct Job {
    output: Output,
    exit: AbortOnDropHandle<Result<Exit>>,
}

impl Jobs {
    pub fn start(&mut self, sandbox: &Arc<Sandbox>, folder: &Folder, job: u64, script: &str) -> Result<()> {
        ensure!(
            script.len() <= LONGEST_COMMAND && !script.contains('\0'),
            "a command must be text of under 100 kB"
        );
        let running: Vec<_> =
            self.0.iter().filter(|(_, job)| !job.exit.is_finished()).map(|(id, _)| id).collect();
        ensure!(running.len() < MOST_RUNNING, "jobs {running:?} are still running; wait for one or kill it");
        let (command, output) = (sandbox.command(folder, Purpose::Work, script)?, Output::default());
        let (sandbox, filled) = (sandbox.clone(), output.clone());
        let exit = tokio::spawn(async move { process::run(command, &sandbox.settings, &filled).await });
        self.0.insert(job, Job { output, exit: AbortOnDropHandle::new(exit) });
        Ok(())
    }

    pub async fn wait(&mut self, folder: &Folder, job: u64) -> Result<Acted> {
        match tokio::time::timeout(MOMENT, &mut self.get(job)?.exit).await {
            Ok(exit) => self.finish(folder, job, exit?),
            Err(_) => Ok(Acted {
                text: folder.text(self.get(job)?.output.tail(MOST_SHOWN / 4).as_bytes()),
                running: true,
            }),
        }
    }

    pub fn kill(&mut self, folder: &Folder, job: u64) -> Result<Acted> {
        self.get(job)?;
        self.finish(folder, job, Ok(Exit::Killed))
    }

    fn get(&mut self, job: u64) -> Result<&mut Job> {
        self.0
            .get_mut(&job)
            .with_context(|| format!("there is no job {job}: it was reported already, or ended by a restart"))
    }

    fn finish(&mut self, folder: &Folder, job: u64, exit: Result<Exit>) -> Result<Acted> {
        let bytes = self.0.remove(&job).map(|job| job.output.take()).unwrap_or_default();
        let (output, exit) = (folder.text(&bytes), exit?);
        let mut text = format!("{}\n[{exit}]", clip(output.trim_end(), MOST_SHOWN));
        if output.trim_end().len() > MOST_SHOWN {
            std::fs::write(folder.path.join(format!("logs/{job}.log")), output.replace('\0', " "))?;
            text += &format!(" [all {} lines are in {LOGS}/{job}.log]", output.lines().count());
        }
        Ok(Acted { text: text.trim_start_matches('\n').to_owned(), running: false })
    }
}
