//! The file of `--cases`.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

const LARGEST_FILE: u64 = 16 << 20;
const LONGEST_REPORT: usize = 100_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Supplied {
    pub commit: String,
    /// Absent: the commit's message.
    pub report: Option<String>,
    /// The file and the line, for errors.
    #[serde(skip)]
    pub place: String,
}

pub fn read(path: &Path) -> Result<Vec<Supplied>> {
    let (mut bytes, name) = (Vec::new(), path.display());
    std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "{name} is larger than {} MiB", LARGEST_FILE >> 20);
    let lines = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).split(|&byte| byte == b'\n');
    let mut cases = Vec::new();
    for (number, line) in (1..).zip(lines).filter(|(_, line)| !line.trim_ascii().is_empty()) {
        let place = format!("{name}: line {number}");
        cases.push(Supplied { place: place.clone(), ..crate::saved::json_line(line, parse).context(place)? });
    }
    ensure!(!cases.is_empty(), "{name} holds no case");
    Ok(cases)
}

fn parse(line: &[u8]) -> Result<Supplied> {
    // The parser knows only this line, so its count of lines would mislead.
    let case: Supplied = serde_json::from_slice(line)
        .map_err(|error| anyhow!(error.to_string().replace(" at line 1 column ", " at column ")))?;
    let fits = |report: &String| !report.trim().is_empty() && report.len() <= LONGEST_REPORT;
    ensure!(case.report.as_ref().is_none_or(fits), "`report` must have between 1 and {LONGEST_REPORT} bytes");
    Ok(case)
}
