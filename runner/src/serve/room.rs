//! A full disk is an outage of the runner, and no fault of a task or its tests.

use protocol::Failure;

use super::OnBus;

const LEAST_ROOM: u64 = 4 << 20;

impl OnBus {
    /// Whatever ended on a full disk proves nothing, so its result is dropped, and the task waits or moves.
    pub(super) async fn with_room<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        self.check_room().map_err(Failure::Unavailable)?;
        let result = Box::pin(work).await;
        self.check_room().map_err(Failure::Unavailable)?;
        result
    }

    pub(super) fn check_room(&self) -> Result<(), String> {
        match rustix::fs::statvfs(&self.runner.dir) {
            // Some file systems give no size at all.
            Ok(disk) if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_ROOM => {
                let why = format!("No space left on device of the runner {}", self.bus.runner());
                tracing::warn!("{why}");
                Err(why)
            }
            _ => Ok(()),
        }
    }
}
