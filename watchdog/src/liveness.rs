//! Which workers are dead, as a plain function of their heartbeats.

use std::collections::HashMap;
use std::time::Instant;

use protocol::{Heartbeat, Lease};

const MISSED_BEATS: u32 = 4;

#[derive(Default)]
pub struct Liveness {
    last_heard: HashMap<Lease, Instant>,
}

impl Liveness {
    pub fn heard(&mut self, lease: Lease, now: Instant) {
        self.last_heard.insert(lease, now);
    }

    /// The silent ones among `running`. Silence counts from when a lease is first seen here.
    pub fn dead(&mut self, running: Vec<Lease>, now: Instant) -> Vec<Lease> {
        let with_time = |lease| {
            let heard = self.last_heard.get(&lease).copied().unwrap_or(now);
            (lease, heard)
        };
        self.last_heard = running.into_iter().map(with_time).collect();
        let silent = self
            .last_heard
            .iter()
            .filter(|(_, heard)| now.duration_since(**heard) > Heartbeat::EVERY * MISSED_BEATS);
        silent.map(|(lease, _)| lease.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use protocol::TaskId;

    use super::*;

    #[test]
    fn only_the_current_workers_heartbeats_keep_a_task_alive() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let old = Lease { task: TaskId::random(), epoch: 1 };
        let current = Lease { epoch: 2, ..old.clone() };
        let mut liveness = Liveness::default();
        assert_eq!(liveness.dead(vec![current.clone()], at(0)), []);
        liveness.heard(current.clone(), at(5));
        assert_eq!(liveness.dead(vec![current.clone()], at(12)), []);
        liveness.heard(old, at(13));
        assert_eq!(liveness.dead(vec![current.clone()], at(14)), [current]);
    }
}
