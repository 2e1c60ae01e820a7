//! `tomte memory`. It works on the store, whether or not the service runs.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use protocol::Time;
use protocol::memory::{self, Draft, Kind, Memory, Priority};
use protocol::text::one_line;
use recall::memory::{Embedded, Memories, lines};
use serde_json::json;
use store::{Db, Store};

use super::{offline, print, print_json};
use crate::client::{Client, NotRunning};
use crate::config::Config;
use crate::terminal::{cell, pad, with_progress};
use crate::{data_dir, saved};

const ROWS_AT_ONCE: i64 = 1000;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List every memory, oldest first (the default)
    List,
    /// Find the best matches, among those of every audience
    Search {
        #[arg(required = true)]
        query: Vec<String>,
        #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=1000))]
        limit: u16,
    },
    /// Remember a fact or a standing instruction, and print its id
    Add {
        #[arg(required = true)]
        text: Vec<String>,
        #[command(flatten)]
        fields: Fields,
    },
    /// Change a memory's text, or any of the rest
    Edit {
        id: String,
        text: Vec<String>,
        #[command(flatten)]
        fields: Fields,
    },
    /// Forget memories, and what was merged from them
    Forget {
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Keep event lines or an export as they are, and return once they are embedded
    Import {
        /// One JSON object a line; `-` is standard input
        file: PathBuf,
    },
    /// Print every memory, one JSON object a line
    Export,
}

#[derive(clap::Args)]
struct Fields {
    /// fact, or instruction: one that tasks obey [a new one: fact]
    #[arg(long, value_parser = parse_kind)]
    kind: Option<Kind>,
    /// Who may be reminded of it: public, team, chat:NAME or person:NAME [a new one: team]
    #[arg(long)]
    audience: Option<String>,
    /// The only repository that it is about, or * [a new one: *]
    #[arg(long)]
    repo: Option<String>,
    /// low, normal or high
    #[arg(long, value_parser = parse_priority)]
    priority: Option<Priority>,
}

fn parse_kind(name: &str) -> Result<Kind, String> {
    name.parse().map_err(|_| "write fact or instruction".to_owned())
}

fn parse_priority(name: &str) -> Result<Priority, String> {
    name.parse().map_err(|_| "write low, normal or high".to_owned())
}

impl Fields {
    fn with(self, text: &[String]) -> Draft {
        let Self { kind, audience, repo, priority } = self;
        Draft { text: (!text.is_empty()).then(|| text.join(" ")), kind, audience, repo, priority }
    }
}

pub async fn run(config: &Config, args: Args, json: bool) -> Result<()> {
    let repos: Vec<_> = config.repos.iter().map(|repo| repo.described().name).collect();
    match args.command.unwrap_or(Command::List) {
        Command::List => list(config, json).await,
        Command::Export => list(config, true).await,
        Command::Search { query, limit } => {
            let found = search(config, &query.join(" "), limit).await?;
            found.iter().try_for_each(|memory| show(memory, json))?;
            if found.is_empty() && !json { print("No memory is like that.") } else { Ok(()) }
        }
        Command::Add { text, fields } => {
            let memory = fields.with(&text).create(&repos, Time::now()).map_err(Error::msg)?;
            let mut tx = offline::record_or_new(config).await?.begin().await?;
            tx.remember(&memory, &[]).await?;
            tx.commit().await?;
            if json { show(&memory, json) } else { print(&memory.id) }
        }
        Command::Edit { id, text, fields } => {
            let mut tx = offline::record(config).await?.begin().await?;
            let memory = fields.with(&text).apply(named(&mut tx, &id).await?, &repos).map_err(Error::msg)?;
            tx.revise_memory(&memory).await?;
            tx.commit().await?;
            show(&memory, json)
        }
        Command::Forget { ids } => forget(&offline::record(config).await?, &ids, json).await,
        Command::Import { file } => import(config, &file, json).await,
    }
}

async fn open(config: &Config) -> Result<Memories> {
    let store = offline::record_or_new(config).await?;
    let embedder = config.embedder(&store)?;
    Ok(Memories::new(store, embedder, config.memory.clone()))
}

async fn named(db: &mut Db, id: &str) -> Result<Memory> {
    memory::only(db.memories_named(id).await?).map_err(Error::msg).context(one_line(id, 100))
}

async fn list(config: &Config, json: bool) -> Result<()> {
    let mut after = 0;
    if offline::has_record(config) {
        let mut db = offline::record(config).await?.read().await?;
        while let page @ [.., last] = &db.memories(after, ROWS_AT_ONCE).await?[..] {
            page.iter().try_for_each(|kept| show(&kept.memory, json))?;
            after = last.seq;
        }
    }
    if after == 0 && !json { print("No memories yet.") } else { Ok(()) }
}

/// A running service has its index built and its model loaded.
async fn search(config: &Config, query: &str, limit: u16) -> Result<Vec<Memory>> {
    ensure!(!query.trim().is_empty(), "give words to search for");
    if config.data_dir.join(data_dir::ADDRESS).exists() {
        let asked = async {
            Client::of(config)?.get_with(&["memory"], &[("q", query), ("limit", &limit.to_string())]).await
        };
        match asked.await {
            Err(error) if error.is::<NotRunning>() => {}
            page => return Ok(serde_json::from_value(page?["items"].take())?),
        }
    }
    if !offline::has_record(config) {
        return Ok(Vec::new());
    }
    open(config).await?.search(query, None, limit.into()).await
}

/// All of them or none.
async fn forget(store: &Store, ids: &[String], json: bool) -> Result<()> {
    let (mut tx, mut memories) = (store.begin().await?, Vec::new());
    for id in ids {
        memories.push(named(&mut tx, id).await?);
    }
    for memory in &memories {
        tx.forget(&memory.key()).await?;
    }
    tx.commit().await?;
    memories.iter().try_for_each(|Memory { id, .. }| {
        if json { print_json(&json!({"id": id})) } else { print(format!("Forgot {id}.")) }
    })
}

async fn import(config: &Config, path: &Path, json: bool) -> Result<()> {
    let read = read(path).with_context(|| path.display().to_string())?;
    let memories = open(config).await?;
    let new = with_progress(|| format!("storing {} memories", read.len()), memories.import(&read)).await?;
    let known = read.len() as u64 - new;
    drop(read);
    let embedded = with_progress(|| "embedding them".to_owned(), memories.embed()).await?;
    if let Embedded::Not(why) = &embedded {
        eprintln!(
            "tomte: they can be found by keywords only, until they are embedded: {}",
            one_line(why, 500)
        );
    }
    if json {
        print_json(&json!({"imported": new, "known": known, "embedded": matches!(embedded, Embedded::All)}))
    } else {
        print(format!("Imported {new}; {known} were there already."))
    }
}

fn read(path: &Path) -> Result<Vec<Memory>> {
    let input: Box<dyn BufRead> = if path == Path::new("-") {
        Box::new(std::io::stdin().lock())
    } else {
        Box::new(BufReader::new(std::fs::File::open(path)?))
    };
    lines::read(input, |line| saved::json_line(line, lines::parse), Time::now())
}

fn show(memory: &Memory, json: bool) -> Result<()> {
    if json {
        return print_json(&json!(memory));
    }
    let kind = match memory {
        Memory { replaced_by: Some(_), .. } => "replaced",
        Memory { stranger: true, .. } => "stranger's",
        Memory { kind, .. } => kind.into(),
    };
    print(format!(
        "{}  {}  {kind:<11}  {}  {}  {}",
        pad(&one_line(&memory.id, 500), 12),
        memory.date(),
        cell(&memory.audience_names(), 14),
        cell(&memory.author, 12),
        one_line(&memory.text, 300)
    ))
}
