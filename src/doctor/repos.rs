//! The sandbox, and each repository's way into it: the same requests as a task makes.

use anyhow::Result;
use bus::Bus;
use connectors::{Check, Examiner};
use protocol::sources::Fetch;
use protocol::workspace::{Base, Prepare};
use worker::proof::{Ground, try_suites};

use super::Report;
use crate::config::{Config, Repo};
use crate::nats::open_bus;
use crate::runners::open_runner;

/// `config` has the scratch folder as its `data_dir`, and no `nats_url`.
pub async fn check(config: &Config, examiner: &Examiner<'_>, report: &mut Report) -> Result<()> {
    let nats = report.during("nats-server", open_bus(config)).await;
    let started = nats.as_ref().map(|_| "a private one starts");
    report.add(Check::of("nats-server", started, "Install nats-server, 2.9.10 or later."))?;
    let runner = report.during("the sandbox", open_runner(config)).await;
    report.add(match &runner {
        Ok(Some(runner)) => {
            Check::ok("sandbox", format!("it runs commands under {}", runner.describe_sandbox()))
        }
        Ok(None) => Check::unverified("sandbox", "there is no repository", "Add [[repos]] to tomte.toml."),
        Err(why) => Check::failed("sandbox", why, "See docs/sandbox.md."),
    })?;
    let (Ok((bus, _server)), Ok(Some(runner))) = (nats, runner) else {
        let skipped =
            |repo: &Repo| Check::unverified(&repo.name, "not tried", "Mend NATS and the sandbox first.");
        return report.add_all(config.repos.iter().map(skipped).collect());
    };
    let mut serving = tokio::task::JoinSet::new();
    serving.spawn(examiner.serve_repos(&bus, config.data_dir.join("mirrors"), config.github.as_ref()).await?);
    serving.spawn(crate::runners::serve(config, runner, bus.clone()).await?);
    for repo in &config.repos {
        try_repo(&bus, repo, report).await?;
    }
    Ok(())
}

async fn try_repo(bus: &Bus, repo: &Repo, report: &mut Report) -> Result<()> {
    let [fetch, setup, tests] = ["fetch", "setup", "tests"].map(|step| format!("{} {step}", repo.name));
    if !repo.may_run_on(bus.runner()) {
        return report.add(Check::unverified(
            &repo.name,
            "tied to other runners",
            "Run doctor on one of them.",
        ));
    }
    let head = match report.during(&fetch, bus.call(&Fetch { repo: repo.name.clone() })).await {
        Ok(head) => head,
        Err(why) => {
            return report.add(Check::failed(&fetch, why, "Check its `url` and `branch`, and access to it."));
        }
    };
    report.add(Check::ok(&fetch, format!("{} at {:.10}", head.branch, head.commit)))?;
    let base = &Base { repo: repo.name.clone(), commit: head.commit, setup: repo.setup.clone() };
    if let Some(command) = &repo.setup {
        if let Err(why) = report.during(&setup, bus.call(&Prepare { base: base.clone() })).await {
            return report.add(Check::failed(&setup, why, "Mend `setup`; see docs/repositories.md."));
        }
        report.add(Check::ok(&setup, command))?;
    }
    let ground = Ground { bench: bus, base, suites: &repo.described().suites, installed: &[] };
    let remedy = "Mend `test`. It has no network, so `setup` must install all that it needs; see docs/test-runners.md.";
    let check = match report.during(&tests, try_suites(&ground)).await {
        Ok(counts) if counts.passed == 0 => Check::failed(&tests, counts, remedy),
        Ok(counts) if counts.failed > 0 => Check::unverified(
            &tests,
            counts,
            "If those pass outside the sandbox, they lack something in it; see docs/repositories.md.",
        ),
        result => Check::of(&tests, result, remedy),
    };
    report.add(check)
}
