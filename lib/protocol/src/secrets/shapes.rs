//! Credentials that are known by their format, or by what stands before them.
//!
//! The patterns capture nothing, since captures would allocate for every near miss.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{regex, values};

const TOKENS: &str = r"(?x)
    gh[pousr]_[A-Za-z0-9]{30,} | github_pat_\w{30,} | gl(pat|rt|dt|ptt)-[\w-]{20,}
  | sk-[\w-]{20,} | [sr]k_live_[A-Za-z0-9]{16,} | whsec_[A-Za-z0-9+/]{24,}
  | (xox[abeprs]|xapp)-[\w-]{20,} | hooks\.slack\.com/services/[\w/]{30,} | /bot/v2/hook/[0-9a-f-]{36}
  | (AKIA|ASIA)[A-Z0-9]{16}\b | LTAI[A-Za-z0-9]{12,20}\b | AKID[A-Za-z0-9]{32}\b
  | AIza[\w-]{35} | ya29\.[\w-]{30,} | GOCSPX-[\w-]{24,}
  | (npm|hf|gsk|shpat|dop_v1)_[A-Za-z0-9]{30,} | xai-[A-Za-z0-9]{40,} | pypi-AgE[\w-]{40,}
  | (dckr_pat_|hvs\.|t-g10)[\w-]{24,} | SG\.[\w-]{20,}\.[\w-]{30,} | AGE-SECRET-KEY-1[A-Z0-9]{50,}
  | eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,}";

/// A name and what joins it to its value. Quotes may be escaped, as in a prompt that holds JSON.
const LABELS: &str = r#"(?xi)
    ( pass(word|wd|phrase) | pwd | [_.]pass | secret(_key_base)? | token | credentials? | authorization
    | (api|access|secret|private|account|app|auth|encrypt|encryption|signing)[_\x20-]?key
    | (?u-i:密码|口令|密钥|秘钥|令牌) )
    ( (\\?["'])? \]? [\x20\t]* (:=|=>|=|:|(?u-i:：|是：?|为：?)) | \x20is\x20 ) [\x20\t]*
    (b?\\?["'`] | (?u-i:“|「))? ((bearer|basic|token)\x20+)?
  | bearer\x20+ | --(password|token|api-key)\x20+["']?"#;

/// A value is judged by its start, so that a long line full of labels costs little.
const JUDGED: usize = 128;

pub fn find(text: &str, places: &mut Vec<Range<usize>>) {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| regex(TOKENS));
    static LABEL: LazyLock<Regex> = LazyLock::new(|| regex(LABELS));
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| regex(r#"://[!-~&&[^/:"'\\\[]]*:[!-~&&[^/?"'\\<>]]+@"#));
    let all = |pattern: &'static Regex| pattern.find_iter(text.as_bytes()).map(|found| found.range());
    places.extend(all(&TOKEN).filter(|token| is_token(text, token)));
    let mut masked_to = 0;
    for label in all(&LABEL) {
        if label.end >= masked_to
            && let Some(value) = value_after(text, label)
        {
            masked_to = value.end;
            places.push(value);
        }
    }
    places.extend(all(&LOGIN).filter_map(|login| password_in(text, login)));
}

fn is_token(text: &str, place: &Range<usize>) -> bool {
    let token = &text[place.clone()];
    let begins_word = match text.as_bytes()[..place.start] {
        // An escape in a string, a URL or a terminal.
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] | [.., b'0'..=b'9' | b'[', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric() || token.starts_with('/'),
        [] => true,
    };
    // `sk-` begins ordinary names too.
    begins_word && !values::is_made_up(token) && (!token.starts_with("sk-") || values::is_random(token))
}

fn password_in(text: &str, login: Range<usize>) -> Option<Range<usize>> {
    let end = login.end - 1;
    let (user, password) = text[login.start + "://".len()..end].split_once(':')?;
    (password != user && values::is_login(password)).then_some(end - password.len()..end)
}

fn value_after(text: &str, place: Range<usize>) -> Option<Range<usize>> {
    let (label, rest) = (&text[place.clone()], &text[place.end..]);
    let quoted = label.ends_with(['"', '\'', '`', '“', '「']);
    let ends: &[u8] = if quoted { b"\"'`\\" } else { b"\"'`\\,;&)}]" };
    let is_inside = |byte: &u8| byte.is_ascii_graphic() && !ends.contains(byte);
    let up_to = |most: usize| {
        let value = &rest[..rest.bytes().take(most).take_while(is_inside).count()];
        if quoted { value } else { value.trim_end_matches(['.', ':']) }
    };
    let value = up_to(JUDGED);
    let has = |words: &[&str]| values::has_any(label, words);
    let is_secret = if values::is_template(value) || (quoted && rest[value.len()..].starts_with(' ')) {
        false
    } else if has(&["basic "]) {
        values::is_basic_login(value)
    } else if !label.is_ascii() {
        values::is_password(value) || (has(&["密码", "口令"]) && values::is_pin(value))
    } else if has(&["pass", "pwd"]) && (quoted || !values::is_expression(value)) {
        values::is_password(value)
    } else {
        // Many things that open no door are called a token.
        let is_id = has(&["token"]) && (values::is_uuid(value) || text[..place.start].ends_with("PublicKey"));
        values::is_key(value) && !is_id
    };
    is_secret.then(|| place.end..place.end + up_to(usize::MAX).len())
}
