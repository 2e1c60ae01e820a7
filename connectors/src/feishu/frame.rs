//! The long connection's wire format: protobuf frames, and events split over several.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use protocol::Time;
use serde_json::Value;

/// Far above Feishu's 150 KB for a message.
pub const LARGEST_EVENT: usize = 2 << 20;
const MOST_PARTS: usize = 256;
const MOST_UNFINISHED: usize = 16;
const PARTS_EXPIRE: Duration = Duration::from_secs(10);
pub const DATA: i32 = 1;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Frame {
    #[prost(uint64, required, tag = "1")]
    seq_id: u64,
    #[prost(uint64, required, tag = "2")]
    log_id: u64,
    #[prost(int32, required, tag = "3")]
    service: i32,
    #[prost(int32, required, tag = "4")]
    pub method: i32,
    #[prost(message, repeated, tag = "5")]
    headers: Vec<Header>,
    #[prost(string, optional, tag = "6")]
    payload_encoding: Option<String>,
    #[prost(string, optional, tag = "7")]
    payload_type: Option<String>,
    #[prost(bytes = "vec", optional, tag = "8")]
    pub payload: Option<Vec<u8>>,
    #[prost(string, optional, tag = "9")]
    log_id_new: Option<String>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Header {
    #[prost(string, required, tag = "1")]
    key: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

impl Frame {
    pub fn ping(service: i32) -> Self {
        Self { service, ..Self::default() }.with("type", "ping")
    }

    /// Feishu routes an acknowledgement by the ids and headers that it echoes.
    pub fn acknowledgement(self, answer: &Value, took: Duration) -> Self {
        Self { payload: Some(answer.to_string().into_bytes()), ..self }.with("biz_rt", took.as_millis())
    }

    pub fn header(&self, key: &str) -> &str {
        self.headers.iter().find(|header| header.key == key).map_or("", |header| &header.value)
    }

    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.headers.push(Header { key: key.to_owned(), value: value.to_string() });
        self
    }
}

/// Events of which some parts have come, by transport id, with when the first did.
#[derive(Default)]
pub struct Parts(HashMap<String, (Time, BTreeMap<usize, Vec<u8>>)>);

impl Parts {
    /// The whole payload, if this frame completes one.
    pub fn add(&mut self, frame: &Frame, now: Time) -> Result<Option<Vec<u8>>, &'static str> {
        let (id, payload) = (frame.header("message_id"), frame.payload.clone().unwrap_or_default());
        let sum: usize = frame.header("sum").parse().unwrap_or(1);
        if sum <= 1 {
            return Ok(Some(payload));
        }
        let seq = frame.header("seq").parse().ok().filter(|seq| *seq < sum && sum <= MOST_PARTS);
        let seq = seq.ok_or("its parts are too many or misnumbered")?;
        self.0.retain(|_, (began, _)| now.since(*began) < PARTS_EXPIRE);
        let (began, mut parts) = self.0.remove(id).unwrap_or((now, BTreeMap::new()));
        parts.insert(seq, payload);
        if parts.values().map(Vec::len).sum::<usize>() > LARGEST_EVENT {
            return Err("it is larger than 2 MiB");
        }
        if parts.keys().copied().eq(0..sum) {
            return Ok(Some(parts.into_values().flatten().collect()));
        }
        if self.0.len() >= MOST_UNFINISHED {
            return Err("too many split events are unfinished");
        }
        self.0.insert(id.to_owned(), (began, parts));
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use prost::Message;

    use super::*;

    fn part(id: usize, sum: usize, seq: usize, bytes: &[u8]) -> Frame {
        let frame = Frame { payload: Some(bytes.to_vec()), ..Frame::default() };
        frame.with("message_id", id).with("sum", sum).with("seq", seq)
    }

    #[test]
    fn a_ping_has_the_bytes_of_the_official_sdks() {
        assert_eq!(
            hex::encode(Frame::ping(7).encode_to_vec()),
            "08001000180720002a0c0a0474797065120470696e67"
        );
    }

    #[test]
    fn parts_are_bounded_in_number_size_and_age() {
        let mut parts = Parts::default();
        assert!(parts.add(&part(0, MOST_PARTS + 1, 0, b"a"), Time(0)).is_err());
        assert!(parts.add(&part(0, 2, 2, b"a"), Time(0)).is_err());
        assert_eq!(parts.add(&part(0, 3, 0, &vec![0; LARGEST_EVENT]), Time(0)), Ok(None));
        assert_eq!(parts.add(&part(0, 3, 1, b"a"), Time(0)), Err("it is larger than 2 MiB"));
        for id in 0..MOST_UNFINISHED {
            assert_eq!(parts.add(&part(id, 2, 0, b"a"), Time(0)), Ok(None));
        }
        assert!(parts.add(&part(99, 2, 0, b"a"), Time(0)).is_err());
        assert_eq!(parts.add(&part(0, 2, 1, b"b"), Time(0) + PARTS_EXPIRE), Ok(None));
    }

    proptest! {
        #![proptest_config(crate::feishu::fuzz::seeded())]

        #[test]
        fn parts_join_in_any_order(
            text in "\\PC{20,60}",
            size in 1usize..10,
            keys in prop::collection::vec(any::<u8>(), 240),
        ) {
            let mut chunks: Vec<_> = text.as_bytes().chunks(size).enumerate().collect();
            chunks.sort_by_key(|(seq, _)| keys[*seq]);
            let mut parts = Parts::default();
            let joined: Vec<_> = chunks
                .iter()
                .filter_map(|(seq, bytes)| parts.add(&part(1, chunks.len(), *seq, bytes), Time(0)).unwrap())
                .collect();
            prop_assert_eq!(joined, [text.as_bytes()]);
        }
    }
}
