//! Tells the new words of a reply from the history that it quotes. In doubt, words are new.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

macro_rules! patterns {
    ($($name:ident = $pattern:expr;)+) => {$(
        static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("it is a valid pattern"));
    )+};
}

patterns! {
    REPLY_SUBJECT = r"(?i)^(re|aw|sv|回复|答复|回覆)\s*[:：]";
    FORWARD_SUBJECT = r"(?i)^\[?(fwd?|wg|tr|转发|轉寄)\s*[:：]";
    FORWARD_MARK = r"(?i)^(-+\s*(forwarded message|转发的?邮件.{0,4})\s*-+|begin forwarded message:)$";
    ORIGINAL_MARK = r"(?i)^-{2,}\s*(original( message)?|ursprüngliche nachricht|message d'origine|(回复的)?原始?[邮郵]件)\s*-{2,}$";
    RULE = r"^[-_─]{8,}$";
    FROM = r"(?i)^\**(from|von|de|från|от|发件人|寄件者|差出人)\s*\**[:：]";
    SENT = r"(?i)^\**(sent|date|gesendet|datum|envoyé|enviado|skickat|отправлено|(发送)?(时间|日期)|寄件日期|送信日時)\s*\**[:：]";
    SUBJECT = r"(?i)^\**(subject|betreff|objet|asunto|ämne|тема|主\s*题|主旨|件名)\s*\**[:：]";
    WROTE = r"(?i)(wrote|writes|a écrit|escribió|escreveu|ha scritto|написала?|写道|寫道|(schrieb|schreef|skrev)\b.*)\s*[:：]$";
    DATE = r"[0-9]{4}.*[0-9]:[0-9]{2}|[0-9]/[0-9]+/[0-9]{2}|[0-9]{4}[-年][0-9]";
    DEVICE = r"(?i)^(sent from my .{1,30}|get outlook for .{1,60}|(发自我的|从我的).{1,20})$";
}

const LONGEST_SIGNATURE: usize = 8;

#[derive(Debug, PartialEq)]
pub struct Parts {
    pub new: String,
    /// All the rest, a reply's signature included.
    pub history: String,
}

pub fn split(subject: &str, body: &str, has_parent: bool) -> Parts {
    let lines: Vec<&str> = body.lines().collect();
    let trimmed: Vec<&str> = lines.iter().map(|line| line.trim()).collect();
    let end = (0..lines.len()).find(|&at| begins_unmarked_history(&trimmed, at)).unwrap_or(lines.len());
    let mut is_new = vec![true; lines.len()];
    // What is forwarded is the message.
    if !FORWARD_SUBJECT.is_match(subject) && !trimmed[..end].iter().any(|line| FORWARD_MARK.is_match(line)) {
        let rule = trimmed[..end].iter().rev().take_while(|line| line.is_empty() || RULE.is_match(line));
        let end = if end < lines.len() { end - rule.count() } else { end };
        is_new[end..].fill(false);
        let is_reply = has_parent || REPLY_SUBJECT.is_match(subject);
        if let Some(quote) = marked_history(&trimmed[..end], is_reply && end == lines.len()) {
            is_new[quote].fill(false);
        }
        if is_new.contains(&false) {
            drop_signature(&lines, &mut is_new);
        }
    }
    let join = |wanted: bool| {
        let kept = lines.iter().zip(&is_new).filter(|(_, new)| **new == wanted).map(|(line, _)| *line);
        kept.skip_while(|line| line.trim().is_empty()).collect::<Vec<_>>().join("\n").trim_end().to_owned()
    };
    Parts { new: join(true), history: join(false) }
}

/// Outlook and most Chinese clients put a heading above the history, and no mark before its lines.
fn begins_unmarked_history(lines: &[&str], at: usize) -> bool {
    let below = || lines[at + 1..].iter().take(16).filter(|line| !line.is_empty());
    let has = |pattern: &Regex| below().take(7).any(|line| pattern.is_match(line));
    let line = lines[at];
    !is_quoted(line)
        && (ORIGINAL_MARK.is_match(line)
            || (FROM.is_match(line) && has(&SENT) && has(&SUBJECT))
            || (WROTE.is_match(line)
                && DATE.is_match(line)
                && below().next().is_some_and(|next| !is_quoted(next))))
}

/// The last block of `>` lines, unless it is answered point by point or may be pasted output.
fn marked_history(lines: &[&str], is_reply: bool) -> Option<Range<usize>> {
    let end = lines.iter().rposition(|line| is_quoted(line))? + 1;
    let above = lines[..end].iter().rposition(|line| !line.is_empty() && !is_quoted(line));
    let Some(above) = above else { return is_reply.then_some(0..end) };
    if let Some(start) = attribution(&lines[..=above]) {
        return Some(start..end);
    }
    let is_last = lines[end..].iter().find(|line| !line.is_empty()).is_none_or(|line| *line == "--");
    (is_reply && is_last && !lines[above].ends_with([':', '：'])).then_some(above + 1..end)
}

/// Where "On Monday, someone wrote:" begins, if the lines end with it. It may be wrapped once.
fn attribution(lines: &[&str]) -> Option<usize> {
    let last = lines.len().checked_sub(1)?;
    let is_wrapped = last > 0
        && !DATE.is_match(lines[last])
        && DATE.is_match(lines[last - 1])
        && !is_quoted(lines[last - 1]);
    let start = last - usize::from(is_wrapped);
    let text = lines[start..].join(" ");
    let names_a_mail = DATE.is_match(&text) && text.contains('@') && text.ends_with([':', '：']);
    (WROTE.is_match(&text) || names_a_mail).then_some(start)
}

fn drop_signature(lines: &[&str], is_new: &mut [bool]) {
    let written: Vec<_> = (0..lines.len()).filter(|&at| is_new[at] && !lines[at].trim().is_empty()).collect();
    let tail = written.iter().skip(1).rev().take(LONGEST_SIGNATURE);
    let dashes = tail.clone().find(|&&at| ["-- ", "--\u{a0}"].contains(&lines[at]));
    if let Some(&start) = dashes.or(tail.take(1).find(|&&at| DEVICE.is_match(lines[at].trim()))) {
        is_new[start..].fill(false);
    }
}

fn is_quoted(line: &str) -> bool {
    line.starts_with('>')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const HISTORIES: [&str; 8] = [
        "On Fri, Jan 1, 2027 at 9:00 AM Dev <dev@example.com> wrote:\n\n> Old\n>\n> > Older",
        "On Fri, Jan 1, 2027 at 9:00 AM Dev <\ndev@example.com> wrote:\n> Old",
        "Am 01.01.27 um 09:00 schrieb Dev:\n> Old",
        "________________________________\nFrom: Dev\nSent: Friday\nTo: Tomte\nSubject: Sum\n\nOld\n> Older",
        "-----Original Message-----\nOld",
        "------------------ 原始邮件 ------------------\n发件人: 开发\n旧的",
        "发件人： 开发\n发送时间： 2027-01-01 09:00\n收件人： Tomte\n主题： 求和\n旧的",
        "在 2027-01-01 09:00:00，\"开发\" <dev@example.com> 写道：\n旧的",
    ];

    fn check(subject: &str, body: &str) -> String {
        split(subject, body, false).new
    }

    #[test]
    fn words_below_a_quote_are_new_and_a_signature_is_not() {
        assert_eq!(check("Re: Sum", "Dev wrote:\n> Old\n\nNew\n-- \nDev"), "New");
        assert_eq!(check("Re: Sum", "New\n\nSent from my phone\n\n> Old"), "New");
    }

    #[test]
    fn what_is_not_history_stays() {
        for (subject, body) in [
            ("Sum", "> calc@1.0 test\n> node test.js\n\nIt fails"),
            ("Re: Sum", "It prints:\n> error 7"),
            ("Re: Sum", "Dev wrote:\n> Which?\nThe first.\n> Why?\nIt is short."),
            ("Re: Sum", "From: the start\nit was wrong"),
            ("Fwd: Sum", "Look\n\nFrom: Dev\nSent: Friday\nSubject: Sum\n\nOld"),
            ("Re: Sum", "Look\n---- Forwarded message ----\nFrom: Dev\nDate: Friday\nSubject: Sum\n\nOld"),
        ] {
            assert_eq!(check(subject, body), body);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn words_above_any_history_are_found_whole(new in "[a-z好]{1,9}([ \n][a-z好]{1,9}){0,9}", kind in 0..8usize) {
            let history = HISTORIES[kind].to_owned();
            prop_assert_eq!(split("Re: Sum", &format!("{new}\n\n{history}"), true), Parts { new, history });
        }

        #[test]
        fn no_word_is_lost_or_doubled(
            body in "(\n|\n> |\n-- \n|x|Dev wrote:|1/1/27 |\nFrom: |\nSent: |\nSubject: |\n________|好){0,30}",
        ) {
            let Parts { new, history } = split("Re: Sum", &body, true);
            let mut found: Vec<_> = new.split_whitespace().chain(history.split_whitespace()).collect();
            let mut all: Vec<_> = body.split_whitespace().collect();
            found.sort_unstable();
            all.sort_unstable();
            prop_assert_eq!(found, all);
        }
    }
}
