//! Tells whether two reports hold the same stack trace.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

/// One frame says too little: many bugs end in the same helper.
const FEWEST_FRAMES: usize = 2;

/// Python's frames; those of the JVM, .NET, JavaScript and Rust; and Go's.
static FRAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"^(?:File ".+", line [0-9]+.*|at (?:\S+\(.*\).*|.*:[0-9]+\)?)|.+\.go:[0-9]+(?: \+0x\w+)?)$"#)
});
static ERROR: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[A-Za-z.]*(?:Error|Exception)(?::.*|$)|\bpanic(?:ked at|:).*"));
/// What differs between machines, versions and runs: folders, addresses and numbers that stand alone.
static INCIDENTAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"[^"(]*[/\\]|0x[0-9a-fA-F]+|(?-u:\b)[0-9]+(?-u:\b)"#));
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| pattern(r"0x[0-9a-fA-F]+"));

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a fixed pattern is valid")
}

/// Equal for the same errors, with the same messages, through the same functions.
pub fn fingerprint(text: &str) -> Option<String> {
    let (mut frames, mut errors) = (Vec::new(), BTreeSet::new());
    for line in text.lines().map(|line| line.trim().trim_start_matches(['>', ' ', '\t'])) {
        if FRAME.is_match(line) {
            frames.push(INCIDENTAL.replace_all(line, ""));
        } else if let Some(error) = ERROR.find(line) {
            errors.insert(ADDRESS.replace_all(error.as_str(), ""));
        }
    }
    (frames.len() >= FEWEST_FRAMES && !errors.is_empty())
        .then(|| protocol::digest(format!("{errors:?}{frames:?}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_and_line_numbers_do_not_count_but_functions_and_messages_do() {
        for trace in [
            "Traceback:\n  File \"/DIR/app.py\", line 7, in main\n  File \"/DIR/cart.py\", line 7, in total\nKeyError: 'price'",
            "java.lang.IllegalStateException: no price\n\tat shop.Cart.total(Cart.java:7)\n\tat shop.App.main(App.java:7)",
            "TypeError: price is undefined\n    at total (/DIR/cart.js:7:7)\n    at /DIR/app.js:7:7",
            "panic: no price\nmain.sum(0x7)\n\t/DIR/total.go:7 +0x7\nmain.main()\n\t/DIR/app.go:7 +0x7",
        ] {
            let ours = fingerprint(trace);
            assert!(ours.is_some(), "{trace}");
            let elsewhere = trace.replace("DIR", "home/my app").replace('7', "31").replace('\n', "\r\n> ");
            assert_eq!(fingerprint(&format!("又崩了\n{elsewhere}\nthanks")), ours, "{trace}");
            assert_ne!(fingerprint(&trace.replace("total", "tax")), ours, "{trace}");
            assert_ne!(fingerprint(&trace.replace("price", "name")), ours, "{trace}");
        }
        assert_eq!(fingerprint("KeyError: 1\nat 10:30\nit broke"), None);
    }
}
