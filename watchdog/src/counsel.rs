//! The watchdog's two questions to a model, within a budget of its own.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use llm::{Question, Role, object};
use protocol::Time;
use protocol::text::{clip, fenced};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Watchdog;
use crate::watched::Case;

const DAY: Duration = Duration::from_secs(86_400);
const ROLES: [Role; 2] = [Role::Watchdog, Role::Advisor];

#[derive(Deserialize)]
pub struct Direction {
    pub reason: String,
    pub drifting: bool,
}

#[derive(Deserialize)]
pub struct Advice {
    pub advice: String,
}

impl Watchdog {
    pub(crate) async fn direction(&self, case: &Case) -> Result<Result<Direction, String>> {
        let fields = json!({"reason": {"type": "string"}, "drifting": {"type": "boolean"}});
        self.ask(case, Role::Watchdog, include_str!("drift.md"), fields).await
    }

    pub(crate) async fn advice(&self, case: &Case) -> Result<Result<Advice, String>> {
        self.ask(case, Role::Advisor, include_str!("advice.md"), json!({"advice": {"type": "string"}})).await
    }

    /// The answer, or why there is none. Failed calls count against the budget too.
    async fn ask<A: DeserializeOwned>(
        &self,
        case: &Case,
        role: Role,
        system: &str,
        fields: Value,
    ) -> Result<Result<A, String>> {
        let (mut db, task, roles) = (self.store.read().await?, &case.lease.task, ROLES.map(Role::name));
        let (today, on_task) = db.spent_in_roles(roles, task, Time::now() - DAY).await?;
        if today.tokens() >= self.settings.tokens_per_day || on_task.calls >= self.settings.calls_per_task {
            return Ok(Err("the watchdog's budget is spent".to_owned()));
        }
        let patch =
            db.checkpoint(task, u64::MAX).await?.map(|checkpoint| checkpoint.patch).unwrap_or_default();
        drop(db);
        let mut text = format!(
            "# Mandate\n{}\n\n# The sign\n{}\n\n# Latest actions\n",
            fenced(&clip(&case.mandate, 6000)),
            case.evidence
        );
        for made in &case.moves {
            writeln!(
                text,
                "{}",
                fenced(&format!("> {}\n{}", clip(&made.action, 500), clip(&made.result, 500)))
            )?;
        }
        write!(text, "\n# Changes so far\n{}", fenced(&clip(&patch.text(), 6000)))?;
        let question = Question { role, task: Some(task), system, text, schema: object(fields) };
        Ok(self.llm.judge(question, Ok).await.map_err(|error| error.to_string()))
    }
}
