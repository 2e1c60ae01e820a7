//! What models may cost, what happens when one is down, and how long records are kept.

mod failover;
mod limits;
mod retention;
mod totals;

use rustix::process::Signal;
use sqlx::Connection;

use crate::support::eventually;
use crate::support::tomte::Tomte;

impl Tomte {
    /// Adds keys to `[models.default]`.
    fn model_has(&mut self, toml: &str) -> &mut Self {
        self.config["models"]["default"].as_table_mut().unwrap().extend(toml.parse::<toml::Table>().unwrap());
        self
    }

    async fn logs(&self, words: &str) {
        eventually(words, async || self.log().contains(words).then_some(())).await;
    }

    fn store_url(&self) -> String {
        match self.config.get("database_url") {
            Some(url) => url.as_str().unwrap().to_owned(),
            None => format!("sqlite://{}/.tomte/tomte.db", self.dir.display()),
        }
    }

    async fn connection(&self) -> sqlx::AnyConnection {
        sqlx::any::install_default_drivers();
        sqlx::AnyConnection::connect(&self.store_url()).await.unwrap()
    }

    /// Stops it, makes every record older, and starts it again.
    async fn after_days(&mut self, days: i64) {
        self.signal(Signal::TERM).await;
        let by = days * 86_400_000;
        let statements = format!(
            "UPDATE events SET heard_at = heard_at - {by};
             UPDATE tasks SET created_at = created_at - {by}, updated_at = updated_at - {by};
             UPDATE notices SET created_at = created_at - {by};
             UPDATE usage SET at = at - {by};
             UPDATE daily_spending SET day = day - {by};
             UPDATE outbox SET due_at = 0;
             UPDATE bookmarks SET value = CAST(CAST(value AS BIGINT) - {by} AS TEXT) WHERE name = 'first sweep'"
        );
        sqlx::raw_sql(sqlx::AssertSqlSafe(statements)).execute(&mut self.connection().await).await.unwrap();
        self.start().await;
    }
}
