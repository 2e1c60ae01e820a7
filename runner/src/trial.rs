//! One run of a suite, in a fresh sandbox, with its runners made to report every test.

use std::sync::LazyLock;
use std::time::Instant;

use anyhow::{Context, Result};
use protocol::Failure;
use protocol::workspace::{CHECKOUT, Exit, Trial, Tried};
use regex::Regex;
use rustix::fs::{CWD, FileType, Mode};
use tokio::net::unix::pipe;

use crate::folder::Folder;
use crate::process::Output;
use crate::sandbox::{Purpose, SHIMS};
use crate::{Runner, files};

/// A pipe, not a file, so that a suite which starts several runners keeps all their reports.
pub const RESULTS: &str = "/tomte/results";

impl Runner {
    /// The commit must be in the mirror.
    pub async fn trial(&self, trial: &Trial) -> Result<Tried, Failure> {
        let _slot = self.trials.acquire().await.map_err(Failure::unavailable)?;
        let mirror = self.mirror(&trial.base.repo).await.map_err(Failure::unavailable)?;
        let scratch = self.scratch().map_err(Failure::unavailable)?;
        let folder = scratch.folder(Some(mirror.dir())).map_err(Failure::unavailable)?;
        self.check_out(&folder, &trial.base, &trial.installed).await?;
        for change in &trial.changes {
            files::lay(&folder, change)
                .with_context(|| format!("cannot write {}", change.path))
                .map_err(Failure::refused)?;
        }
        self.run_suite(&folder, trial).await.map_err(Failure::unavailable)
    }

    async fn run_suite(&self, folder: &Folder, trial: &Trial) -> Result<Tried> {
        let results = &folder.path.join("results");
        rustix::fs::mknodat(CWD, results, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?;
        let mut receiver = pipe::OpenOptions::new().open_receiver(results)?;
        // While this is open, the receiver sees no end between two reports.
        let sender = pipe::OpenOptions::new().open_sender(results)?;
        let (reports, script) = (Output::default(), script(&trial.suite));
        let started = Instant::now();
        let run = async {
            let ran = self
                .sandbox
                .run(folder, Purpose::Trial { results, time_limit: trial.time_limit }, &script)
                .await;
            drop(sender);
            ran
        };
        let read = async {
            let fitted =
                reports.fill(&mut receiver, self.sandbox.settings.output_mib.saturating_mul(1 << 20)).await;
            drop(receiver);
            fitted
        };
        let (ran, fitted) = tokio::join!(run, read);
        let (exit, output) = ran?;
        let reports = folder.text(&reports.take()).replace("<?xml ", "\0<?xml ");
        let reports =
            reports.split('\0').filter(|report| report.contains("<testsuite")).map(str::to_owned).collect();
        Ok(Tried {
            took: started.elapsed(),
            exit: if fitted { exit } else { Exit::OutputLimit },
            output,
            reports,
        })
    }
}

/// Afterwards it sends on any XML that the suite wrote. File times move in ticks, so it waits for one.
fn script(suite: &str) -> String {
    let suite = through_shims(suite).replace('\'', r"'\''");
    format!(
        r#"export PATH={SHIMS}:$PATH PYTHONPATH={SHIMS}/site${{PYTHONPATH:+:$PYTHONPATH}}
export PYTEST_ADDOPTS='--junitxml={RESULTS} --continue-on-collection-errors --maxfail=0'
touch ~/.started
until touch ~/.now && [ ~/.now -nt ~/.started ]; do :; done
bash -c '{suite}'
code=$?
report() {{ find "$@" -type f -name '*.xml' -cnewer ~/.started -printf '\0' -exec cat {{}} \; ; }}
{{ report {CHECKOUT} \( -name .git -o -name node_modules \) -prune -o; report /tmp -maxdepth 1; }} > {RESULTS} 2> /dev/null
exit $code"#
    )
}

/// A runner that is named by its path would miss the shims on `PATH`.
fn through_shims(suite: &str) -> String {
    static BY_PATH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(^|[\s;&|(])([\w~.$/-]*/(?:(?:cargo|go) +test|node +--test|python[\d.]* +-m|pytest +-|(?:mvnw?|gradlew?) ))")
            .expect("a valid pattern")
    });
    BY_PATH.replace_all(suite, format!("${{1}}{SHIMS}/with $2")).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_runners_named_by_path_are_rewritten() {
        assert_eq!(through_shims("cd web/node && go test ./..."), "cd web/node && go test ./...");
        assert_eq!(
            through_shims("A=1 ~/venv/bin/python3.12 -m unittest"),
            "A=1 /tomte/shims/with ~/venv/bin/python3.12 -m unittest"
        );
    }
}
