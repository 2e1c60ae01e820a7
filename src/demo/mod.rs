//! `tomte demo`: the main job on a sample project. Only the model's answers may be recorded.

mod replay;
mod story;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use git::Git;
use policies::{Mode, Policy};

use crate::client::Client;
use crate::commands::print;
use crate::config::{Config, Repo};
use crate::service::Service;

const SHOP: [(&str, &str); 4] = [
    ("shop/__init__.py", include_str!("shop/shop/__init__.py")),
    ("shop/cart.py", include_str!("shop/shop/cart.py")),
    ("tests/__init__.py", include_str!("shop/tests/__init__.py")),
    ("tests/test_cart.py", include_str!("shop/tests/test_cart.py")),
];

#[derive(clap::Args)]
pub struct Args {
    /// Use your model instead of recorded answers
    #[arg(long)]
    live: bool,
    /// Exit when the story ends, instead of showing it on the dashboard
    #[arg(long)]
    exit: bool,
}

pub async fn run(args: &Args, users_config: impl AsyncFn() -> Result<Config>) -> Result<()> {
    let dir = tempfile::Builder::new().prefix("tomte-demo-").tempdir()?;
    let mut config = Config { listen: ([127, 0, 0, 1], 0).into(), ..Config::default() };
    config.search = recall::Settings::off();
    config.listening.window = Duration::from_secs(1);
    config.repos = vec![Repo {
        name: "acme/shop".into(),
        url: "shop".into(),
        test: "python3 -m unittest".into(),
        ..Repo::default()
    }];
    if args.live {
        config.models = users_config().await?.models;
        print(format!("Using your model, {}.", config.model(llm::Role::Worker)?.0.name))?;
    } else {
        config.models.default = Some(replay::start().await?);
        print(
            "The model's answers are recorded (--live uses yours). The bus, sandbox, tests and git are real.",
        )?;
    }
    make_shop(&dir.path().join("shop")).await?;
    let acting =
        policies::built_in()?.into_iter().map(|policy| Policy { mode: Mode::Act, ..policy }).collect();
    let mut service = Service::start(&config.anchored(dir.path())?, policies::Current::new(acting)).await?;
    let client = Client::new(service.address, service.token.clone())?;
    let told = tokio::select! {
        told = story::tell(&client, args.live) => told.map(|()| true),
        ended = service.interrupted() => ended.map(|()| false),
    };
    let ended = match told {
        Ok(true) if !args.exit => show_dashboard(&mut service, dir.path()).await,
        told => told.map(drop),
    };
    service.stop().await;
    ended
}

async fn show_dashboard(service: &mut Service, dir: &Path) -> Result<()> {
    let link = service.sign_in_link().await?;
    print(format!("\nThe whole story is on the dashboard, until Ctrl-C:\n  {link}"))?;
    print(format!("The link works once. For another: cd {}; tomte dashboard", dir.display()))?;
    print("For your own project: tomte init")?;
    crate::terminal::open_browser(&link);
    service.interrupted().await
}

async fn make_shop(dir: &Path) -> Result<()> {
    for (name, content) in SHOP {
        std::fs::create_dir_all(dir.join(name).with_file_name(""))?;
        std::fs::write(dir.join(name), content)?;
    }
    let git = Git::at(dir);
    git.run(&["init", "--quiet", "--initial-branch=main"]).await?;
    git.run(&["add", "."]).await?;
    git.run(&[
        "-c",
        "user.name=Demo",
        "-c",
        "user.email=demo@localhost",
        "commit",
        "--quiet",
        "-m",
        "Open the shop",
    ])
    .await
    .map(drop)
}
