//! iCalendar text, cut into entries so that a broken one spoils no other, and reduced to what Tomte keeps.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use calcard::icalendar::{ICalendar, ICalendarEntry, ICalendarParameterName};
use calcard::{Entry as Parsed, Parser};
use protocol::digest;
use protocol::text::{clip, one_line};
use serde::{Deserialize, Serialize};

pub const LARGEST: usize = 32 << 20;
const MOST_ENTRIES: usize = 50_000;
const LONGEST_NAME: usize = 200;
const LONGEST_NOTES: usize = 2000;
const CUT_SHORT: &str = "it is cut short: END:VCALENDAR is missing";
const TIMES: [&str; 10] = [
    "DTSTART",
    "DTEND",
    "DURATION",
    "RRULE",
    "EXRULE",
    "RDATE",
    "EXDATE",
    "RECURRENCE-ID",
    "SEQUENCE",
    "STATUS",
];

/// It is stored, to be compared with the next. Feeds that differ only in order or stamps give equal ones.
#[derive(Default, Serialize, Deserialize)]
pub struct Document {
    /// The CalDAV collections that it came from.
    pub origins: BTreeSet<String>,
    /// Each `VCALENDAR` with nothing but its zones, by digest.
    pub zones: BTreeMap<String, String>,
    /// Sorted, so those of one series are together.
    pub entries: Vec<Entry>,
    /// Objects in a collection that are no calendars.
    #[serde(skip)]
    pub unreadable: Vec<String>,
}

/// One `VEVENT`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entry {
    pub uid: String,
    /// The lines that say when it is.
    pub times: String,
    pub words: Words,
    pub private: bool,
    /// By the calendar's owner.
    #[serde(default)]
    pub declined: bool,
    /// The addresses of all who have, until the document is finished.
    #[serde(skip)]
    decliners: Vec<String>,
    pub zones: String,
    pub origin: String,
    #[serde(skip)]
    pub line: Option<usize>,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Words {
    pub title: String,
    pub location: String,
    pub organizer: String,
    /// Only for the event.
    #[serde(skip)]
    pub notes: String,
}

impl Document {
    /// Adds a feed, or one object of the collection `origin`. After an error it may have added a part.
    pub fn add(&mut self, bytes: &[u8], origin: &str) -> Result<()> {
        let mut lines = unfolded(bytes).peekable();
        match lines.peek() {
            None => bail!("it is empty"),
            Some((_, first)) if first.starts_with('<') => bail!("it is a web page, not a calendar"),
            Some((_, first)) => ensure!(
                first.eq_ignore_ascii_case("BEGIN:VCALENDAR"),
                "it does not begin with BEGIN:VCALENDAR in UTF-8"
            ),
        }
        while let Some((_, line)) = lines.next() {
            if "BEGIN:VCALENDAR".starts_with(&line.to_ascii_uppercase()) {
                self.add_calendar(&mut lines, origin)?;
            }
        }
        Ok(())
    }

    fn add_calendar(&mut self, lines: impl Iterator<Item = (usize, String)>, origin: &str) -> Result<()> {
        let (mut cutter, mut ended) = (Cutter::default(), false);
        for (number, line) in lines {
            if line.eq_ignore_ascii_case("BEGIN:VCALENDAR") {
                break;
            } else if line.eq_ignore_ascii_case("END:VCALENDAR") {
                ended = true;
                break;
            }
            cutter.take(number, &line);
            ensure!(self.entries.len() + cutter.entries.len() <= MOST_ENTRIES, TooMany);
        }
        let zones = digest(&cutter.zones);
        for mut entry in cutter.entries {
            if cutter.cancels {
                entry.times.insert_str(0, "STATUS:CANCELLED\n");
            }
            let line = entry.line.filter(|_| origin.is_empty());
            self.entries.push(Entry { zones: zones.clone(), origin: origin.to_owned(), line, ..entry });
        }
        self.zones.insert(zones, cutter.zones);
        ensure!(ended, CUT_SHORT);
        Ok(())
    }

    /// Once all is added. If others than its owner read it, private meetings lose their words.
    /// `owner` has that person's addresses.
    pub fn finished(mut self, shared: bool, owner: &[String]) -> Self {
        let hides_series = |entry: &&Entry| entry.private && !entry.uid.is_empty() && !entry.is_exception();
        let series: HashSet<_> =
            self.entries.iter().filter(hides_series).map(|one| one.uid.clone()).collect();
        for entry in &mut self.entries {
            entry.declined = std::mem::take(&mut entry.decliners).iter().any(|one| owner.contains(one));
            entry.private = shared && (entry.private || series.contains(&entry.uid));
            if entry.private {
                entry.words = Words::default();
            }
        }
        self.name_the_nameless();
        self.entries.sort();
        self
    }

    /// A title that is unique lets a meeting with no `UID` be followed when it moves.
    fn name_the_nameless(&mut self) {
        let mut uses: HashMap<String, usize> = HashMap::new();
        for entry in self.entries.iter().filter(|entry| entry.uid.is_empty()) {
            *uses.entry(entry.words.title.clone()).or_default() += 1;
        }
        for Entry { uid, words, times, .. } in self.entries.iter_mut().filter(|entry| entry.uid.is_empty()) {
            let times = if uses.get(&words.title) == Some(&1) { "" } else { times.as_str() };
            *uid = digest(format!("{}\n{times}", words.title));
        }
    }

    /// Takes these series as they were `before`.
    pub fn restore(&mut self, uids: &BTreeSet<&String>, before: &Self) {
        self.entries.retain(|entry| !uids.contains(&entry.uid));
        for entry in before.entries.iter().filter(|entry| uids.contains(&entry.uid)) {
            self.zones.extend(before.zones.get(&entry.zones).map(|text| (entry.zones.clone(), text.clone())));
            self.entries.push(entry.clone());
        }
        self.entries.sort();
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it has more than {MOST_ENTRIES} entries")]
pub struct TooMany;

impl Entry {
    fn is_exception(&self) -> bool {
        self.times.lines().any(|line| name_of(line) == "RECURRENCE-ID")
    }

    fn take(&mut self, name: &str, line: &str) {
        let short = || one_line(&text_of(line), LONGEST_NAME);
        match name {
            "UID" => self.uid = bounded(text_of(line)),
            "SUMMARY" => self.words.title = short(),
            "LOCATION" => self.words.location = short(),
            "ORGANIZER" => self.words.organizer = one_line(&organizer(line), LONGEST_NAME),
            "ATTENDEE" => self.decliners.extend(decliner(line)),
            "DESCRIPTION" => self.words.notes = clip(text_of(line).trim(), LONGEST_NOTES).into_owned(),
            // RFC 5545 has unknown classes count as private.
            "CLASS" => self.private |= !["", "PUBLIC"].contains(&short().to_ascii_uppercase().as_str()),
            _ if TIMES.contains(&name) => self.times.extend([line, "\n"]),
            _ => {}
        }
    }
}

/// The address of an attendee who has declined. Apple gives it as a parameter.
fn decliner(line: &str) -> Option<String> {
    let line = line.to_lowercase().replace('"', "");
    let parts = || line.split([';', ':']).map(str::trim);
    let address = parts().next_back().filter(|last| last.contains('@'));
    let address = address.or_else(|| parts().find_map(|part| part.strip_prefix("email=")))?;
    parts().any(|part| part == "partstat=declined").then(|| address.to_owned())
}

fn bounded(uid: String) -> String {
    if uid.len() > 2 * LONGEST_NAME { digest(uid) } else { uid }
}

/// Sorts the lines of one `VCALENDAR`. A component also ends where the next begins.
#[derive(Default)]
struct Cutter {
    within: Within,
    entries: Vec<Entry>,
    zones: String,
    cancels: bool,
}

#[derive(Clone, Copy, Default)]
enum Within {
    #[default]
    Calendar,
    Zone,
    Meeting,
    /// Its title and duration are not the meeting's.
    Alarm,
    Other,
}

impl Cutter {
    fn take(&mut self, number: usize, line: &str) {
        let name = name_of(line);
        let value = || line.rsplit(':').next().unwrap_or_default().trim().to_ascii_uppercase();
        let component = if name == "BEGIN" || name == "END" { value() } else { String::new() };
        let before = self.within;
        self.within = match (name.as_str(), component.as_str(), before) {
            ("BEGIN", "VEVENT", _) => {
                self.entries.push(Entry { line: Some(number), ..Entry::default() });
                Within::Meeting
            }
            ("BEGIN", "VTIMEZONE", _) => Within::Zone,
            ("BEGIN", "VTODO" | "VJOURNAL" | "VFREEBUSY", _) => Within::Other,
            ("END", "VEVENT" | "VTIMEZONE" | "VTODO" | "VJOURNAL" | "VFREEBUSY", _) => Within::Calendar,
            ("BEGIN", _, Within::Meeting) => Within::Alarm,
            ("END", _, Within::Alarm) => Within::Meeting,
            _ => before,
        };
        match (self.within, self.entries.last_mut()) {
            (Within::Meeting, Some(entry)) => entry.take(&name, line),
            (Within::Alarm, Some(entry)) if name == "CLASS" => entry.take(&name, line),
            (Within::Calendar, _) if name == "METHOD" => self.cancels = value() == "CANCEL",
            (Within::Calendar, _) if name == "X-WR-TIMEZONE" || component == "VTIMEZONE" => {
                self.zones.extend([line, "\n"]);
            }
            (Within::Zone, _) if name != "LAST-MODIFIED" => self.zones.extend([line, "\n"]),
            _ => {}
        }
    }
}

/// With their numbers. Writers fold in the middle of a character, so this comes before decoding.
fn unfolded(bytes: &[u8]) -> impl Iterator<Item = (usize, String)> {
    let lines = bytes.split(|&byte| byte == b'\n').map(|line| {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        &line[..line.len() - line.iter().rev().take_while(|&&byte| byte == b'\r').count()]
    });
    let mut lines = (1..).zip(lines).filter(|(_, line)| !line.is_empty()).peekable();
    let joined = std::iter::from_fn(move || {
        let (number, first) = lines.next()?;
        let mut line = first.to_vec();
        while let Some((_, more)) = lines.next_if(|(_, next)| matches!(next.first(), Some(b' ' | b'\t'))) {
            line.extend(&more[1..]);
        }
        Some((number, String::from_utf8_lossy(line.trim_ascii()).into_owned()))
    });
    joined.filter(|(_, line)| !line.is_empty())
}

fn name_of(line: &str) -> String {
    line.split([':', ';']).next().unwrap_or_default().trim_end().to_ascii_uppercase()
}

/// Its first component holds `lines`.
pub fn parse(lines: &str) -> ICalendar {
    match Parser::new(&format!("BEGIN:VCALENDAR\n{lines}\nEND:VCALENDAR\n")).entry() {
        Parsed::ICalendar(calendar) => calendar,
        _ => ICalendar::default(),
    }
}

/// Alone, so that a stray quote cannot swallow the lines after it.
pub fn property(line: &str) -> Option<ICalendarEntry> {
    parse(line).components.into_iter().next()?.entries.into_iter().next()
}

fn text_of(line: &str) -> String {
    property(line).and_then(|entry| Some(entry.values.first()?.as_text()?.to_owned())).unwrap_or_default()
}

/// An address if there is one. Apple and Feishu may give only a name.
fn organizer(line: &str) -> String {
    let Some(entry) = property(line) else { return String::new() };
    let name = entry.parameter(&ICalendarParameterName::Cn).and_then(|name| name.as_text());
    let address = entry.calendar_address();
    address.filter(|address| address.contains('@')).or(name).or(address).unwrap_or_default().to_owned()
}
