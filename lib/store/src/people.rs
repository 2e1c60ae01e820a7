//! Which accounts are one person's.

use anyhow::Result;
use protocol::{Person, Time};
use sqlx::{query, query_as, query_scalar};

use crate::{Db, Tx, text};

impl Tx {
    /// Pairings are kept, and count again if their person returns.
    pub async fn list_people(&mut self, people: &[Person]) -> Result<()> {
        query("DELETE FROM people").execute(self.conn()).await?;
        query("DELETE FROM accounts WHERE paired = 0").execute(self.conn()).await?;
        for person in people {
            let insert = query("INSERT INTO people (name, approver) VALUES ($1, $2)");
            insert.bind(text(&person.name)).bind(i64::from(person.approver)).execute(self.conn()).await?;
            for account in &person.accounts {
                self.link(account, &person.name, false).await?;
            }
        }
        Ok(())
    }

    async fn link(&mut self, account: &str, person: &str, paired: bool) -> Result<()> {
        let upsert = query(
            "INSERT INTO accounts (account, person, paired) VALUES ($1, $2, $3)
             ON CONFLICT (account) DO UPDATE SET person = $2, paired = $3",
        );
        let upsert = upsert.bind(text(&account.to_lowercase())).bind(text(person)).bind(i64::from(paired));
        upsert.execute(self.conn()).await?;
        Ok(())
    }

    /// The account's code: the one that it has, or else this new one.
    pub async fn pairing_code(
        &mut self,
        account: &str,
        new: &str,
        expires_at: Time,
        now: Time,
    ) -> Result<String> {
        query("DELETE FROM pairings WHERE expires_at <= $1").bind(now.0).execute(self.conn()).await?;
        let upsert = query_scalar(
            "INSERT INTO pairings (account, code, expires_at) VALUES ($1, $2, $3)
             ON CONFLICT (account) DO UPDATE SET account = $1 RETURNING code",
        );
        Ok(upsert.bind(text(account)).bind(new).bind(expires_at.0).fetch_one(self.conn()).await?)
    }

    /// Uses up a code, and returns the account that is now the person's.
    pub async fn pair(&mut self, code: &str, person: &str, now: Time) -> Result<Option<String>> {
        let delete =
            query_scalar("DELETE FROM pairings WHERE code = $1 AND expires_at > $2 RETURNING account");
        let account: Option<String> =
            delete.bind(text(&code.to_lowercase())).bind(now.0).fetch_optional(self.conn()).await?;
        if let Some(account) = &account {
            self.link(account, person, true).await?;
        }
        Ok(account)
    }

    pub async fn unpair(&mut self, account: &str) -> Result<bool> {
        let delete = query("DELETE FROM accounts WHERE account = $1 AND paired = 1");
        Ok(delete.bind(text(&account.to_lowercase())).execute(self.conn()).await?.rows_affected() == 1)
    }
}

impl Db {
    /// The listed person whose account this is.
    pub async fn person(&mut self, account: &str) -> Result<Option<String>> {
        let select =
            query_scalar("SELECT name FROM accounts JOIN people ON name = person WHERE account = $1");
        Ok(select.bind(text(account)).fetch_optional(self.conn()).await?)
    }

    pub async fn people(&mut self) -> Result<Vec<Person>> {
        let select = query_as(
            "SELECT name, approver, account FROM people LEFT JOIN accounts ON name = person ORDER BY name, account",
        );
        let rows: Vec<(String, i64, Option<String>)> = select.fetch_all(self.conn()).await?;
        let person = |rows: &[(String, i64, Option<String>)]| Person {
            name: rows[0].0.clone(),
            approver: rows[0].1 != 0,
            accounts: rows.iter().filter_map(|(.., account)| account.clone()).collect(),
        };
        Ok(rows.chunk_by(|a, b| a.0 == b.0).map(person).collect())
    }
}
