//! Fetching a model from Hugging Face.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::{Client, Response, StatusCode};
use tokio::io::AsyncWriteExt;

use super::bert::Shape;
use super::model::{CONFIG, LENGTH, Model, POOLING, PROMPTS, TOKENIZER, WEIGHTS};

const LARGEST_FILE: usize = 3 << 30;
const LOCK_WAIT: Duration = Duration::from_millis(200);

pub struct Download {
    pub name: String,
    /// It exists only once it holds a whole model that has been opened.
    pub folder: PathBuf,
}

impl Download {
    /// Whether the hub has it, and it is of a kind that can be run.
    pub async fn probe(&self) -> Result<()> {
        let probe = async {
            let config = self.get(&client()?, CONFIG).await?.context("the hub has no such public model")?;
            Shape::parse(&config.bytes().await.map_err(reqwest::Error::without_url)?).map(drop)
        };
        probe.await.with_context(|| format!("cannot fetch {}", self.name))
    }

    /// It may be cut off at any moment, and race with other processes.
    pub async fn fetch(&self) -> Result<()> {
        self.probe().await?;
        self.fill().await.with_context(|| format!("cannot fetch {}", self.name))
    }

    async fn fill(&self) -> Result<()> {
        let models = self.folder.parent().context("it has no folder")?;
        let _lock = lock(models).await?;
        if self.folder.exists() {
            return Ok(());
        }
        tracing::info!("fetching the search model {} into {}", self.name, models.display());
        let (client, partial) = (client()?, models.join(".partial"));
        tokio::fs::remove_dir_all(&partial).await.ok();
        for file in [CONFIG, POOLING, LENGTH, PROMPTS, TOKENIZER, WEIGHTS] {
            match self.get(&client, file).await? {
                Some(response) => save(response, &partial.join(file)).await.context(file)?,
                None => ensure!([POOLING, LENGTH, PROMPTS].contains(&file), "it has no {file}"),
            }
        }
        let whole = partial.clone();
        tokio::task::spawn_blocking(move || Model::open(&whole).map(drop)).await??;
        Ok(tokio::fs::rename(partial, &self.folder).await?)
    }

    /// The address stays out of errors, since a mirror's may hold a password.
    async fn get(&self, client: &Client, file: &str) -> Result<Option<Response>> {
        let mirror = std::env::var("HF_ENDPOINT").ok().filter(|url| !url.trim().is_empty());
        let hub = mirror.as_deref().unwrap_or("https://huggingface.co").trim().trim_end_matches('/');
        let request = client.get(format!("{hub}/{}/resolve/main/{file}", self.name));
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        Ok(Some(response.error_for_status().map_err(reqwest::Error::without_url)?))
    }
}

fn client() -> Result<Client> {
    Ok(Client::builder()
        .connect_timeout(Duration::from_secs(15))
        .read_timeout(Duration::from_secs(60))
        .build()?)
}

async fn lock(models: &Path) -> Result<File> {
    std::fs::create_dir_all(models)?;
    let lock = File::create(models.join(".lock"))?;
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_WAIT).await,
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
}

async fn save(mut response: Response, path: &Path) -> Result<()> {
    tokio::fs::create_dir_all(path.with_file_name("")).await?;
    let (mut file, mut size) = (tokio::fs::File::create(path).await?, 0);
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        size += chunk.len();
        ensure!(size <= LARGEST_FILE, "it is larger than {} GiB", LARGEST_FILE >> 30);
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    Ok(file.sync_all().await?)
}
