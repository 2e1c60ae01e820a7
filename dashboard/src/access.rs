//! Who is asking: a token's holder, or a browser that one has signed in.

use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, COOKIE, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use protocol::{Secret, Time};
use ring::hmac;

use crate::problem::Problem;

pub const SESSION_LASTS: Duration = Duration::from_secs(14 * 86_400);

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Right {
    Read,
    Operate,
}

#[derive(Clone, Copy)]
pub struct Caller {
    pub right: Right,
    pub browser: bool,
}

#[derive(Clone)]
pub struct Access {
    token: Secret,
    read_token: Secret,
    /// Names that a browser may use, besides addresses and `localhost`.
    hosts: Vec<String>,
    /// Cookies know no ports, so each Tomte on a host has its own.
    cookie: String,
}

/// It follows from the operator's token, and changes with it.
pub fn read_token(token: &Secret) -> Secret {
    Secret::new(&sign(token, "read only"))
}

fn sign(token: &Secret, text: &str) -> String {
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, token.expose().as_bytes()), text.as_bytes()))
}

impl Access {
    pub fn new(token: Secret, hosts: Vec<String>) -> Self {
        Self {
            read_token: read_token(&token),
            cookie: format!("tomte_{}", &sign(&token, "cookie")[..8]),
            token,
            hosts,
        }
    }

    pub fn right_of(&self, offered: &str) -> Option<Right> {
        let tokens = [(&self.token, Right::Operate), (&self.read_token, Right::Read)];
        tokens.into_iter().find(|(token, _)| token.matches(offered.trim())).map(|(_, right)| right)
    }

    /// The value of `Set-Cookie`. With no right, it signs out.
    pub fn session(&self, right: Option<Right>, headers: &HeaderMap, now: Time) -> String {
        let value = right.map(|right| self.sealed(right, now + SESSION_LASTS));
        let lasts = if value.is_some() { SESSION_LASTS.as_secs() } else { 0 };
        let secure = if header(headers, "x-forwarded-proto") == Some("https") { "; Secure" } else { "" };
        format!(
            "{}={}; Path=/; Max-Age={lasts}; HttpOnly; SameSite=Lax{secure}",
            self.cookie,
            value.unwrap_or_default()
        )
    }

    fn sealed(&self, right: Right, until: Time) -> String {
        format!("{}.{}", until.0, sign(&self.token, &format!("session {right} {}", until.0)))
    }

    fn signed_in(&self, headers: &HeaderMap, now: Time) -> Option<Right> {
        let offered = cookie(headers, &self.cookie)?;
        let until = Time(offered.split('.').next()?.parse().ok()?);
        let is_it = |right: &Right| protocol::digest(self.sealed(*right, until)) == protocol::digest(offered);
        [Right::Operate, Right::Read].into_iter().find(is_it).filter(|_| now < until)
    }

    /// A page of another site can make a browser send requests here, or point its own name at this address.
    pub fn check_browser(&self, headers: &HeaderMap, changes: bool) -> Result<(), Problem> {
        let host = header(headers, HOST.as_str()).unwrap_or_default();
        if !self.is_ours(host) {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "this host name is not Tomte's; add it to `hosts` in tomte.toml",
            ));
        }
        let own_page = match header(headers, "sec-fetch-site") {
            Some(site) => site == "same-origin",
            None => origin(headers) == Some(host),
        };
        if changes && !own_page { Err(cross_site()) } else { Ok(()) }
    }

    fn is_ours(&self, host: &str) -> bool {
        host.parse::<Authority>().is_ok_and(|host| {
            let name = host.host().trim_matches(['[', ']']);
            name.parse::<std::net::IpAddr>().is_ok()
                || self
                    .hosts
                    .iter()
                    .map(String::as_str)
                    .chain(["localhost"])
                    .any(|ours| ours.eq_ignore_ascii_case(name))
        })
    }

    fn caller(&self, request: &Request) -> Result<Option<Caller>, Problem> {
        let (headers, changes) = (request.headers(), !request.method().is_safe());
        let bearer = header(headers, AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        let caller = match bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, offered)) => self.right_of(offered).map(|right| Caller { right, browser: false }),
            None => self.signed_in(headers, Time::now()).map(|right| Caller { right, browser: true }),
        };
        match caller {
            Some(Caller { browser, .. }) if browser || headers.contains_key(ORIGIN) => {
                self.check_browser(headers, changes)?
            }
            _ => {}
        }
        if changes && caller.is_some_and(|caller| caller.right == Right::Read) {
            return Err(Problem::new(StatusCode::FORBIDDEN, "this token may only read"));
        }
        Ok(caller)
    }
}

pub async fn require_token(
    State(access): State<std::sync::Arc<Access>>,
    mut request: Request,
    next: Next,
) -> Response {
    let refusal = match access.caller(&request) {
        Ok(Some(caller)) => {
            request.extensions_mut().insert(caller);
            return next.run(request).await;
        }
        Err(problem) => return problem.into_response(),
        Ok(None) if crate::pages::is_wanted(request.headers()) => {
            crate::pages::sign_in::form(request.headers(), false)
        }
        Ok(None) => {
            "send `Authorization: Bearer` with TOMTE_TOKEN, or else with the file `token` in data_dir"
                .into_response()
        }
    };
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
}

fn cross_site() -> Problem {
    Problem::new(StatusCode::FORBIDDEN, "another site's page may not act here")
}

fn origin(headers: &HeaderMap) -> Option<&str> {
    Some(header(headers, ORIGIN.as_str())?.split_once("://")?.1)
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines = headers.get_all(COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(';')).find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_keeps_its_right_and_ends_with_its_time_or_its_token() {
        let access = Access::new(Secret::new("first token"), Vec::new());
        let set = access.session(Some(Right::Read), &HeaderMap::new(), Time(0));
        let headers = HeaderMap::from_iter([(COOKIE, set.split(';').next().unwrap().parse().unwrap())]);
        assert_eq!(access.signed_in(&headers, Time(1)), Some(Right::Read));
        assert_eq!(access.signed_in(&headers, Time(0) + SESSION_LASTS), None);
        assert_eq!(
            Access { token: Secret::new("second token"), ..access }.signed_in(&headers, Time(1)),
            None
        );
    }
}
