//! The API's routes, and the OpenAPI document that follows from them.

use aide::axum::ApiRouter;
use aide::axum::routing::{get_with as get, post_with as post};
use aide::openapi::OpenApi;
use aide::transform::TransformOperation;
use serde_json::{Value, json};

use crate::{App, authority, editing, listings, memory, plans, schedules, spending, steering, stream};

pub fn routes() -> ApiRouter<App> {
    let routes = [
        ("/actions", get(listings::actions, does("What operators did"))),
        ("/alerts", get(listings::alerts, does("Open alerts"))),
        ("/approvals", get(authority::approvals, does("What waits for an approver"))),
        ("/approvals/{hash}/approve", post(authority::approve, does("Let exactly this action go ahead"))),
        ("/approvals/{hash}/deny", post(authority::deny, does("Refuse it"))),
        ("/approvals/{hash}/edit", post(authority::edit, does("Reword a held notice; gives its new `hash`"))),
        ("/connectors", get(listings::connectors, does("Each connector's health"))),
        ("/events", get(listings::events, does("Events, each with its verdict"))),
        ("/events/{key}", get(listings::event, does("One event"))),
        ("/events/{key}/wrong", post(editing::mark_wrong, does("Make a wrong verdict a policy's example"))),
        ("/findings", get(listings::findings, does("Bugs that were reproduced but not fixed"))),
        ("/notices", get(listings::notices, does("What Tomte said in one chat"))),
        (
            "/pause",
            get(steering::paused, does("Whether it is `paused`"))
                .post_with(steering::pause, does("Halt all work and speech")),
        ),
        ("/people", get(authority::people, does("People and their accounts"))),
        ("/people/pair", post(authority::pair, does("Give a person the account that has this code"))),
        ("/people/unpair", post(authority::unpair, does("Take a paired account away"))),
        (
            "/policies/{name}",
            get(editing::read, does("A policy's `text` and `revision`"))
                .post_with(editing::save, does("Save a policy")),
        ),
        (
            "/policies/{name}/replay",
            post(editing::replay, does("Judge the last week under a draft; costs tokens")),
        ),
        ("/resume", post(steering::resume, does("Go on after a pause"))),
        ("/sign-in-links", post(authority::sign_in_link, does("Make a `path` that signs one browser in"))),
        ("/spending", get(spending::report, does("Tokens and cost, and what is left of each limit"))),
        (
            "/stream",
            get(stream::follow, does("Updates, as server-sent events that resume from `Last-Event-ID`")),
        ),
        ("/tasks", get(listings::tasks, does("Tasks"))),
        ("/tasks/{id}", get(listings::task, does("One task, with its events, notices and cost"))),
        ("/tasks/{id}/approve", post(steering::approve, does("Publish its held change"))),
        ("/tasks/{id}/notes", post(steering::note, does("Add a note"))),
        ("/tasks/{id}/retry", post(steering::retry, does("Let a blocked task go on"))),
        ("/tasks/{id}/rollback", post(steering::roll_back, does("Restart it from a step"))),
        ("/tasks/{id}/steps", get(listings::steps, does("Its journal"))),
        ("/tasks/{id}/stop", post(steering::stop, does("End it"))),
    ];
    routes
        .into_iter()
        .chain(memory::routes())
        .chain(plans::routes())
        .chain(schedules::routes())
        .fold(ApiRouter::new(), |api, (path, route)| api.api_route(&format!("/api/v1{path}"), route))
}

pub fn does(summary: &'static str) -> impl FnOnce(TransformOperation<'_>) -> TransformOperation<'_> {
    move |operation| operation.summary(summary)
}

/// Adds what the layers around every route do, and no handler's type shows.
pub fn document(api: &OpenApi) -> String {
    let mut document = json!(api);
    document["info"] = json!({"title": "Tomte", "version": env!("CARGO_PKG_VERSION")});
    document["security"] = json!([{"token": []}]);
    document["components"]["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    document["paths"]["/api/v1/stream"]["get"]["responses"]["200"] =
        json!({"description": "Each event's data is one update", "content": {"text/event-stream": {}}});
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in item.as_object_mut().into_iter().flatten() {
            complete(path, method, operation);
        }
    }
    document.to_string()
}

fn complete(path: &str, method: &str, operation: &mut Value) {
    let text = json!({"type": "string"});
    let problem = json!({"type": "object", "properties": {"status": {"type": "integer"}, "title": text, "detail": text}});
    operation["responses"]["default"] = json!({
        "description": "Problem details. With 429 and 503, try again after `Retry-After`.",
        "content": {"application/problem+json": {"schema": problem}},
    });
    let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = names.map(|name| json!({"name": name, "in": "path", "required": true, "schema": text}));
    let key = (method == "post").then(|| json!({"name": "Idempotency-Key", "in": "header", "schema": text}));
    let known = operation["parameters"].as_array().cloned().unwrap_or_default();
    operation["parameters"] = known.into_iter().chain(in_path).chain(key).collect();
}
