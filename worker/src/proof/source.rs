//! Reading changes as text, roughly and in any language.

use std::borrow::Cow;
use std::time::Duration;

use protocol::Blob;
use protocol::workspace::Change;
use similar::{ChangeTag, TextDiff};

use super::{paths, rust_tests};

/// A regular expression that is compiled once.
macro_rules! pattern {
    ($pattern:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a valid pattern"));
        &*PATTERN
    }};
}
pub(crate) use pattern;

pub fn text(content: &Option<Blob>) -> Cow<'_, str> {
    content.as_ref().map(Blob::text).unwrap_or_default()
}

fn diff<'a>(before: &'a str, after: &'a str) -> TextDiff<'a, 'a, 'a, str> {
    TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(before, after)
}

pub fn changed_lines(change: &Change) -> usize {
    diff(&text(&change.before), &text(&change.after))
        .iter_all_changes()
        .filter(|line| line.tag() != ChangeTag::Equal)
        .count()
}

pub fn unified(change: &Change, context: usize) -> String {
    diff(&text(&change.before), &text(&change.after))
        .unified_diff()
        .context_radius(context)
        .header(&change.path, &change.path)
        .to_string()
}

/// The lines of code that a change adds.
pub fn added_code(change: &Change) -> String {
    let [before, after] = [&change.before, &change.after].map(|content| code(&change.path, &text(content)));
    diff(&before, &after)
        .iter_all_changes()
        .filter(|line| line.tag() == ChangeTag::Insert)
        .map(|line| line.value())
        .collect()
}

/// Without comments, docstrings and blank lines. Strings are matched too, to pass over what is in them.
pub fn code(path: &str, source: &str) -> String {
    let parts = match path.rsplit('.').next() {
        Some("py") => pattern!(concat!(
            r#"(?P<gone>(?m:\A|:[ \t\r]*$)\s*r?(?s:""".*?"""|'''.*?''')|#.*)"#,
            r#"|(?s:""".*?"""|'''.*?''')|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'"#
        )),
        Some("rb" | "sh") => pattern!(r#"(?P<gone>(?m:^|\s)#.*)|"(\\.|[^"\\\n])*"|'[^'\n]*'"#),
        Some("rs") => {
            pattern!(r#"(?P<gone>//.*|(?s:/\*.*?\*/))|'(\\.|[^'\\\n])'|(?s:r\#".*?"\#|"(\\.|[^"\\])*")"#)
        }
        _ if paths::is_code(path) => {
            pattern!(r#"\\/|(?P<gone>//.*|(?s:/\*.*?\*/))|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'|`[^`]*`"#)
        }
        _ => return source.to_owned(),
    };
    let kept = parts.replace_all(source, |found: &regex::Captures<'_>| match found.name("gone") {
        Some(gone) => if gone.as_str().starts_with(':') { ":" } else { "" }.to_owned(),
        None => found[0].to_owned(),
    });
    kept.lines().map(str::trim_end).filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
}

/// A file's code without its inline tests.
pub fn shipped(path: &str, source: &str) -> String {
    if paths::is_mixed(path) { code(path, &rust_tests::graft(source, "")) } else { code(path, source) }
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

pub fn mentions(text: &str, name: &str) -> bool {
    words(text).any(|word| word == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_go_and_strings_stay() {
        let python = "\"\"\"Doc.\"\"\"\ndef f():\n    \"\"\"Doc\n    more.\"\"\"\n    # note\n    return '#' + \"\"\"x\"\"\"  # why\n";
        assert_eq!(code("a.py", python), "def f():\n    return '#' + \"\"\"x\"\"\"\n");
        assert_eq!(
            code("a.rs", "/// Doc\nfn f<'a>() { g(\"//\", '\"') } /* a\nb */\n"),
            "fn f<'a>() { g(\"//\", '\"') }\n"
        );
    }
}
