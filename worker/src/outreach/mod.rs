//! The tool that writes to people who did not ask: a new mail, chat message or issue.

mod draft;
pub mod read;

use anyhow::Result;
use llm::{Tool, ToolCall};
use policies::gate::{self, Action};
use protocol::outreach::{Contact, Outlets, Readers};
use protocol::{Audience, Delivery, Failure, Notice, Source, Task, Time};
use serde_json::json;

use self::draft::Draft;
use crate::Worker;
use crate::agent::Agent;
use crate::gate::denied;
use crate::journal::Mark;
use crate::tools::Done;

const MOST_PER_TASK: usize = 10;

/// Those that this task can use.
pub async fn tools(worker: &Worker, task: &Task) -> Result<Vec<Tool>> {
    if gate::by_mandate(&task.mandate, gate::SEND).is_some() {
        return Ok(Vec::new());
    }
    let outlets = worker.bus.call(&Outlets { repo: task.mandate.repo.clone() }).await?;
    if outlets.is_empty() {
        return Ok(Vec::new());
    }
    let how = |source: &Source| match source {
        Source::Mail => "a mail (to, subject)",
        Source::Feishu => "a Feishu message (to one oc_ or ou_ id)",
        _ => "an issue in this repository (subject)",
    };
    let kinds = outlets.iter().map(how).collect::<Vec<_>>().join(", or ");
    let text = json!({"type": "string"});
    Ok(vec![serde_json::from_value(json!({
        "name": gate::SEND,
        "description": format!("If the request calls for it, start {kinds}; or follow up in a `thread` that you started. Replies come to you."),
        "parameters": {"type": "object", "required": ["text"], "properties": {
            "via": {"type": "string", "enum": outlets}, "to": {"type": "array", "items": text},
            "subject": text, "text": text, "thread": text,
        }},
    }))?])
}

impl Agent<'_> {
    /// Nothing, if the tool is not one of this module's.
    pub async fn use_outreach_tool(&mut self, call: &ToolCall) -> Result<Option<Done>> {
        if call.name != gate::SEND {
            return Ok(None);
        }
        if !self.opening.tools.iter().any(|tool| tool.name == gate::SEND) {
            let why = gate::by_mandate(&self.task.mandate, gate::SEND);
            return Ok(Some(denied(why.unwrap_or("no source is set up for sending"))));
        }
        let outgoing = self.worker.store.read().await?.notices_of(&self.task.id).await?;
        let earlier: Vec<Notice> =
            outgoing.into_iter().map(|one| one.notice).filter(|notice| notice.contact.is_some()).collect();
        Ok(Some(match Draft::read(&call.arguments, &self.task.mandate.repo, &earlier) {
            Ok(draft) => self.send_draft(draft, &earlier).await?,
            Err(why) => not_sent(&why),
        }))
    }

    async fn send_draft(&mut self, Draft { contact, text }: Draft, earlier: &[Notice]) -> Result<Done> {
        let task = self.task;
        // Whoever knows a mail's id can reply to it, so the id rests on more than what a task shows in public.
        let occasion = format!("call {} of {}: {text}", self.transcript.calls, task.created_at.0);
        let mut notice = contact.clone().notice(&occasion, Some(&task.id), Audience::Team, &text);
        if earlier.iter().any(|queued| queued.id == notice.id) {
            return Ok(queued(&notice));
        } else if earlier.len() >= MOST_PER_TASK {
            return Ok(not_sent(&format!("a task may send {MOST_PER_TASK} messages")));
        }
        let readers = match self.worker.bus.call(&Readers(contact.clone())).await {
            Err(Failure::Refused(why)) => return Ok(not_sent(&why)),
            readers => readers?,
        };
        if let Some(stopped) = self.gate_send(&contact, &text, &readers).await? {
            return Ok(stopped);
        }
        notice.to.audience = match &readers[..] {
            [only] => only.clone(),
            _ => Audience::Chat(notice.to.address.place.clone()),
        };
        let mut tx = self.worker.store.begin().await?;
        tx.hold(&task.lease()).await?;
        tx.insert_notice(&notice, Delivery::Pending, Time::now()).await?;
        tx.commit().await?;
        Ok(queued(&notice))
    }

    async fn gate_send(
        &mut self,
        contact: &Contact,
        text: &str,
        readers: &[Audience],
    ) -> Result<Option<Done>> {
        let may_know = |readers: &Audience| {
            self.transcript.may_reach(readers) && self.opening.head.audience.may_reach(readers)
        };
        let harmless = !self.transcript.heard_stranger && readers.iter().all(may_know);
        let tool = if harmless { gate::SEND } else { gate::DISCLOSE };
        let heading = match (contact.subject.as_str(), &contact.follows) {
            ("", _) => String::new(),
            (subject, None) => format!("Subject: {subject}\n\n"),
            (subject, Some(_)) => format!("Subject: Re: {subject}\n\n"),
        };
        self.gate(&Action { tool, text: &(heading + text), paths: &contact.accounts() }).await
    }
}

fn queued(notice: &Notice) -> Done {
    let thread = &notice.to.address.thread;
    Done::Result(
        format!(
            "Queued as thread {thread}. Replies, or word that it failed, reach you until this task ends."
        ),
        None,
    )
}

fn not_sent(why: &str) -> Done {
    Done::Result(format!("Not sent: {why}."), Some(Mark::Nonsense))
}
