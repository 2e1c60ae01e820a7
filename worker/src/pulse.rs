//! What a worker is doing and for how long: the evidence that its heartbeats carry.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant};

use protocol::{Doing, Heartbeat, Lease, Move};
use tokio::sync::Notify;

/// For work that has limits of its own, and may queue behind other tasks'.
pub const LONG: Duration = Duration::from_secs(6 * 3600);
const MOST_MOVES: usize = 50;

pub struct Pulse {
    state: Mutex<State>,
    /// Rung for each move, which should not wait for the next beat.
    pub moved: Notify,
}

struct State {
    beat: Heartbeat,
    /// When what it is doing began, and when that should be over.
    since: Instant,
    due: Instant,
    /// Before `since`.
    worked: Duration,
    /// How many model calls it has begun.
    thoughts: u64,
}

impl State {
    fn worked(&self) -> Duration {
        let counts = matches!(self.beat.doing, Doing::Thinking | Doing::Acting);
        self.worked + if counts { self.since.elapsed() } else { Duration::ZERO }
    }
}

impl Pulse {
    pub fn new(lease: Lease) -> Self {
        let since = Instant::now();
        let state = State {
            beat: Heartbeat::new(lease),
            since,
            due: since + LONG,
            worked: Duration::ZERO,
            thoughts: 0,
        };
        Self { state: Mutex::new(state), moved: Notify::new() }
    }

    pub fn doing(&self, doing: Doing, may_take: Duration) {
        let (mut state, now) = (self.state(), Instant::now());
        state.worked = state.worked();
        state.thoughts += u64::from(doing == Doing::Thinking);
        (state.beat.doing, state.since, state.due) = (doing, now, now + may_take);
    }

    /// Afterwards it is doing what it did before, with as much time left.
    pub async fn during<T>(&self, doing: Doing, may_take: Duration, work: impl Future<Output = T>) -> T {
        let (before, due) = {
            let state = self.state();
            (state.beat.doing, state.due)
        };
        let left = due.saturating_duration_since(Instant::now());
        self.doing(doing, may_take);
        let done = work.await;
        self.doing(before, left);
        done
    }

    /// Under this lease, without the time in tests and setups.
    pub fn worked(&self) -> Duration {
        self.state().worked()
    }

    pub async fn has_worked(&self, time: Duration) {
        while let Some(left) = time.checked_sub(self.worked()) {
            tokio::time::sleep(left.max(Heartbeat::EVERY / 10)).await;
        }
    }

    pub fn is_thinking(&self) -> bool {
        self.state().beat.doing == Doing::Thinking
    }

    /// Resolves when the work is about to ask the model anew, or is proving, which it can do again for free.
    ///
    /// It sets no waker: the work changes only while it is polled, so poll this after it, in the same task.
    pub async fn between_steps(&self) {
        let begun = self.state().thoughts;
        std::future::poll_fn(|_| {
            let state = self.state();
            if state.thoughts > begun || state.beat.doing == Doing::Proving {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }

    pub fn update(&self, change: impl FnOnce(&mut Heartbeat)) {
        change(&mut self.state().beat);
    }

    pub fn made(&self, step: u64, made: Move) {
        self.update(|beat| beat.moves.extend((beat.moves.len() < MOST_MOVES).then_some((step, made))));
        self.moved.notify_one();
    }

    pub fn beat(&self) -> Heartbeat {
        let State { beat, due, .. } = &mut *self.state();
        Heartbeat { moves: std::mem::take(&mut beat.moves), overdue: due.elapsed(), ..beat.clone() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
