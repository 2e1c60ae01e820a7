//! Answers a task's questions about the sources: where it can write, who would read it, and what CI or a thread says.

use std::sync::Arc;

use anyhow::Result;
use bus::Bus;
use protocol::outreach::{Ci, Outlets, Post, ReadCi, ReadThread, Readers, Thread};
use protocol::text::clip;
use protocol::{Audience, Failure, Heard, Source, Trust, Verdict};
use store::Store;

use crate::Sources;
use crate::github::GitHub;
use crate::repos::Repos;

const LONGEST_POST: usize = 4000;

#[derive(Clone)]
pub struct Desk {
    pub store: Store,
    pub sources: Sources,
    pub repos: Arc<Repos>,
}

impl Desk {
    /// Subscribes now. The future answers until it is dropped.
    pub async fn serve(self, bus: &Bus) -> Result<impl Future<Output = ()> + use<>> {
        let outlets = bus.serve(self.clone(), Self::outlets).await?;
        let readers = bus.serve(self.clone(), Self::readers).await?;
        let ci = bus.serve(self.clone(), Self::ci).await?;
        let thread = bus.serve(self, Self::thread).await?;
        Ok(async {
            tokio::join!(outlets, readers, ci, thread);
        })
    }

    async fn outlets(self, Outlets { repo }: Outlets) -> Result<Vec<Source>, Failure> {
        let open = |source: &Source| {
            self.sources.get(source).is_some_and(|connector| connector.starts_threads())
                && (*source != Source::Github || self.repos.host(&repo).is_some())
        };
        Ok([Source::Mail, Source::Feishu, Source::Github].into_iter().filter(open).collect())
    }

    async fn readers(self, Readers(contact): Readers) -> Result<Vec<Audience>, Failure> {
        let missing = || Failure::Refused(format!("{} is not in the configuration", contact.source));
        let (connector, mut readers) = (self.sources.get(&contact.source).ok_or_else(missing)?, Vec::new());
        for to in &contact.to {
            readers.push(connector.readers(to).await?);
        }
        Ok(readers)
    }

    async fn ci(self, ReadCi { repo, of }: ReadCi) -> Result<Ci, Failure> {
        self.host(&repo)?.read_ci(&repo, &of).await
    }

    async fn thread(self, ReadThread { task, source, thread }: ReadThread) -> Result<Thread, Failure> {
        let mut messages = if source == Source::Github {
            let (repo, number) = thread.rsplit_once('#').unwrap_or((&thread, ""));
            self.host(repo)?.read_thread(repo, number).await?
        } else {
            // The task follows the thread, so the store has all that was said there.
            let events = async { self.store.read().await?.events_of(&task).await };
            let here = |Heard { event, fate, .. }: &Heard| {
                (event.address().source, &event.thread) == (source, &thread)
                    && event.signal.is_none()
                    && fate.verdict != Some(Verdict::Duplicate)
            };
            events.await.map_err(Failure::unavailable)?.into_iter().filter(here).map(post).collect()
        };
        messages.drain(..messages.len().saturating_sub(Thread::MOST_MESSAGES));
        for post in &mut messages {
            post.text = protocol::secrets::mask(&clip(&post.text, LONGEST_POST)).into_owned();
        }
        Ok(Thread { messages })
    }

    fn host(&self, repo: &str) -> Result<&GitHub, Failure> {
        self.repos
            .host(repo)
            .ok_or_else(|| Failure::Refused(format!("{repo} is not on the configured GitHub")))
    }
}

fn post(Heard { event, .. }: Heard) -> Post {
    let member = event.trust == Trust::Member;
    Post {
        author: event.author,
        text: event.text,
        at: event.at,
        bot: event.bot,
        member,
        audience: event.audience,
    }
}
