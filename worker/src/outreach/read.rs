//! What a task may read through the connectors.

use protocol::outreach::{Ci, ReadCi, ReadThread, Thread};
use protocol::{Failure, Source, Task, Verdict};

use crate::Worker;

/// `of` is a branch, a tag, a commit or `#7`, in the task's own repository.
pub async fn ci(worker: &Worker, task: &Task, of: &str) -> Result<Ci, Failure> {
    worker.bus.call(&ReadCi { repo: task.mandate.repo.clone(), of: of.trim().to_owned() }).await
}

/// `name` is `#7` in the task's own repository, a thread that the task started, or one that it was given.
pub async fn thread(worker: &Worker, task: &Task, name: &str) -> Result<Thread, Failure> {
    let (source, thread) =
        locate(worker, task, name.trim()).await.map_err(Failure::unavailable)?.ok_or_else(|| {
            Failure::Refused(format!("{name:?} is not a thread of this task or its repository"))
        })?;
    if source == Source::Github && !thread.contains('#') {
        // Its issue is still on its way.
        return Ok(Thread { messages: Vec::new() });
    }
    worker.bus.call(&ReadThread { task: task.id.clone(), source, thread }).await
}

async fn locate(worker: &Worker, task: &Task, name: &str) -> anyhow::Result<Option<(Source, String)>> {
    let repo = &task.mandate.repo;
    if let Some((place, number)) = name.split_once('#')
        && (place.is_empty() || place.eq_ignore_ascii_case(repo))
    {
        return Ok(Some((Source::Github, format!("{repo}#{number}"))));
    }
    let mut db = worker.store.read().await?;
    if let Some(started) = db.started(&task.id, name).await? {
        return Ok(Some((started.source, started.thread.unwrap_or(started.name))));
    }
    let events = db.events_of(&task.id).await?;
    let given = events.iter().filter(|heard| heard.fate.verdict != Some(Verdict::Duplicate));
    let mut addresses = given.map(|heard| heard.event.address());
    Ok(addresses.find(|address| address.thread == name).map(|address| (address.source, address.thread)))
}
