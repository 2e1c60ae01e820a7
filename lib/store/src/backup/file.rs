//! The file: lines of JSON. A header, each table and its rows, and a digest of all that.

use std::io::{BufRead, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use protocol::Time;
use ring::digest::{self, SHA256};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::open::FORMAT;

/// Of the lines, whatever the tables are.
const LAYOUT: u32 = 1;
const LONGEST_HEADER: u64 = 4096;
/// More than either database holds in a value.
const LONGEST_LINE: u64 = 2 << 30;
const NO_BACKUP: &str = "it is not a backup of Tomte; if it is compressed, unpack it first";

#[derive(Serialize, Deserialize)]
pub struct Header {
    tomte_backup: u32,
    #[serde(default)]
    pub format: usize,
    #[serde(default)]
    taken_at: Time,
}

impl Header {
    pub fn new(format: usize, taken_at: Time) -> Self {
        Self { tomte_backup: LAYOUT, format, taken_at }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Line {
    Table { name: String, columns: Vec<String>, counter: i64 },
    Row(Vec<Value>),
    End { sha256: String },
}

#[derive(Debug, Serialize)]
pub struct Summary {
    pub format: usize,
    pub taken_at: Time,
    pub rows: u64,
}

/// What has passed so far. Line ends do not count.
struct Tally {
    digest: digest::Context,
    rows: u64,
}

impl Tally {
    fn new() -> Self {
        Self { digest: digest::Context::new(&SHA256), rows: 0 }
    }

    fn add(&mut self, line: &[u8]) {
        self.digest.update(line);
        self.rows += u64::from(line.starts_with(br#"{"row""#));
    }

    fn sha256(&self) -> String {
        hex::encode(self.digest.clone().finish())
    }

    fn summary(&self, header: &Header) -> Summary {
        Summary { format: header.format, taken_at: header.taken_at, rows: self.rows }
    }
}

pub struct Writer<W> {
    output: W,
    header: Header,
    tally: Tally,
}

impl<W: Write> Writer<W> {
    pub fn start(output: W, header: Header) -> Result<Self> {
        let first = serde_json::to_vec(&header)?;
        let mut writer = Self { output, header, tally: Tally::new() };
        writer.put(&first).map(|()| writer)
    }

    pub fn write(&mut self, line: &Line) -> Result<()> {
        self.put(&serde_json::to_vec(line)?)
    }

    pub fn finish(mut self) -> Result<Summary> {
        self.write(&Line::End { sha256: self.tally.sha256() })?;
        self.output.flush()?;
        Ok(self.tally.summary(&self.header))
    }

    fn put(&mut self, line: &[u8]) -> Result<()> {
        self.tally.add(line);
        self.output.write_all(line)?;
        Ok(self.output.write_all(b"\n")?)
    }
}

pub struct Reader<R> {
    lines: Lines<R>,
    pub header: Header,
    tally: Tally,
}

impl<R: BufRead> Reader<R> {
    pub fn start(input: R) -> Result<Self> {
        let (mut lines, mut tally) = (Lines { input, buffer: Vec::new(), number: 0 }, Tally::new());
        let first = lines.next(LONGEST_HEADER)?.context(NO_BACKUP)?;
        let header: Header = serde_json::from_slice(first).ok().context(NO_BACKUP)?;
        tally.add(first);
        ensure!(
            header.tomte_backup <= LAYOUT && header.format <= FORMAT,
            "it was written by a newer Tomte; upgrade, and then restore it"
        );
        ensure!(header.format > 0, NO_BACKUP);
        Ok(Self { lines, header, tally })
    }

    /// Gives `None` only at an end that agrees with all before it.
    pub fn next(&mut self) -> Result<Option<Line>> {
        let Some(bytes) = self.lines.next(LONGEST_LINE)? else {
            bail!("it is cut short after line {}", self.lines.number)
        };
        match serde_json::from_slice(bytes) {
            Ok(Line::End { sha256 }) => {
                ensure!(sha256 == self.tally.sha256(), "it is damaged: its checksum does not agree");
                ensure!(self.lines.next(LONGEST_HEADER)?.is_none(), "it is damaged: more follows its end");
                Ok(None)
            }
            Ok(line) => {
                self.tally.add(bytes);
                Ok(Some(line))
            }
            // The parser would quote what people wrote.
            Err(_) => bail!("it is damaged or cut short at line {}", self.lines.number),
        }
    }

    /// The number and the length of the line that was read last.
    pub fn position(&self) -> (u64, usize) {
        (self.lines.number, self.lines.buffer.len())
    }

    pub fn summary(&self) -> Summary {
        self.tally.summary(&self.header)
    }
}

struct Lines<R> {
    input: R,
    buffer: Vec<u8>,
    number: u64,
}

impl<R: BufRead> Lines<R> {
    /// The next that is not blank.
    fn next(&mut self, longest: u64) -> Result<Option<&[u8]>> {
        loop {
            self.buffer.clear();
            if self.input.by_ref().take(longest).read_until(b'\n', &mut self.buffer)? == 0 {
                return Ok(None);
            }
            self.number += 1;
            if !self.content().is_empty() {
                return Ok(Some(self.content()));
            }
        }
    }

    fn content(&self) -> &[u8] {
        self.buffer.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.buffer).trim_ascii()
    }
}

/// Reads a backup to its end, with no database.
pub fn check(input: impl BufRead) -> Result<Summary> {
    let mut file = Reader::start(input)?;
    while file.next()?.is_some() {}
    Ok(file.summary())
}

pub fn begins_backup(input: impl BufRead) -> bool {
    Reader::start(input).is_ok()
}
