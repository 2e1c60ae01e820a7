//! The HTTP API: what Tomte heard, did and said.

mod access;
mod authority;
mod listings;
mod problem;
mod spending;
mod steering;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Router, middleware};
use bus::Bus;
use protocol::Secret;
use store::Store;

pub use spending::routes as spending;

/// The whole HTTP surface. `hooks` authenticate their own callers; `intake` is put behind the token.
pub fn routes(store: Store, bus: Bus, token: Secret, hooks: Router, intake: Router) -> Router {
    let health = Router::new().route("/healthz", get(health)).with_state((store.clone(), bus));
    Router::new()
        .route("/api/v1/alerts", get(listings::alerts))
        .route("/api/v1/events", get(listings::events))
        .route("/api/v1/events/{key}", get(listings::event))
        .route("/api/v1/findings", get(listings::findings))
        .route("/api/v1/notices", get(listings::notices))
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
        .with_state(store)
        .merge(intake)
        .fallback((StatusCode::NOT_FOUND, "there is nothing at this path"))
        .layer(middleware::from_fn_with_state(token, access::require_token))
        .layer(middleware::map_response(problem::as_problem_details))
        .merge(health)
        .merge(hooks)
}

async fn health(State((store, bus)): State<(Store, Bus)>) -> (StatusCode, &'static str) {
    let stored = async { store.read().await?.queued().await };
    match (stored.await, bus.is_up()) {
        (Ok(_), true) => (StatusCode::OK, "ok\n"),
        (Err(_), _) => (StatusCode::SERVICE_UNAVAILABLE, "the store is down\n"),
        (_, false) => (StatusCode::SERVICE_UNAVAILABLE, "the bus is down\n"),
    }
}
