//! Valid input, damaged at random. `PROPTEST_CASES` sets how long it runs.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockEncryptMut, KeyIvInit};
use axum::http::HeaderMap;
use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use prost::Message;
use protocol::{Secret, Time};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::frame::{Frame, LARGEST_EVENT, Parts};
use super::message::Said;
use super::webhook::{Keys, decrypt};
use super::{content, fetch};

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

type Damage = Vec<(Index, u8, u8)>;

fn damage() -> impl Strategy<Value = Damage> {
    prop::collection::vec(any::<(Index, u8, u8)>(), 1..5)
}

fn damaged(mut bytes: Vec<u8>, damage: &Damage) -> Vec<u8> {
    for (place, how, byte) in damage {
        let at = place.index(bytes.len() + 1);
        match how % 8 {
            0 => bytes.truncate(at),
            1 | 2 => bytes.insert(at, *byte),
            _ => bytes.iter_mut().skip(at).take(1).for_each(|old| *old = *byte),
        }
    }
    bytes
}

/// Still JSON, with values of the wrong type at any depth.
fn reshaped(mut value: Value, damage: &Damage) -> Value {
    for (place, depth, pick) in damage {
        let mut pointer = String::new();
        for _ in 0..=depth % 5 {
            let keys: Vec<String> = match value.pointer(&pointer) {
                Some(Value::Object(fields)) => fields.keys().cloned().collect(),
                Some(Value::Array(items)) => (0..items.len()).map(|index| index.to_string()).collect(),
                _ => Vec::new(),
            };
            pointer.extend((!keys.is_empty()).then(|| format!("/{}", place.get(&keys))));
        }
        let odd =
            [json!(null), json!(-1), json!(""), json!("om_1"), json!("两\0"), json!([[]]), json!({"tag": 1})];
        *value.pointer_mut(&pointer).unwrap() = odd[usize::from(*pick) % odd.len()].clone();
    }
    value
}

fn post() -> Value {
    json!({"title": "两", "text": "@_user_1", "image_key": "i", "file_key": "f", "content": [
        [{"tag": "at", "user_id": "@_user_1"}, {"tag": "a", "text": "t", "href": "h"}, {"tag": "img", "image_key": "k"}],
        [{"tag": "code_block", "language": "GO", "text": "```"}],
    ]})
}

fn encrypted(plain: &[u8]) -> Vec<u8> {
    let cipher = cbc::Encryptor::<aes::Aes256>::new_from_slices(digest(&SHA256, b"key").as_ref(), &[7; 16]);
    [vec![7; 16], cipher.unwrap().encrypt_padded_vec_mut::<Pkcs7>(plain)].concat()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_frames_are_refused_or_can_be_acknowledged(damages in prop::collection::vec(damage(), 1..6)) {
        let mut parts = Parts::default();
        for (seq, damage) in damages.iter().enumerate() {
            let mut frame = Frame::ping(7).with("message_id", "m").with("sum", 2).with("seq", seq % 2);
            frame.payload = Some(b"{\"event\":{}}".to_vec());
            let Ok(frame) = Frame::decode(&damaged(frame.encode_to_vec(), damage)[..]) else { continue };
            prop_assert!(parts.add(&frame, Time(0)).ok().flatten().unwrap_or_default().len() <= LARGEST_EVENT);
            let answer = frame.acknowledgement(&json!({"code": 200}), std::time::Duration::ZERO);
            prop_assert_eq!(Frame::decode(&answer.encode_to_vec()[..]).unwrap(), answer);
        }
    }

    #[test]
    fn damaged_content_is_read_or_has_a_reason(damage in damage()) {
        let bytes = damaged(post().to_string().into_bytes(), &damage);
        for json in [String::from_utf8_lossy(&bytes).into_owned(), reshaped(post(), &damage).to_string()] {
            for kind in ["text", "post", "image", "file", "interactive", "merge_forward", ""] {
                match content::read(kind, &json, &[]) {
                    Ok(content) => prop_assert!(content.resources.iter().all(|resource| !resource.key.is_empty())),
                    Err(why) => prop_assert!(why.starts_with("its content")),
                }
            }
        }
    }

    #[test]
    fn a_damaged_bundle_shows_each_message_at_most_once(damage in damage()) {
        let item = |id: &str, upper: &str, kind: &str| {
            json!({"message_id": id, "upper_message_id": upper, "msg_type": kind, "create_time": "1",
                   "sender": {"id": "ou_1"}, "mentions": [{"key": "k", "id": "i"}], "body": {"content": json!({"text": format!("{kind}!")}).to_string()}})
        };
        let bundle = "merge_forward";
        let items = json!([item("om_1", "", bundle), item("om_2", "om_1", bundle), item("om_1", "om_2", bundle), item("om_3", "om_2", "text")]);
        let items = reshaped(items, &damage);
        let listed = items.as_array().unwrap().iter().map(Said::listed).collect();
        prop_assert!(fetch::unfold("om_1", listed).is_none_or(|(_, text)| text.matches("text!").count() <= 1));
        prop_assert_eq!(Said::pushed(&items[0]).id, "");
    }

    #[test]
    fn whatever_is_encrypted_decrypts(plain in any::<Vec<u8>>()) {
        prop_assert_eq!(decrypt(&Secret::new("key"), &BASE64_STANDARD.encode(encrypted(&plain))), Some(plain));
    }

    #[test]
    fn an_unsigned_event_is_refused_however_it_is_damaged(damage in damage()) {
        let keys = Keys { token: Secret::new("token"), encrypt: Some(Secret::new("key")) };
        let sealed = encrypted(br#"{"event":{},"header":{"token":"token"}}"#);
        let body = |bytes: &[u8]| json!({"encrypt": BASE64_STANDARD.encode(bytes)}).to_string().into_bytes();
        for body in [body(&damaged(sealed.clone(), &damage)), damaged(body(&sealed), &damage)] {
            prop_assert_eq!(keys.open(&HeaderMap::new(), &body), None);
        }
    }
}
