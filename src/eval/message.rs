//! What a commit's message says.

const FIX_WORDS: &str = "fix fixes fixed fixing bugfix hotfix bug bugs regression crash crashes panic panics \
    correct corrects correctly incorrect incorrectly wrong wrongly broken repair prevent prevents avoid avoids \
    handle handles closes resolve resolves don't";
const CHINESE_FIX_WORDS: [&str; 5] = ["修复", "修正", "解决", "修復", "崩溃"];
const OTHER_KINDS: &str = "feat feature docs revert refactor chore release bump";
const TRAILERS: &str = "fixes closes resolves refs ref link cc bug issue";
const LONGEST_REPORT: usize = 8000;

/// Generous, because the proof has the last word.
pub fn tells_of_fix(report: &str) -> bool {
    let report = report.to_lowercase();
    let words =
        || report.split(|c: char| !c.is_ascii_alphanumeric() && c != '\'').filter(|word| !word.is_empty());
    !words().next().is_some_and(|first| is_among(OTHER_KINDS, first))
        && (words().any(|word| is_among(FIX_WORDS, word))
            || CHINESE_FIX_WORDS.iter().any(|word| report.contains(word)))
}

/// The message without its trailers, its hashes and what git or the host wrote for a merge.
pub fn as_report(message: &str) -> String {
    let mut lines = message.lines().map(str::trim_end);
    let subject = lines.next().filter(|subject| !is_merge_line(subject));
    let kept: Vec<_> = subject.into_iter().chain(lines.filter(|line| !is_trailer(line))).collect();
    protocol::text::clip(without_hashes(&kept.join("\n")).trim(), LONGEST_REPORT).into_owned()
}

fn is_merge_line(subject: &str) -> bool {
    ["pull request ", "branch ", "branches ", "remote-tracking ", "tag ", "commit "]
        .iter()
        .any(|what| subject.strip_prefix("Merge ").is_some_and(|rest| rest.starts_with(what)))
}

/// A squash has them after each of its commits, and not only at the end.
fn is_trailer(line: &str) -> bool {
    let line = line.trim_start().to_lowercase();
    let is_key = |(key, value): (&str, &str)| {
        let is_reference = !value.trim().contains(' ') || value.split(' ').any(is_hash);
        !key.contains(' ')
            && (["-by", "-id", "-on", "-to", "-url"].iter().any(|end| key.ends_with(end))
                || (is_among(TRAILERS, key) && is_reference))
    };
    line.split_once(": ").is_some_and(is_key)
        || ["(cherry picked from", "see merge request"].iter().any(|start| line.starts_with(start))
}

fn without_hashes(text: &str) -> String {
    let ends_word = |c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-';
    let keep = |piece| {
        let word = str::trim_end_matches(piece, ends_word);
        if is_hash(word) { &piece[word.len()..] } else { piece }
    };
    text.split_inclusive(ends_word).map(keep).collect()
}

/// A number or a word such as "defaced" is no hash.
fn is_hash(word: &str) -> bool {
    (7..=64).contains(&word.len())
        && word.bytes().all(|byte| byte.is_ascii_hexdigit())
        && word.bytes().any(|byte| byte.is_ascii_digit())
        && word.bytes().any(|byte| byte.is_ascii_alphabetic())
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_keeps_the_words_and_loses_the_pointers() {
        for (message, report) in [
            (
                "Fix it\r\n\r\nSince 1a2b3c4d, 10000000 is defaced.\r\n\r\nSigned-off-by: A <a@b>",
                "Fix it\n\nSince , 10000000 is defaced.",
            ),
            ("Merge pull request #7 from a/use-true-division\n\nFix the mean", "Fix the mean"),
            ("Merge branch 'main' into work", ""),
            ("Merge sorted lists correctly", "Merge sorted lists correctly"),
            (
                "修复1a2b3c4引入的问题\n\nFixes: 1a2b3c4 (\"Use floor\")\n(cherry picked from commit 9f8e7d6)",
                "修复引入的问题",
            ),
            (
                "Fix (#3)\n\n* one\n\nCo-authored-by: A\n* two\nBug: the mean is off\nCloses: #2",
                "Fix (#3)\n\n* one\n\n* two\nBug: the mean is off",
            ),
        ] {
            assert_eq!(as_report(message), report);
        }
    }

    #[test]
    fn fixes_are_told_from_other_work() {
        let fixes = ["fix(cart): totals", "Don't drop the last row", "修复平均值", "Round up\n\nFixes #3"];
        let others = ["Add a fixture and a prefix", "feat: handle CSV", "Revert \"Fix totals\"", ""];
        assert_eq!((fixes.map(tells_of_fix), others.map(tells_of_fix)), ([true; 4], [false; 4]));
    }
}
