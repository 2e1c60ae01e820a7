//! Naming what is wrong with a file as an editor saved it, where its parser would not.

use anyhow::{Result, anyhow, bail};
use serde::de::IgnoredAny;

const NOT_UTF8: &str = "it is not UTF-8; save the file as UTF-8";
/// Word processors and Chinese keyboards put these in place of plain ones.
const LOOK_ALIKES: [(&str, &str); 3] = [
    ("“”‘’„", "curly quotes; use straight ones"),
    ("\u{a0}\u{3000}", "a no-break or full-width space; use a plain one"),
    ("，：＝［］｛｝", "full-width punctuation; use the plain kind"),
];

pub fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|error| anyhow!("line {}: {NOT_UTF8}", line_at(bytes, error.valid_up_to())))
}

/// Counted from one.
pub fn line_at(bytes: &[u8], offset: usize) -> usize {
    bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count() + 1
}

/// To follow the error about a line that does not parse.
pub fn hint(line: &str) -> Option<String> {
    let (_, what) = LOOK_ALIKES.iter().find(|(marks, _)| line.contains(|c| marks.contains(c)))?;
    Some(format!(" (the line has {what})"))
}

/// Runs `parse` on one line of JSON.
pub fn json_line<T>(line: &[u8], parse: impl Fn(&[u8]) -> Result<T>) -> Result<T> {
    parse(line).or_else(|error| {
        let text = match str::from_utf8(line) {
            Ok(text) => text.trim_start_matches('\u{feff}'),
            // A line past its limit is cut anywhere.
            Err(cut) if cut.error_len().is_none() => return Err(error),
            Err(_) => bail!(NOT_UTF8),
        };
        if serde_json::from_str::<IgnoredAny>(text).is_ok() {
            return Err(error);
        }
        bail!("{error:#}{}", shape_hint(text.trim()).or_else(|| hint(text)).unwrap_or_default())
    })
}

fn shape_hint(line: &str) -> Option<String> {
    if line.contains('\r') {
        return Some(" (lines end in CR alone; save them with LF or CRLF)".to_owned());
    }
    (!line.starts_with('{'))
        .then(|| " (each line must be one JSON object, with no list, fence or comment)".to_owned())
}
