//! Merges the observations of one audience and repository into fewer.

use std::time::{Duration, Instant};

use anyhow::Result;
use llm::{Llm, Question, Role, object};
use protocol::memory::{Kind, LONGEST_SHOWN, Memory};
use protocol::text::one_line;
use protocol::{Time, digest, random_hex};
use serde::Deserialize;
use serde_json::json;
use store::memories::Kept;

use super::{LOOK_EVERY, Memories};

/// How long a scope is left alone after a try that came to nothing, so that a poor model runs up no bill.
const REST: Duration = Duration::from_secs(86_400);
/// For a scope that was left alone, when nothing has changed since.
const LOOK_ANYWAY: Duration = Duration::from_secs(600);
const MOST_READ: i64 = 60;
/// A reflection leaves at most one observation for this many.
const SHRINKS_BY: usize = 3;

#[derive(Deserialize)]
struct Answer {
    observations: Vec<Sentence>,
}

#[derive(Deserialize)]
struct Sentence {
    text: String,
    from: Vec<usize>,
}

impl Memories {
    pub(super) async fn keep_reflecting(&self, llm: &Llm) {
        if self.settings.reflect_after == 0 {
            return;
        }
        let mut looked = (0, Instant::now());
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if let Err(error) = self.reflect_where_due(llm, &mut looked).await {
                tracing::debug!("cannot merge observations: {error:#}");
            }
        }
    }

    /// `looked` is the revision and the time of the last look.
    async fn reflect_where_due(&self, llm: &Llm, looked: &mut (i64, Instant)) -> Result<()> {
        let mut db = self.store.read().await?;
        let revision = db.memory_revision().await?;
        if (revision == looked.0 && looked.1.elapsed() < LOOK_ANYWAY) || db.paused().await? {
            return Ok(());
        }
        let scopes = db.crowded_scopes(self.settings.reflect_after.into()).await?;
        drop(db);
        *looked = (revision, Instant::now());
        for scope in scopes {
            let (chore, holder) = (format!("reflecting on {}", digest(format!("{scope:?}"))), random_hex(8));
            if self.claim(&chore, &holder, REST).await? {
                let rest = self.reflect(llm, &scope).await?;
                self.claim(&chore, &holder, rest).await?;
            }
        }
        Ok(())
    }

    /// Says how long to leave the scope alone.
    async fn reflect(&self, llm: &Llm, scope: &(String, String)) -> Result<Duration> {
        let threshold = i64::from(self.settings.reflect_after);
        let mut read = self.store.read().await?.observations(scope, MOST_READ).await?;
        // Another process may just have merged them.
        if read.len() as i64 <= threshold.min(MOST_READ - 1) {
            return Ok(Duration::ZERO);
        }
        read.sort_by_key(|kept| (kept.memory.at, kept.seq));
        let name = format!("{}{}", Memory::REFLECTION, random_hex(6));
        match llm.judge(question(&read), |answer| merged(&name, &read, answer)).await {
            Ok(merged) => self.replace(&name, read, &merged).await.map(|()| Duration::ZERO),
            Err(llm::Error::Outage { not_before, .. }) => Ok(not_before.since(Time::now()).max(LOOK_ANYWAY)),
            Err(_) => Ok(REST),
        }
    }

    /// Does nothing if any of them was edited or forgotten while the model thought.
    async fn replace(&self, name: &str, read: Vec<Kept>, merged: &[Memory]) -> Result<()> {
        let mut tx = self.store.begin().await?;
        let now = tx.memories_at(&read.iter().map(|kept| kept.seq).collect::<Vec<_>>()).await?;
        if !now.iter().map(|kept| kept.edition).eq(read.iter().map(|kept| kept.edition)) {
            return Ok(());
        }
        for Kept { memory, .. } in read {
            tx.revise_memory(&Memory { replaced_by: Some(name.to_owned()), ..memory }).await?;
        }
        tx.import_memories(merged).await?;
        tx.commit().await
    }
}

fn most_kept(read: &[Kept]) -> usize {
    (read.len() / SHRINKS_BY).max(1)
}

fn question(read: &[Kept]) -> Question<'static> {
    let line = |(number, Kept { memory, .. }): (usize, &Kept)| {
        format!(
            "{number}. {}, {} priority: {}\n",
            memory.date(),
            memory.priority,
            one_line(&memory.text, LONGEST_SHOWN)
        )
    };
    let lines: String = (1..).zip(read).map(line).collect();
    let sentence =
        object(json!({"text": {"type": "string"}, "from": {"type": "array", "items": {"type": "integer"}}}));
    Question {
        role: Role::Worker,
        task: None,
        system: include_str!("reflection.md"),
        text: format!("{lines}\nKeep at most {}.", most_kept(read)),
        schema: object(json!({"observations": {"type": "array", "items": sentence}})),
    }
}

/// The model chooses only words. The audience, the date and the priority come from the observations.
fn merged(name: &str, read: &[Kept], Answer { observations }: Answer) -> Result<Vec<Memory>, String> {
    if !(1..=most_kept(read)).contains(&observations.len()) {
        return Err(format!("give from 1 to {} observations", most_kept(read)));
    }
    let memory = |(number, Sentence { text, from }): (usize, Sentence)| {
        let sources: Option<Vec<_>> =
            from.iter().map(|n| Some(&read.get(n.checked_sub(1)?)?.memory)).collect();
        let sources = sources.unwrap_or_default();
        let newest = sources.iter().max_by_key(|source| source.at).filter(|_| !text.trim().is_empty());
        let newest =
            newest.ok_or(format!("each needs a text, and `from` numbers between 1 and {}", read.len()))?;
        let text = one_line(&text, LONGEST_SHOWN);
        Ok(Memory {
            source: newest.source,
            repo: newest.repo.clone(),
            priority: sources.iter().fold(newest.priority, |highest, source| highest.max(source.priority)),
            reflection: Some(name.to_owned()),
            merged_from: sources.iter().map(|source| source.key()).collect(),
            ..Memory::new(&format!("{name} {number}"), Kind::Observation, &text, &newest.audiences, newest.at)
        })
    };
    observations.into_iter().enumerate().map(memory).collect()
}
