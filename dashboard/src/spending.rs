use axum::extract::Query;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use protocol::Time;
use serde::Deserialize;
use store::Store;

use crate::problem::Problem;

#[derive(Deserialize)]
struct Span {
    days: Option<u16>,
}

/// To be put behind the token.
pub fn routes(store: Store, limits: llm::Limits) -> Router {
    let spending = async move |Query(Span { days }): Query<Span>| {
        let days = days.unwrap_or(llm::USUAL_DAYS);
        if days == 0 {
            return Err(Problem(StatusCode::BAD_REQUEST, "days must be at least 1"));
        }
        Ok(Json(llm::spending(&store, &limits, days, Time::now()).await?))
    };
    Router::new().route("/api/v1/spending", get(spending))
}
