//! The API takes no uploads, so a report is folded into its comment.

use policies::phrases;
use protocol::text::{Language, fenced};
use protocol::{Report, TaskId};

/// As code, where nothing is live, in at most `room` bytes. If that is not all of it, it says so.
pub fn folded(report: &Report, room: usize, language: Language, task: Option<&TaskId>) -> String {
    let fold = |text: &str| {
        format!("<details><summary><code>{}</code></summary>\n\n{}\n\n</details>", report.name, fenced(text))
    };
    let (mut shown, mut block) = (report.text.as_str(), fold(&report.text));
    while block.len() > room && !shown.is_empty() {
        // Halving ends it even where the fences grow with the text.
        let fits = shown.len().saturating_sub(block.len() - room).max(shown.len() / 2);
        shown = &shown[..shown.floor_char_boundary(fits)];
        shown = shown.rsplit_once('\n').map_or(shown, |(whole_lines, _)| whole_lines);
        block = format!("{}\n\n{}", phrases::report_in_part(language, task), fold(shown));
    }
    block
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_fits_and_is_whole_or_says_that_it_is_not(text in "(`{1,90}|两|a|\n){1,60}", room in 300usize..900) {
            let block = folded(&Report::new("a.md", text.clone()), room, Language::English, None);
            prop_assert!(block.len() <= room);
            prop_assert!(block.contains(&fenced(&text)) || block.starts_with("Only the start"));
        }
    }
}
