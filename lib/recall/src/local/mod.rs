//! A sentence model on this machine: fetched and loaded on first use, and unloaded when idle.

mod bert;
mod hub;
mod model;
mod tokens;
mod weights;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{Notify, oneshot, watch};

use self::hub::Download;
use self::model::Model;
use crate::embedder::Side;
use crate::outage::Outage;

const MOST_THREADS: usize = 4;
const BACKGROUND_NICENESS: i32 = 10;

pub enum Origin {
    Folder(PathBuf),
    Hub(Download),
}

impl Origin {
    pub fn hub(name: &str, data_dir: &Path) -> Self {
        Self::Hub(Download {
            name: name.to_owned(),
            folder: data_dir.join("models").join(name.replace('/', "--")),
        })
    }

    /// A folder is known by its weights, so it can move, and cannot change unnoticed.
    pub fn name(&self) -> String {
        match self {
            Self::Folder(folder) => {
                format!("model {}", weights::fingerprint(folder).unwrap_or("unread".to_owned()))
            }
            Self::Hub(download) => download.name.clone(),
        }
    }

    /// What has to be fetched first.
    pub fn download(&self) -> Option<&Download> {
        match self {
            Self::Hub(download) if !download.folder.exists() => Some(download),
            _ => None,
        }
    }

    fn folder(&self) -> &Path {
        match self {
            Self::Folder(folder) | Self::Hub(Download { folder, .. }) => folder,
        }
    }
}

pub struct Local {
    pub origin: Origin,
    unload_after: Duration,
    outage: Arc<Outage>,
    state: watch::Sender<State>,
    used: Notify,
}

#[derive(Clone)]
enum State {
    Unloaded,
    Fetching,
    Loading,
    Ready(Arc<Loaded>),
}

impl Local {
    pub fn new(origin: Origin, unload_after: Duration, outage: Arc<Outage>) -> Arc<Self> {
        Arc::new(Self {
            origin,
            unload_after,
            outage,
            state: watch::Sender::new(State::Unloaded),
            used: Notify::new(),
        })
    }

    /// A query starts a download, but does not wait for it.
    pub async fn model(self: &Arc<Self>, side: Side) -> Result<Arc<Loaded>> {
        let mut states = self.state.subscribe();
        loop {
            self.outage.check()?;
            self.state.send_if_modified(|state| {
                let starts = matches!(state, State::Unloaded);
                if starts {
                    *state = if self.origin.download().is_some() { State::Fetching } else { State::Loading };
                    tokio::spawn(self.clone().keep());
                }
                starts
            });
            let state = states.borrow_and_update().clone();
            match state {
                State::Ready(loaded) => {
                    self.used.notify_one();
                    return Ok(loaded);
                }
                State::Fetching if side == Side::Query => bail!("the model is being fetched"),
                State::Unloaded => {}
                State::Fetching | State::Loading => states.changed().await?,
            }
        }
    }

    /// One stay of the model in memory.
    async fn keep(self: Arc<Self>) {
        match self.load().await {
            Ok(loaded) => {
                let loaded = Arc::new(loaded);
                self.state.send_replace(State::Ready(loaded.clone()));
                tracing::info!("the search model is loaded");
                // Whoever waited for it must find it there.
                let idle = self.unload_after.max(Duration::from_secs(1));
                let users = || Arc::strong_count(&loaded) - 2;
                while tokio::time::timeout(idle, self.used.notified()).await.is_ok() || users() > 0 {}
                tracing::info!("the search model is idle, and is unloaded");
            }
            Err(error) => self.outage.failed(&error),
        }
        self.state.send_replace(State::Unloaded);
        // By then the model's threads have ended, and freed their buffers.
        tokio::time::sleep(Duration::from_secs(1)).await;
        tokio::task::spawn_blocking(return_freed_memory);
    }

    async fn load(&self) -> Result<Loaded> {
        if let Some(download) = self.origin.download() {
            download.fetch().await?;
        }
        self.state.send_replace(State::Loading);
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let (queries, documents) = (pool(1, 0)?, pool(threads, BACKGROUND_NICENESS)?);
        let folder = self.origin.folder().to_owned();
        let open = move || Model::open(&folder).with_context(|| format!("the model in {}", folder.display()));
        Ok(Loaded { model: Arc::new(on(&queries, open).await?), queries, documents })
    }
}

/// With threads of its own, which end with it. Queries have theirs, so they never queue behind documents.
pub struct Loaded {
    model: Arc<Model>,
    queries: ThreadPool,
    documents: ThreadPool,
}

impl Loaded {
    pub async fn embed(&self, side: Side, passages: Vec<String>) -> Result<Vec<Vec<f32>>> {
        let (model, pool) =
            (self.model.clone(), if side == Side::Query { &self.queries } else { &self.documents });
        on(pool, move || model.embed(side, &passages)).await
    }
}

fn pool(threads: usize, niceness: i32) -> Result<ThreadPool> {
    let builder = ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "embedding".to_owned());
    // On Linux each thread has its own niceness. Without a handler, a panic would end the process.
    Ok(builder.start_handler(move |_| _ = rustix::process::nice(niceness)).panic_handler(drop).build()?)
}

async fn on<T: Send + 'static>(
    pool: &ThreadPool,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (done, result) = oneshot::channel();
    pool.spawn(move || {
        if !done.is_closed() {
            done.send(work()).ok();
        }
    });
    result.await.context("the model crashed")?
}

/// glibc would otherwise keep half of the model's memory for reuse.
#[allow(unsafe_code, reason = "it takes no pointer, and locks the allocator itself")]
fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            safe fn malloc_trim(keep: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}
