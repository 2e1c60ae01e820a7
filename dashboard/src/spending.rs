use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use protocol::Time;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::App;
use crate::problem::Problem;

#[derive(Deserialize, JsonSchema)]
pub struct Span {
    days: Option<u16>,
}

pub async fn report(
    State(app): State<App>,
    Query(Span { days }): Query<Span>,
) -> Result<Json<serde_json::Value>, Problem> {
    let days = days.unwrap_or(llm::USUAL_DAYS);
    if days == 0 {
        return Err(Problem::new(StatusCode::BAD_REQUEST, "days must be at least 1"));
    }
    Ok(Json(llm::spending(&app.store, &app.limits, days, Time::now()).await?))
}
