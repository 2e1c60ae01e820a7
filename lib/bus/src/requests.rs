//! Requests of any size and duration between roles.
//!
//! A reply comes in numbered parts. While it works, the server pings the caller: a caller that
//! hears nothing gives up, and a server whose caller is gone stops. A request too large for one
//! message only names an inbox, from which the server fetches it in the same way.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_nats::{HeaderMap, Message, RequestErrorKind, StatusCode, Subject};
use bytes::Bytes;
use futures::StreamExt;
use protocol::{Failure, Request};
use tokio::task::JoinSet;

use crate::Bus;

/// Half of the smallest `max_payload` that servers have by default.
const PART: usize = 512 << 10;
const PING_EVERY: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(10);
const PARTS_LEFT: &str = "Tomte-Parts-Left";
const FETCH_FROM: &str = "Tomte-Fetch-From";

impl Bus {
    pub async fn call<R: Request>(&self, request: &R) -> Result<R::Reply, Failure> {
        let call = async {
            let reply = self.exchange(R::SUBJECT, serde_json::to_vec(request)?.into()).await?;
            anyhow::Ok(serde_json::from_slice(&reply)?)
        };
        call.await.map_err(|error| Failure::Unavailable(format!("{}: {error:#}", R::SUBJECT)))?
    }

    /// Subscribes now. The future that it returns answers requests, many at once, until dropped.
    pub async fn serve<S, R, A>(
        &self,
        state: S,
        handler: fn(S, R) -> A,
    ) -> Result<impl Future<Output = ()> + Send + use<S, R, A>>
    where
        S: Clone + Send + 'static,
        R: Request,
        A: Future<Output = Result<R::Reply, Failure>> + Send + 'static,
    {
        let mut requests = self.client.queue_subscribe(R::SUBJECT, "tomte".to_owned()).await?;
        let bus = self.clone();
        Ok(async move {
            let mut answering = JoinSet::new();
            while let Some(message) = requests.next().await {
                while answering.try_join_next().is_some() {}
                let (bus, state) = (bus.clone(), state.clone());
                answering.spawn(async move {
                    if let Err(error) = bus.answer(message, move |request| handler(state, request)).await {
                        tracing::debug!(subject = R::SUBJECT, "no reply was sent: {error:#}");
                    }
                });
            }
        })
    }

    async fn exchange(&self, subject: &str, body: Bytes) -> Result<Vec<u8>> {
        if body.len() <= PART {
            return self.collect(subject, HeaderMap::new(), body).await;
        }
        let inbox = self.client.new_inbox();
        let mut fetches = self.client.subscribe(inbox.clone()).await?;
        let hand_over = async {
            let fetcher =
                fetches.next().await.and_then(|fetch| fetch.reply).context("nobody fetched the request")?;
            self.send_parts(fetcher, body).await
        };
        let reply = self.collect(subject, header(FETCH_FROM, &inbox), Bytes::new());
        Ok(tokio::try_join!(reply, hand_over)?.0)
    }

    async fn collect(&self, subject: &str, headers: HeaderMap, body: Bytes) -> Result<Vec<u8>> {
        let inbox = self.client.new_inbox();
        let mut replies = self.client.subscribe(inbox.clone()).await?;
        self.client.publish_with_reply_and_headers(subject.to_owned(), inbox, headers, body).await?;
        let (mut reply, mut expected) = (Vec::new(), None);
        loop {
            let message =
                tokio::time::timeout(SILENCE, replies.next()).await.ok().flatten().context("no answer")?;
            if message.status == Some(StatusCode::NO_RESPONDERS) {
                bail!("nobody serves this");
            }
            let Some(left) = value(&message, PARTS_LEFT) else { continue };
            let left: usize = left.parse()?;
            ensure!(expected.is_none_or(|expected| expected == left), "a part of the answer was lost");
            reply.extend_from_slice(&message.payload);
            expected = left.checked_sub(1);
            if expected.is_none() {
                return Ok(reply);
            }
        }
    }

    async fn answer<R, A>(&self, message: Message, handler: impl FnOnce(R) -> A) -> Result<()>
    where
        R: Request,
        A: Future<Output = Result<R::Reply, Failure>>,
    {
        let caller = message.reply.clone().context("the request has no inbox")?;
        let request = match value(&message, FETCH_FROM) {
            Some(inbox) => {
                serde_json::from_slice(&self.collect(inbox, HeaderMap::new(), Bytes::new()).await?)?
            }
            None => serde_json::from_slice(&message.payload)?,
        };
        let reply = tokio::select! {
            reply = handler(request) => serde_json::to_vec(&reply)?,
            () = self.ping_until_gone(caller.clone()) => bail!("the caller is gone"),
        };
        self.send_parts(caller, reply.into()).await
    }

    async fn ping_until_gone(&self, caller: Subject) {
        loop {
            tokio::time::sleep(PING_EVERY).await;
            let ping = async_nats::Request::new().timeout(Some(PING_EVERY));
            let pinged = self.client.send_request(caller.clone(), ping).await;
            if pinged.is_err_and(|error| error.kind() == RequestErrorKind::NoResponders) {
                return;
            }
        }
    }

    async fn send_parts(&self, to: Subject, mut body: Bytes) -> Result<()> {
        for left in (0..body.len().div_ceil(PART)).rev() {
            let part = body.split_to(body.len().min(PART));
            self.client.publish_with_headers(to.clone(), header(PARTS_LEFT, &left.to_string()), part).await?;
        }
        Ok(())
    }
}

fn header(name: &str, value: &str) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(name, value);
    headers
}

fn value<'a>(message: &'a Message, name: &str) -> Option<&'a str> {
    Some(message.headers.as_ref()?.get(name)?.as_str())
}
