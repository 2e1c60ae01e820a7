//! What a push leaves out: pictures, files, forwarded messages, cards, and the start of a thread.

use std::collections::HashMap;

use protocol::text::clip;
use protocol::{Event, Opening};
use serde::{Deserialize, Serialize};

use super::api::Error;
use super::content::Resource;
use super::message::Said;
use super::{Feishu, list_at};
use crate::files::{File, LARGEST_FILE, MOST_FILES};
use crate::intake::Arrival;

pub const LONGEST_OPENING: usize = 8000;
const LONGEST_BUNDLE: usize = 150_000;
const DEEPEST_BUNDLE: usize = 8;
const LACKING: &str = "lacking";

/// Kept in the event's `extra`.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lacking {
    pub resources: Vec<Resource>,
    pub bundle: bool,
    pub card: bool,
    pub opening: bool,
    /// Open ids mentioned before Tomte knew its own.
    pub mentions: Vec<String>,
}

impl Lacking {
    pub fn note_in(&self, event: &mut Event) -> anyhow::Result<Arrival> {
        if *self == Self::default() {
            return Ok(Arrival::Whole);
        }
        event.extra.insert(LACKING.to_owned(), serde_json::to_string(self)?);
        Ok(Arrival::Incomplete)
    }

    /// Whether there is more to the event than the text that was pushed.
    pub fn ever(event: &Event) -> bool {
        let lacking = Self::of(event);
        lacking.bundle || lacking.card || !lacking.resources.is_empty()
    }

    fn of(event: &Event) -> Self {
        event.extra.get(LACKING).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }
}

impl Feishu {
    pub(super) async fn fetch(&self, event: &mut Event) -> Result<Vec<File>, Error> {
        let (lacking, id) = (Lacking::of(event), event.id.clone());
        if !lacking.mentions.is_empty() {
            let own = self.identify().await;
            event.addressed = own.as_ref().is_ok_and(|own| lacking.mentions.iter().any(|id| id == own));
            own?;
        }
        if (lacking.bundle || lacking.card)
            && let Some((_, text)) = self.in_full(&id).await?
        {
            event.text = text;
        }
        let mut wanted: Vec<_> =
            lacking.resources.into_iter().map(|resource| (id.clone(), resource)).collect();
        if lacking.opening && event.addressed {
            match self.in_full(&event.thread).await {
                Ok(Some((root, text))) => {
                    let resources = root.content().unwrap_or_default().resources;
                    wanted.extend(resources.into_iter().map(|resource| (root.id.clone(), resource)));
                    event.opening = Some(Opening {
                        author: root.sender,
                        text: clip(&text, LONGEST_OPENING).into_owned(),
                    });
                }
                // The message itself is whole without it.
                Ok(None) | Err(Error::Refused { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        self.download(&wanted, &mut event.text).await
    }

    /// Each resource is given with its message. One that is left out is named in `text`.
    async fn download(&self, wanted: &[(String, Resource)], text: &mut String) -> Result<Vec<File>, Error> {
        let mut files = Vec::new();
        for (message, Resource { key, kind, name }) in wanted.iter().take(MOST_FILES) {
            let why = match self.api.download(message, key, kind, LARGEST_FILE).await {
                Ok(Some(content)) => {
                    let extension =
                        infer::get(&content).filter(|_| kind == "image").map(|found| found.extension());
                    let name =
                        extension.map_or_else(|| name.clone(), |extension| format!("{name}.{extension}"));
                    files.push(File { name, content });
                    continue;
                }
                Ok(None) => format!("it is larger than {} MiB", LARGEST_FILE >> 20),
                Err(Error::Refused { why, .. }) => why,
                Err(error) => return Err(error),
            };
            *text += &format!("\n[{name} is left out: {why}]");
        }
        if wanted.len() > MOST_FILES {
            *text += &format!(
                "\n[{} more are left out: the limit is {MOST_FILES} files]",
                wanted.len() - MOST_FILES
            );
        }
        Ok(files)
    }

    /// A message, followed by all that was forwarded in it.
    pub(super) async fn look_up(&self, id: &str) -> Result<Vec<Said>, Error> {
        let query = [("card_msg_content_type", "raw_card_content")];
        let answer = self.api.get("open-apis/im/v1/messages/{}", &[id], &query).await?;
        Ok(list_at(&answer, "/data/items").iter().map(Said::listed).collect())
    }

    async fn in_full(&self, id: &str) -> Result<Option<(Said, String)>, Error> {
        Ok(unfold(id, self.look_up(id).await?))
    }
}

/// The message `id`, and its text with every forwarded message under it.
pub fn unfold(id: &str, items: Vec<Said>) -> Option<(Said, String)> {
    let (mut top, rest): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|said| said.id == id && said.bundle.is_empty());
    let top = top.pop().filter(|top| !top.recalled)?;
    let mut bundles: HashMap<String, Vec<Said>> = HashMap::new();
    for said in rest {
        bundles.entry(said.bundle.clone()).or_default().push(said);
    }
    let text = clip(&with_children(&top, &mut bundles, 0), LONGEST_BUNDLE).into_owned();
    Some((top, text))
}

fn with_children(said: &Said, bundles: &mut HashMap<String, Vec<Said>>, depth: usize) -> String {
    let mut text = said.content().map_or_else(|why| format!("[unreadable: {why}]"), |content| content.text);
    let mut children = bundles.remove(&said.id).filter(|_| depth < DEEPEST_BUNDLE).unwrap_or_default();
    children.sort_by_key(|child| child.at);
    for child in children {
        let quoted = with_children(&child, bundles, depth + 1).replace('\n', "\n> ");
        text += &format!("\n> {}: {quoted}", child.sender);
    }
    text
}
