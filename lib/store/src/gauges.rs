//! How much is in each stage, queue and state.

use anyhow::Result;
use sqlx::query_as;

use crate::Db;

#[derive(Clone, Copy, Debug)]
pub enum Census {
    WaitingEvents,
    Queues,
    Tasks,
    Outcomes,
    Notices,
}

impl Db {
    /// Each name with its count.
    pub async fn census(&mut self, of: Census) -> Result<Vec<(String, i64)>> {
        let select = query_as(match of {
            Census::WaitingEvents => {
                "SELECT 'complete', COUNT(*) FROM outbox WHERE queue = 'complete'
                 UNION ALL SELECT 'filter', COUNT(*) FROM events WHERE stage = 'filter'
                 UNION ALL SELECT 'router', COUNT(*) FROM events WHERE stage = 'router'"
            }
            Census::Queues => "SELECT queue, COUNT(*) FROM outbox GROUP BY queue",
            Census::Tasks => "SELECT state, COUNT(*) FROM tasks GROUP BY state",
            Census::Outcomes => {
                "SELECT outcome, COUNT(*) FROM tasks WHERE outcome IS NOT NULL GROUP BY outcome"
            }
            Census::Notices => "SELECT delivery, COUNT(*) FROM notices GROUP BY delivery",
        });
        Ok(select.fetch_all(self.conn()).await?)
    }
}
