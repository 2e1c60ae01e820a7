//! OpenAI's embeddings endpoint, which other providers and local servers offer too.

use anyhow::Context;
use serde_json::{Value, json};

use super::{Answer, Decoder, Request, Tokens, count, items};
use crate::Settings;

const MOST_DIMENSIONS: usize = 8192;

pub fn request(settings: &Settings, texts: &[String]) -> Request {
    let url = format!("{}/embeddings", settings.base_url.trim_end_matches('/'));
    Request { url, body: json!({"model": settings.name, "input": texts}).to_string().into(), embeds: true }
}

#[derive(Default)]
pub struct Whole(Option<Answer>);

impl Decoder for Whole {
    fn feed(&mut self, answer: Value) -> anyhow::Result<()> {
        let mut rows: Vec<&Value> = items(&answer["data"]).iter().collect();
        rows.sort_by_key(|row| count(&row["index"]));
        let vector = |row: &Value| {
            let values =
                items(&row["embedding"]).iter().map(|value| value.as_f64().map(|value| value as f32));
            let values = values.collect::<Option<Vec<_>>>();
            values
                .filter(|values| (1..=MOST_DIMENSIONS).contains(&values.len()))
                .context("an embedding is no vector")
        };
        let input = count(&answer["usage"]["prompt_tokens"]);
        self.0 = Some(Answer {
            vectors: rows.into_iter().map(vector).collect::<Result<_, _>>()?,
            tokens: (input > 0).then_some(Tokens { input, ..Tokens::default() }),
            ..Answer::default()
        });
        Ok(())
    }

    fn finish(self: Box<Self>) -> Option<Answer> {
        self.0
    }
}
