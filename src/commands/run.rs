use anyhow::Result;
use bus::Bus;
use policies::{Mode, Policy};
use protocol::Counts;
use protocol::sources::Fetch;
use protocol::workspace::Base;
use worker::proof::{Ground, try_suites};

use super::print;
use crate::config::{Config, Repo};
use crate::detect;
use crate::service::Service;

pub async fn run(mut config: Config) -> Result<()> {
    let (model, _) = config.model(llm::Role::Worker)?;
    if config.implied {
        config.repos = vec![detect::repo(&config.dir).await?];
    }
    // A broken file may have a good version in the store, so the service itself reads the folder.
    let policies = match &config.policies_dir {
        Some(dir) => policies::folder::read(dir).map(|_| policies::Current::default())?,
        None => policies::Current::new(policies::built_in()?),
    };
    let mut service = Service::start(&config, policies.clone()).await?;
    // The service goes on whether or not anyone reads this.
    print(summary(&config, &service, &model, &policies.get())).ok();
    print(format!("dashboard:  {}", service.sign_in_link().await?)).ok();
    let bus = service.bus.clone();
    let try_detected = async {
        for repo in config.repos.iter().filter(|_| config.implied) {
            let result = try_repo(&bus, repo).await.map(|counts| counts.to_string());
            let result = result.unwrap_or_else(|error| {
                format!(
                    "{error:#}\nNothing can be proved until it runs: set `setup` and `test` in tomte.toml."
                )
            });
            print(format!("suite:      {result}")).ok();
        }
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = service.interrupted() => ended,
        never = try_detected => never,
    };
    service.stop().await;
    ended
}

fn summary(config: &Config, service: &Service, model: &llm::Settings, policies: &[Policy]) -> String {
    let mut lines = vec![
        format!("Tomte is listening on http://{}", service.address),
        format!("model:      {}", model.name),
    ];
    for repo in &config.repos {
        lines.push(format!("repository: {}", repo.name));
        lines.push(format!("setup:      {}", repo.setup.as_deref().unwrap_or("none")));
        lines.extend(repo.described().suites.iter().map(|suite| format!("test:       {suite}")));
    }
    lines.extend(policies.iter().map(|policy| format!("policy:     {} ({})", policy.name, policy.mode)));
    if policies.iter().all(|policy| matches!(policy.mode, Mode::Off | Mode::Observe)) {
        lines.push("No policy acts, so Tomte works only when asked: tomte say \"…\"".to_owned());
    }
    lines.join("\n")
}

async fn try_repo(bus: &Bus, repo: &Repo) -> Result<Counts> {
    let head = bus.call(&Fetch { repo: repo.name.clone() }).await?;
    let base = &Base { repo: repo.name.clone(), commit: head.commit, setup: repo.setup.clone() };
    Ok(try_suites(&Ground { bench: bus, base, suites: &repo.described().suites, installed: &[] }).await?)
}
