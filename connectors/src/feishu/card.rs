//! Questions as cards, and clicks on their buttons.

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::axum::routing::post_with;
use anyhow::Result;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use protocol::schedule::TARGET;
use protocol::text::{Language, clip, one_line};
use protocol::{Event, Source, Time, Trust};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::send::IN_TOPIC;
use super::{Feishu, text_at};
use crate::connector::Message;
use crate::intake::NotStored;

const MOST_OPTIONS: usize = 10;
const LONGEST_QUESTION: usize = 20_000;
/// The id of the question that only tries the buttons.
const TRIAL: &str = "trial";

/// Kept in the store: a click names an option by number, and brings no words of its own.
#[derive(Serialize, Deserialize)]
pub struct Question {
    id: String,
    /// The event that it was asked in answer to.
    answers: String,
    language: Language,
    text: String,
    pub options: Vec<String>,
}

impl Question {
    pub fn new(message: &Message<'_>) -> Self {
        Self {
            id: message.id.to_owned(),
            answers: message.answers.id.clone(),
            language: message.language,
            text: clip(message.text, LONGEST_QUESTION).into_owned(),
            options: message.options.iter().take(MOST_OPTIONS).map(|option| one_line(option, 200)).collect(),
        }
    }

    /// Once an option is `chosen`, it takes the buttons' place. Plain text obeys no markup.
    pub fn card(&self, chosen: Option<&str>) -> Value {
        let plain = |text: &str| json!({"tag": "plain_text", "content": text});
        let line = |text: &str| json!({"tag": "div", "text": plain(text)});
        let button = |(index, option): (usize, &String)| {
            let click = json!({"type": "callback", "value": {"question": self.id, "option": index}});
            json!({"tag": "button", "text": plain(option), "behaviors": [click]})
        };
        let mut elements = vec![line(&self.text)];
        match chosen {
            Some(option) => elements.push(line(&format!("✓ {option}"))),
            None => {
                elements.extend(self.options.iter().enumerate().map(button));
                if self.id != TRIAL {
                    elements.push(line(self.say("Or reply in your own words.", "也可以直接回复。")));
                }
            }
        }
        json!({"schema": "2.0", "config": {"update_multi": true}, "body": {"elements": elements}})
    }

    fn say(&self, english: &'static str, chinese: &'static str) -> &'static str {
        match self.language {
            Language::English => english,
            Language::Chinese => chinese,
        }
    }
}

impl Feishu {
    pub(super) async fn remember(&self, question: &Question) -> Result<()> {
        self.inlet.set_bookmark(&format!("question:{}", question.id), &serde_json::to_string(question)?).await
    }

    /// Stores a member's first click as their answer, and says what the clicker is shown.
    pub(super) async fn click(&self, click: &Value) -> Result<Value, NotStored> {
        let toast = |kind: &str, text: &str| json!({"toast": {"type": kind, "content": text}});
        let (value, clicker) = (&click["action"]["value"], text_at(click, "/operator/open_id"));
        if value["question"] == TRIAL {
            return Ok(toast("success", "Buttons work."));
        }
        let Some((question, option, asked)) = self.clicked(value).await? else {
            return Ok(toast("error", "Tomte no longer knows this question."));
        };
        // A card can be forwarded, and whoever sees it elsewhere is not a member by that.
        if text_at(click, "/context/open_chat_id") != asked.place
            || !(self.people.is_member(&asked.place, clicker) || self.inlet.knows(clicker).await?)
        {
            return Ok(toast(
                "error",
                question.say("Only a member can answer this here.", "只有成员才能在这里回答。"),
            ));
        }
        let mut extra = asked.extra;
        extra.retain(|key, _| key == IN_TOPIC);
        extra.insert(TARGET.to_owned(), text_at(click, "/context/open_message_id").to_owned());
        let event = Event {
            id: format!("click:{}", question.id),
            source: Source::Feishu,
            place: asked.place,
            thread: asked.thread,
            author: clicker.to_owned(),
            text: option.clone(),
            at: Time::now(),
            addressed: true,
            trust: Trust::Member,
            audience: asked.audience,
            flat: true,
            extra,
            ..Event::default()
        };
        if !self.inlet.accept(event.into()).await? {
            return Ok(toast("info", question.say("This is answered already.", "这个问题已经回答过了。")));
        }
        let mut answer = toast("success", question.say("Got it.", "收到。"));
        answer["card"] = json!({"type": "raw", "data": question.card(Some(&option))});
        Ok(answer)
    }

    /// The question, the option, and the event in whose thread it was asked.
    async fn clicked(&self, value: &Value) -> Result<Option<(Question, String, Event)>> {
        let Some(json) = self.inlet.bookmark(&format!("question:{}", text_at(value, "/question"))).await?
        else {
            return Ok(None);
        };
        let question: Question = serde_json::from_str(&json)?;
        let option = value["option"]
            .as_u64()
            .and_then(|index| question.options.get(usize::try_from(index).ok()?).cloned());
        let asked = self.inlet.event(&question.answers).await?;
        Ok(option.zip(asked).map(|(option, asked)| (question, option, asked)))
    }
}

/// Only a click shows whether the app subscribes to card callbacks, so set-up can ask for a card.
pub fn trial(feishu: Arc<Feishu>) -> ApiRouter {
    let route = post_with(send_trial, |operation| {
        operation.summary("Send a Feishu chat a card that tries the buttons")
    });
    ApiRouter::new().api_route("/api/v1/connectors/feishu/test-card", route).with_state(feishu)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Trial {
    chat: String,
}

async fn send_trial(
    State(feishu): State<Arc<Feishu>>,
    Json(Trial { chat }): Json<Trial>,
) -> Result<Json<Value>, (StatusCode, String)> {
    let question = Question {
        id: TRIAL.to_owned(),
        answers: String::new(),
        language: Language::English,
        text: "Click to check that buttons reach Tomte.".to_owned(),
        options: vec!["Check".to_owned()],
    };
    let body =
        json!({"receive_id": chat, "msg_type": "interactive", "content": question.card(None).to_string()});
    let sent =
        feishu.api.post("open-apis/im/v1/messages", &[], &[("receive_id_type", "chat_id")], &body).await;
    let sent = sent.map_err(|error| (StatusCode::BAD_GATEWAY, format!("{error}\n")))?;
    Ok(Json(json!({"id": sent["data"]["message_id"]})))
}
