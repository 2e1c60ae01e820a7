use anyhow::Result;

use super::print;
use crate::client::Client;

pub async fn set(client: &Client, paused: bool) -> Result<()> {
    client.post(&[if paused { "pause" } else { "resume" }], &[], None).await?;
    print(if paused { "Paused. Messages are still stored; `tomte resume` goes on." } else { "Resumed." })
}

/// For commands whose user would otherwise wonder at the silence.
pub async fn remind(client: &Client) -> Result<()> {
    if client.get(&["pause"]).await?["paused"] == true {
        eprintln!("Tomte is paused; `tomte resume` goes on.");
    }
    Ok(())
}
