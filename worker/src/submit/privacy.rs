//! Gathers what the privacy check compares a change with.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use policies::privacy::{self, Leak, Read};
use protocol::memory::OWN_AUTHORS;
use protocol::workspace::{Base, Change, Trial};
use protocol::{Audience, Authority, Failure, Heard, Proof};

use crate::agent::Agent;

const CLUES: &str = "/tmp/clues";
const MOST_CLUES: usize = 500;
const SEARCH_TIME: Duration = Duration::from_secs(60);

impl Agent<'_> {
    /// Why an approver must see this change before `readers` do.
    pub(super) async fn held_for(
        &self,
        changes: Vec<Change>,
        proof: &Proof,
        readers: &Audience,
    ) -> Result<Vec<String>> {
        let check = |read: Read| {
            let (changes, proof) = (changes.clone(), proof.clone());
            // A large attachment must not hold up the heartbeat.
            tokio::task::spawn_blocking(move || (privacy::leaks(&changes, &proof, &read), read))
        };
        let (mut leaks, mut read) = check(self.read(readers).await?).await?;
        if !leaks.is_empty() {
            read.known += &self.lines_that_may_clear(&leaks, &proof.base).await?;
            (leaks, _) = check(read).await?;
        }
        Ok(privacy::reasons(&leaks))
    }

    pub(crate) fn quotes_policy(&self, text: &str, readers: &Audience) -> bool {
        self.private_instructions(readers).is_some_and(|policy| privacy::quotes(text, policy))
    }

    /// A policy is the team's own writing.
    fn private_instructions(&self, readers: &Audience) -> Option<&String> {
        match &self.task.mandate.authority {
            Authority::Policy { instructions, .. } if !Audience::Team.may_reach(readers) => {
                Some(instructions)
            }
            _ => None,
        }
    }

    async fn read(&self, readers: &Audience) -> Result<Read> {
        let (mut db, mut read) = (self.worker.store.read().await?, Read::default());
        read.texts.extend(self.private_instructions(readers).cloned());
        read.known = format!("{}\n", self.task.mandate.repo);
        // Since the task was shown one, the repository may have gained readers, or the memory lost some.
        for memory in db.memories_shown_to(&self.task.id).await? {
            if !memory.may_reach(readers) {
                read.authors
                    .extend(Some(memory.author).filter(|author| !OWN_AUTHORS.contains(&author.as_str())));
                read.texts.push(memory.text);
            }
        }
        for Heard { event, .. } in db.events_of(&self.task.id).await? {
            let opening = event.opening.map(|opening| (opening.author, opening.text));
            let said = opening.into_iter().chain([(event.author, event.text)]);
            if event.audience.may_reach(readers) {
                read.known.extend(said.map(|(author, text)| format!("@{author}\n{text}\n")));
                continue;
            }
            for (author, text) in said {
                read.authors.push(author);
                read.texts.push(text);
            }
            for file in &event.attachments {
                let content = db.attachment(&file.digest).await?;
                read.texts.extend(file.image.is_none().then(|| content.text().into_owned()));
                read.files.push(content);
            }
        }
        Ok(read)
    }

    /// Searches the base in a fresh sandbox, since the model could have altered its own checkout's
    /// history. Whatever the search misses stays held.
    async fn lines_that_may_clear(&self, leaks: &[Leak], commit: &str) -> Result<String, Failure> {
        let clues: BTreeSet<_> = leaks.iter().flat_map(|leak| &leak.clues).collect();
        let clues: String = clues.into_iter().take(MOST_CLUES).flat_map(|clue| [clue, "\n"]).collect();
        if clues.is_empty() {
            return Ok(String::new());
        }
        // Whole words come first, so that a short name is not crowded out by longer words that hold it.
        let search = format!("git grep -hIiF -f {CLUES}");
        let trial = Trial {
            base: Base { commit: commit.to_owned(), ..self.opening.base.clone() },
            changes: vec![Change {
                path: CLUES.to_owned(),
                before: None,
                after: Some(clues.into()),
                executable: false,
            }],
            installed: Vec::new(),
            suite: format!("({search} -w HEAD --; {search} HEAD --) 2>/dev/null | head -c 500000"),
            time_limit: Some(SEARCH_TIME),
        };
        Ok(self.worker.bus.call(&trial).await?.output)
    }
}
