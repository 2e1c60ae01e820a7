//! Notes, restarts and stops take effect between steps.

use anyhow::Result;
use policies::phrases::Phrase;
use protocol::Directive;

use crate::agent::Agent;
use crate::ending::Ending;
use crate::journal::Step;

impl Agent<'_> {
    /// Gives the ending, if one of them is to stop.
    pub async fn heed(&mut self) -> Result<Option<Ending>> {
        let directives = self.worker.store.read().await?.directives(&self.task.id).await?;
        for (seq, directive) in directives {
            let step = match directive {
                Directive::Stop { why } => return Ok(Some(Ending::Failed(why, Phrase::Stuck))),
                Directive::Note(note) => Step::Note(note),
                Directive::Restart { step, why } => {
                    // What is published stays.
                    let step = step.max(self.transcript.rested_at);
                    self.workspace().roll_back(step).await?;
                    self.workspace().checkpoint(self.transcript.steps).await?;
                    let restart = format!(
                        "You were restarted: {why}\nThe checkout is back as it was at step {step}, and /tmp is empty: see `git status`. \
                         Take another approach than the one that failed."
                    );
                    Step::Compacted { summary: self.summary().await?, restart: Some(restart) }
                }
            };
            let mut tx = self.worker.store.begin().await?;
            tx.take_directive(seq).await?;
            self.append(&mut tx, step).await?;
            tx.commit().await?;
        }
        Ok(None)
    }
}
