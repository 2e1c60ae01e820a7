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
}
