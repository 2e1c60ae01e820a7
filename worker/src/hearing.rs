//! Messages for a task enter its transcript between steps.

use std::fmt::Write;

use anyhow::Result;
use llm::{Picture, Role};
use protocol::text::{clip, fenced, one_line};
use protocol::{Authority, Fate, Heard, Stage, Time, Verdict};

use crate::agent::Agent;
use crate::journal::{Step, Words};

/// So that strangers cannot spend a task's budget.
const MOST_STRANGERS_TURNS: usize = 5;
const LONGEST_MESSAGE: usize = 20_000;
/// In a whole transcript; providers limit a request's size.
const MOST_PICTURES: usize = 6;

impl Agent<'_> {
    /// Says whether anything had come, read or not.
    pub async fn hear(&mut self) -> Result<bool> {
        self.nudged.mark_unchanged();
        self.drop_forgotten().await?;
        let unread = self.worker.store.read().await?.unread(&self.task.id).await?;
        if unread.is_empty() {
            return Ok(false);
        }
        let mut words = Words { strangers_turns: self.transcript.strangers_turns, ..Words::default() };
        // By asking, a member vouches for the opening as it stood then. Anything else may have been edited away.
        let is_request = |heard: &&Heard| matches!(&self.task.mandate.authority, Authority::Member { event, .. } if *event == heard.event.key());
        let vouched = unread.iter().find(is_request).and_then(|request| request.event.opening.as_ref());
        for heard in &unread {
            let member = self.worker.bus.all_members(std::slice::from_ref(heard), false).await?;
            words.strangers_turns = if member { 0 } else { words.strangers_turns + 1 };
            if words.strangers_turns > MOST_STRANGERS_TURNS {
                continue;
            }
            let with_opening = words.text.is_empty() && self.transcript.heard.is_empty();
            words.stranger |= !member && vouched.is_none_or(|opening| opening.text != heard.event.text);
            words.audiences.push(heard.event.audience.clone());
            words.events.push(heard.seq);
            describe(&mut words.text, heard, member, with_opening)?;
            self.take_attachments(heard, &mut words).await?;
        }
        let mut tx = self.worker.store.begin().await?;
        tx.hold(&self.task.lease()).await?;
        for heard in &unread {
            let fate = if words.events.contains(&heard.seq) {
                Fate { stage: Stage::Done, ..heard.fate.clone() }
            } else {
                Fate::done(
                    Verdict::Refused,
                    format!(
                        "task {} has heard {MOST_STRANGERS_TURNS} strangers since the last member",
                        self.task.id
                    ),
                )
            };
            tx.decide(heard, &fate, Time::now()).await?;
        }
        if !words.events.is_empty() {
            self.append(&mut tx, Step::Heard(words)).await?;
        }
        tx.commit().await.map(|()| true)
    }

    /// Files go into the workspace, and pictures also to a model that can see.
    async fn take_attachments(&self, heard: &Heard, words: &mut Words) -> Result<()> {
        let shown = Picture::among(&heard.event.attachments).filter(|_| self.worker.llm.sees(Role::Worker));
        for (file, media_type) in shown
            .take(MOST_PICTURES.saturating_sub(self.transcript.pictures() + words.pictures.len()))
            .collect::<Vec<_>>()
        {
            let content = self.worker.store.read().await?.attachment(&file.digest).await?;
            words.pictures.push(Picture { media_type: media_type.clone(), base64: content.base64() });
        }
        words.text += &self.workspace().attach(heard).await?;
        Ok(())
    }
}

fn describe(
    text: &mut String,
    Heard { event, .. }: &Heard,
    member: bool,
    with_opening: bool,
) -> std::fmt::Result {
    let (thread, author) = (one_line(&event.thread, 200), one_line(&event.author, 60));
    if let Some(opening) = event.opening.as_ref().filter(|_| with_opening) {
        writeln!(
            text,
            "{} began {thread} with:\n{}",
            one_line(&opening.author, 60),
            fenced(&clip(&opening.text, LONGEST_MESSAGE))
        )?;
    }
    let (who, verb) = (
        if event.bot {
            "a bot"
        } else if member {
            "a member"
        } else {
            "a stranger"
        },
        if event.addressed { "said to you" } else { "wrote" },
    );
    writeln!(text, "{author} ({who}) {verb} in {thread}:\n{}", fenced(&clip(&event.text, LONGEST_MESSAGE)))
}
