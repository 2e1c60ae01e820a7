//! Search, in Chinese and English: keywords fused with embeddings, over an index in memory.

mod embedder;
mod index;
mod local;
pub mod memory;
mod outage;

use protocol::Time;
use protocol::secrets::mask;
use protocol::text::one_line;
pub use store::vectors::Vector;

pub use crate::embedder::{Embedder, Settings};
pub use crate::index::Index;

/// In characters: more than a model reads.
const LONGEST_PASSAGE: usize = 1500;

/// A document or a query.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text {
    pub title: String,
    pub body: String,
    pub author: String,
    pub at: Option<Time>,
}

impl Text {
    pub fn plain(body: impl Into<String>) -> Self {
        Self { body: body.into(), ..Self::default() }
    }

    /// A query that names the author or the date prefers it.
    pub fn said(author: impl Into<String>, at: Time, body: impl Into<String>) -> Self {
        Self { author: author.into(), at: Some(at), ..Self::plain(body) }
    }

    /// What is embedded. It names the author, who is "I" in the text and has a name in a question.
    pub fn passage(&self) -> String {
        let colon = if self.author.is_empty() { "" } else { ":" };
        one_line(&mask(&format!("{}{colon} {} {}", self.author, self.title, self.body)), LONGEST_PASSAGE)
    }
}
