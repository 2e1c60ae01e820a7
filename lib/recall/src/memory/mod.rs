//! Memory.

#[derive(Clone, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {}

#[derive(Clone)]
pub struct Memories;

impl Memories {
    pub fn new(_store: store::Store, _embedder: crate::Embedder, _settings: Settings) -> Self {
        Self
    }

    /// Does the background work until it is dropped.
    pub async fn run(self, _llm: llm::Llm) {
        std::future::pending().await
    }
}
