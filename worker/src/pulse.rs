//! The evidence that a task's heartbeats carry.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use protocol::{Doing, Heartbeat, Lease, Move};
use tokio::sync::Notify;

/// For work that has limits of its own, and may queue behind other tasks'.
pub const LONG: Duration = Duration::from_secs(6 * 3600);
const MOST_MOVES: usize = 50;

pub struct Pulse {
    /// With the moment at which what it is doing should be over.
    state: Mutex<(Heartbeat, Instant)>,
    /// Rung for each move, which should not wait for the next beat.
    pub moved: Notify,
}

impl Pulse {
    pub fn new(lease: Lease) -> Self {
        Self { state: Mutex::new((Heartbeat::new(lease), Instant::now() + LONG)), moved: Notify::new() }
    }

    pub fn doing(&self, doing: Doing, may_take: Duration) {
        let mut state = self.state();
        (state.0.doing, state.1) = (doing, Instant::now() + may_take);
    }

    /// Afterwards it is doing what it did before, with as much time left.
    pub async fn during<T>(&self, doing: Doing, may_take: Duration, work: impl Future<Output = T>) -> T {
        let (before, left) = {
            let state = self.state();
            (state.0.doing, state.1.saturating_duration_since(Instant::now()))
        };
        self.doing(doing, may_take);
        let done = work.await;
        self.doing(before, left);
        done
    }

    pub fn is_thinking(&self) -> bool {
        self.state().0.doing == Doing::Thinking
    }

    pub fn update(&self, change: impl FnOnce(&mut Heartbeat)) {
        change(&mut self.state().0);
    }

    pub fn made(&self, step: u64, made: Move) {
        self.update(|beat| beat.moves.extend((beat.moves.len() < MOST_MOVES).then_some((step, made))));
        self.moved.notify_one();
    }

    pub fn beat(&self) -> Heartbeat {
        let (beat, due) = &mut *self.state();
        Heartbeat { moves: std::mem::take(&mut beat.moves), overdue: due.elapsed(), ..beat.clone() }
    }

    fn state(&self) -> MutexGuard<'_, (Heartbeat, Instant)> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
