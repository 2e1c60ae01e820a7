//! Reading history, to fill gaps and to catch a connection that delivers nothing.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroU32;
use std::sync::atomic::Ordering;
use std::time::Duration;

use governor::{Quota, RateLimiter};
use protocol::Time;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::api::Error;
use super::message::Said;
use super::watched::{Chat, Mark, Watched};
use super::{EVENTS, Feishu, list_at, text_at};

const HISTORY: &str = "history";
const DAY: Duration = Duration::from_secs(86_400);
/// A topic costs a call of its own, so one that has been quiet this long is no longer read.
const WEEK: Duration = Duration::from_secs(7 * 86_400);
/// A message can be listed a little after a later one.
const OVERLAP: Duration = Duration::from_secs(60);
/// How long a push may trail history before it counts as lost.
const PUSH_DEADLINE: Duration = Duration::from_secs(3);
/// The bot left the chat, or the chat was dissolved.
const GONE: [i64; 2] = [230002, 232009];

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    /// Messages are expected to be missing.
    AfterGap,
    Routine,
}

impl Feishu {
    pub(super) async fn keep_comparing(&self) {
        // A connection that flaps must not spend the month's quota.
        const BURST: NonZeroU32 = NonZeroU32::new(5).expect("not zero");
        let gaps = RateLimiter::direct(Quota::per_hour(NonZeroU32::MIN).allow_burst(BURST));
        if let Err(error) = self.change_watched(|_| {}).await {
            tracing::warn!("cannot record where Feishu's history begins: {error:#}");
        }
        let (mut pass, mut failures, mut wait) = (Pass::AfterGap, 0u32, self.compare_every);
        loop {
            if timeout(wait, self.gap.notified()).await.is_ok() {
                pass = Pass::AfterGap;
                if gaps.check().is_err() {
                    wait = self.compare_every.min(Duration::from_secs(600));
                    sleep(wait).await;
                }
            }
            let (pushes, listening) = (self.pushes.load(Ordering::Relaxed), self.is_listening());
            let mut missed = false;
            let result = self.compare(pass, &mut missed).await;
            if missed && listening && pass == Pass::Routine {
                self.suspect_deafness(pushes).await;
            }
            self.report(&result, failures > 0);
            failures = if result.is_ok() { 0 } else { failures.saturating_add(1) };
            (pass, wait) = match result {
                Ok(()) | Err(Error::Refused { .. }) => (Pass::Routine, self.compare_every),
                Err(_) => (pass, Duration::from_secs(1 << failures.min(12)).min(self.compare_every)),
            };
        }
    }

    fn is_listening(&self) -> bool {
        self.keys.is_some() || self.connected.load(Ordering::Relaxed)
    }

    async fn suspect_deafness(&self, pushes_before: u64) {
        sleep(PUSH_DEADLINE).await;
        if self.pushes.load(Ordering::Relaxed) == pushes_before {
            self.inlet.fails(
                EVENTS,
                "history holds messages that Feishu never pushed; check the app's event subscription",
            );
            self.deaf.notify_waiters();
        }
    }

    /// That history can be read says nothing about pushes, so alone it never makes health green.
    fn report(&self, result: &Result<(), Error>, was_failing: bool) {
        match result {
            Err(why) => self.inlet.fails(HISTORY, why),
            Ok(()) if was_failing => {
                if self.keys.is_some() && self.pushes.load(Ordering::Relaxed) == 0 {
                    self.inlet.fails(EVENTS, "no message has come by webhook yet");
                }
                self.inlet.works(HISTORY, Duration::MAX);
            }
            Ok(()) => {}
        }
    }

    /// A chat that cannot be read holds up no other. `missed` is set if a person's message was new.
    async fn compare(&self, pass: Pass, missed: &mut bool) -> Result<(), Error> {
        let began = Time::now();
        self.identify().await?;
        let groups = self.pages("open-apis/im/v1/chats", &[("page_size", "100")], |_| false).await;
        let listed = groups.iter().flatten().map(|group| text_at(group, "/chat_id"));
        let ids: Vec<&str> = listed.chain(self.people.team_chats.iter().map(String::as_str)).collect();
        let add = |watched: &mut Watched| {
            for id in &ids {
                watched.chat(id);
            }
        };
        let watched = self.change_watched(add).await?;
        let all_known = groups.is_ok();
        let mut result = groups.map(drop);
        for (id, chat) in &watched.chats {
            if chat.direct && pass == Pass::Routine && watched.compared.since(chat.mark.active) > DAY {
                continue;
            }
            match self.compare_chat(id, chat, &watched, pass, missed).await {
                Ok(()) => {}
                Err(Error::Refused { code, .. }) if GONE.contains(&code) && !self.people.is_team(id) => {
                    self.change_watched(|watched| drop(watched.chats.remove(id))).await?;
                }
                Err(Error::Refused { code, why }) => {
                    result = result.and(Err(Error::Refused { code, why: format!("{id}: {why}") }));
                }
                Err(error @ Error::Unclear(_)) => result = Err(error),
                Err(error) => return Err(error),
            }
        }
        if pass == Pass::AfterGap {
            self.catch_up_with_started().await?;
        }
        if all_known {
            self.change_watched(|watched| watched.compared = began).await?;
        }
        result
    }

    async fn compare_chat(
        &self,
        id: &str,
        chat: &Chat,
        watched: &Watched,
        pass: Pass,
        missed: &mut bool,
    ) -> Result<(), Error> {
        let floor = |mark: &Mark| (mark.cursor - OVERLAP).max(watched.since);
        let advanced = |mark: &Mark, listed: &[Said]| {
            let newest = listed.iter().map(|said| said.at).max().unwrap_or(Time(0));
            Mark { cursor: mark.cursor.max(newest), active: mark.active.max(newest) }
        };
        let mut listed = self.history("chat", id, floor(&chat.mark)).await?;
        let chat_mark = advanced(&chat.mark, &listed);

        // A chat lists only the roots of its topics. Old roots on the page show topics opened in the gap.
        let shown: HashSet<String> =
            listed.iter().map(|said| said.topic.clone()).filter(|id| !id.is_empty()).collect();
        let recent = if pass == Pass::Routine { DAY } else { WEEK };
        let mut topics: BTreeMap<String, Mark> = chat.topics.clone();
        topics.retain(|_, mark| watched.compared.since(mark.active) < recent);
        for topic in shown.iter().filter(|topic| !chat.topics.contains_key(*topic)) {
            topics.insert(topic.clone(), Mark { active: Time(0), ..chat.mark });
        }
        self.keep_unread(&mut listed, floor(&chat.mark)).await?;
        for (topic, mark) in &mut topics {
            let mut replies = match self.history("thread", topic, floor(mark)).await {
                // The chat itself could be read, so the fault is this topic's alone.
                Err(Error::Refused { why, .. }) => {
                    tracing::warn!(topic, "its history is skipped: {why}");
                    continue;
                }
                replies => replies?,
            };
            let from = floor(mark);
            *mark = advanced(mark, &replies);
            self.keep_unread(&mut replies, from).await?;
            listed.append(&mut replies);
        }

        listed.sort_by_key(|said| said.at);
        for said in &listed {
            if said.recalled {
                self.recall(&said.id, id).await.map_err(anyhow::Error::from)?;
            } else {
                *missed |= self.hear(said, chat.direct).await.map_err(anyhow::Error::from)? && !said.bot;
            }
        }
        let record = |now: &mut Watched| {
            let chat = now.chat(id);
            chat.mark.merge(chat_mark);
            for (topic, mark) in &topics {
                chat.topics.entry(topic.clone()).or_insert(*mark).merge(*mark);
            }
            chat.topics
                .retain(|topic, mark| shown.contains(topic) || watched.compared.since(mark.active) < WEEK);
        };
        self.change_watched(record).await?;
        Ok(())
    }

    /// Leaves what may be new, and recalls of any age that Tomte has yet to act on.
    async fn keep_unread(&self, listed: &mut Vec<Said>, floor: Time) -> Result<(), Error> {
        for said in std::mem::take(listed) {
            let keep = if said.recalled {
                self.inlet.event(&said.id).await?.is_some()
            } else {
                said.at >= floor && said.kind != "system" && !said.id.is_empty()
            };
            listed.extend(keep.then_some(said));
        }
        Ok(())
    }

    /// A chat's or a thread's messages from `floor` on, and the older ones that share the last page.
    /// It reads newest first, because a thread has no filter by time.
    pub(super) async fn history(&self, kind: &str, id: &str, floor: Time) -> Result<Vec<Said>, Error> {
        let query = [
            ("container_id_type", kind),
            ("container_id", id),
            ("sort_type", "ByCreateTimeDesc"),
            ("page_size", "50"),
        ];
        let items =
            self.pages("open-apis/im/v1/messages", &query, |item| Said::listed(item).at < floor).await?;
        Ok(items.iter().rev().map(Said::listed).collect())
    }

    async fn pages(
        &self,
        path: &str,
        query: &[(&str, &str)],
        far_enough: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>, Error> {
        let (mut items, mut token, mut tokens) = (Vec::new(), String::new(), HashSet::from([String::new()]));
        loop {
            let mut query = query.to_vec();
            query.extend((!token.is_empty()).then_some(("page_token", token.as_str())));
            let answer = self.api.get(path, &[], &query).await?;
            items.extend_from_slice(list_at(&answer, "/data/items"));
            token = text_at(&answer, "/data/page_token").to_owned();
            if answer["data"]["has_more"] != true
                || items.last().is_some_and(&far_enough)
                || !tokens.insert(token.clone())
            {
                return Ok(items);
            }
        }
    }
}
