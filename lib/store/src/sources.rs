//! What the connectors keep besides events.

use anyhow::Result;
use protocol::Blob;
use sqlx::{query, query_scalar};

use crate::{Db, Tx, text};

impl Tx {
    pub async fn insert_attachment(&mut self, digest: &str, content: &Blob) -> Result<()> {
        let insert = query(
            "INSERT INTO attachments (digest, content) VALUES ($1, $2) ON CONFLICT (digest) DO NOTHING",
        );
        insert.bind(digest).bind(content.base64()).execute(self.conn()).await?;
        Ok(())
    }

    pub async fn set_bookmark(&mut self, name: &str, value: &str) -> Result<()> {
        let upsert = query(
            "INSERT INTO bookmarks (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2",
        );
        upsert.bind(text(name)).bind(text(value)).execute(self.conn()).await?;
        Ok(())
    }
}

impl Db {
    pub async fn attachment(&mut self, digest: &str) -> Result<Blob> {
        let select = query_scalar("SELECT content FROM attachments WHERE digest = $1").bind(digest);
        let content: String = select.fetch_one(self.conn()).await?;
        Ok(Blob::from_base64(&content)?)
    }

    pub async fn bookmark(&mut self, name: &str) -> Result<Option<String>> {
        Ok(query_scalar("SELECT value FROM bookmarks WHERE name = $1")
            .bind(text(name))
            .fetch_optional(self.conn())
            .await?)
    }
}
