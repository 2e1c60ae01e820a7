//! How the event API delivers a report.

use aide::axum::ApiRouter;
use aide::axum::routing::get_with;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use protocol::{Report, TaskId};
use store::Store;

pub fn routes(store: Store) -> ApiRouter {
    let route =
        get_with(download, |operation| operation.summary("The file that it wrote").response::<200, String>());
    ApiRouter::new().api_route("/api/v1/tasks/{id}/report", route).with_state(store)
}

async fn download(State(store): State<Store>, Path(id): Path<String>) -> Response {
    match latest(&store, &id).await {
        Ok(Some(Report { name, text })) => {
            let name: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
            let headers = [
                (header::CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
                (header::X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
            ];
            (headers, text).into_response()
        }
        Ok(None) => (StatusCode::NOT_FOUND, "there is no such task, or it has no report").into_response(),
        Err(error) => {
            tracing::warn!("cannot read a report: {error:#}");
            (StatusCode::SERVICE_UNAVAILABLE, "the store is down").into_response()
        }
    }
}

async fn latest(store: &Store, id: &str) -> anyhow::Result<Option<Report>> {
    let Ok(id) = id.parse::<TaskId>() else { return Ok(None) };
    let notices = store.read().await?.notices_of(&id).await?;
    Ok(notices.iter().rev().find_map(|outgoing| outgoing.notice.report()).cloned())
}
