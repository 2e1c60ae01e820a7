//! What a message may carry beside its words, and what a review needs to know of its pull request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::request::requests;

requests!("sources": LookUpPull -> Pull, FetchPull -> FetchedPull);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Enclosure {
    Report(Report),
    /// The message's text is the review's summary.
    Review(Review),
}

impl Enclosure {
    /// All of it, for an approver to read.
    pub fn text(mut self) -> String {
        self.words().into_iter().map(|words| words.as_str()).collect::<Vec<_>>().join("\n")
    }

    pub(super) fn words(&mut self) -> Vec<&mut String> {
        match self {
            Self::Report(report) => vec![&mut report.text],
            Self::Review(review) => {
                review.comments.iter_mut().flat_map(|one| [&mut one.path, &mut one.text]).collect()
            }
        }
    }
}

/// A text file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// Safe in a header and as a file's name.
    pub name: String,
    pub text: String,
}

impl Report {
    /// Named after `path`, with an ending that no system runs or renders as a page.
    pub fn new(path: &str, text: String) -> Self {
        const ENDINGS: [&str; 10] =
            ["md", "txt", "csv", "tsv", "json", "yaml", "yml", "log", "diff", "patch"];
        let safe = |c: char| if c.is_alphanumeric() || "._-".contains(c) { c } else { '_' };
        let last = crate::secrets::mask(path.rsplit('/').next().unwrap_or_default());
        let name: String = last.trim_start_matches('.').chars().map(safe).take(60).collect();
        let name = match name.rsplit_once('.') {
            Some((_, ending)) if ENDINGS.contains(&ending.to_lowercase().as_str()) => name,
            _ if name.is_empty() => "report.txt".to_owned(),
            _ => name + ".txt",
        };
        Self { name, text }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub number: u64,
    /// The head that was read.
    pub commit: String,
    /// The head when the review was written, if that was another.
    pub moved_to: Option<String>,
    pub comments: Vec<LineComment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LineComment {
    pub path: String,
    /// In the file as the pull request has it.
    pub line: u64,
    pub text: String,
}

impl std::fmt::Display for LineComment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}:{}`: {}", crate::text::one_line(&self.path, 300), self.line, self.text)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LookUpPull {
    pub repo: String,
    pub number: u64,
}

/// Anyone's pull request, as it is now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pull {
    pub number: u64,
    pub commit: String,
    pub base_branch: String,
    /// Its code comes from a fork, or from someone else who may not write to the repository.
    pub foreign: bool,
    /// Its title and description.
    pub text: String,
}

/// Brings a pull request's head into the connector's mirror, from where a runner can get it.
#[derive(Debug, Serialize, Deserialize)]
pub struct FetchPull {
    pub repo: String,
    pub number: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FetchedPull {
    pub pull: Pull,
    /// Where it left its base branch.
    pub merge_base: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reports_name_is_harmless() {
        let name = |path| Report::new(path, String::new()).name;
        assert_eq!(
            ["/tmp/周报.CSV", "a\"\r\nb.html", "../.bashrc", "/tmp/"].map(name),
            ["周报.CSV", "a___b.html.txt", "bashrc.txt", "report.txt"]
        );
    }
}
