//! The issues and pull requests that a message names, each as `owner/name#12` in lower case.

use std::sync::LazyLock;

use protocol::{Event, Source};
use regex::{Captures, Regex};

const LINK: &str = r"(?:https?://[\w.:/-]*?/(?<hosted>[\w.-]+/[\w.-]+)/(?:issues|pulls?)/(?<page>[0-9]+)[!-~]*|(?<repo>[A-Za-z0-9_.-]+/[A-Za-z0-9_.-]+)?#(?<number>[0-9]{1,9})(?-u:\b))";
/// Words that add nothing to a link.
const FILLER: &str = r"(?i)@[\w\[\]-]+|(?-u:\b)(?:a|again|as|bug|fix|here|is|issue|it|me|please|problem|s|same|see|still|the|this|too)(?-u:\b)|[这是就和跟与同一样个的了又见请帮忙我修复下问题重现出]|\W";

static ANY: LazyLock<Regex> = LazyLock::new(|| pattern(LINK));
static DUPLICATE: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?im)^\s*dup(?:licate|e)? of {LINK}[.\s]*$")));
static FIXES: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?i)\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?):?\s+{LINK}")));
static NOTHING: LazyLock<Regex> = LazyLock::new(|| pattern(FILLER));

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a fixed pattern is valid")
}

/// A bare number is taken to be in `repo`; without one it stays `#12`.
pub fn mentioned(text: &str, repo: Option<&str>) -> Vec<String> {
    found(&ANY, text, repo)
}

/// The one issue that the text says it is. "Like #12, but for export" says no such thing.
pub fn same_as(text: &str, repo: Option<&str>) -> Option<String> {
    let mut links = found(&DUPLICATE, text, repo);
    if links.is_empty() && NOTHING.replace_all(&ANY.replace_all(text, " "), "").is_empty() {
        links = mentioned(text, repo);
    }
    links.pop().filter(|link| links.is_empty() && !link.starts_with('#'))
}

/// The issues that an event says it fixes, if it opens a person's pull request.
pub fn fixed_by(event: &Event) -> Vec<String> {
    let opens = event.source == Source::Github && event.opening.is_none() && event.extra.contains_key("diff");
    if opens && !event.bot { found(&FIXES, &event.text, event.repo.as_deref()) } else { Vec::new() }
}

fn found(pattern: &Regex, text: &str, repo: Option<&str>) -> Vec<String> {
    const MOST: usize = 20;
    let link = |found: Captures<'_>| {
        let either = |a, b| found.name(a).or_else(|| found.name(b)).map(|part| part.as_str());
        let repo = either("hosted", "repo").or(repo).unwrap_or_default().to_lowercase();
        format!("{repo}#{}", either("page", "number").unwrap_or_default())
    };
    let mut links: Vec<String> = pattern.captures_iter(text).take(MOST).map(link).collect();
    links.sort();
    links.dedup();
    links
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_found_in_every_form() {
        let text = "见#1和Acme/Web#2, https://example.com/git/acme/api/pull/3/files#r9 but not #4f4 or #fff";
        assert_eq!(mentioned(text, Some("acme/shop")), ["acme/api#3", "acme/shop#1", "acme/web#2"]);
        assert_eq!(mentioned("#1", None), ["#1"]);
    }

    #[test]
    fn only_a_link_with_nothing_added_is_certain() {
        for (text, certain) in [
            ("same bug as #12 again", true),
            ("@tomte please fix https://example.com/acme/shop/issues/12", true),
            ("这个和 #12 是同一个问题", true),
            ("Export crashes\r\n\r\nDuplicate of #12.\r\n", true),
            ("like #12 but for export", false),
            ("Duplicate of #12 but for export", false),
            ("not the same as #12", false),
            ("和 #12 不一样", false),
            ("#12 #13", false),
        ] {
            assert_eq!(
                same_as(text, Some("acme/shop")),
                certain.then(|| "acme/shop#12".to_owned()),
                "{text}"
            );
        }
        assert_eq!(same_as("#12", None), None);
    }
}
