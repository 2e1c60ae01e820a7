//! A policy: a Markdown file with rules in its front matter and the rest in prose.

use anyhow::{Context, Result, bail, ensure};
use protocol::{Deliverable, ProofKind, Source};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::examples::{self, Example};
use crate::rate::Rate;
use crate::rules::{Name, Pattern, Rules};
use crate::schedule::{Cron, Schedule, Zone};

/// Each built-in policy's name and text.
pub const BUILT_IN: &[(&str, &str)] = &[
    ("fix-bugs", include_str!("../fix-bugs.md")),
    ("fix-ci", include_str!("../fix-ci.md")),
    ("fix-wording", include_str!("../fix-wording.md")),
    ("answer-questions", include_str!("../answer-questions.md")),
    ("briefing", crate::briefing::BUILT_IN),
];
pub(crate) const LARGEST: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub name: String,
    /// A digest of the file.
    pub version: String,
    pub mode: Mode,
    pub proof: ProofKind,
    pub delivers: Deliverable,
    /// An event must fit all of these rules,
    pub only: Rules,
    /// and none of these.
    pub except: Rules,
    pub bots: bool,
    pub rate: Rate,
    /// With one, the clock starts it, and no event does.
    pub schedule: Option<Cron>,
    pub timezone: Option<Zone>,
    /// Where its scheduled work is done.
    pub repo: Option<String>,
    /// It says `delivers: briefing`, so it starts no task.
    pub briefing: bool,
    /// May be empty if it has a schedule.
    pub when: String,
    pub instructions: String,
    pub examples: Vec<Example>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    Off,
    /// Records verdicts and starts nothing.
    #[default]
    Observe,
    /// Does the work, and publishes only when a member approves.
    Shadow,
    Act,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FrontMatter {
    mode: Mode,
    proof: ProofKind,
    delivers: Delivers,
    schedule: Option<Cron>,
    timezone: Option<Zone>,
    repo: Option<String>,
    sources: Option<Vec<Source>>,
    places: Option<Vec<Name>>,
    senders: Option<Vec<Name>>,
    labels: Option<Vec<Name>>,
    patterns: Option<Vec<Pattern>>,
    except: Option<Rules>,
    bots: Option<bool>,
    rate: Option<Rate>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Delivers {
    #[default]
    Change,
    Answer,
    Briefing,
}

pub fn built_in() -> Result<Vec<Policy>> {
    BUILT_IN.iter().map(|(name, text)| Policy::parse(name, text)).collect()
}

impl Policy {
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        check_size(text.len())?;
        let lines = lines(text);
        let (front, body) = split(&lines)?;
        let (examples, prose) = examples::extract(body, lines.len() - body.len() + 1)?;
        let FrontMatter {
            mode,
            proof,
            delivers,
            schedule,
            timezone,
            repo,
            sources,
            places,
            senders,
            labels,
            patterns,
            except,
            bots,
            rate,
        } = front;
        ensure!(proof != ProofKind::Unproved, "`proof` must be reproduce, suite or none");
        let (only, except) =
            (Rules { sources, places, senders, labels, patterns }, except.unwrap_or_default());
        let listens = [&only, &except] != [&Rules::default(); 2] || bots.is_some() || !examples.is_empty();
        ensure!(
            schedule.is_none() || !listens || delivers == Delivers::Briefing,
            "a policy with a `schedule` hears no events, so it takes no listening rules and no examples"
        );
        ensure!(schedule.is_some() || timezone.is_none(), "`timezone` needs a `schedule`");
        ensure!(
            schedule.is_some() || repo.is_none(),
            "`repo` needs a `schedule`; to listen in one, use `places`"
        );
        ensure!(schedule.is_some() || delivers != Delivers::Briefing, "a briefing needs a `schedule`");
        let when = section(&prose, "When");
        Ok(Self {
            name: name.to_owned(),
            version: protocol::digest(lines.join("\n").trim())[..12].to_owned(),
            mode,
            proof,
            delivers: if delivers == Delivers::Change { Deliverable::Change } else { Deliverable::Answer },
            briefing: delivers == Delivers::Briefing,
            only,
            except,
            bots: bots.unwrap_or(true),
            rate: rate.unwrap_or_default(),
            when: if schedule.is_some() { when.unwrap_or_default() } else { when? },
            schedule,
            timezone,
            repo,
            instructions: section(&prose, "Do")?,
            examples,
        })
    }

    pub fn is_briefing(&self) -> bool {
        self.briefing
    }

    /// Its schedule, in its own zone or else the team's. With neither there is none.
    pub fn schedule_in(&self, team: Option<jiff::tz::TimeZone>) -> Option<Schedule> {
        Some(Schedule { cron: self.schedule.clone()?, timezone: self.timezone.clone().or(team.map(Zone))? })
    }
}

/// The same file, in another mode.
pub fn with_mode(text: &str, mode: Mode) -> String {
    let (mut lines, rule) = (lines(text), format!("mode: {mode}"));
    let start = lines.iter().take_while(|line| line.is_empty()).count();
    if lines.get(start) != Some(&"---") {
        lines.splice(start..start, ["---", "---"]);
    }
    match lines[start + 1..]
        .iter()
        .take_while(|line| **line != "---")
        .position(|line| line.starts_with("mode:"))
    {
        Some(at) => lines[start + 1 + at] = &rule,
        None => lines.insert(start + 1, &rule),
    }
    lines.join("\n") + "\n"
}

pub(crate) fn check_size(bytes: usize) -> Result<()> {
    ensure!(bytes <= LARGEST, "a policy may have at most {} KiB", LARGEST >> 10);
    Ok(())
}

pub(crate) fn lines(text: &str) -> Vec<&str> {
    text.trim_start_matches('\u{feff}').lines().map(str::trim_end).collect()
}

pub(crate) fn is_heading(line: &str, title: &str) -> bool {
    line.strip_prefix("##").is_some_and(|rest| rest.trim().eq_ignore_ascii_case(title))
}

/// The parser would draw the file, which suits neither a log nor a table.
pub fn on_one_line(error: &serde_saphyr::Error) -> anyhow::Error {
    let text = error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    let cause = cause.replace("expected sequence start", "expected a list, like [a, b]");
    match error.location() {
        Some(place) => anyhow::anyhow!("line {}: {cause}", place.line()),
        None => anyhow::anyhow!("{text}"),
    }
}

fn split<'a>(lines: &'a [&'a str]) -> Result<(FrontMatter, &'a [&'a str])> {
    let start = lines.iter().take_while(|line| line.is_empty()).count();
    if lines.get(start) != Some(&"---") {
        let heading = lines.iter().position(|line| line.starts_with("## ")).unwrap_or(0);
        if let Some(stray) = lines[..heading].iter().position(|line| line.starts_with("mode:")) {
            bail!("line {}: rules belong between two `---` lines at the top of the file", stray + 1);
        }
        return Ok((FrontMatter::default(), lines));
    }
    let length = lines[start + 1..].iter().position(|line| *line == "---");
    let end =
        start + 1 + length.with_context(|| format!("line {}: this `---` is never closed", start + 1))?;
    // Blank lines stand in for what is above, so that errors carry the file's own line numbers.
    let yaml = "\n".repeat(start + 1) + &lines[start + 1..end].join("\n");
    let front: Option<FrontMatter> = serde_saphyr::from_str(&yaml).map_err(|error| on_one_line(&error))?;
    Ok((front.unwrap_or_default(), &lines[end + 1..]))
}

fn section(lines: &[&str], title: &str) -> Result<String> {
    let body = lines.iter().skip_while(|line| !is_heading(line, title)).skip(1);
    let text = body
        .take_while(|line| !is_heading(line, "When") && !is_heading(line, "Do"))
        .copied()
        .collect::<Vec<_>>()
        .join("\n");
    ensure!(!text.trim().is_empty(), "it needs a `## {title}` section with some text");
    Ok(text.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str =
        "---\nmode: act # 开启\nsources: [github, web]\n---\n## When\n出错\n\n## Do\nFix it.\n";

    fn error(text: &str) -> String {
        format!("{:#}", Policy::parse("p", text).unwrap_err())
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = Policy::parse("p", CLEAN).unwrap();
        assert_eq!(
            (clean.mode, clean.when.as_str(), clean.instructions.as_str()),
            (Mode::Act, "出错", "Fix it.")
        );
        for saved in [
            CLEAN.replace('\n', "\r\n"),
            format!("\u{feff}{CLEAN}"),
            format!("\n\n{CLEAN}\n"),
            CLEAN.replace('\n', " \n"),
        ] {
            assert_eq!(Policy::parse("p", &saved).unwrap(), clean);
        }
    }

    #[test]
    fn a_policy_observes_unless_it_says_otherwise() {
        for text in [
            "## When\na\n## Do\nb",
            "---\n---\n## When\na\n## Do\nb",
            "---\nexcept:\nrate:\n---\n## When\na\n## Do\nb",
        ] {
            assert_eq!(Policy::parse("p", text).unwrap().mode, Mode::Observe);
        }
        assert!(built_in().unwrap().iter().all(|policy| policy.mode == Mode::Observe));
    }

    #[test]
    fn a_mode_is_set_wherever_it_stood() {
        for text in [CLEAN, "\n## When\na\n## Do\nmode: act", "---\nproof: suite\n---\n## When\na\n## Do\nb"]
        {
            let [before, after] =
                [text, &with_mode(text, Mode::Shadow)].map(|text| Policy::parse("p", text).unwrap());
            assert_eq!(Policy { mode: Mode::Shadow, version: after.version.clone(), ..before }, after);
        }
    }

    #[test]
    fn mistakes_are_named() {
        assert!(error(&CLEAN.replace("sources", "sorces")).contains("line 3"));
        assert!(error(&CLEAN.replace("act", "on")).contains("line 2"));
        assert_eq!(error("---\nmode: act\n## When"), "line 1: this `---` is never closed");
        assert_eq!(error("---\n---\n## When\na"), "it needs a `## Do` section with some text");
        for (rule, cause) in [
            ("patterns: [ok, '(a']", "unclosed group"),
            ("patterns: ['\\w{999}']", "size limit"),
            ("rate: 5", "like 5/day"),
            ("rate: 5/year", "like 5/day"),
            ("except: {mode: act}", "unknown field `mode`"),
            ("labels: bug", "like [a, b]"),
            ("mode: off", "duplicate"),
            ("schedule: 0 9 * * 8", "day of the week"),
            ("timezone: Beijing", "IANA"),
        ] {
            let error = error(&CLEAN.replace("sources: [github, web]", rule));
            assert!(
                error.starts_with("line 3: ") && error.contains(cause) && !error.contains('\n'),
                "{error}"
            );
        }
        assert_eq!(
            error(&format!("{CLEAN}## Examples\n- yes: a\n- maybe: b")),
            "line 12: an example starts with `- yes:` or `- no:`"
        );
        assert!(error(&CLEAN.replace("mode: act", "schedule: '@daily'")).contains("no listening rules"));
        assert!(error(&CLEAN.replace("mode: act", "delivers: briefing")).contains("needs a `schedule`"));
        assert!(error(&CLEAN[4..]).starts_with("line 1: rules belong between"));
    }
}
