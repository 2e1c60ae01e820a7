//! Telling a real credential from code, placeholders and ordinary words.

use base64::prelude::{BASE64_STANDARD, Engine};

const PLACEHOLDERS: [&str; 13] = [
    "example",
    "sample",
    "dummy",
    "fake",
    "your",
    "changeme",
    "placeholder",
    "redacted",
    "xxxx",
    "****",
    "...",
    "00000000",
    "[secret",
];
const COUNTING: [&str; 3] = ["abcdefg", "1234567", "deadbeef"];
/// A made-up password says what it is.
const SELF_NAMING: [&str; 8] = ["pass", "pwd", "secret", "token", "test", "foo", "hunter2", "key"];
const TYPES: [&str; 9] = ["base64", "utf", "sha", "md5", "int32", "int64", "u8", "u16", "u32"];

pub fn has_any(text: &str, words: &[&str]) -> bool {
    let has = |word: &[u8]| text.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word));
    words.iter().any(|word| has(word.as_bytes()))
}

pub fn is_made_up(token: &str) -> bool {
    has_any(token, &PLACEHOLDERS) || has_any(token, &COUNTING)
}

/// Something else will be put in its place.
pub fn is_template(value: &str) -> bool {
    value.starts_with(['$', '{', '<', '%', '[', '(', '*', '&'])
        || has_any(value, &["${", "#{", "{{", "{}", "%s"])
}

/// Without quotes, this could be a variable, a call or a type.
pub fn is_expression(value: &str) -> bool {
    let is_name = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.:!?".contains(&byte));
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    value.contains(['(', '[', '{', '<', '>'])
        || (is_name && (value.contains(['_', '.', ':']) || has_any(value, &TYPES)))
        || (is_name && digits < 2 && !is_random(value))
}

/// Letters with digits, as a person would choose them. Not a path, a version or a sentence's word.
pub fn is_password(value: &str) -> bool {
    let has = |class: fn(&u8) -> bool| value.as_bytes().iter().any(class);
    let is_version = value.trim_start_matches(['^', '~', '>', '=', 'v']).split('.').take(2).all(is_number);
    let is_chosen = value.len() >= 8
        && has(u8::is_ascii_alphabetic)
        && has(u8::is_ascii_digit)
        && !(is_version || value.starts_with(['/', '~', '.']) || value.contains("://"))
        && !(has_any(value, &PLACEHOLDERS) || has_any(value, &SELF_NAMING));
    is_chosen || is_key(value)
}

pub fn is_pin(value: &str) -> bool {
    value.len() >= 6 && is_number(value)
}

/// In a URL nothing but a password stands there, so it need not look like one.
pub fn is_login(value: &str) -> bool {
    let is_named = has_any(value, &SELF_NAMING) && !is_key(value);
    value.len() >= 6 && !(is_template(value) || has_any(value, &PLACEHOLDERS) || is_named)
}

pub fn is_basic_login(value: &str) -> bool {
    let mut buffer = [0; 512];
    let pair = BASE64_STANDARD.decode_slice(value, &mut buffer).map(|length| &buffer[..length]);
    let password = pair.ok().and_then(|pair| str::from_utf8(pair).ok()?.split_once(':'));
    password.is_some_and(|(_, password)| is_login(password)) || (value.len() > 32 && is_key(value))
}

/// As a machine would make it.
pub fn is_key(value: &str) -> bool {
    value.len() >= 16
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-.~|%".contains(&byte))
        && is_random(value)
        && !is_made_up(value)
}

/// Random text changes between digits, capitals and small letters far more often than names do.
pub fn is_random(value: &str) -> bool {
    let changes = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && (pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()))
    };
    let changes = value.as_bytes().windows(2).filter(changes).count();
    let has_digits = value.bytes().any(|byte| byte.is_ascii_digit());
    changes >= 4
        && changes * if has_digits { 8 } else { 5 } >= value.len()
        && letters_in_words(value) * 5 < value.len() * 3
}

/// Words as a camel-case name has them: a capital, then small letters with a vowel.
fn letters_in_words(value: &str) -> usize {
    let length = |part: &str| {
        let small = part.bytes().take_while(u8::is_ascii_lowercase).count();
        if small >= 2 && part[..small].contains(['a', 'e', 'i', 'o', 'u', 'y']) { small + 1 } else { 0 }
    };
    value.split(|c: char| c.is_ascii_uppercase()).skip(1).map(length).sum()
}

pub fn is_uuid(value: &str) -> bool {
    value.split('-').map(str::len).eq([8, 4, 4, 4, 12])
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
