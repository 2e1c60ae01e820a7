//! When the overheard messages of a place go to the model filter.

use std::time::Duration;

use protocol::{Heard, Time};

use crate::model_filter::{Filter, MOST_MESSAGES};

/// How many earlier messages of a chat go with a batch.
pub const CONTEXT: usize = 4;

/// For messages that have gathered since `since`.
pub fn ripe_at(since: Time, full: bool, window: Duration) -> Time {
    if full { since } else { since + window }
}

/// One place's messages, oldest first, as the calls that their own times would have made: each
/// batch with its context.
pub fn batches(events: &[Heard], window: Duration) -> Vec<(&[Heard], &[Heard])> {
    let (mut batches, mut start) = (Vec::new(), 0);
    while let Some(first) = events.get(start) {
        let ripe = ripe_at(first.event.at, false, window);
        let gathered = events[start..].iter().take(MOST_MESSAGES).take_while(|heard| heard.event.at <= ripe);
        let end = start + Filter::batch_size(&events[start..start + gathered.count()]).max(1);
        let context = if first.event.flat { &events[start.saturating_sub(CONTEXT)..start] } else { &[] };
        batches.push((context, &events[start..end]));
        start = end;
    }
    batches
}

#[cfg(test)]
mod tests {
    use protocol::Event;

    use super::*;

    #[test]
    fn a_batch_ends_with_its_window_or_when_it_is_full() {
        let at =
            |ms| Heard { event: Event { at: Time(ms), flat: true, ..Event::default() }, ..Heard::default() };
        let events: Vec<_> = [0, 900].into_iter().chain([1500; MOST_MESSAGES + 1]).map(at).collect();
        let sizes = batches(&events, Duration::from_secs(1)).into_iter().map(|(a, b)| (a.len(), b.len()));
        assert_eq!(sizes.collect::<Vec<_>>(), [(0, 2), (2, MOST_MESSAGES), (CONTEXT, 1)]);
    }
}
