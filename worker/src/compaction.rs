//! A new transcript, from the mandate, the messages and the notes as they were, and a summary of the rest.

use std::fmt::Write;

use anyhow::Result;
use llm::{Call, Message, Role};
use protocol::text::clip;

use crate::agent::Agent;

const LONGEST_LOG: usize = 120_000;
const LONGEST_SUMMARY: usize = 6000;
/// The latest messages are shown at more length.
const LATEST: usize = 8;

impl Agent<'_> {
    pub fn is_too_long(&self) -> bool {
        self.transcript.can_shrink()
            && self.transcript.context >= self.worker.llm.context_tokens(Role::Worker) * 3 / 4
    }

    pub async fn summary(&mut self) -> Result<String> {
        let room = usize::try_from(self.worker.llm.context_tokens(Role::Worker))
            .map_or(LONGEST_LOG, |tokens| tokens.min(LONGEST_LOG));
        let log = log(&self.transcript.messages, room);
        let call = Call {
            role: Role::Worker,
            task: Some(&self.task.id),
            system: include_str!("prompts/handover.md"),
            messages: &[Message::User(log.clone())],
            tools: &[],
        };
        let summary = match self.thinking(self.worker.llm.complete(&call)).await {
            Ok(reply) if !reply.text.trim().is_empty() => {
                self.observe_summary(reply.text.trim()).await?;
                reply.text
            }
            Err(outage @ llm::Error::Outage { .. }) => return Err(outage.into()),
            _ => log,
        };
        Ok(clip(summary.trim(), LONGEST_SUMMARY).into_owned())
    }
}

/// Every step gets a share of the room, so that none of the middle is cut out whole.
fn log(messages: &[Message], room: usize) -> String {
    let share = (room / 2 / messages.len().max(1)).clamp(100, 1500);
    let mut log = String::new();
    for (index, message) in messages.iter().enumerate() {
        let most = match index {
            0 => room / 6,
            _ if index + LATEST >= messages.len() => share.max(room / 4 / LATEST),
            _ => share,
        };
        let (who, text) = match message {
            Message::User(text) => ("told", text.clone()),
            Message::Result { text, .. } => ("result", text.clone()),
            Message::Assistant(reply) => (
                "agent",
                reply.calls.iter().fold(reply.text.clone(), |text, call| text + "\n" + &call.plain()),
            ),
            Message::Picture(_) => continue,
        };
        writeln!(log, "[{who}] {}", clip(text.trim(), most)).ok();
    }
    clip(&log, room).into_owned()
}
