//! The encoder that BERT and XLM-RoBERTa share.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use candle_core::{CpuStorage, InplaceOp2, Layout, Module, Tensor};
use candle_nn::LayerNorm;
use candle_nn::ops::softmax_last_dim;
use serde::Deserialize;

use super::model::CONFIG;
use super::weights::Weights;

/// Most of a multilingual model. It stays on disk.
const WORDS: &str = "embeddings.word_embeddings.weight";
const POSITIONS: &str = "embeddings.position_embeddings.weight";
const KINDS: &str = "embeddings.token_type_embeddings.weight";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Shape {
    model_type: String,
    hidden_act: String,
    position_embedding_type: Option<String>,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    max_position_embeddings: usize,
    layer_norm_eps: Option<f64>,
    pad_token_id: Option<u16>,
}

impl Shape {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let shape: Self = serde_json::from_slice(json).context(CONFIG)?;
        let kind = shape.model_type.as_str();
        ensure!(
            ["bert", "roberta", "xlm-roberta"].contains(&kind),
            "its model_type is {kind:?}; only bert, roberta and xlm-roberta can be run"
        );
        ensure!(
            shape.hidden_act.starts_with("gelu")
                && shape.position_embedding_type.as_ref().is_none_or(|positions| positions == "absolute")
                && shape.num_attention_heads > 0,
            "it is a variant of {kind} that cannot be run"
        );
        Ok(shape)
    }

    pub fn most_tokens(&self) -> usize {
        self.max_position_embeddings.saturating_sub(self.first_position() as usize)
    }

    fn first_position(&self) -> u32 {
        if self.model_type == "bert" { 0 } else { u32::from(self.pad_token_id.unwrap_or(1)) + 1 }
    }
}

pub struct Bert {
    shape: Shape,
    weights: Weights,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    mix: Linear,
    mix_norm: LayerNorm,
    up: Linear,
    down: Linear,
    down_norm: LayerNorm,
}

struct Linear {
    weight: Tensor,
    bias: Tensor,
}

impl Bert {
    pub fn new(shape: Shape, weights: Weights) -> Result<Self> {
        let tensors: HashMap<_, _> =
            weights.load(|name| name.starts_with("encoder.") || name.starts_with("embeddings.LayerNorm"))?;
        let get = |name: String| tensors.get(&name).cloned().with_context(|| format!("it has no {name}"));
        let pair = |name: &str| anyhow::Ok((get(format!("{name}.weight"))?, get(format!("{name}.bias"))?));
        let epsilon = shape.layer_norm_eps.unwrap_or(1e-12);
        let norm = |name: &str| pair(name).map(|(weight, bias)| LayerNorm::new(weight, bias, epsilon));
        let linear = |name: &str| pair(name).map(|(weight, bias)| Linear { weight, bias });
        let layer = |number: usize| {
            let name = |part: &str| format!("encoder.layer.{number}.{part}");
            Ok(Layer {
                query: linear(&name("attention.self.query"))?,
                key: linear(&name("attention.self.key"))?,
                value: linear(&name("attention.self.value"))?,
                mix: linear(&name("attention.output.dense"))?,
                mix_norm: norm(&name("attention.output.LayerNorm"))?,
                up: linear(&name("intermediate.dense"))?,
                down: linear(&name("output.dense"))?,
                down_norm: norm(&name("output.LayerNorm"))?,
            })
        };
        let layers = (0..shape.num_hidden_layers).map(layer).collect::<Result<_>>()?;
        Ok(Self { norm: norm("embeddings.LayerNorm")?, layers, shape, weights })
    }

    /// The texts lie end to end, a row a token, so nothing is padded.
    pub fn embed(&self, texts: &[Vec<u32>], pools_first: bool) -> Result<Vec<Vec<f32>>> {
        let (mut spans, mut positions) = (Vec::new(), Vec::new());
        for text in texts {
            spans.push((positions.len(), text.len()));
            positions.extend((self.shape.first_position()..).take(text.len()));
        }
        let rows =
            add(self.weights.rows(WORDS, &texts.concat())?, &self.weights.rows(POSITIONS, &positions)?)?;
        let mut rows = self.norm.forward(&add(rows, &self.weights.rows(KINDS, &[0])?)?)?;
        for layer in &self.layers {
            rows = layer.forward(&rows, &spans, self.shape.num_attention_heads)?;
        }
        let pool = |&(start, length): &(usize, usize)| {
            Ok(rows.narrow(0, start, if pools_first { 1 } else { length })?.mean(0)?.to_vec1()?)
        };
        spans.iter().map(pool).collect()
    }
}

impl Layer {
    fn forward(&self, rows: &Tensor, spans: &[(usize, usize)], heads: usize) -> candle_core::Result<Tensor> {
        let size = rows.dim(1)? / heads;
        let scale = (size as f32).sqrt().recip();
        let queries = self.query.forward_then(rows, |value| value * scale)?;
        let (keys, values) = (self.key.forward(rows)?, self.value.forward(rows)?);
        let attend = |&(start, length): &(usize, usize)| {
            let by_head = |all: &Tensor| {
                all.narrow(0, start, length)?.reshape((length, heads, size))?.transpose(0, 1)?.contiguous()
            };
            let attention = softmax_last_dim(&by_head(&queries)?.matmul(&by_head(&keys)?.t()?)?)?;
            attention.matmul(&by_head(&values)?)?.transpose(0, 1)?.reshape((length, heads * size))
        };
        let attended = Tensor::cat(&spans.iter().map(attend).collect::<Result<Vec<_>, _>>()?, 0)?;
        let rows = self.mix_norm.forward(&add(self.mix.forward(&attended)?, rows)?)?;
        self.down_norm.forward(&add(self.down.forward(&self.up.forward_then(&rows, gelu)?)?, &rows)?)
    }
}

impl Linear {
    fn forward(&self, rows: &Tensor) -> candle_core::Result<Tensor> {
        add(rows.matmul(&self.weight)?, &self.bias)
    }

    fn forward_then(&self, rows: &Tensor, then: impl Fn(f32) -> f32) -> candle_core::Result<Tensor> {
        let product = rows.matmul(&self.weight)?;
        product.inplace_op2(&self.bias, &AddThen(then)).map(|()| product)
    }
}

/// `rows` must be new. `other` is as many rows, or one for all.
fn add(rows: Tensor, other: &Tensor) -> candle_core::Result<Tensor> {
    rows.inplace_op2(other, &AddThen(|sum| sum)).map(|()| rows)
}

/// The library's own arithmetic runs on threads that spin, never end, and would queue a query behind documents.
struct AddThen<F>(F);

impl<F: Fn(f32) -> f32> InplaceOp2 for AddThen<F> {
    fn name(&self) -> &'static str {
        "add"
    }

    fn cpu_fwd(
        &self,
        rows: &mut CpuStorage,
        _: &Layout,
        other: &CpuStorage,
        at: &Layout,
    ) -> candle_core::Result<()> {
        let (CpuStorage::F32(rows), CpuStorage::F32(other), Some((from, to))) =
            (rows, other, at.contiguous_offsets())
        else {
            candle_core::bail!("only contiguous f32 can be added");
        };
        if from == to || !rows.len().is_multiple_of(to - from) {
            candle_core::bail!("the model's tensors do not fit one another");
        }
        for row in rows.chunks_exact_mut(to - from) {
            row.iter_mut().zip(&other[from..to]).for_each(|(value, other)| *value = self.0(*value + other));
        }
        Ok(())
    }
}

/// The error function is by Abramowitz and Stegun, 7.1.28, which vectorises.
#[inline]
fn gelu(value: f32) -> f32 {
    let x = value.abs() * std::f32::consts::FRAC_1_SQRT_2;
    let high = 0.000_152_014_3 + x * (0.000_276_567_2 + x * 0.000_043_063_8);
    let base = 1.0 + x * (0.070_523_08 + x * (0.042_282_01 + x * (0.009_270_527 + x * high)));
    let fourth = (base * base) * (base * base);
    0.5 * (value + value.abs() * (1.0 - 1.0 / ((fourth * fourth) * (fourth * fourth))))
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;

    #[test]
    fn gelu_is_the_librarys() {
        let values: Vec<f32> = (-800..800).map(|n| n as f32 / 100.0).chain([-1e6, 1e6]).collect();
        let exact = Tensor::new(values.as_slice(), &Device::Cpu).unwrap().gelu_erf().unwrap();
        for (value, exact) in values.into_iter().zip(exact.to_vec1::<f32>().unwrap()) {
            assert!((gelu(value) - exact).abs() < 1e-5, "{value}");
        }
    }
}
