//! What the watchdog remembers of one running task.

use std::collections::VecDeque;

use protocol::{Heartbeat, Lease, Move, Trouble};

use crate::drift::Drift;
use crate::progress::{Progress, Stall};

const MOVES_KEPT: usize = 12;

pub struct Watched {
    /// The length of what people had said, as of `mandate`.
    pub heard: usize,
    mandate: String,
    progress: Progress,
    drift: Drift,
    moves: VecDeque<Move>,
}

/// A finding or a suspicion, with what a model would need to judge it.
pub struct Case {
    pub lease: Lease,
    pub step: u64,
    pub trouble: Trouble,
    pub evidence: String,
    pub mandate: String,
    pub moves: Vec<Move>,
}

impl Watched {
    /// Made anew whenever people say more: they may well ask for the same steps again.
    pub fn new(mandate: String, heard: usize) -> Self {
        Self {
            heard,
            drift: Drift::new(&mandate),
            mandate,
            progress: Progress::default(),
            moves: VecDeque::new(),
        }
    }

    pub fn see(&mut self, beat: Heartbeat) -> Option<Case> {
        let mut found = None;
        for (step, made) in beat.moves {
            let suspicion =
                self.drift.see(&made).map(|suspicion| (step, Trouble::Drifting, suspicion.evidence));
            found = self
                .progress
                .see(&made)
                .map(|finding| (step, trouble(finding.kind), finding.evidence))
                .or(found)
                .or(suspicion);
            self.moves.push_back(made);
            self.moves.drain(..self.moves.len().saturating_sub(MOVES_KEPT));
        }
        let (step, trouble, evidence) = found?;
        Some(Case {
            lease: beat.lease,
            step,
            trouble,
            evidence,
            mandate: self.mandate.clone(),
            moves: self.moves.iter().cloned().collect(),
        })
    }
}

fn trouble(stall: Stall) -> Trouble {
    match stall {
        Stall::Looping => Trouble::Looping,
        Stall::NoProgress => Trouble::NoProgress,
    }
}
