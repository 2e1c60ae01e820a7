//! Bad spells for any fake that speaks HTTP.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use tokio::sync::oneshot;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spell {
    /// Every request gets 429.
    Limited,
    /// Every request gets 503.
    Down,
    /// A write takes effect, and then gets 502.
    Lossy,
}

#[derive(Clone, Default)]
pub struct Weather(Arc<Mutex<Sky>>);

#[derive(Default)]
struct Sky {
    /// They may overlap, and the latest counts.
    spells: Vec<Spell>,
    spoiled: Vec<Spell>,
    lag: Duration,
    lookouts: Vec<(&'static str, oneshot::Sender<SocketAddr>)>,
}

impl Weather {
    pub fn over(&self, routes: Router) -> Router {
        routes.layer(from_fn_with_state(self.clone(), pass))
    }

    /// A write takes this long to have its effect, and as long again to be answered.
    pub fn set_lag(&self, lag: Duration) {
        self.0.lock().unwrap().lag = lag;
    }

    pub fn begin(&self, spell: Spell) {
        self.0.lock().unwrap().spells.push(spell);
    }

    pub fn end(&self, spell: Spell) {
        let spells = &mut self.0.lock().unwrap().spells;
        spells.remove(spells.iter().position(|&other| other == spell).unwrap());
    }

    /// How many requests have met this spell.
    pub fn spoiled_by(&self, spell: Spell) -> usize {
        self.0.lock().unwrap().spoiled.iter().filter(|&&other| other == spell).count()
    }

    /// Waits for a request whose path ends so, and returns its sender while it is still under way.
    pub async fn caller_of(&self, ending: &'static str) -> SocketAddr {
        let (lookout, seen) = oneshot::channel();
        self.0.lock().unwrap().lookouts.push((ending, lookout));
        seen.await.unwrap()
    }
}

async fn pass(
    State(weather): State<Weather>,
    ConnectInfo(caller): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let writes = request.method() != Method::GET;
    let (spell, lag) = {
        let mut sky = weather.0.lock().unwrap();
        let spell = sky.spells.last().copied().filter(|&spell| writes || spell != Spell::Lossy);
        sky.spoiled.extend(spell);
        sky.lookouts.retain(|(_, lookout)| !lookout.is_closed());
        if let Some(first) =
            sky.lookouts.iter().position(|(ending, _)| request.uri().path().ends_with(ending))
        {
            sky.lookouts.remove(first).1.send(caller).ok();
        }
        (spell, if writes { sky.lag } else { Duration::ZERO })
    };
    match spell {
        Some(Spell::Limited) => {
            let wait = [("retry-after", "2"), ("x-ogw-ratelimit-reset", "2")];
            return (StatusCode::TOO_MANY_REQUESTS, wait).into_response();
        }
        Some(Spell::Down) => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
        None if lag.is_zero() => return next.run(request).await,
        _ => {}
    }
    let (head, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    // A write that has arrived takes effect even if its sender dies.
    let effect = tokio::spawn(async move {
        tokio::time::sleep(lag).await;
        next.run(Request::from_parts(head, Body::from(body))).await
    });
    let response = effect.await.unwrap();
    tokio::time::sleep(lag).await;
    if spell.is_some() { StatusCode::BAD_GATEWAY.into_response() } else { response }
}
