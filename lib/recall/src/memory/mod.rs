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

    /// The best matches that `readers` may see. The operator, who is `None`, sees all.
    pub async fn search(
        &self,
        _query: &str,
        _readers: Option<&protocol::memory::Readers>,
        _limit: usize,
    ) -> anyhow::Result<Vec<protocol::memory::Memory>> {
        Ok(Vec::new())
    }

    /// Does the background work until it is dropped.
    pub async fn run(self, _llm: llm::Llm) {
        std::future::pending().await
    }
}
