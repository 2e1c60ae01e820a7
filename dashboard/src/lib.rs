//! The HTTP API and the pages: what Tomte heard, did and said.

mod access;
mod audit;
mod authority;
mod editing;
mod listings;
mod pages;
mod problem;
mod spending;
mod steering;
mod stream;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRef, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Router, middleware};
use bus::Bus;
use store::Store;
use tokio_util::sync::CancellationToken;

pub use access::{Access, read_token};
pub use pages::sign_in::new_link as sign_in_link;

use crate::pages::sign_in;

pub struct Dashboard {
    pub store: Store,
    pub bus: Bus,
    pub llm: llm::Llm,
    pub limits: llm::Limits,
    pub access: Arc<Access>,
    pub policies: policies::Current,
    pub policies_dir: Option<PathBuf>,
    pub repos: Vec<String>,
    /// How long overheard messages gather.
    pub window: Duration,
    /// Held while a policy's file is changed.
    pub editing: tokio::sync::Mutex<()>,
    /// Ends the streams.
    pub shutdown: CancellationToken,
}

#[derive(Clone)]
struct App(Arc<Dashboard>);

impl std::ops::Deref for App {
    type Target = Dashboard;

    fn deref(&self) -> &Dashboard {
        &self.0
    }
}

impl FromRef<App> for Store {
    fn from_ref(app: &App) -> Self {
        app.store.clone()
    }
}

impl Dashboard {
    /// The whole HTTP surface. `hooks` authenticate their own callers; `intake` is put behind the token.
    pub fn routes(self, hooks: Router, intake: Router) -> Router {
        let app = App(Arc::new(self));
        let open = Router::new()
            .route("/sign-in", get(sign_in::by_link).post(sign_in::by_token))
            .route("/sign-out", post(sign_in::out));
        api()
            .merge(pages::actions())
            .route_layer(middleware::from_fn_with_state(app.store.clone(), audit::record))
            .merge(pages::routes())
            .with_state(app.clone())
            .merge(intake)
            .fallback((StatusCode::NOT_FOUND, "there is nothing at this path"))
            .layer(middleware::from_fn_with_state(app.access.clone(), access::require_token))
            .merge(open.with_state(app.clone()))
            .layer(middleware::from_fn(problem::as_problem_details))
            .layer(middleware::map_response(pages::confine))
            .route("/healthz", get(health).with_state(app))
            .merge(hooks)
    }
}

fn api() -> Router<App> {
    Router::new()
        .route("/api/v1/actions", get(listings::actions))
        .route("/api/v1/alerts", get(listings::alerts))
        .route("/api/v1/connectors", get(listings::connectors))
        .route("/api/v1/events", get(listings::events))
        .route("/api/v1/events/{key}", get(listings::event))
        .route("/api/v1/events/{key}/wrong", post(editing::mark_wrong))
        .route("/api/v1/findings", get(listings::findings))
        .route("/api/v1/notices", get(listings::notices))
        .route("/api/v1/policies/{name}", get(editing::read).post(editing::save))
        .route("/api/v1/policies/{name}/replay", post(editing::replay))
        .route("/api/v1/spending", get(spending::report))
        .route("/api/v1/stream", get(stream::follow))
        .route("/api/v1/tasks", get(listings::tasks))
        .route("/api/v1/tasks/{id}", get(listings::task))
        .route("/api/v1/tasks/{id}/steps", get(listings::steps))
        .route("/api/v1/tasks/{id}/stop", post(steering::stop))
        .route("/api/v1/tasks/{id}/approve", post(steering::approve))
        .route("/api/v1/tasks/{id}/retry", post(steering::retry))
        .route("/api/v1/tasks/{id}/notes", post(steering::note))
        .route("/api/v1/tasks/{id}/rollback", post(steering::roll_back))
        .route("/api/v1/pause", get(steering::paused).post(|State(store)| steering::set_paused(store, true)))
        .route("/api/v1/resume", post(|State(store)| steering::set_paused(store, false)))
        .merge(authority::routes())
}

async fn health(State(app): State<App>) -> (StatusCode, &'static str) {
    let stored = async { app.store.read().await?.queued().await };
    match (stored.await, app.bus.is_up()) {
        (Ok(_), true) => (StatusCode::OK, "ok\n"),
        (Err(_), _) => (StatusCode::SERVICE_UNAVAILABLE, "the store is down\n"),
        (_, false) => (StatusCode::SERVICE_UNAVAILABLE, "the bus is down\n"),
    }
}
