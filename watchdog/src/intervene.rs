//! Acts on a finding, and records what was done with its evidence.

use anyhow::Result;
use protocol::text::{fenced, one_line};
use protocol::{Directive, Intervention, Note, Remedy, State, TaskId, Time, Trouble};
use store::Tx;

use crate::watched::Case;
use crate::{Watchdog, ladder};

const NOTE_LASTS: u64 = 12;
const ADVICE_LASTS: u64 = 24;

impl Watchdog {
    pub(crate) async fn intervene(&self, case: &Case) -> Result<()> {
        let (mut db, task) = (self.store.read().await?, &case.lease.task);
        let (earlier, untaken) = (db.interventions(task).await?, db.directives(task).await?);
        drop(db);
        if !untaken.is_empty() {
            return Ok(());
        }
        let (mut remedy, good_step) = ladder::next(&earlier, case.step);
        let mut evidence = case.evidence.clone();
        if case.trouble == Trouble::Drifting {
            let (drifting, reason) = match self.direction(case).await? {
                Ok(direction) => (direction.drifting, direction.reason),
                Err(why) => (false, format!("Not judged: {why}")),
            };
            evidence = format!("{evidence} {}", one_line(&reason, 400));
            remedy = if drifting { remedy } else { Remedy::Nothing };
        }
        let why = format!("the watchdog found it {}", case.trouble);
        let nudge = format!("You seem to be {}: {evidence}", case.trouble);
        let note = |text, steps| Some(Directive::Note(Note { author: None, text, steps: Some(steps) }));
        let directive = match remedy {
            Remedy::Nothing | Remedy::Resume => None,
            Remedy::Note => {
                note(format!("{nudge} Reread your mandate, then try something else, or give_up."), NOTE_LASTS)
            }
            Remedy::Advice => match self.advice(case).await? {
                Ok(given) => note(
                    format!("{nudge} An advisor suggests:\n{}", fenced(&one_line(&given.advice, 1500))),
                    ADVICE_LASTS,
                ),
                Err(why) => {
                    evidence += &format!(" No advice: {why}");
                    note(format!("{nudge} If this goes on, you will be restarted."), NOTE_LASTS)
                }
            },
            Remedy::Restart => {
                Some(Directive::Restart { step: good_step, why: format!("{why}: {evidence}") })
            }
            // Its reason goes to the log, where evidence may not.
            Remedy::Stop => Some(Directive::Stop { why }),
        };
        let (mut tx, now) = (self.store.begin().await?, Time::now());
        // It may have finished while a model was asked.
        if tx.task(task).await?.is_some_and(|task| matches!(task.state, State::Running | State::Queued)) {
            if let Some(directive) = &directive {
                tx.direct(task, directive, now).await?;
            }
            record(
                &mut tx,
                task,
                &Intervention { step: case.step, trouble: case.trouble, evidence, remedy },
                now,
            )
            .await?;
        }
        tx.commit().await
    }
}

/// The evidence stays out of the log, since it may quote private work.
pub async fn record(tx: &mut Tx, task: &TaskId, intervention: &Intervention, now: Time) -> Result<()> {
    if intervention.remedy != Remedy::Nothing {
        tracing::warn!(%task, "it is {}; remedy: {}", intervention.trouble, intervention.remedy);
    }
    tx.record_intervention(task, intervention, now).await
}
