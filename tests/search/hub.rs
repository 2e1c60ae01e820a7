//! A tiny model with random weights, and a hub that serves it.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use axum::extract;
use axum::http::StatusCode;
use axum::routing::get;
use serde_json::{Map, json};
use tempfile::TempDir;
use tokio::sync::watch;

use crate::support::repo::write;
use crate::support::serve;
use crate::support::tomte::Tomte;

const WIDTH: usize = 32;
/// The words of one line mean the same to the model, and it knows no others.
const SYNONYMS: [&str; 8] = [
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "crash crashes dies 崩",
    "export download 导",
    "chore",
    "release ship deploy",
    "friday weekend",
];

pub fn write_model(dir: &Path) {
    let meanings = SYNONYMS
        .iter()
        .enumerate()
        .flat_map(|(meaning, line)| line.split(' ').map(move |word| (word, meaning)));
    let (words, meanings): (Vec<_>, Vec<_>) = meanings.unzip();
    let vocab: Map<_, _> = words.iter().zip(0..).map(|(word, id)| ((*word).to_owned(), json!(id))).collect();
    let tokenizer = json!({
        "normalizer": {"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": true},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100, "vocab": vocab},
    });
    let config = json!({"model_type": "bert", "hidden_act": "gelu", "num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 64});
    write(&dir.join("tokenizer.json"), &tokenizer.to_string());
    write(&dir.join("config.json"), &config.to_string());
    std::fs::write(dir.join("model.safetensors"), weights(&meanings)).unwrap();
}

fn weights(meanings: &[usize]) -> Vec<u8> {
    let (mut header, mut data) = (Map::new(), Vec::<u8>::new());
    let mut put = |name: &str, shape: &[usize], value: &dyn Fn(usize) -> f32| {
        let start = data.len();
        data.extend((0..shape.iter().product()).flat_map(|at| value(at).to_le_bytes()));
        header.insert(
            name.to_owned(),
            json!({"dtype": "F32", "shape": shape, "data_offsets": [start, data.len()]}),
        );
    };
    let noise = |at: usize| (at * 7919 % 101) as f32 / 10_000.0 - 0.005;
    let word = |at: usize| f32::from(meanings[at / WIDTH] == at % WIDTH);
    put("embeddings.word_embeddings.weight", &[meanings.len(), WIDTH], &word);
    put("embeddings.position_embeddings.weight", &[64, WIDTH], &noise);
    put("embeddings.token_type_embeddings.weight", &[2, WIDTH], &noise);
    let dense =
        ["self.query", "self.key", "self.value", "output.dense"].map(|part| format!("attention.{part}"));
    for part in dense.iter().map(String::as_str).chain(["intermediate.dense", "output.dense"]) {
        put(&format!("encoder.layer.0.{part}.weight"), &[WIDTH, WIDTH], &noise);
        put(&format!("encoder.layer.0.{part}.bias"), &[WIDTH], &noise);
    }
    for part in ["embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"] {
        put(&format!("{part}.LayerNorm.weight"), &[WIDTH], &|_| 1.0);
        put(&format!("{part}.LayerNorm.bias"), &[WIDTH], &noise);
    }
    let header = json!(header).to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
}

pub struct Hub {
    /// Whether requests for the weights are answered. Until then they hang.
    pub open: watch::Sender<bool>,
    /// How many more times the weights come cut short.
    pub cuts: AtomicUsize,
    requests: Mutex<Vec<String>>,
    dir: TempDir,
}

impl Hub {
    /// It has `acme/tiny`, which Tomte is set to use.
    pub async fn start(tomte: &mut Tomte) -> Arc<Self> {
        let (open, dir) = (watch::Sender::new(true), tempfile::tempdir().unwrap());
        let hub = Arc::new(Self { open, cuts: 0.into(), requests: Mutex::default(), dir });
        write_model(hub.dir.path());
        let routes = axum::Router::new().route("/acme/tiny/resolve/main/{*file}", get(respond));
        tomte
            .env("HF_ENDPOINT", &serve(routes.with_state(hub.clone())).await)
            .set("search.model = 'acme/tiny'");
        hub
    }

    pub fn requests(&self, ending: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|file| file.ends_with(ending)).count()
    }
}

async fn respond(
    extract::State(hub): extract::State<Arc<Hub>>,
    extract::Path(file): extract::Path<String>,
) -> Result<Vec<u8>, StatusCode> {
    hub.requests.lock().unwrap().push(file.clone());
    let mut bytes = std::fs::read(hub.dir.path().join(&file)).map_err(|_| StatusCode::NOT_FOUND)?;
    if file == "model.safetensors" {
        hub.open.subscribe().wait_for(|open| *open).await.unwrap();
        if hub.cuts.load(SeqCst) > 0 {
            hub.cuts.fetch_sub(1, SeqCst);
            bytes.truncate(bytes.len() - 100);
        }
    }
    Ok(bytes)
}
