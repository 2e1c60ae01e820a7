//! Tasks that change the same files are told of each other.

use anyhow::{Context, Result};
use policies::phrases;
use protocol::{Directive, Note, TaskId, Time};
use store::{Overlap, Tx};

pub async fn tell(tx: &mut Tx, id: &TaskId, files: &[String], now: Time) -> Result<()> {
    let task = tx.task(id).await?.context("the task is gone")?;
    for Overlap { other, paths } in tx.touch(id, &task.mandate.repo, files).await? {
        for (hearer, about) in [(&task, &other), (&other, &task)] {
            let note = Note { author: None, text: phrases::overlap(hearer, about, &paths), steps: None };
            tx.direct(&hearer.id, &Directive::Note(note), now).await?;
        }
    }
    Ok(())
}
