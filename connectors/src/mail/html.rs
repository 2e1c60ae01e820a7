//! HTML as text, with `>` before what it quotes.

use anyhow::{Context, Result, ensure};
use html2text::{RcDom, config};

pub const MOST_TAGS: usize = 20_000;
/// The renderer frees its tree recursively, and a stack overflow cannot be caught.
const DEEPEST: usize = 200;
const MOST_NODES: usize = 4 * MOST_TAGS;
/// A cell that spans rows is copied into each, and any tag may begin a row.
const MOST_SPANNED: usize = 1_000_000;
const TAGS_PER_STEP: usize = 2000;
/// So wide that prose is not wrapped.
const WIDTH: usize = 2000;

pub fn render(html: &str) -> Result<String> {
    let spanning = html.to_ascii_lowercase().matches("rowspan").count();
    ensure!(spanning * html.matches('<').count() <= MOST_SPANNED, "its tables are too large");
    let renderer = config::plain_no_decorate().raw_mode(true).link_footnotes(true).no_link_wrapping();
    // Unclosed tags cost the square of their number, so the start is checked before more is parsed.
    let steps = html.match_indices('<').map(|(at, _)| at).step_by(TAGS_PER_STEP).skip(1);
    for end in steps.chain([html.len()]) {
        ensure!(is_modest(&renderer.parse_html(&html.as_bytes()[..end])?), "its HTML is nested too deeply");
    }
    renderer.string_from_read(html.as_bytes(), WIDTH).context("cannot read its HTML")
}

fn is_modest(dom: &RcDom) -> bool {
    let (mut level, mut nodes) = (vec![dom.document.clone()], 0);
    for _ in 0..DEEPEST {
        level = level.iter().flat_map(|node| node.children.borrow().clone()).collect();
        nodes += level.len();
    }
    level.is_empty() && nodes <= MOST_NODES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_that_would_fill_the_memory_is_refused() {
        let why = render(&format!("<table>{}", "<tr><td rowspan=9000>".repeat(2000))).unwrap_err();
        assert_eq!(why.to_string(), "its tables are too large");
    }

    #[test]
    fn nesting_is_read_up_to_a_limit_and_refused_beyond_it() {
        for (tags, each) in [("<div>", 1), ("<blockquote>", 1), ("<b>", 1), ("<table><tr><td>", 4)] {
            assert!(render(&(tags.repeat(190 / each) + "deep")).unwrap().contains("deep"), "{tags}");
            let why = render(&tags.repeat(MOST_TAGS / each)).unwrap_err();
            assert_eq!(why.to_string(), "its HTML is nested too deeply");
        }
    }
}
