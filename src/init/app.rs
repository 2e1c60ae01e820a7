//! `--github-app`: a page on loopback sends the browser to GitHub, which sends it back with a code.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use connectors::github::{Host, NewApp};
use maud::{DOCTYPE, Markup, html};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::commands::print;
use crate::{data_dir, terminal};

/// As long as GitHub's code lasts.
const PATIENCE: Duration = Duration::from_secs(3600);
const STYLE: &str = ":root { color-scheme: light dark } body { font: 1rem/1.5 system-ui; max-width: 36rem; margin: 4rem auto; padding: 0 1rem } button { font: inherit; padding: .5rem 1rem; margin: .25rem 0 }";

pub struct Registered {
    pub id: u64,
    pub key_file: PathBuf,
    pub install_at: String,
    pub person: Option<String>,
}

struct Flow {
    host: Host,
    state: String,
    data_dir: PathBuf,
    outcome: Mutex<Option<Result<Registered>>>,
    done: CancellationToken,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Return {
    code: String,
    state: String,
}

pub async fn register(host: &Host, repo: &str, data_dir: &Path) -> Result<Registered> {
    // GitHub hands the key over once, so its place must be ready.
    data_dir::prepare(data_dir)?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (own, state) = (format!("http://{}", listener.local_addr()?), protocol::random_hex(16));
    // The page holds the state, so its own address is a secret too.
    let start = format!("/{}", protocol::random_hex(16));
    let form = form(host, repo, &format!("{own}/created"), &state);
    let done = CancellationToken::new();
    let flow =
        Flow { host: host.clone(), state, data_dir: data_dir.to_owned(), outcome: Mutex::default(), done };
    let flow = Arc::new(flow);
    let routes =
        Router::new().route(&start, get(form)).route("/created", get(created)).with_state(flow.clone());
    print(format!("Create the App in a browser on this machine: {own}{start}"))?;
    terminal::open_browser(&format!("{own}{start}"));
    let serve = axum::serve(listener, routes).with_graceful_shutdown(flow.done.clone().cancelled_owned());
    // A browser may keep a spare connection open, which must not hold up the end.
    let end = async {
        tokio::time::timeout(PATIENCE, flow.done.cancelled()).await.ok();
        tokio::time::sleep(Duration::from_secs(1)).await;
    };
    tokio::select! {
        served = serve.into_future() => served?,
        () = end => {}
    }
    let outcome = flow.outcome.lock().await.take();
    outcome.context("no App was created within an hour; run `tomte init --github-app` again")?
}

async fn created(State(flow): State<Arc<Flow>>, Query(back): Query<Return>) -> (StatusCode, Markup) {
    let mut outcome = flow.outcome.lock().await;
    // Comparing digests tells nothing about the state by the time it takes.
    if protocol::digest(&back.state) != protocol::digest(&flow.state) || outcome.is_some() {
        let refusal =
            html! { p { "This is not the answer that Tomte waits for. Use the link in your terminal." } };
        return (StatusCode::BAD_REQUEST, page(refusal));
    }
    let answer = match outcome.insert(flow.save(&back.code).await) {
        Ok(app) => (
            StatusCode::OK,
            html! { p { "The App exists. Now " a href=(app.install_at) { "install it on your repository" } "." } },
        ),
        Err(_) => (StatusCode::BAD_GATEWAY, html! { p { "That did not work. Your terminal says why." } }),
    };
    flow.done.cancel();
    (answer.0, page(answer.1))
}

impl Flow {
    async fn save(&self, code: &str) -> Result<Registered> {
        let advice = "if the App exists, generate a key in its settings and see docs/github.md";
        let app = self.host.exchange(code).await;
        let NewApp { id, key, install_at, person } =
            app.with_context(|| format!("GitHub gave no key ({advice})"))?;
        let key_file = self.data_dir.join(format!("github-app-{id}.pem"));
        super::create(&key_file, &format!("{}\n", key.expose()), 0o600)
            .with_context(|| format!("cannot write {} ({advice})", key_file.display()))?;
        Ok(Registered { id, key_file, install_at, person })
    }
}

/// A private App can be installed only where it is owned, and only the user knows what the owner is.
fn form(host: &Host, repo: &str, redirect_url: &str, state: &str) -> Markup {
    let owner = repo.split('/').next().unwrap_or_default();
    page(html! {
        p { "GitHub will show you the App before it creates it. It must belong to the owner of " b { (repo) } "." }
        form method="post" {
            input type="hidden" name="manifest" value=(host.manifest(repo, redirect_url));
            button formaction=(host.registration(Some(owner), state)) { (owner) " is an organisation" }
            " "
            button formaction=(host.registration(None, state)) { (owner) " is my own account" }
        }
    })
}

fn page(content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="referrer" content="strict-origin";
                title { "Tomte" }
                style { (STYLE) }
            }
            body { h1 { "A GitHub App for Tomte" } (content) }
        }
    }
}
