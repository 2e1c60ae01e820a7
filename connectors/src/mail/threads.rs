//! Which thread a message is in, by its ancestry alone.

use anyhow::Result;
use protocol::digest;

use super::letter::Letter;
use crate::inlet::Inlet;

const MEMBERS: &str = "members";
/// Marks the bookmark of a message that Tomte sent.
const OWN: &str = "own ";

pub struct Thread {
    pub name: String,
    /// Tomte knows none of the message's ancestors.
    pub is_new: bool,
    pub answers_tomte: bool,
}

/// Members share their threads. Every other author has threads apart, whatever its references claim.
pub async fn place(inlet: &Inlet, letter: &Letter, event: &str, among_members: bool) -> Result<Thread> {
    let circle = if among_members { MEMBERS.to_owned() } else { format!("only {}", letter.author) };
    let root = letter.ancestors.first().or(letter.message_id.as_ref()).map_or(event, String::as_str);
    let mut thread = Thread { name: key(&circle, root), is_new: true, answers_tomte: false };
    for (generation, ancestor) in letter.ancestors.iter().rev().enumerate() {
        if let Some(known) = inlet.bookmark(&bookmark(&circle, ancestor)).await? {
            let answers_tomte = generation == 0 && known.starts_with(OWN);
            thread = Thread { name: known.trim_start_matches(OWN).to_owned(), is_new: false, answers_tomte };
            break;
        }
    }
    if let Some(name) = letter.message_id.as_ref().map(|id| bookmark(&circle, id))
        && inlet.bookmark(&name).await?.is_none()
    {
        inlet.set_bookmark(&name, &thread.name).await?;
    }
    Ok(thread)
}

pub async fn remember_own(inlet: &Inlet, message_id: &str, thread: &str) -> Result<()> {
    inlet.set_bookmark(&bookmark(MEMBERS, message_id), &format!("{OWN}{thread}")).await
}

pub async fn is_own(inlet: &Inlet, message_id: &str) -> Result<bool> {
    Ok(inlet.bookmark(&bookmark(MEMBERS, message_id)).await?.is_some_and(|known| known.starts_with(OWN)))
}

/// The server has not taken it after all.
pub async fn disown(inlet: &Inlet, message_id: &str, thread: &str) -> Result<()> {
    inlet.set_bookmark(&bookmark(MEMBERS, message_id), thread).await
}

fn bookmark(circle: &str, message_id: &str) -> String {
    format!("thread:{}", key(circle, message_id))
}

fn key(circle: &str, message_id: &str) -> String {
    digest(format!("{circle}\n{message_id}"))
}
