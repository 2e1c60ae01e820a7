//! Which accounts are one person's.

use anyhow::Result;
use sqlx::query_scalar;

use crate::{Db, text};

impl Db {
    /// The person that an account is paired with.
    pub async fn person(&mut self, account: &str) -> Result<Option<String>> {
        let select = query_scalar("SELECT person FROM accounts WHERE account = $1").bind(text(account));
        Ok(select.fetch_optional(self.conn()).await?)
    }
}
