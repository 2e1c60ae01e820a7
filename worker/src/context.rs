//! Shows an operator what the model saw.

use llm::Message;
use protocol::Failure;
use protocol::context::{Context, Turn};
use store::Store;

use crate::journal::{Entry, Step};
use crate::transcript::Transcript;

pub async fn show(store: Store, Context { task, step }: Context) -> Result<Vec<Turn>, Failure> {
    let mut entries: Vec<Entry> =
        async { store.read().await?.steps(&task).await }.await.map_err(Failure::unavailable)?;
    entries.truncate(step.unwrap_or(usize::MAX));
    let Some(Entry { step: Step::Opening(opening), .. }) = entries.first() else { return Ok(Vec::new()) };
    let turn = |role: &str, text| Turn { role: role.to_owned(), text };
    let mut turns = vec![
        turn("system", opening.system.clone()),
        turn("tools", format!("{:#}", serde_json::json!(opening.tools))),
    ];
    turns.extend(Transcript::of(entries).messages.into_iter().map(|message| match message {
        Message::User(text) => turn("user", text),
        Message::Picture(picture) => turn("picture", picture.media_type),
        Message::Assistant(reply) => turn("assistant", format!("{:#}", reply.verbatim)),
        Message::Result { text, .. } => turn("result", text),
    }));
    Ok(turns)
}
