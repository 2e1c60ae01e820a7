//! A policy: a Markdown file with rules in its front matter and the rest in prose.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use protocol::{Deliverable, ProofKind, Source};
use serde::Deserialize;

/// Each built-in policy's name and text.
pub const BUILT_IN: &[(&str, &str)] = &[("fix-bugs", include_str!("../fix-bugs.md"))];
const LARGEST: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub name: String,
    /// A digest of the file.
    pub version: String,
    pub mode: Mode,
    pub proof: ProofKind,
    pub delivers: Deliverable,
    pub sources: Option<Vec<Source>>,
    pub places: Option<Vec<String>>,
    pub bots: bool,
    pub when: String,
    pub instructions: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, strum::Display)]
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
    delivers: Deliverable,
    sources: Option<Vec<Source>>,
    places: Option<Vec<String>>,
    bots: Option<bool>,
}

pub fn built_in() -> Result<Vec<Policy>> {
    BUILT_IN.iter().map(|(name, text)| Policy::parse(name, text)).collect()
}

/// Every `.md` file in `dir` but a README, by name.
pub fn load(dir: &Path) -> Result<Vec<Policy>> {
    let mut policies = Vec::new();
    for entry in dir.read_dir().with_context(|| format!("cannot read policies_dir {}", dir.display()))? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let markdown = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"));
        if markdown && !name.starts_with('.') && !name.eq_ignore_ascii_case("readme") {
            let read = || Policy::parse(&name, &std::fs::read_to_string(&path)?);
            policies.push(read().with_context(|| path.display().to_string())?);
        }
    }
    policies.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(policies)
}

impl Policy {
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        ensure!(text.len() <= LARGEST, "a policy may have at most {} KiB", LARGEST >> 10);
        let lines: Vec<&str> = text.trim_start_matches('\u{feff}').lines().map(str::trim_end).collect();
        let (front, prose) = split(&lines)?;
        let (when, instructions) = (section(prose, "When")?, section(prose, "Do")?);
        Ok(Self {
            name: name.to_owned(),
            version: protocol::digest(lines.join("\n").trim())[..12].to_owned(),
            mode: front.mode,
            proof: front.proof,
            delivers: front.delivers,
            sources: front.sources,
            places: front.places,
            bots: front.bots.unwrap_or(true),
            when,
            instructions,
        })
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
    let front: Option<FrontMatter> = serde_saphyr::from_str(&yaml)?;
    Ok((front.unwrap_or_default(), &lines[end + 1..]))
}

fn section(lines: &[&str], title: &str) -> Result<String> {
    let is = |line: &str, title: &str| {
        line.strip_prefix("##").is_some_and(|rest| rest.trim().eq_ignore_ascii_case(title))
    };
    let body = lines.iter().skip_while(|line| !is(line, title)).skip(1);
    let text =
        body.take_while(|line| !is(line, "When") && !is(line, "Do")).copied().collect::<Vec<_>>().join("\n");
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
        for text in ["## When\na\n## Do\nb", "---\n---\n## When\na\n## Do\nb"] {
            assert_eq!(Policy::parse("p", text).unwrap().mode, Mode::Observe);
        }
        assert!(built_in().unwrap().iter().all(|policy| policy.mode == Mode::Observe));
    }

    #[test]
    fn mistakes_are_named() {
        assert!(error(&CLEAN.replace("sources", "sorces")).contains("line 3"));
        assert!(error(&CLEAN.replace("act", "on")).contains("line 2"));
        assert_eq!(error("---\nmode: act\n## When"), "line 1: this `---` is never closed");
        assert_eq!(error("---\n---\n## When\na"), "it needs a `## Do` section with some text");
        assert!(error(&CLEAN[4..]).starts_with("line 1: rules belong between"));
    }
}
