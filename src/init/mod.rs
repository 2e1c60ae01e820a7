//! `tomte init`: a first configuration for the checkout that the user is in. It overwrites nothing.

mod app;
mod file;
mod model;

use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use connectors::github::Host;
use git::Git;
use protocol::Person;
use reqwest::Url;

use self::app::Registered;
use self::file::{GitHub, Plan};
use crate::commands::print;
use crate::config::{Config, Repo, variable};
use crate::{detect, terminal};

const GITHUB_API: &str = "https://api.github.com";
const TOKEN: &str = "GITHUB_TOKEN";

#[derive(clap::Args)]
pub struct Args {
    /// The command that runs all the tests [default: going by the project's files]
    #[arg(long, value_name = "CMD")]
    test: Option<String>,
    /// The command that installs dependencies [default: likewise, unless --test is given]
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// Your name, as the first approver [default: $USER]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    model: model::Args,
    /// Create a GitHub App for Tomte, in your browser
    #[arg(long, help_heading = "GitHub")]
    github_app: bool,
    /// Your own login, so that you can approve there
    #[arg(long, value_name = "LOGIN", help_heading = "GitHub")]
    github_login: Option<String>,
    /// For Enterprise Server: https://HOST/api/v3
    #[arg(long, value_name = "URL", default_value = GITHUB_API, help_heading = "GitHub")]
    github_api_url: String,
}

pub async fn run(args: Args, named: Option<&Path>) -> Result<()> {
    let here = std::env::current_dir()?;
    let top = Git::at(&here).run(&["rev-parse", "--show-toplevel"]).await.ok();
    let top = top.context("this is no git checkout; run `tomte init` inside your project's")?;
    let top = Path::new(&top);
    let path = named.map_or_else(|| top.join("tomte.toml"), |named| here.join(named));
    let dir = path.parent().and_then(|dir| dir.canonicalize().ok());
    let dir = dir.with_context(|| format!("the folder of {} does not exist", path.display()))?;
    let host = Host::new(&web_address("--github-api-url", &args.github_api_url)?)?;
    let hosted = hosted_name(top, &host).await;
    let register = async |config: &Config| {
        let lacks = "--github-app needs a git remote on GitHub; add one, or give --github-api-url";
        app::register(&host, hosted.as_deref().context(lacks)?, &config.data_dir).await
    };
    if path.symlink_metadata().is_ok() {
        let advice = "edit it, and check it with `tomte doctor`";
        ensure!(args.github_app, "{} exists already, and nothing was changed; {advice}", path.display());
        let app = register(&Config::find(Some(&path)).await?).await?;
        let table = GitHub { host: &host, app: Some(&app) }.table(&dir);
        let url = clone_url(&host, hosted.as_deref().unwrap_or_default());
        return print(format!(
            "\nNext:\n  1. Install the App: {}\n  2. In {}, set the repository's url to {url}, and add:\n\n{table}",
            app.install_at,
            path.display()
        ));
    }

    let (mut repo, model) = (repo(&args, top, &dir).await?, model::choose(&args.model)?);
    let mut person = approver(&args)?;
    let app = match args.github_app {
        true => Some(register(&Config::default().anchored(&dir)?).await?),
        false => None,
    };
    let connected = hosted.is_some() && (app.is_some() || variable(TOKEN).is_some());
    if let Some(name) = &hosted {
        repo.name = name.clone();
    }
    if connected {
        (repo.url, repo.branch) = (clone_url(&host, &repo.name), None);
    }
    let owner = app.as_ref().and_then(|app| app.person.as_ref()).filter(|_| args.github_login.is_none());
    person.accounts.extend(owner.map(|login| format!("github:{login}")));
    let github = connected.then_some(GitHub { host: &host, app: app.as_ref() });
    let plan = Plan { policies_dir: write_policies(&dir)?, model, repo, person, github };
    create(&path, &plan.text(&dir), 0o644).with_context(|| format!("cannot write {}", path.display()))?;
    print(summary(&plan, &path, app.as_ref(), hosted.is_some()))
}

/// `origin` comes first.
async fn hosted_name(top: &Path, host: &Host) -> Option<String> {
    let remotes = Git::at(top).run(&["config", "--get-regexp", r"^remote\..*\.url$"]).await.ok()?;
    let mut remotes: Vec<_> = remotes.lines().filter_map(|line| line.split_once(' ')).collect();
    remotes.sort_by_key(|(key, _)| *key != "remote.origin.url");
    remotes.iter().find_map(|(_, url)| host.repository(url))
}

/// Not the remote's own, which may hold a token.
fn clone_url(host: &Host, name: &str) -> String {
    format!("{}{name}.git", host.site)
}

async fn repo(args: &Args, top: &Path, dir: &Path) -> Result<Repo> {
    let mut repo =
        detect::checkout(top).await.context("this checkout has no commit on a branch; commit first")?;
    if let Some(test) = &args.test {
        (repo.test, repo.setup) = (test.clone(), None);
    } else if repo.test.is_empty() {
        repo.test = terminal::ask("Which command runs all the tests?")?.unwrap_or_default();
    }
    ensure!(!repo.test.trim().is_empty(), "cannot tell how this project is tested; give --test CMD");
    repo.setup = args.setup.clone().or(repo.setup).filter(|setup| !setup.trim().is_empty());
    repo.relock = detect::relock(repo.setup.as_deref());
    for command in repo.setup.iter().chain([&repo.test]) {
        let advice = "leave it out, and see `setup_env` in docs/repositories.md";
        ensure!(protocol::secrets::mask(command) == **command, "a command holds a secret; {advice}");
    }
    if top == dir {
        repo.url = ".".to_owned();
    }
    Ok(repo)
}

/// The `web:` account is the one under which `tomte say` speaks.
fn approver(args: &Args) -> Result<Person> {
    let user = crate::commands::say::usual_author();
    let github = args.github_login.iter().map(|login| format!("github:{}", login.trim_start_matches('@')));
    let accounts = [format!("web:{user}")].into_iter().chain(github).collect();
    let person = Person { name: args.name.clone().unwrap_or(user), approver: true, accounts };
    policies::people::check(std::slice::from_ref(&person)).context("check --name and --github-login")?;
    Ok(person)
}

/// Returns the folder's name. A project may have a `policies` of its own, about other things.
fn write_policies(dir: &Path) -> Result<&'static str> {
    let is_free = |name: &&str| {
        let folder = dir.join(name);
        let is_empty = folder.read_dir().map_or(!folder.exists(), |mut entries| entries.next().is_none());
        is_empty || policies::load(&folder).is_ok_and(|found| !found.is_empty())
    };
    let name = ["policies", "tomte-policies"].into_iter().find(is_free);
    let name = name.context("policies and tomte-policies both hold other things; move one of them")?;
    std::fs::create_dir_all(dir.join(name)).with_context(|| format!("cannot write in {}", dir.display()))?;
    for (policy, text) in policies::BUILT_IN {
        match create(&dir.join(name).join(format!("{policy}.md")), text, 0o644) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            written => written?,
        }
    }
    Ok(name)
}

fn create(path: &Path, text: &str, mode: u32) -> std::io::Result<()> {
    let mut file = std::fs::File::options().write(true).create_new(true).mode(mode).open(path)?;
    file.write_all(text.as_bytes()).and_then(|()| file.sync_all())
}

/// One that can go into the file.
fn web_address(from: &str, url: &str) -> Result<Url> {
    match Url::parse(url) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() || url.query().is_some() => {
            bail!("{from} holds a login or a query, and no secret may go into tomte.toml")
        }
        Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(url),
        _ => bail!("{from} must start with https:// or http://"),
    }
}

fn summary(plan: &Plan<'_>, path: &Path, app: Option<&Registered>, hosted: bool) -> String {
    let Plan { policies_dir, model, repo, person, github } = plan;
    let github = match (github, app) {
        (Some(_), Some(app)) => format!("the App {}", app.id),
        (Some(_), None) => format!("the token in {TOKEN}"),
        (None, _) if hosted => "not connected; `tomte init --github-app` makes an App for it".to_owned(),
        (None, _) => "no remote there, so fixes arrive as branches in this checkout".to_owned(),
    };
    let unset = model.api_key_env.iter().filter(|name| variable(name).is_none());
    let steps = (unset.map(|name| format!("Put the model's key in {name}")))
        .chain(app.map(|app| format!("Install the App: {}", app.install_at)))
        .chain(
            ["tomte doctor   tries every part", "tomte run      starts it, with a link to the dashboard"]
                .map(String::from),
        );
    let steps: String = (1..).zip(steps).map(|(number, step)| format!("\n  {number}. {step}")).collect();
    [
        format!("Wrote {}", path.display()),
        format!("repository: {}", repo.name),
        format!("setup:      {}", repo.setup.as_deref().unwrap_or("none")),
        format!("test:       {}", repo.test),
        format!("model:      {}", model.name),
        format!("approver:   {} ({})", person.name, person.accounts.join(", ")),
        format!("policies:   {policies_dir}/; the built-in ones only observe"),
        format!("GitHub:     {github}"),
        format!("\nNext:{steps}"),
    ]
    .join("\n")
}
