//! A folder as sentence-transformers saves it.

use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde_json::Value;

use super::bert::{Bert, Shape};
use super::tokens::Tokens;
use super::weights::Weights;
use crate::embedder::Side;

pub const CONFIG: &str = "config.json";
pub const TOKENIZER: &str = "tokenizer.json";
pub const WEIGHTS: &str = "model.safetensors";
pub const POOLING: &str = "1_Pooling/config.json";
pub const LENGTH: &str = "sentence_bert_config.json";
pub const PROMPTS: &str = "config_sentence_transformers.json";

/// Of one text, and of the texts that are run together. Memory grows with the square of it.
const MOST_TOKENS: usize = 256;

pub struct Model {
    tokens: Tokens,
    bert: Bert,
    most_tokens: usize,
    /// The first token stands for the text, rather than the mean of all.
    pools_first: bool,
    query_prompt: String,
    document_prompt: String,
}

impl Model {
    pub fn open(folder: &Path) -> Result<Self> {
        let read = |file: &'static str| std::fs::read(folder.join(file)).context(file);
        let optional = |file: &'static str| match folder.join(file).exists() {
            true => serde_json::from_slice::<Value>(&read(file)?).context(file),
            false => Ok(Value::Null),
        };
        let shape = Shape::parse(&read(CONFIG)?)?;
        let trained_on =
            optional(LENGTH)?["max_seq_length"].as_u64().map_or(MOST_TOKENS, |most| most as usize);
        let prompts = &optional(PROMPTS)?["prompts"];
        let prompt =
            |names: &[&str]| names.iter().find_map(|name| prompts[name].as_str()).unwrap_or("").to_owned();
        Ok(Self {
            most_tokens: trained_on.min(shape.most_tokens()).min(MOST_TOKENS),
            pools_first: optional(POOLING)?["pooling_mode_cls_token"] == true,
            query_prompt: prompt(&["query"]),
            document_prompt: prompt(&["document", "passage"]),
            tokens: Tokens::parse(&read(TOKENIZER)?).context(TOKENIZER)?,
            bert: Weights::open(folder).and_then(|weights| Bert::new(shape, weights)).context(WEIGHTS)?,
        })
    }

    pub fn embed(&self, side: Side, passages: &[String]) -> Result<Vec<Vec<f32>>> {
        let prompt = if side == Side::Query { &self.query_prompt } else { &self.document_prompt };
        let mut batches = Vec::<Vec<Vec<u32>>>::new();
        for passage in passages {
            let ids = self.tokens.of(&format!("{prompt}{passage}"), self.most_tokens)?;
            match batches.last_mut() {
                Some(batch) if batch.iter().chain([&ids]).map(Vec::len).sum::<usize>() <= MOST_TOKENS => {
                    batch.push(ids)
                }
                _ => batches.push(vec![ids]),
            }
        }
        let embedded = batches.par_iter().map(|batch| self.bert.embed(batch, self.pools_first));
        Ok(embedded.collect::<Result<Vec<_>>>()?.concat())
    }
}
