//! The chats and topics whose history is compared, and how far each has been read.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use protocol::Time;
use serde::{Deserialize, Serialize};

use super::Feishu;
use super::message::Said;

const BOOKMARK: &str = "watched";
/// Activity is recorded this coarsely, so that most messages cost no write.
const COARSE: Duration = Duration::from_secs(3600);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    /// The first start. Nothing older is imported.
    pub since: Time,
    /// When the last comparison began.
    pub compared: Time,
    pub chats: BTreeMap<String, Chat>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Chat {
    /// Feishu lists no direct chats, and history does not say which are.
    pub direct: bool,
    pub mark: Mark,
    pub topics: BTreeMap<String, Mark>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// Everything created before this is stored. A push never moves it: an earlier one may be lost.
    pub cursor: Time,
    /// When something was last said there.
    pub active: Time,
}

impl Watched {
    pub fn chat(&mut self, id: &str) -> &mut Chat {
        let mark = Mark { cursor: self.compared, active: Time(0) };
        self.chats.entry(id.to_owned()).or_insert(Chat { direct: false, mark, topics: BTreeMap::new() })
    }
}

impl Mark {
    /// Keeps what pushes recorded while history was being read.
    pub fn merge(&mut self, other: Self) {
        *self = Self { cursor: self.cursor.max(other.cursor), active: self.active.max(other.active) };
    }

    fn touch(&mut self, at: Time) {
        if at.since(self.active) > COARSE {
            self.active = at;
        }
    }
}

impl Feishu {
    pub(super) async fn watch(&self, said: &Said, direct: bool) -> Result<()> {
        let note = |watched: &mut Watched| {
            let chat = watched.chat(&said.chat);
            chat.direct |= direct;
            chat.mark.touch(said.at);
            if !said.topic.is_empty() {
                let new = Mark { active: said.at, ..chat.mark };
                chat.topics.entry(said.topic.clone()).or_insert(new).touch(said.at);
            }
        };
        self.change_watched(note).await.map(drop)
    }

    /// `change` is made again if another node has written meanwhile.
    pub(super) async fn change_watched(&self, change: impl Fn(&mut Watched)) -> Result<Watched> {
        let _alone = self.watching.lock().await;
        loop {
            let (read, now) = (self.inlet.bookmark(BOOKMARK).await?, Time::now());
            let before: Option<Watched> = read.as_deref().map(serde_json::from_str).transpose()?;
            let mut watched =
                before.clone().unwrap_or(Watched { since: now, compared: now, chats: BTreeMap::new() });
            change(&mut watched);
            if before.as_ref() == Some(&watched)
                || self
                    .inlet
                    .swap_bookmark(BOOKMARK, read.as_deref(), &serde_json::to_string(&watched)?)
                    .await?
            {
                return Ok(watched);
            }
        }
    }
}
