use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use protocol::workspace::{Applied, Apply, Base, Trial, Tried};
use protocol::{Failure, Proof, Suite};
use runner::{Kind, Runner, Surroundings};
use serde::Deserialize;
use serde::de::value;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use worker::proof::{self, Bench, Error, Ground, Submission, Terms};

use super::{print, print_json};

const LARGEST_PATCH: u64 = 4 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// A git repository. Its HEAD is the base; it is only read
    #[arg(long, value_name = "DIR")]
    repo: PathBuf,
    /// The command that runs all its tests
    #[arg(long, value_name = "CMD")]
    suite: String,
    /// A patch that adds a failing test
    #[arg(long, value_name = "FILE")]
    test_patch: PathBuf,
    /// A patch that makes it pass
    #[arg(long, value_name = "FILE")]
    fix_patch: PathBuf,
    /// Installs dependencies, with the network [default: borrow the checkout's, read-only]
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// The time limit for one run of the suite
    #[arg(long, value_name = "TIME", default_value = "20m")]
    timeout: humantime_serde::re::humantime::Duration,
    /// Another folder for the sandbox to see
    #[arg(long, value_name = "DIR")]
    read_only: Vec<PathBuf>,
    /// Use only this sandbox: bubblewrap or landlock [default: the first that runs here]
    #[arg(long, value_name = "KIND", value_parser = kind)]
    sandbox: Option<Kind>,
}

fn kind(name: &str) -> Result<Kind, value::Error> {
    Kind::deserialize(value::StrDeserializer::new(name))
}

pub struct InProcess(pub Runner);

impl Bench for InProcess {
    async fn apply(&self, apply: Apply) -> Result<Applied, Failure> {
        self.0.apply(&apply).await
    }

    async fn trial(&self, trial: Trial) -> Result<Tried, Failure> {
        self.0.trial(&trial).await
    }
}

pub async fn run(args: &Args, json: bool) -> ExitCode {
    let doing = || "proving: running the suite before and after the fix".to_owned();
    let proved = crate::terminal::with_progress(doing, in_scratch_folder(args));
    let (code, verdict, detail, proof) = match proved.await {
        Ok(proof) => (0, "proved", format!("\n{proof}"), Some(proof)),
        Err(Error::Refused(why)) => (1, "refused", format!(" {why}"), None),
        Err(Error::Unrunnable(why) | Error::Unavailable(why)) => (2, "cannot run", format!(" {why}"), None),
    };
    let reason = proof.is_none().then_some(detail.trim());
    // The exit code is the verdict, whether or not anyone reads this.
    if json {
        print_json(&json!({"verdict": verdict, "reason": reason, "proof": proof}))
    } else {
        print(format!("{verdict}:{}", detail.trim_end()))
    }
    .ok();
    code.into()
}

async fn in_scratch_folder(args: &Args) -> Result<Proof, Error> {
    let scratch = tempfile::Builder::new().prefix("tomte-prove-").tempdir().map_err(Failure::unavailable)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(Failure::unavailable)?;
    let interrupted = || Err(Error::Unavailable("interrupted".to_owned()));
    let result = tokio::select! {
        result = prove(args, scratch.path()) => result,
        _ = tokio::signal::ctrl_c() => interrupted(),
        _ = terminate.recv() => interrupted(),
    };
    runner::remove(&scratch.keep()).await;
    result
}

async fn prove(args: &Args, scratch: &Path) -> Result<Proof, Error> {
    let (tests, fix) = (read(&args.test_patch)?, read(&args.fix_patch)?);
    let (bench, base) = open(args, scratch).await.map_err(Failure::unavailable)?;
    let submission = Submission::from_patches(&bench, &base, &tests, &fix).await?;
    proof::prove(
        &Ground { bench: &bench, base: &base, suites: &[Suite::whole(&args.suite)], installed: &[] },
        Terms::default(),
        &submission,
    )
    .await
}

async fn open(args: &Args, scratch: &Path) -> anyhow::Result<(InProcess, Base)> {
    let repo = args.repo.canonicalize().with_context(|| args.repo.display().to_string())?;
    let read_only = args.read_only.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
    let surroundings = Surroundings {
        hidden: vec![repo.clone()],
        commands: args.setup.iter().chain([&args.suite]).cloned().collect(),
        borrow_from: args.setup.is_none().then(|| repo.clone()),
        ..Surroundings::default()
    };
    let runner = Runner::new(
        scratch,
        runner::Settings { kind: args.sandbox, timeout: *args.timeout, read_only, ..Default::default() },
        surroundings,
    )
    .await?;
    let commit = runner.mirror("repo").await?.fetch(&repo.to_string_lossy(), "HEAD", "refs/heads/base").await;
    let commit = commit.with_context(|| {
        format!("{} must be the top of a git repository that has a commit", repo.display())
    })?;
    Ok((InProcess(runner), Base { repo: "repo".to_owned(), commit, setup: args.setup.clone() }))
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut patch = Vec::new();
    match std::fs::File::open(path).and_then(|file| file.take(LARGEST_PATCH + 1).read_to_end(&mut patch)) {
        Ok(size) if size as u64 <= LARGEST_PATCH => Ok(patch),
        Ok(_) => {
            Err(Error::Refused(format!("{} is too large: over {} MiB", path.display(), LARGEST_PATCH >> 20)))
        }
        Err(error) => Err(Error::Refused(format!("cannot read {}: {error}", path.display()))),
    }
}
