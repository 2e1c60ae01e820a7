//! `tomte backup` and `tomte restore`.

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use protocol::Time;
use serde_json::json;
use store::backup::{self, Doubts, Summary};

use super::{offline, on_signal, print, print_json, text};
use crate::config::Config;
use crate::data_dir;
use crate::service::database_url;

#[derive(clap::Args)]
pub struct Backup {
    /// Where to write it
    file: PathBuf,
    /// Replace an earlier backup of that name, once the new one is whole
    #[arg(long)]
    replace: bool,
}

#[derive(clap::Args)]
pub struct Restore {
    /// What `tomte backup` wrote
    file: PathBuf,
    /// Tomte was stopped before the backup and has not run since, so all its work can go on
    #[arg(long)]
    exact: bool,
    /// Only check that the file is whole
    #[arg(long, conflicts_with = "exact")]
    check: bool,
}

pub async fn backup(config: &Config, args: &Backup, json: bool) -> Result<()> {
    offline::ensure_record(config)?;
    let (url, name, stop) = (database_url(config)?, args.file.display(), on_signal()?);
    let summary = tokio::select! {
        written = write(&url, args) => written.with_context(|| format!("cannot back up to {name}"))?,
        () = stop.cancelled() => bail!("interrupted; {name} was not written"),
    };
    match json {
        true => print_json(&json!(summary)),
        false => print(format!("Wrote {} rows to {name}.", summary.rows)),
    }
}

/// The file gets its name only once it is whole and on disk.
async fn write(url: &str, Backup { file, replace }: &Backup) -> Result<Summary> {
    if let Ok(existing) = file.symlink_metadata() {
        ensure!(*replace, "it exists; choose another name, or give --replace");
        ensure!(existing.is_file() && backup::begins_backup(open(file)?), "it exists, and is not a backup");
    }
    let file = std::path::absolute(file)?;
    let dir = file.parent().context("it is no file")?;
    let partial = tempfile::Builder::new().prefix(".tomte-backup-").tempfile_in(dir)?;
    let summary =
        backup::write(url, BufWriter::with_capacity(1 << 16, partial.as_file()), Time::now()).await?;
    partial.as_file().sync_all()?;
    let named = if *replace { partial.persist(&file) } else { partial.persist_noclobber(&file) };
    named.map_err(|failure| failure.error)?;
    File::open(dir)?.sync_all()?;
    Ok(summary)
}

pub async fn restore(config: impl AsyncFn() -> Result<Config>, args: &Restore, json: bool) -> Result<()> {
    let refusal = || format!("cannot restore {}", args.file.display());
    let mut input = open(&args.file).with_context(refusal)?;
    let summary = backup::check(&mut input).with_context(refusal)?;
    if args.check {
        return match json {
            true => print_json(&json!(summary)),
            false => print(format!("It is whole: {}.", described(&summary))),
        };
    }
    input.rewind().with_context(refusal)?;
    let config = config().await?;
    let (url, _claim) = (database_url(&config)?, data_dir::claim(&config.data_dir).with_context(refusal)?);
    let (summary, doubts) =
        backup::restore(&url, input, args.exact, Time::now()).await.with_context(refusal)?;
    if json {
        return print_json(&json!({"restored": summary, "set_aside": doubts}));
    }
    print(format!("Restored {}.", described(&summary)))?;
    if args.exact { Ok(()) } else { print(advice(&doubts)) }
}

fn open(file: &Path) -> Result<BufReader<File>> {
    ensure!(file.metadata()?.is_file(), "it is not a plain file");
    Ok(BufReader::with_capacity(1 << 16, File::open(file)?))
}

fn described(summary: &Summary) -> String {
    format!("{} rows as of {}", summary.rows, text(&json!(summary.taken_at)))
}

fn advice(doubts: &Doubts) -> String {
    let counts = [
        (doubts.blocked_tasks, "tasks blocked", "`tomte task retry ID` lets one go on"),
        (doubts.held_changes, "changes held", "`tomte approvals` lists them"),
        (doubts.unsent_messages, "messages not sent", "`tomte task show ID` lists a task's"),
        (doubts.refused_events, "events refused", "`tomte events` lists them"),
    ];
    let lines = counts.iter().filter(|(count, ..)| *count > 0);
    let lines: String = lines.map(|(count, what, next)| format!("\n  {what}: {count}; {next}")).collect();
    format!("Tomte may have worked on after that, so what was said until now starts no work.{lines}")
}
