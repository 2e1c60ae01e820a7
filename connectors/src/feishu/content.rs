//! A message's content as text. What has no words leaves a placeholder, so nothing vanishes unseen.

use std::sync::LazyLock;

use protocol::text::{fenced, one_line};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{list_at, text_at};

#[derive(Debug, Default, PartialEq)]
pub struct Content {
    pub text: String,
    pub resources: Vec<Resource>,
}

/// A picture or a file, to be downloaded.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    pub key: String,
    /// `image` or `file`.
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mention {
    /// What stands for it in the content, such as `@_user_1`.
    pub key: String,
    pub id: String,
    pub name: String,
}

pub const BUNDLE: &str = "merge_forward";
pub const CARD: &str = "interactive";

pub fn read(kind: &str, json: &str, mentions: &[Mention]) -> Result<Content, String> {
    // A bundle's content is a fixed sentence, not JSON.
    if kind == BUNDLE {
        return Ok(Content { text: "[forwarded messages]".into(), ..Content::default() });
    }
    let value: Value =
        serde_json::from_str(json).map_err(|error| format!("its content is not JSON: {error}"))?;
    let mut content = Content::default();
    content.text = match kind {
        "text" => named(value["text"].as_str().ok_or("its content has no text")?, mentions),
        "post" => content.post(&value, mentions).ok_or("its content has no paragraphs")?,
        "image" => content.image(&value),
        "file" => content.file(&value),
        CARD => format!("[card]\n{}", named(&card_words(&value).join("\n"), mentions)).trim_end().to_owned(),
        other => placeholder(other, &value),
    };
    Ok(content)
}

impl Content {
    fn post(&mut self, value: &Value, mentions: &[Mention]) -> Option<String> {
        let locales = value.as_object()?.values();
        let post = std::iter::once(value).chain(locales).find(|post| post["content"].is_array())?;
        let mut lines: Vec<String> = Vec::new();
        lines.extend(post["title"].as_str().filter(|title| !title.is_empty()).map(str::to_owned));
        for paragraph in list_at(post, "/content") {
            let nodes = paragraph.as_array().map_or(std::slice::from_ref(paragraph), Vec::as_slice);
            let line: String = nodes.iter().map(|node| self.node(node, mentions)).collect();
            lines.push(line.trim_matches('\n').to_owned());
        }
        Some(lines.join("\n"))
    }

    fn node(&mut self, node: &Value, mentions: &[Mention]) -> String {
        let (text, href) = (text_at(node, "/text"), text_at(node, "/href"));
        match text_at(node, "/tag") {
            "text" | "md" => named(text, mentions),
            "a" if text == href || text.is_empty() => href.to_owned(),
            "a" => format!("[{text}]({href})"),
            "at" => {
                let id = text_at(node, "/user_id");
                let mention = mentions.iter().find(|mention| mention.key == id || mention.id == id);
                let names = [mention.map_or("", |mention| &mention.name), text_at(node, "/user_name")];
                let name = names.into_iter().find(|name| !name.is_empty());
                format!("@{}", name.unwrap_or(id.trim_start_matches("@_")))
            }
            "code_block" => {
                let language =
                    text_at(node, "/language").to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
                format!("\n{}\n", fenced(text).replacen('\n', &format!("{language}\n"), 1))
            }
            "img" => self.image(node),
            "emotion" => format!("[{}]", text_at(node, "/emoji_type")),
            "hr" => "\n---\n".to_owned(),
            other => placeholder(other, node),
        }
    }

    fn image(&mut self, node: &Value) -> String {
        let name = format!("image-{}", self.resources.len() + 1);
        self.resource(text_at(node, "/image_key"), "image", name);
        "[image]".to_owned()
    }

    fn file(&mut self, node: &Value) -> String {
        let name = one_line(text_at(node, "/file_name"), 200);
        let text = format!("[file: {name}]");
        self.resource(text_at(node, "/file_key"), "file", name);
        text
    }

    fn resource(&mut self, key: &str, kind: &str, name: String) {
        if !key.is_empty() {
            self.resources.push(Resource { key: key.to_owned(), kind: kind.to_owned(), name });
        }
    }
}

fn placeholder(kind: &str, node: &Value) -> String {
    let kind = if kind.is_empty() { "unknown".to_owned() } else { one_line(kind, 40) };
    match ["/text", "/file_name", "/name"]
        .map(|field| text_at(node, field))
        .iter()
        .find(|words| !words.is_empty())
    {
        Some(words) => format!("[{kind}: {words}]"),
        None => format!("[{kind}]"),
    }
}

/// Cards have many layouts, but keep their words under the same few keys.
fn card_words(value: &Value) -> Vec<String> {
    let field = |(key, value): (&String, &Value)| match (key.as_str(), value) {
        ("title" | "text" | "content" | "href", Value::String(words)) if !words.is_empty() => {
            vec![words.clone()]
        }
        ("json_card", Value::String(json)) => card_words(&serde_json::from_str(json).unwrap_or_default()),
        _ => card_words(value),
    };
    match value {
        Value::Array(items) => items.iter().flat_map(card_words).collect(),
        Value::Object(fields) => fields.iter().flat_map(field).collect(),
        _ => Vec::new(),
    }
}

/// In one pass over whole keys: `@_user_1` begins `@_user_10`, and a name may look like a key.
fn named(text: &str, mentions: &[Mention]) -> String {
    static KEY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("@_(user_[0-9]+|all)").expect("a valid pattern"));
    let name = |found: &Captures<'_>| match mentions.iter().find(|mention| mention.key == found[0]) {
        _ if &found[1] == "all" => "@all".to_owned(),
        Some(mention) => format!("@{}", mention.name),
        None => found[0].to_owned(),
    };
    KEY.replace_all(text, name).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn check(kind: &str, content: Value) -> String {
        let mention =
            |key: &str, name: &str| Mention { key: key.into(), id: format!("ou_{name}"), name: name.into() };
        let mentions = [mention("@_user_1", "@_user_10"), mention("@_user_10", "ten")];
        read(kind, &content.to_string(), &mentions).map_or_else(|why| why, |content| content.text)
    }

    #[test]
    fn mentions_are_matched_whole_and_once() {
        let text = json!({"text": "@_user_10 @_user_1 @_user_2 @_all"});
        assert_eq!(check("text", text), "@ten @@_user_10 @_user_2 @all");
    }

    #[test]
    fn a_post_reads_the_same_bare_or_under_a_locale() {
        let post = json!({"title": "Crash", "content": [
            [{"tag": "at", "user_id": "@_user_10"}, {"tag": "text", "text": " see "}, {"tag": "a", "text": "CI", "href": "https://ci.example"}],
            [{"tag": "code_block", "language": "PYTHON", "text": "def f():\n    1 / 0\n"}],
            [{"tag": "md", "text": "**bold**"}, {"tag": "img", "image_key": "k"}, {"tag": "emotion", "emoji_type": "CRY"}],
            [{"tag": "poll", "text": "lunch?"}, {"tag": "media"}, 7, {"tag": "at", "user_id": "@_all"}],
        ]});
        let text = "Crash\n@ten see [CI](https://ci.example)\n```python\ndef f():\n    1 / 0\n```\n\
                    **bold**[image][CRY]\n[poll: lunch?][media][unknown]@all";
        assert_eq!([check("post", json!({"zh_cn": post})), check("post", post)], [text; 2]);
    }

    #[test]
    fn other_kinds_leave_their_words_or_a_placeholder() {
        let card =
            json!({"header": {"title": {"content": "Alert"}}, "elements": [{"text": {"content": "500s"}}]});
        assert_eq!(check(CARD, json!({"json_card": card.to_string()})), "[card]\nAlert\n500s");
        assert_eq!(check("sticker", json!({"file_key": "k"})), "[sticker]");
        assert_eq!(check("text", json!([])), "its content has no text");
    }

    proptest! {
        #![proptest_config(crate::feishu::fuzz::seeded())]

        #[test]
        fn words_and_code_survive(words in "[^@]{0,80}", code in "[ a`\n<两]{0,60}") {
            prop_assert_eq!(check("text", json!({"text": words})), words);
            let post = json!({"content": [[{"tag": "code_block", "text": code}]]});
            prop_assert_eq!(check("post", post), fenced(&code));
        }
    }
}
