//! Memories.

use anyhow::Result;
use protocol::memory::{Memory, Readers};

use crate::{Db, Tx};

impl Tx {
    /// Says whether it was new. It supersedes those of `replaces` (ids) that [`Memory::may_replace`] allows.
    pub async fn remember(&mut self, _memory: &Memory, _replaces: &[String]) -> Result<bool> {
        anyhow::bail!("memory is not built yet")
    }

    /// Says whether there was such a memory.
    pub async fn forget(&mut self, _key: &str) -> Result<bool> {
        anyhow::bail!("memory is not built yet")
    }
}

impl Db {
    /// The few that matter most to `readers`.
    pub async fn memory_pack(&mut self, _readers: &Readers) -> Result<Vec<Memory>> {
        Ok(Vec::new())
    }
}
