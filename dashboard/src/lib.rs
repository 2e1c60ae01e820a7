//! The HTTP API and the pages: what Tomte heard, did and said.

mod access;
mod api;
mod audit;
mod authority;
mod editing;
mod listings;
mod memory;
mod metrics;
mod pages;
mod plans;
mod problem;
mod schedules;
mod spending;
mod steering;
mod stream;
mod views;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use aide::axum::ApiRouter;
use aide::openapi::OpenApi;
use axum::body::Bytes;
use axum::extract::FromRef;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use axum::{Router, middleware};
use bus::Bus;
use store::Store;
use tokio_util::sync::CancellationToken;

pub use access::{Access, read_token};
pub use pages::sign_in::new_link as sign_in_link;
pub use stream::announce;

use crate::pages::sign_in;

const HEALTH_PATIENCE: Duration = Duration::from_secs(5);

pub struct Dashboard {
    pub store: Store,
    pub bus: Bus,
    pub llm: llm::Llm,
    pub limits: llm::Limits,
    pub access: Arc<Access>,
    pub policies: policies::Current,
    pub policies_dir: Option<PathBuf>,
    pub memories: recall::memory::Memories,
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
    pub fn routes(self, hooks: Router, intake: ApiRouter) -> Router {
        let app = App(Arc::new(self));
        let open = Router::new()
            .route("/sign-in", get(sign_in::by_link).post(sign_in::by_token))
            .route("/sign-out", post(sign_in::out));
        let recorded = middleware::from_fn_with_state(app.store.clone(), audit::record);
        let api = api::routes().merge(pages::actions()).route_layer(recorded).with_state(app.clone());
        let mut description = OpenApi::default();
        let api = api.merge(intake).finish_api(&mut description);
        let document = Bytes::from(api::document(&description));
        api.route("/api/v1/openapi.json", get(([(CONTENT_TYPE, "application/json")], document)))
            .merge(pages::routes().route("/metrics", get(metrics::scrape)).with_state(app.clone()))
            .fallback((StatusCode::NOT_FOUND, "there is nothing at this path"))
            .layer(middleware::from_fn_with_state(app.access.clone(), access::require_token))
            .merge(open.with_state(app.clone()))
            .layer(middleware::from_fn(problem::as_problem_details))
            .layer(middleware::map_response(pages::confine))
            .merge(health(app.store.clone(), app.bus.clone()))
            .merge(hooks)
    }
}

/// The HTTP surface of a node without this role.
pub fn bare_routes(store: Store, bus: Bus, access: Access, hooks: Router, intake: ApiRouter) -> Router {
    Router::from(intake)
        .fallback((StatusCode::NOT_FOUND, "this node does not have the dashboard role; ask one that has"))
        .layer(middleware::from_fn_with_state(Arc::new(access), access::require_token))
        .layer(middleware::from_fn(problem::as_problem_details))
        .layer(middleware::map_response(pages::confine))
        .merge(health(store, bus))
        .merge(hooks)
}

fn health(store: Store, bus: Bus) -> Router {
    let answer = async move || {
        let stored = tokio::time::timeout(HEALTH_PATIENCE, async { store.read().await?.queued().await });
        match (stored.await, bus.is_up()) {
            (Ok(Ok(_)), true) => (StatusCode::OK, "ok\n"),
            (Ok(Ok(_)), false) => (StatusCode::SERVICE_UNAVAILABLE, "the bus is down\n"),
            _ => (StatusCode::SERVICE_UNAVAILABLE, "the store is down\n"),
        }
    };
    Router::new().route("/healthz", get(answer))
}
