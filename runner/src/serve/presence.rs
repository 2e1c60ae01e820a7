//! Letting the workers know that this runner is there.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bus::{Bus, Reach};
use protocol::Failure;
use protocol::workspace::{Close, Here, IsNameInUse, Presence};

use super::OnBus;

const HERE_EVERY: Duration = Duration::from_secs(3);
const SWEEP_EVERY: Duration = Duration::from_secs(600);

/// Two runners of one name would both do every request. With no worker to ask, it goes ahead.
pub async fn check_name(bus: &Bus) -> Result<()> {
    let in_use =
        bus.reach() != Reach::Private && bus.with_reach(Reach::Remote).call(&IsNameInUse).await == Ok(true);
    ensure!(
        !in_use,
        "a runner named {} is connected already; give this one another `name` in [runner]",
        bus.runner()
    );
    Ok(())
}

impl OnBus {
    pub(super) fn presence(&self, repo: &str) -> Result<Presence, Failure> {
        self.folder(repo)?;
        self.check_room().map_err(Failure::Refused)?;
        Ok(Presence {
            runner: self.bus.runner().to_owned(),
            workspaces: self.runner.open_workspaces(),
            alone: self.bus.reach() == Reach::Private,
        })
    }

    /// Wakes the tasks that wait for it, and deletes the workspaces that were given up while it was away.
    pub(super) async fn stay_known(&self) {
        let (bus, alone) = (self.bus.with_reach(Reach::Remote), self.bus.reach() == Reach::Private);
        let (mut swept, mut last_heard) = (None::<Instant>, protocol::Time::now());
        loop {
            // Only the time of day shows that the computer has slept.
            let was_away = protocol::Time::now().since(last_heard) > HERE_EVERY * 3;
            let sweeps = was_away || swept.is_none_or(|at| at.elapsed() >= SWEEP_EVERY);
            let workspaces = if sweeps { self.runner.kept_workspaces() } else { Vec::new() };
            let reply = bus.call(&Here { workspaces }).await;
            let pause = if alone && reply.is_ok() { SWEEP_EVERY } else { HERE_EVERY };
            match reply {
                Ok(needless) => {
                    (swept, last_heard) = (sweeps.then(Instant::now).or(swept), protocol::Time::now());
                    for lease in needless {
                        self.runner.close(&Close { lease, keep: false }).await;
                    }
                }
                Err(why) => tracing::debug!("no worker hears this runner: {why}"),
            }
            tokio::time::sleep(pause).await;
        }
    }
}
