//! Other people's and models' text, made unable to mention anyone, close an issue or add markup.

use std::sync::LazyLock;

use protocol::text::fenced;
use regex::{Captures, Regex};

const MARKER_START: &str = "<!-- tomte:";

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// Hidden when rendered. It ends everything that Tomte writes.
pub fn marker(notice: &str) -> String {
    format!("{MARKER_START}{notice} -->")
}

pub fn has_marker(body: &str) -> bool {
    body.trim_end().lines().last().is_some_and(|line| line.starts_with(MARKER_START))
}

/// For a title or a commit message, where there is no escaping: a zero-width space breaks each sign.
pub fn plain(text: &str) -> String {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?im)@\b|[#!]\b[0-9]|\bgh-[0-9]|/(?:issues|pulls?)/[0-9]|\[(?:skip|ci|no|actions) |^[a-z-]+-(?:by|checks):",
        )
    });
    let broken = SIGNS.replace_all(text, |sign: &Captures<'_>| {
        let (first, rest) = sign[0].split_at(sign[0].ceil_char_boundary(1));
        format!("{first}\u{200b}{rest}")
    });
    broken.replace(|c: char| c.is_control() && c != '\n', " ")
}

/// Code stays code; everything else is shown as it was typed.
pub fn inert(text: &str) -> String {
    outside_code(text, |line| inline(line.trim_start()))
}

/// As [`inert`], but the headings, bullets and task boxes of a pull request's template survive.
pub fn outlined(text: &str) -> String {
    static LEAD: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:#{1,6} | *[-*+] (?:\[[ xX]\] )?)"));
    outside_code(text, |line| {
        let (lead, rest) = line.split_at(LEAD.find(line).map_or(0, |lead| lead.end()));
        format!("{lead}{}", inline(rest.trim_start()))
    })
}

fn outside_code(text: &str, write: impl Fn(&str) -> String) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut lines, mut out) = (text.lines(), Vec::new());
    while let Some(line) = lines.next() {
        if line.trim_start().starts_with("```") && line.matches("```").count() == 1 {
            let code: Vec<&str> = lines.by_ref().take_while(|line| line.trim() != "```").collect();
            out.push(format!("\n{}\n", fenced(&code.join("\n"))));
        } else {
            out.push(write(line));
        }
    }
    out.join("\n")
}

pub fn inline(line: &str) -> String {
    static CODE: LazyLock<Regex> = LazyLock::new(|| regex(r"`([^`]+)`|((?:https?://|www\.)[^\s`]+)"));
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| regex(r"[\\`*_\[\]<>&|~$#]|^[-=]{2}|^[-=]\s*$"));
    let escape = |text: &str| MARKUP.replace_all(&plain(text), r"\$0").into_owned();
    let (mut out, mut at) = (String::new(), 0);
    for found in CODE.captures_iter(line) {
        let (whole, [code]) = (found.get_match(), found.extract().1);
        out += &escape(&line[at..whole.start()]);
        // Backticks that touch would read as one longer delimiter.
        if out.ends_with('`') {
            out.push(' ');
        }
        // Hosts differ on whether a closing keyword counts inside code.
        out += &format!("`{}`", if code.contains(' ') { plain(code) } else { code.to_owned() });
        at = whole.end();
    }
    out + &escape(&line[at..])
}

/// Whether the text mentions `login` in its own words, not in code or a quotation.
pub fn mentions(text: &str, login: &str) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?s:```.*?(?:```|$)|<!--.*?-->)|`[^`\n]*`|(?m:^ *>.*)|(?:^|[^A-Za-z0-9_/`])@([A-Za-z0-9_/-]+(?:\.[A-Za-z0-9]+)*)",
        )
    });
    text.contains('@')
        && WORDS
            .captures_iter(text)
            .filter_map(|found| found.get(1))
            .any(|name| name.as_str().eq_ignore_ascii_case(login))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

    use super::*;

    #[test]
    fn code_survives_and_signs_do_not() {
        let shown =
            inert("Use `@cache`, @ana. Fixes #7 <b>x</b>\n```py\n@a #1\n```").replace('\u{200b}', "^");
        assert_eq!(shown, "Use `@cache`, @^ana. Fixes \\#^7 \\<b\\>x\\</b\\>\n\n```\n@a #1\n```\n");
        assert_eq!(
            plain("closes GH-1 a/issues/2 [skip ci]\nCo-authored-by: x").replace('\u{200b}', "^"),
            "closes G^H-1 a/^issues/2 [^skip ci]\nC^o-authored-by: x"
        );
    }

    #[test]
    fn a_templates_outline_survives() {
        let shown = outlined("## Why\n* [x] fixes #7\n  - [ ] [ask](b) @ana\n#8").replace('\u{200b}', "^");
        assert_eq!(shown, "## Why\n* [x] fixes \\#^7\n  - [ ] \\[ask\\](b) @^ana\n\\#^8");
    }

    #[test]
    fn only_a_mention_in_ones_own_words_counts() {
        for text in ["@tomte fix it", "ok, @Tomte.", "请@tomte看看", "> hi\n@tomte"] {
            assert!(mentions(text, "tomte"), "{text}");
        }
        for text in [
            "@tomte-fan",
            "a@tomte",
            "`@tomte`",
            "> @tomte fix it",
            "```\n@tomte\n```",
            "@tomte/team",
            "@tomte.example",
        ] {
            assert!(!mentions(text, "tomte"), "{text}");
        }
    }

    #[test]
    fn quoting_tomte_is_not_being_tomte() {
        assert!(has_marker(&format!("hi\r\n\r\n{}\r\n", marker("a"))));
        assert!(!has_marker(&format!("no:\n> {}", marker("a"))));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn nothing_outside_code_is_live(text in r"(@a|#1|&#64;a|`|```|~~~|\\|<b>|<!--|!?\[a\]\(b\)|http://a|[\n\r *|=_-]|1\. |a|\n# |\n *- |\n- \[x\] |\(b\)|: ){0,14}", outline: bool) {
            let safe = if outline { outlined(&text) } else { inert(&text) };
            let (written, mut in_code) = (format!("{safe}\n\n{}", marker("m")), false);
            let mut shown = String::new();
            for event in Parser::new_ext(&written, Options::ENABLE_TABLES) {
                match event {
                    Event::Start(Tag::CodeBlock(_)) => in_code = true,
                    Event::End(TagEnd::CodeBlock) => in_code = false,
                    Event::Text(text) if !in_code => shown += &text,
                    Event::Html(html) => shown += &html,
                    Event::Start(Tag::Heading { .. }) if outline => shown += " ",
                    Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::Image { .. } | Tag::Heading { .. } | Tag::Table(_)) => {
                        prop_assert!(false, "markup in {written:?}");
                    }
                    _ => shown += " ",
                }
            }
            prop_assert!(!["@a", "#1", "http://a"].iter().any(|sign| shown.contains(sign)), "{written:?}");
            prop_assert!(shown.trim_end().ends_with(&marker("m")), "{written:?}");
        }
    }
}
