//! Texts as vectors.

#[derive(Clone, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {}

impl Settings {
    pub fn anchor(&mut self, _anchor: &dyn Fn(&std::path::Path) -> std::path::PathBuf) {}
}

#[derive(Clone)]
pub struct Embedder;

impl Embedder {
    pub fn new(
        _settings: &Settings,
        _data_dir: &std::path::Path,
        _llm: Option<llm::Llm>,
    ) -> anyhow::Result<Self> {
        Ok(Self)
    }

    pub fn off() -> Self {
        Self
    }

    /// The name that its vectors are stored under, unless embedding is off.
    pub fn model(&self) -> Option<&str> {
        None
    }

    /// A vector for each text. Queries go first.
    pub async fn documents(&self, _texts: &[crate::Text]) -> anyhow::Result<Vec<crate::Vector>> {
        anyhow::bail!("embedding is off")
    }

    /// Never waits for a download. Without a vector, search is by keywords.
    pub async fn query(&self, _text: &crate::Text) -> Option<crate::Vector> {
        None
    }
}
