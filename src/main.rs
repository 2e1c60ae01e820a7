//! The one binary: its command line, its configuration, and starting the roles.

mod client;
mod commands;
mod config;
mod data_dir;
mod demo;
mod detect;
mod doctor;
mod eval;
mod init;
mod logs;
mod nats;
mod repo;
mod roles;
mod runners;
mod saved;
mod service;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use crate::client::Client;
use crate::commands::{authority, listings, pause, policies, prove, run, say, spending, task, watchdog, why};
use crate::config::Config;

/// `prove` gives 2 a meaning of its own, so a usage error cannot have it.
const USAGE_ERROR: u8 = 64;
const FIRST_STEPS: &str =
    "New here? Watch `tomte demo`. Then, in your project: `tomte init`, `tomte doctor`, `tomte run`.";

#[derive(Parser)]
#[command(version, about, after_help = FIRST_STEPS)]
struct Cli {
    /// The configuration [default: tomte.toml in this folder]
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    config: Option<PathBuf>,
    /// Print JSON, one object a line
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch the main job on a sample project
    Demo(demo::Args),
    /// Write tomte.toml and the policies for the checkout that you are in
    Init(init::Args),
    /// Try every part for real, and say what to do about each failure
    Doctor,
    /// Run the service; with no configuration, for the git checkout that you are in
    Run(roles::Roles),
    /// Print a link that signs a browser in to the dashboard, once
    Dashboard {
        /// Print the token that may only read, for browsers, Prometheus and other programs
        #[arg(long)]
        read_token: bool,
    },
    /// Show each connector's health and last event
    ///
    /// Exits 1 if one is failing, an alert is open, or a policy's file is broken.
    Status,
    /// Say something to the running service
    Say(say::Args),
    /// List tasks
    Tasks,
    /// Look at one task, follow it, steer it or approve its change
    #[command(subcommand)]
    Task(task::Command),
    /// List what waits for an approver, or decide it
    Approvals {
        #[command(subcommand)]
        command: Option<authority::Approvals>,
    },
    /// List bugs that were reproduced but not fixed
    Findings,
    /// List what Tomte heard, each with its verdict
    Events,
    /// Explain what became of an event, or make an example of a wrong verdict
    Why(why::Args),
    /// List the policies, test them, or replay events under them
    Policies {
        #[command(subcommand)]
        command: Option<policies::Command>,
    },
    /// Read, search, add and forget what Tomte remembers
    Memory(commands::memory::Args),
    /// List the saved plans, or check a file
    Plans(commands::plans::Args),
    /// List work that recurs, or cancel it
    Schedules(commands::schedules::Args),
    /// List people and their accounts, or pair one
    People {
        #[command(subcommand)]
        command: Option<authority::People>,
    },
    /// Show what the models used and cost, and what is left of today's limits
    Spending(spending::Args),
    /// Halt all work and speech; messages are still stored
    Pause,
    /// Go on after a pause
    Resume,
    /// Write the database to a file, while Tomte runs or not
    Backup(commands::backup::Backup),
    /// Load a backup into an empty database, SQLite or PostgreSQL
    Restore(commands::backup::Restore),
    /// Check a test and a fix, with no model and no configuration
    ///
    /// Exits 0 if proved, 1 if refused, and 2 if the sandbox or the unpatched suite cannot run.
    Prove(prove::Args),
    /// Replay a repository's past bug fixes: share proved, share right, time and cost
    Eval(eval::Args),
    /// Try the watchdog's checks on recorded runs
    #[command(subcommand)]
    Watchdog(watchdog::Command),
    /// Print the script that completes these commands in your shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    runner::launch().unwrap_or_else(start)
}

#[tokio::main]
async fn start() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            error.print().ok();
            return if error.use_stderr() { USAGE_ERROR.into() } else { ExitCode::SUCCESS };
        }
    };
    logs::start(if matches!(cli.command, Command::Run(_)) { LevelFilter::INFO } else { LevelFilter::WARN });
    #[allow(
        deprecated,
        reason = "for lacking post-quantum key exchange; every client here is built on ring"
    )]
    rustls::crypto::ring::default_provider().install_default().ok();
    match dispatch(cli).await {
        Ok(code) => code,
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|error: &std::io::Error| error.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("tomte: {}", protocol::secrets::mask(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

async fn dispatch(Cli { config: named, json, command }: Cli) -> Result<ExitCode> {
    let config = async || Config::find(named.as_deref()).await;
    let client = async || Client::of(&config().await?);
    match command {
        Command::Prove(args) => return Ok(prove::run(&args, json).await),
        Command::Demo(args) => demo::run(&args, config).await?,
        Command::Init(args) => init::run(args, named.as_deref()).await?,
        Command::Doctor => doctor::run(config, json).await?,
        Command::Completions { shell } => {
            // The generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tomte", &mut script);
            commands::print(String::from_utf8(script)?.trim_end())?
        }
        Command::Run(roles) => run::run(Config { roles, ..config().await? }).await?,
        Command::Dashboard { read_token: true } => commands::print(client().await?.read_token().expose())?,
        Command::Dashboard { .. } => commands::print(client().await?.sign_in_link().await?)?,
        Command::Say(args) => say::run(&client().await?, args, json).await?,
        Command::Events => listings::events(&client().await?, json).await?,
        Command::Why(args) => why::run(&config().await?, args, json).await?,
        Command::Policies { command } => policies::run(&config().await?, command, json).await?,
        Command::Memory(args) => commands::memory::run(&config().await?, args, json).await?,
        Command::Plans(args) => commands::plans::run(&config().await?, args, json).await?,
        Command::Schedules(args) => commands::schedules::run(&config().await?, args, json).await?,
        Command::Status => listings::status(&client().await?, json).await?,
        Command::Findings => listings::findings(&client().await?, json).await?,
        Command::Spending(args) => spending::run(&config().await?, args, json).await?,
        Command::Tasks => listings::tasks(&client().await?, json).await?,
        Command::Approvals { command } => authority::approvals(&client().await?, command, json).await?,
        Command::People { command } => authority::people(&client().await?, command, json).await?,
        Command::Pause => pause::set(&client().await?, true).await?,
        Command::Resume => pause::set(&client().await?, false).await?,
        Command::Backup(args) => commands::backup::backup(&config().await?, &args, json).await?,
        Command::Restore(args) => commands::backup::restore(config, &args, json).await?,
        Command::Watchdog(command) => watchdog::run(command, json)?,
        Command::Eval(args) => eval::run(&args, config, json).await?,
        Command::Task(command) => task::run(&client().await?, command, json).await?,
    }
    Ok(ExitCode::SUCCESS)
}
