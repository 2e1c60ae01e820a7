//! Signing a browser in, with a one-time link or a token.

use std::time::Duration;

use axum::Form;
use axum::extract::{Query, State};
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use protocol::Time;
use serde::Deserialize;
use store::Store;

use super::frame::Viewer;
use crate::App;
use crate::access::Right;
use crate::problem::Problem;

const LINK_LASTS: Duration = Duration::from_secs(15 * 60);

/// The path of a link that signs in one browser, once.
pub async fn new_link(store: &Store) -> anyhow::Result<String> {
    let (mut tx, code, now) = (store.begin().await?, protocol::random_hex(16), Time::now());
    tx.insert_sign_in(&protocol::digest(&code), now + LINK_LASTS, now).await?;
    tx.commit().await?;
    Ok(format!("/sign-in?code={code}"))
}

#[derive(Deserialize)]
pub struct Offered {
    #[serde(default)]
    code: String,
}

pub async fn by_link(
    State(app): State<App>,
    Query(Offered { code }): Query<Offered>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    app.access.check_browser(&headers, false)?;
    let mut tx = app.store.begin().await?;
    let good = tx.use_sign_in(&protocol::digest(code), Time::now()).await?;
    tx.commit().await?;
    Ok(admit(&app, &headers, good.then_some(Right::Operate)))
}

pub async fn by_token(
    State(app): State<App>,
    headers: HeaderMap,
    Form(Offered { code }): Form<Offered>,
) -> Result<Response, Problem> {
    app.access.check_browser(&headers, true)?;
    Ok(admit(&app, &headers, app.access.right_of(&code)))
}

pub async fn out(State(app): State<App>, headers: HeaderMap) -> Result<Response, Problem> {
    app.access.check_browser(&headers, true)?;
    Ok(home(&app, &headers, None))
}

fn admit(app: &App, headers: &HeaderMap, right: Option<Right>) -> Response {
    if right.is_some() {
        home(app, headers, right)
    } else {
        (StatusCode::UNAUTHORIZED, form(headers, true)).into_response()
    }
}

fn home(app: &App, headers: &HeaderMap, right: Option<Right>) -> Response {
    ([(SET_COOKIE, app.access.session(right, headers, Time::now()))], Redirect::to("/")).into_response()
}

pub fn form(headers: &HeaderMap, refused: bool) -> Response {
    let viewer = Viewer::of(headers);
    let content = html! {
        @if refused {
            p.banner.bad role="alert" { (viewer.say("That link is used or expired, or that token is wrong.", "链接已使用或已过期，或者令牌不正确。")) }
        }
        p { (viewer.say("For a link, run ", "要获取登录链接，请运行 ")) code { "tomte dashboard" } (viewer.say(".", "。")) }
        form.stack.tight method="post" action="/sign-in" {
            label { (viewer.say("Or give a token", "或输入令牌")) input type="password" name="code" required autofocus autocomplete="current-password"; }
            button.primary { (viewer.say("Sign in", "登录")) }
        }
    };
    viewer.alone(viewer.say("Sign in", "登录"), &content).into_response()
}
