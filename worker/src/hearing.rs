//! Messages for a task enter its transcript between steps.

use std::fmt::Write;

use anyhow::Result;
use protocol::text::{clip, fenced, one_line};
use protocol::{Authority, Fate, Heard, Stage, Time};

use crate::agent::Agent;
use crate::journal::Step;

const LONGEST_MESSAGE: usize = 20_000;

impl Agent<'_> {
    pub async fn hear(&mut self) -> Result<()> {
        self.nudged.mark_unchanged();
        let unread = self.worker.store.read().await?.unread(&self.task.id).await?;
        if unread.is_empty() {
            return Ok(());
        }
        let (mut text, mut stranger) = (String::new(), false);
        // By asking, a member vouches for what was said before.
        let request = unread.iter().position(|heard| {
            matches!(&self.task.mandate.authority, Authority::Member { event, .. } if *event == heard.event.key())
        });
        for (index, heard) in unread.iter().enumerate() {
            let with_opening = index == 0 && self.transcript.heard.is_empty();
            let member = self.worker.bus.all_members(std::slice::from_ref(heard), false).await?;
            stranger |= !member && Some(index) > request;
            describe(&mut text, heard, member, with_opening)?;
        }
        let mut tx = self.worker.store.begin().await?;
        self.append(&mut tx, Step::Heard { text, stranger }).await?;
        for heard in &unread {
            tx.decide(heard, &Fate { stage: Stage::Done, ..heard.fate.clone() }, Time::now()).await?;
        }
        tx.commit().await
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
        if member { "a member" } else { "a stranger" },
        if event.addressed { "said to you" } else { "wrote" },
    );
    writeln!(text, "{author} ({who}) {verb} in {thread}:\n{}", fenced(&clip(&event.text, LONGEST_MESSAGE)))
}
