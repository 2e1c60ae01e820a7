//! Requests of any size and duration between roles.
//!
//! A reply comes in numbered parts. While it works, the server pings the caller: a caller that
//! hears nothing gives up, and a server whose caller is gone stops. A request too large for one
//! message only names an inbox, from which the server fetches it in the same way.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_nats::{HeaderMap, Message, RequestErrorKind, StatusCode, Subject, Subscriber};
use bytes::Bytes;
use futures::{Stream, StreamExt};
use protocol::{Failure, Request};
use tokio::task::JoinSet;

use crate::Bus;
use crate::lines::Line;

const LARGEST_PART: usize = 256 << 10;
const ROOM_FOR_HEADERS: usize = 256;
const PING_EVERY: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(10);
/// Shorter, since another runner may be able to take over.
const RUNNERS_SILENCE: Duration = Duration::from_secs(7);
const PARTS_LEFT: &str = "Tomte-Parts-Left";
const FETCH_FROM: &str = "Tomte-Fetch-From";

impl Bus {
    pub async fn call<R: Request>(&self, request: &R) -> Result<R::Reply, Failure> {
        let subject = self.subject::<R>();
        let call = async {
            let (line, body) = (self.asking::<R>(), serde_json::to_vec(request)?.into());
            // On the heap, since a proof nests many calls, and their futures would fill the stack.
            let reply = Box::pin(self.exchange(&line, &subject, body)).await?;
            anyhow::Ok(serde_json::from_slice(&reply)?)
        };
        call.await.map_err(|error| Failure::Unavailable(format!("{subject}: {error:#}")))?
    }

    /// For a small request that every server answers, each in one message. The stream does not end.
    pub async fn call_all<R: Request>(
        &self,
        request: &R,
    ) -> Result<impl Stream<Item = R::Reply> + Send + Unpin + use<R>> {
        let body = serde_json::to_vec(request)?.into();
        let replies = self.send(&self.asking::<R>(), &self.subject::<R>(), HeaderMap::new(), body).await?;
        Ok(replies.filter_map(|message| {
            let reply = serde_json::from_slice::<Result<R::Reply, Failure>>(&message.payload);
            std::future::ready(reply.ok().and_then(Result::ok))
        }))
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
        // In a group, the connection that a runner had before it slept would get half of its requests.
        let requests = match R::ROLE {
            "runner" | "pool" => self.client.subscribe(self.subject::<R>()).await?,
            _ => self.share(self.subject::<R>()).await?,
        };
        Ok(self.clone().answer_all(requests, move |_, request: R| handler(state, request)))
    }

    /// As [`Bus::serve`], and for remote runners too. The handler learns the name of one that asks.
    pub async fn serve_runners<S, R, A>(
        &self,
        state: S,
        handler: fn(S, Option<String>, R) -> A,
    ) -> Result<impl Future<Output = ()> + Send + use<S, R, A>>
    where
        S: Clone + Send + 'static,
        R: Request,
        A: Future<Output = Result<R::Reply, Failure>> + Send + 'static,
    {
        let team = self.share(self.subject::<R>()).await?;
        let requests = futures::stream::select(team, self.share(self.subject_under::<R>("from.*")).await?);
        Ok(self.clone().answer_all(requests, move |runner, request: R| handler(state, runner, request)))
    }

    async fn share(&self, subject: String) -> Result<Subscriber> {
        Ok(self.client.queue_subscribe(subject, "tomte".to_owned()).await?)
    }

    async fn answer_all<M, H, R, A>(self, mut requests: M, handler: H)
    where
        M: Stream<Item = Message> + Unpin,
        H: FnOnce(Option<String>, R) -> A + Clone + Send + 'static,
        R: Request,
        A: Future<Output = Result<R::Reply, Failure>> + Send + 'static,
    {
        let mut answering = JoinSet::new();
        while let Some(message) = requests.next().await {
            while answering.try_join_next().is_some() {}
            let (bus, handler) = (self.clone(), handler.clone());
            answering.spawn(async move {
                if let Err(error) = bus.answer(message, handler).await {
                    tracing::debug!(request = R::NAME, "no reply was sent: {error:#}");
                }
            });
        }
    }

    async fn exchange(&self, line: &Line, subject: &str, body: Bytes) -> Result<Vec<u8>> {
        if body.len() <= self.part() {
            return self.collect(line, subject, HeaderMap::new(), body).await;
        }
        let inbox = line.inbox();
        let mut fetches = self.client.subscribe(inbox.clone()).await?;
        let hand_over = async {
            let fetcher =
                fetches.next().await.and_then(|fetch| fetch.reply).context("nobody fetched the request")?;
            line.check(&fetcher)?;
            self.send_parts(fetcher, body).await?;
            std::future::pending::<Result<Vec<u8>>>().await
        };
        tokio::select! {
            reply = self.collect(line, subject, header(FETCH_FROM, &inbox), Bytes::new()) => reply,
            failed = hand_over => failed,
        }
    }

    async fn send(&self, line: &Line, subject: &str, headers: HeaderMap, body: Bytes) -> Result<Subscriber> {
        let inbox = line.inbox();
        let replies = self.client.subscribe(inbox.clone()).await?;
        self.client.publish_with_reply_and_headers(subject.to_owned(), inbox, headers, body).await?;
        Ok(replies)
    }

    async fn collect(&self, line: &Line, subject: &str, headers: HeaderMap, body: Bytes) -> Result<Vec<u8>> {
        let silence = if line.runner.is_some() { RUNNERS_SILENCE } else { SILENCE };
        // Sending waits too, once the client has been cut off for long enough.
        let sent = tokio::time::timeout(silence, self.send(line, subject, headers, body)).await;
        let (mut replies, mut reply, mut expected) = (sent.context("NATS takes nothing")??, Vec::new(), None);
        loop {
            let message =
                tokio::time::timeout(silence, replies.next()).await.ok().flatten().context("no answer")?;
            if message.status == Some(StatusCode::NO_RESPONDERS) {
                bail!("nobody serves this");
            }
            let Some(left) = value(&message, PARTS_LEFT) else { continue };
            let left: usize = left.parse()?;
            ensure!(expected.is_none_or(|expected| expected == left), "a part of the answer was lost");
            reply.extend_from_slice(&message.payload);
            ensure!(reply.len() <= line.largest, "it is larger than {} MiB", line.largest >> 20);
            expected = left.checked_sub(1);
            if expected.is_none() {
                return Ok(reply);
            }
        }
    }

    async fn answer<R, A>(&self, message: Message, handler: impl FnOnce(Option<String>, R) -> A) -> Result<()>
    where
        R: Request,
        A: Future<Output = Result<R::Reply, Failure>>,
    {
        let line = &Line::answering(&message.subject);
        let caller = message.reply.clone().context("the request has no inbox")?;
        line.check(&caller)?;
        let work = async {
            let request = match value(&message, FETCH_FROM) {
                Some(inbox) => {
                    line.check(inbox)?;
                    self.collect(line, inbox, HeaderMap::new(), Bytes::new()).await?.into()
                }
                None => message.payload.clone(),
            };
            let request = serde_json::from_slice::<R>(&request);
            let reply = match request {
                Ok(request) => handler(line.runner.clone(), request).await,
                Err(_) => {
                    Err(Failure::unavailable(format!("cannot read {}; do the versions differ?", R::NAME)))
                }
            };
            anyhow::Ok(serde_json::to_vec(&reply)?)
        };
        let reply = tokio::select! {
            reply = work => reply?,
            () = self.ping_until_gone(line, caller.clone()) => bail!("the caller is gone"),
        };
        self.send_parts(caller, reply.into()).await
    }

    async fn ping_until_gone(&self, line: &Line, caller: Subject) {
        tokio::time::sleep(PING_EVERY).await;
        loop {
            let pause = tokio::time::sleep(PING_EVERY);
            let ping = async_nats::Request::new().inbox(line.inbox()).timeout(Some(PING_EVERY));
            let pinged = self.client.send_request(caller.clone(), ping).await;
            if pinged.is_err_and(|error| error.kind() == RequestErrorKind::NoResponders) {
                return;
            }
            pause.await;
        }
    }

    async fn send_parts(&self, to: Subject, mut body: Bytes) -> Result<()> {
        let size = self.part();
        for left in (0..body.len().div_ceil(size)).rev() {
            let part = body.split_to(body.len().min(size));
            self.client.publish_with_headers(to.clone(), header(PARTS_LEFT, &left.to_string()), part).await?;
        }
        Ok(())
    }

    fn part(&self) -> usize {
        self.client.max_payload().saturating_sub(ROOM_FOR_HEADERS).clamp(ROOM_FOR_HEADERS, LARGEST_PART)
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
