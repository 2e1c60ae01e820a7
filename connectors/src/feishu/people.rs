//! Who is a member, who can read a chat, and who Tomte is.

use protocol::Audience;

use super::api::Error;
use super::message::Said;
use super::{Feishu, text_at};

pub struct People {
    pub members: Vec<String>,
    pub team_chats: Vec<String>,
}

impl People {
    pub fn is_member(&self, chat: &str, author: &str) -> bool {
        self.is_team(chat) || self.members.iter().any(|member| member == author)
    }

    pub fn is_team(&self, chat: &str) -> bool {
        self.team_chats.iter().any(|team| team == chat)
    }

    pub fn audience(&self, chat: &str, direct: bool, author: &str) -> Audience {
        if self.is_team(chat) {
            Audience::Team
        } else if direct && self.is_member(chat, author) {
            Audience::Person(author.to_owned())
        } else {
            Audience::Chat(chat.to_owned())
        }
    }
}

impl Feishu {
    /// The bot's open id, which mentions are compared with.
    pub(super) async fn identify(&self) -> Result<&str, Error> {
        let ask = async || {
            let answer = self.api.get("open-apis/bot/v3/info", &[], &[]).await?;
            match text_at(&answer, "/bot/open_id") {
                "" => Err(Error::Refused {
                    code: 0,
                    why: "the app has no bot; enable it in the console".into(),
                }),
                id => Ok(id.to_owned()),
            }
        };
        Ok(self.own_id.get_or_try_init(ask).await?)
    }

    pub(super) fn wrote(&self, said: &Said) -> bool {
        said.sender == self.api.app_id || self.own_id.get() == Some(&said.sender)
    }
}
