//! The fake's HTTP side. `tests/peers/octokit.rs` holds it to GitHub's own description.

use std::collections::HashMap;

use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use jiff::fmt::rfc2822::DateTimePrinter;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::host::{Host, Mishap, user};
use super::{Shared, TOKEN};

type Parameters = HashMap<String, String>;

struct Reply {
    status: u16,
    headers: Vec<(&'static str, String)>,
    /// A string goes as plain text.
    body: Value,
    hangs: bool,
}

fn reply(status: u16, body: Value) -> Reply {
    Reply { status, headers: Vec::new(), body, hangs: false }
}

fn refusal(status: u16) -> Reply {
    reply(status, json!({"message": StatusCode::from_u16(status).unwrap().canonical_reason()}))
}

pub async fn respond(
    State(host): State<Shared>,
    Query(query): Query<Parameters>,
    request: Parts,
    body: Bytes,
) -> Response {
    let Reply { status, headers, body, hangs } = {
        let mut host = host.lock().unwrap();
        if request.uri.path().starts_with("/acme/calc.git/") {
            return host.app.as_ref().unwrap().serve_git(&host.git, &request, &body);
        }
        host.exchange(&request, &query, serde_json::from_slice(&body).unwrap_or_default())
    };
    if hangs {
        std::future::pending::<()>().await;
    }
    let mut response = match body {
        Value::Null => ().into_response(),
        Value::String(text) => text.into_response(),
        body => axum::Json(body).into_response(),
    };
    *response.status_mut() = StatusCode::from_u16(status).unwrap();
    for (name, value) in headers {
        response.headers_mut().insert(name, value.parse().unwrap());
    }
    response
}

impl Host {
    fn exchange(&mut self, request: &Parts, query: &Parameters, sent: Value) -> Reply {
        let header = |name| request.headers.get(name).map_or("", |value| value.to_str().unwrap());
        let (method, path) = (request.method.as_str(), request.uri.path().trim_start_matches("/api/v3"));
        let segments: Vec<&str> = path.split('/').skip(1).collect();
        let token = header("authorization").trim_start_matches("Bearer ");
        let mut reply = self.route(method, &segments, token, query, &sent);
        if method == "GET" && reply.status == 200 {
            let etag = format!("W/\"{}\"", protocol::digest(format!("{}{:?}", reply.body, reply.headers)));
            if header("if-none-match") == etag {
                reply = self::reply(304, Value::Null);
            }
            reply.headers.push(("etag", etag));
        }
        reply
            .headers
            .push(("date", DateTimePrinter::new().timestamp_to_rfc9110_string(&self.clock()).unwrap()));
        self.traffic.push(json!({
            "method": method, "target": request.uri.to_string(), "path": path, "query": query, "request": sent,
            "first_page": query.get("page").is_none_or(|page| page == "1"), "accept": header("accept"),
            "status": reply.status, "response": reply.body,
        }));
        reply
    }

    fn route(&mut self, method: &str, path: &[&str], token: &str, query: &Parameters, sent: &Value) -> Reply {
        if self.down.is_some_and(|part| path.join("/").contains(part)) {
            return refusal(503);
        } else if self.forbidden.is_some_and(|part| path.join("/").contains(part)) {
            return refusal(403);
        } else if Timestamp::now() < self.limited_until {
            self.impatient += 1;
            return refusal(429);
        }
        if let Some(app) = self.app.as_mut().filter(|app| app.signed(token)) {
            return match (method, path) {
                ("GET", ["app"]) => reply(200, json!({"slug": "acme-bot"})),
                ("GET", ["repos", "acme", "calc", "installation"]) => {
                    reply(200, json!({"id": 7, "permissions": app.permissions}))
                }
                ("POST", ["app", "installations", "7", "access_tokens"]) => reply(201, app.grant()),
                _ => refusal(404),
            };
        }
        if let ("POST", ["app-manifests", code, "conversions"]) = (method, path) {
            return self.conversions.remove(*code).map_or_else(|| refusal(404), |app| reply(201, app));
        }
        let known = self.app.as_ref().map_or(token == TOKEN, |app| app.granted(token)) && !self.revoked;
        match (method, path) {
            ("GET", ["user-attachments", "files", _, name]) if known || !self.private => self.redirect(name),
            _ if !known => refusal(401),
            ("POST", ["api", "graphql"]) => self.mutate(sent),
            ("GET", ["user"]) if self.app.is_none() => reply(200, user(self.login())),
            ("GET", ["repos", "acme", "calc", path @ ..]) => self.get(path, query),
            (_, ["repos", "acme", "calc", path @ ..]) => self.write(method, path, sent),
            _ => refusal(404),
        }
    }

    fn get(&self, path: &[&str], query: &Parameters) -> Reply {
        let number = path.get(1).and_then(|number| number.parse().ok()).unwrap_or(0);
        let on_it = |all: &[(u64, Value)]| {
            all.iter().filter(|(on, _)| *on == number).map(|(_, one)| one.clone()).collect()
        };
        let page = |items| page(items, query, self.page_size);
        let counted = |name: &str, items: Vec<Value>| {
            let (count, page) = (items.len(), page(items));
            Reply { body: json!({"total_count": count, name: page.body}), ..page }
        };
        match path {
            [] => {
                let mut repository = self.repository();
                repository["permissions"] = json!({"admin": false, "pull": true, "push": !self.read_only});
                reply(200, repository)
            }
            ["collaborators", login, "permission"] => {
                reply(200, json!({"permission": if *login == "maintainer" { "write" } else { "read" }}))
            }
            ["issues"] => page(self.issues.keys().map(|&number| self.issue(number)).collect()),
            ["issues", "comments"] => {
                page(self.comments.iter().map(|(_, comment)| comment.clone()).collect())
            }
            ["issues", _] if self.issues.contains_key(&number) => reply(200, self.issue(number)),
            ["issues", _, "comments"] => page(on_it(&self.comments)),
            ["pulls"] => {
                let pulls = self.issues.iter().filter(|(_, issue)| issue.get("head").is_some());
                page(pulls.map(|(&number, _)| self.pull(number)).collect())
            }
            ["pulls", _] if self.issues.contains_key(&number) => reply(200, self.pull(number)),
            ["pulls", _, "reviews"] => page(on_it(&self.reviews)),
            ["pulls", _, "comments"] => page(on_it(&self.line_comments)),
            ["compare", commits] => {
                reply(200, json!(self.diff(commits).unwrap_or_else(|| format!("the diff of {commits}"))))
            }
            ["commits", sha, "check-runs"] => counted(
                "check_runs",
                self.checks.iter().filter(|check| check["head_sha"] == *sha).cloned().collect(),
            ),
            ["commits", name] => match self.commit(&name.replace("%2F", "/")) {
                Some(sha) => reply(200, json!({"sha": sha})),
                None => refusal(422),
            },
            ["commits", sha, "status"] => {
                let here = self.statuses.iter().filter(|(on, _)| on == sha);
                counted("statuses", here.map(|(_, status)| status.clone()).collect())
            }
            ["actions", "runs"] => {
                let wanted = |run: &&Value| query.get("head_sha").is_none_or(|sha| run["head_sha"] == *sha);
                counted("workflow_runs", self.runs.iter().rev().filter(wanted).cloned().collect())
            }
            ["actions", "runs", id, "jobs"] => {
                let id: u64 = id.parse().unwrap();
                let run = self.runs.iter().find(|run| run["id"] == id).unwrap();
                let job = |id, name, conclusion| json!({"id": id, "name": name, "run_attempt": 1, "head_sha": run["head_sha"], "conclusion": conclusion});
                counted("jobs", vec![job(1, "build", "success"), job(id, "test", "failure")])
            }
            ["actions", "jobs", id, "logs"] => self.redirect(&format!("{id}.log")),
            _ => refusal(404),
        }
    }

    fn write(&mut self, method: &str, path: &[&str], sent: &Value) -> Reply {
        let number = path.get(1).and_then(|number| number.parse().ok()).unwrap_or(0);
        if let ("POST", ["pulls", _, "requested_reviewers"]) = (method, path) {
            self.review_requests.push(sent.clone());
            return reply(201, self.pull(number));
        }
        if sent["draft"] == true && self.no_drafts {
            let error = json!({"resource": "PullRequest", "code": "custom", "message": "Draft pull requests are not supported in this repository."});
            return reply(422, json!({"message": "Validation Failed", "errors": [error]}));
        }
        let mishap = self.mishaps.pop();
        if let Some(Mishap::RateLimit(seconds)) = mishap {
            self.limited_until = Timestamp::now() + SignedDuration::from_secs(seconds);
            return Reply { headers: vec![("retry-after", seconds.to_string())], ..refusal(403) };
        }
        let (body, mut post) = (sent["body"].as_str().unwrap(), sent.clone());
        let (status, made) = match (method, path) {
            ("POST", ["issues", _, "comments"]) => (201, self.add_comment(number, self.login(), body)),
            ("POST", ["issues"]) => {
                let number = (50..).find(|number| !self.issues.contains_key(number)).unwrap();
                let mut issue = self.new_issue(number, self.login(), body);
                issue["title"] = sent["title"].clone();
                issue["html_url"] = json!(format!("https://github.example/acme/calc/issues/{number}"));
                self.issues.insert(number, issue.clone());
                (201, issue)
            }
            ("POST", ["pulls"]) => {
                let number = (100..).find(|number| !self.issues.contains_key(number)).unwrap();
                let pull =
                    self.add_pull(number, self.login(), body, self.head(sent["head"].as_str().unwrap()));
                self.issues.get_mut(&number).unwrap()["title"] = sent["title"].clone();
                self.issues.get_mut(&number).unwrap()["draft"] = json!(sent["draft"] == true);
                (post["number"], post["head"]) = (json!(number), pull["head"].clone());
                (201, self.pull(number))
            }
            ("PATCH", ["pulls", _]) => {
                let pull = self.issues.get_mut(&number).unwrap();
                for field in ["title", "body"].into_iter().filter(|field| !sent[field].is_null()) {
                    pull[field] = sent[field].clone();
                }
                (200, self.touch(number))
            }
            ("POST", ["pulls", _, "reviews"]) => {
                assert_eq!(sent["event"], "COMMENT");
                let mut review = self.new_post(self.login(), body);
                (review["state"], review["submitted_at"]) = (json!("COMMENTED"), json!(self.now()));
                review["html_url"] = json!(format!("https://github.example/acme/calc/pull/{number}#review"));
                self.reviews.push((number, review.clone()));
                (200, review)
            }
            _ => return refusal(404),
        };
        post["html_url"] = made["html_url"].clone();
        self.posts.push((path.join("/"), post));
        match mishap {
            Some(Mishap::BadGateway) => refusal(502),
            _ => Reply { hangs: mishap.is_some(), ..reply(status, made) },
        }
    }

    fn mutate(&mut self, sent: &Value) -> Reply {
        let draft = sent["query"].as_str().unwrap().contains("convertPullRequestToDraft(");
        assert!(draft || sent["query"].as_str().unwrap().contains("markPullRequestReadyForReview("));
        let pull = self.issues.values_mut().find(|pull| pull["node_id"] == sent["variables"]["id"]).unwrap();
        pull["draft"] = json!(draft);
        reply(200, json!({"data": {}}))
    }

    fn redirect(&self, file: &str) -> Reply {
        if !self.files.contains_key(file) {
            return refusal(404);
        }
        Reply { headers: vec![("location", format!("{}/{file}", self.storage))], ..reply(302, Value::Null) }
    }
}

fn page(mut items: Vec<Value>, query: &Parameters, size: usize) -> Reply {
    if let Some(since) = query.get("since") {
        items.retain(|item| item["updated_at"].as_str() >= Some(since));
    }
    if let Some(state) = query.get("state").filter(|state| *state != "all") {
        items.retain(|item| item["state"] == *state);
    }
    if query.get("sort").is_some_and(|sort| sort == "updated") {
        items.sort_by_key(|item| item["updated_at"].to_string());
        items.reverse();
    }
    let page: usize = query.get("page").map_or(1, |page| page.parse().unwrap());
    let next = (items.len() > page * size).then(|| ("link", format!("<?page={}>; rel=\"next\"", page + 1)));
    Reply {
        headers: next.into_iter().collect(),
        ..reply(200, items.into_iter().skip((page - 1) * size).take(size).collect())
    }
}
