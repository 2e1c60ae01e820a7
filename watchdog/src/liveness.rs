//! Which workers are dead or hung, as a plain function of their heartbeats.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use protocol::{Doing, Heartbeat, Intervention, Lease, Remedy, Trouble};

const SILENCE: Duration = Heartbeat::EVERY.saturating_mul(4);

#[derive(Default)]
pub struct Liveness {
    latest: HashMap<Lease, Sign>,
}

#[derive(Clone, Copy)]
struct Sign {
    at: Instant,
    step: u64,
    doing: Doing,
    overdue: Duration,
}

impl Liveness {
    pub fn heard(&mut self, &Heartbeat { ref lease, step, doing, overdue, .. }: &Heartbeat, at: Instant) {
        self.latest.insert(lease.clone(), Sign { at, step, doing, overdue });
    }

    /// Those among `running` that need another worker. Silence counts from when a lease is first seen here.
    pub fn lost(
        &mut self,
        running: &[Lease],
        patience: Duration,
        now: Instant,
    ) -> Vec<(Lease, Intervention)> {
        let unheard = Sign { at: now, step: 0, doing: Doing::Preparing, overdue: Duration::ZERO };
        self.latest = running
            .iter()
            .map(|lease| (lease.clone(), *self.latest.get(lease).unwrap_or(&unheard)))
            .collect();
        let lost = |(lease, sign): (&Lease, &Sign)| {
            let (trouble, evidence) = if now.duration_since(sign.at) > SILENCE {
                (Trouble::Dead, format!("No heartbeat for {} s.", SILENCE.as_secs()))
            } else if sign.overdue > patience {
                (
                    Trouble::Hung,
                    format!("Alive, but {} s overdue while {}.", sign.overdue.as_secs(), sign.doing),
                )
            } else {
                return None;
            };
            Some((lease.clone(), Intervention { step: sign.step, trouble, evidence, remedy: Remedy::Resume }))
        };
        self.latest.iter().filter_map(lost).collect()
    }
}

#[cfg(test)]
mod tests {
    use protocol::TaskId;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(300);

    /// Each beat is its second, its epoch and how overdue it is. The task is at epoch 2.
    fn check(beats: impl IntoIterator<Item = (u64, i64, u64)>, until: u64) -> Vec<Trouble> {
        let (start, mut liveness) = (Instant::now(), Liveness::default());
        let current = [Lease { task: TaskId::random(), epoch: 2 }];
        liveness.lost(&current, PATIENCE, start);
        for (second, epoch, overdue) in beats {
            let beat = Heartbeat {
                overdue: Duration::from_secs(overdue),
                ..Heartbeat::new(Lease { epoch, ..current[0].clone() })
            };
            liveness.heard(&beat, start + Duration::from_secs(second));
        }
        let lost = liveness.lost(&current, PATIENCE, start + Duration::from_secs(until));
        lost.into_iter().map(|(_, intervention)| intervention.trouble).collect()
    }

    #[test]
    fn only_the_current_workers_heartbeats_keep_a_task_alive() {
        assert_eq!(check([(5, 2, 0)], 12), []);
        assert_eq!(check([(5, 2, 0), (13, 1, 0)], 14), [Trouble::Dead]);
    }

    #[test]
    fn a_long_step_is_hung_only_once_it_is_overdue() {
        assert_eq!(check((0..=600).map(|second| (second, 2, 0)), 600), []);
        assert_eq!(check([(400, 2, 301)], 400), [Trouble::Hung]);
    }
}
