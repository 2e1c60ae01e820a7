//! Schedules in the API.

use aide::axum::routing::ApiMethodRouter;

use crate::App;

/// Paths are under `/api/v1`.
pub fn routes() -> Vec<(&'static str, ApiMethodRouter<App>)> {
    Vec::new()
}
