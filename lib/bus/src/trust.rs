//! Asking the connectors who is a member.

use protocol::sources::IsMember;
use protocol::{Failure, Heard, Trust};

use crate::Bus;

impl Bus {
    /// Whether members wrote all of these events and, `with_openings`, the openings that they quote.
    pub async fn all_members(&self, events: &[Heard], with_openings: bool) -> Result<bool, Failure> {
        for Heard { event, .. } in events.iter().filter(|heard| heard.event.trust != Trust::Member) {
            let opener = event.opening.iter().filter(|_| with_openings).map(|opening| &opening.author);
            for author in [&event.author].into_iter().chain(opener).cloned().collect::<Vec<_>>() {
                if !self.call(&IsMember { source: event.source, place: event.place.clone(), author }).await? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
