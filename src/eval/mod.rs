//! `tomte eval`: a repository's past bugs, given to a model and judged by the real fixes' tests.

mod attempt;
mod cases;
mod history;
mod message;
mod models;
mod score;
mod supplied;

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use self::attempt::Arena;
use self::cases::Case;
use self::history::History;
use self::models::Model;
use self::score::{Attempt, Verdict};
use crate::commands::{on_signal, print, print_json};
use crate::config::{Config, Repo};
use crate::detect;

const INTERRUPTED: &str = "interrupted";

#[derive(clap::Args)]
pub struct Args {
    /// One of the configuration's repositories [default: the only one]
    #[arg(long, value_name = "NAME")]
    repo: Option<String>,
    /// The most cases to use
    #[arg(long, value_name = "N", default_value = "5")]
    limit: NonZeroU16,
    /// A table under [models], or a model's name at the default's provider; repeat it to compare [default: the worker's]
    #[arg(long, value_name = "NAME")]
    model: Vec<String>,
    /// Use these commits, with their bug reports: one {"commit", "report"} a line
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
    /// Show the cases, and why other commits were passed over; no model is called
    #[arg(long, visible_alias = "dry-run")]
    list: bool,
}

/// With `--json`, standard output holds only rows, and words go to standard error.
#[derive(Clone, Copy)]
struct Output {
    json: bool,
}

impl Output {
    fn note(self, words: impl std::fmt::Display) -> Result<()> {
        if !self.json {
            return print(words);
        }
        eprintln!("{words}");
        Ok(())
    }

    fn row(self, row: &Value, line: &str) -> Result<()> {
        if self.json { print_json(row) } else { print(line) }
    }
}

pub async fn run(args: &Args, config: impl AsyncFn() -> Result<Config>, json: bool) -> Result<()> {
    let (config, stop) = (config().await?, on_signal()?);
    let scratch = tempfile::Builder::new().prefix("tomte-eval-").tempdir()?;
    let result = evaluate(args, config, scratch.path(), &stop, Output { json }).await;
    runner::remove(&scratch.keep()).await;
    // Ctrl-C reaches child processes too, so an error by now says nothing.
    ensure!(!stop.is_cancelled(), INTERRUPTED);
    result
}

async fn evaluate(
    args: &Args,
    mut config: Config,
    scratch: &Path,
    stop: &CancellationToken,
    output: Output,
) -> Result<()> {
    let repo = choose_repo(&config, args.repo.as_deref()).await?;
    let supplied = args.cases.as_deref().map(supplied::read).transpose()?;
    let models = if args.list { Vec::new() } else { models::choose(&mut config, &args.model)? };
    let find = async {
        let history = History::open(&config, repo, scratch).await?;
        let cases = cases::find(&history, supplied, args.limit.get().into(), args.list, output).await?;
        anyhow::Ok((history, cases))
    };
    let (history, cases) = stop.run_until_cancelled(find).await.context(INTERRUPTED)??;
    if args.list {
        return Ok(());
    }
    ensure!(!cases.is_empty(), "no commit can serve as a case; `tomte eval --list` says why");
    output.note(score::ceiling(cases.len(), models.len(), &config.limits))?;

    let (mut arena, mut attempts) = (Arena::new(config, &history, scratch, stop), Vec::new());
    let ended = try_all(&mut arena, &cases, &models, &mut attempts, output).await;
    output.note(score::summary(&models, &attempts))?;
    output.note(score::caveats(&cases))?;
    ended?;
    let errors = attempts.iter().filter(|attempt| attempt.verdict == Verdict::Error).count();
    ensure!(errors == 0, "{errors} of {} attempts ended in an error, and count in no share", attempts.len());
    Ok(())
}

/// Case by case, so that a run which is cut short still compares the models on the same bugs.
async fn try_all(
    arena: &mut Arena<'_>,
    cases: &[Case],
    models: &[Model],
    attempts: &mut Vec<Attempt>,
    output: Output,
) -> Result<()> {
    for case in cases {
        for model in models {
            if score::is_down(model, attempts) {
                continue;
            }
            let attempt = arena.attempt(case, model).await?;
            let printed = output.row(&attempt.row(case), &attempt.line(case));
            attempts.push(attempt);
            printed?;
        }
    }
    Ok(())
}

async fn choose_repo(config: &Config, name: Option<&str>) -> Result<Repo> {
    let repos = if config.implied { vec![detect::repo(&config.dir).await?] } else { config.repos.clone() };
    let is_meant = |repo: &&Repo| name.map_or(repos.len() == 1, |name| repo.name.eq_ignore_ascii_case(name));
    let names: Vec<_> = repos.iter().map(|repo| &repo.name).collect();
    match repos.iter().find(is_meant) {
        Some(repo) => Ok(repo.clone()),
        None if repos.is_empty() => bail!("the configuration has no [[repos]]"),
        None => bail!("--repo must be one of: {}", protocol::text::list(&names)),
    }
}
