//! Texts as vectors, from a local model or a provider.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use llm::{Llm, Protocol};
use serde::Deserialize;

use crate::local::{Local, Origin};
use crate::outage::Outage;
use crate::{Text, Vector};

const USUAL_MODEL: &str = "ibm-granite/granite-embedding-107m-multilingual";
/// A search gives a provider this long, and then goes on by keywords.
const QUERY_PATIENCE: Duration = Duration::from_secs(3);

/// `[search]`.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub embeddings: bool,
    /// Its name at Hugging Face.
    pub model: Option<String>,
    pub folder: Option<PathBuf>,
    pub provider: Option<llm::Settings>,
    #[serde(with = "humantime_serde")]
    pub unload_after: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        let unload_after = Duration::from_secs(600);
        Self { embeddings: true, model: None, folder: None, provider: None, unload_after }
    }
}

impl Settings {
    pub fn off() -> Self {
        Self { embeddings: false, ..Self::default() }
    }

    pub fn check(&self) -> Result<()> {
        let given = [self.model.is_some(), self.folder.is_some(), self.provider.is_some()];
        ensure!(
            given.into_iter().filter(|given| *given).count() <= 1,
            "[search] takes only one of `model`, `folder` and `provider`"
        );
        let is_word = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        ensure!(
            self.model.as_ref().is_none_or(|name| name.splitn(2, '/').all(is_word)),
            "search.model must be a name such as {USUAL_MODEL}; a path goes in search.folder"
        );
        if let Some(provider) = &self.provider {
            ensure!(
                provider.protocol == Protocol::Openai,
                "the protocol of search.provider must be \"openai\""
            );
            ensure!(
                provider.fallback.is_none(),
                "search.provider can have no fallback: their vectors would differ"
            );
        }
        Ok(())
    }
}

/// Which side of a search a text is on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Query,
    Document,
}

/// Its clones share one model.
#[derive(Clone)]
pub struct Embedder(Option<Arc<Named>>);

struct Named {
    name: String,
    outage: Arc<Outage>,
    maker: Maker,
}

enum Maker {
    Local(Arc<Local>),
    Provider(Llm),
}

impl Embedder {
    /// Loads and downloads nothing. A provider is called through `llm`, as [`llm::Role::Embedding`].
    pub fn new(settings: &Settings, data_dir: &Path, llm: Option<Llm>) -> Result<Self> {
        settings.check()?;
        let outage = Arc::<Outage>::default();
        let local = |origin: Origin| {
            (origin.name(), Maker::Local(Local::new(origin, settings.unload_after, outage.clone())))
        };
        let (name, maker) = match settings {
            Settings { embeddings: false, .. } => return Ok(Self::off()),
            Settings { provider: Some(provider), .. } => (
                provider.origin(),
                Maker::Provider(llm.context("search.provider cannot be called from here")?),
            ),
            Settings { folder: Some(folder), .. } => local(Origin::Folder(folder.clone())),
            Settings { model, .. } => local(Origin::hub(model.as_deref().unwrap_or(USUAL_MODEL), data_dir)),
        };
        Ok(Self(Some(Arc::new(Named { name, outage, maker }))))
    }

    pub fn off() -> Self {
        Self(None)
    }

    /// The name that its vectors are stored under, unless embedding is off.
    pub fn model(&self) -> Option<&str> {
        self.0.as_ref().map(|named| named.name.as_str())
    }

    /// False while it is off, or is left alone after a failure.
    pub fn is_worth_asking(&self) -> bool {
        self.0.as_ref().is_some_and(|named| named.outage.check().is_ok())
    }

    /// A vector for each text, at low priority. It waits for a download. A failure is logged already.
    pub async fn documents(&self, texts: &[Text]) -> Result<Vec<Vector>> {
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        self.embed(Side::Document, texts.iter().map(Text::passage).collect()).await
    }

    /// Never waits for a download, nor for documents. Without a vector, search is by keywords.
    pub async fn query(&self, text: &Text) -> Option<Vector> {
        let passage = Some(text.passage()).filter(|passage| !passage.is_empty())?;
        self.embed(Side::Query, vec![passage]).await.ok()?.pop()
    }

    /// Tries it for real, short of a download, and says what it found.
    pub async fn examine(&self) -> Result<String> {
        let Some(named) = &self.0 else { return Ok("by keywords only".to_owned()) };
        if let Maker::Local(local) = &named.maker
            && let Some(download) = local.origin.download()
        {
            download.probe().await?;
            return Ok(format!("{} can be fetched, and will be on first use", named.name));
        }
        let vectors = self.documents(&[Text::plain("Ready?")]).await?;
        Ok(format!("{} gives {} dimensions", named.name, vectors.first().map_or(0, |vector| vector.0.len())))
    }

    async fn embed(&self, side: Side, passages: Vec<String>) -> Result<Vec<Vector>> {
        let Some(named) = &self.0 else { bail!("search.embeddings is false") };
        named.outage.check()?;
        let values = match &named.maker {
            Maker::Local(local) => local.model(side).await?.embed(side, passages).await,
            Maker::Provider(llm) => {
                let patience = if side == Side::Query { QUERY_PATIENCE } else { Duration::MAX };
                match tokio::time::timeout(patience, llm.embed(&passages)).await {
                    Ok(answer) => answer.map_err(anyhow::Error::from),
                    Err(_) => Err(anyhow!("no answer within {} s", patience.as_secs())),
                }
            }
        };
        let values = values.inspect_err(|error| named.outage.failed(error))?;
        named.outage.ended();
        Ok(values.iter().map(|values| Vector::of(values)).collect())
    }
}
