//! A briefing's words. Code writes them, but for the gist of each mail.

use std::collections::HashSet;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use protocol::briefing::MailNote;
use protocol::meeting::{Change, Kind, Meeting};
use protocol::text::{Language, one_line};
use protocol::{Outcome, Task, Time};

use crate::phrases::pick;

const MOST_LINES: usize = 12;
const LONGEST_LINE: usize = 220;

/// What there is to tell one person.
#[derive(Debug, Default)]
pub struct Morning {
    pub meetings: Vec<Meeting>,
    pub approvals: Vec<Task>,
    pub questions: Vec<Task>,
    pub mail: Vec<MailNote>,
    /// Unread messages that no model has read yet.
    pub unsorted: usize,
    pub results: Vec<Task>,
    pub mailbox_fails: bool,
    pub failing_calendars: Vec<String>,
}

impl Morning {
    /// Nothing, if there is nothing to say. A source that cannot be read is named, lest silence pass for a free day.
    pub fn text(&self, language: Language, zone: &TimeZone) -> Option<String> {
        let say = |english: &'static str, chinese: &'static str| pick(language, english, chinese);
        let mut seen = HashSet::new();
        let meetings = self.meetings.iter().filter(|one| seen.insert((&one.uid, one.start.0)));
        let task = |what: &str, task: &Task| format!("{what}{} ({})", inert(&task.title), task.id);
        let approvals = self.approvals.iter().map(|one| task(say("To approve: ", "待审批："), one));
        let questions = self.questions.iter().map(|one| task(say("To answer: ", "待回答："), one));
        let mut mail: Vec<_> = self.mail.iter().collect();
        mail.sort_by_key(|note| (!note.urgent, note.arrived));
        let count = self.unsorted.to_string();
        let unsorted = say("{} unread messages", "{} 封未读邮件").replace("{}", &count);
        let calendars =
            self.failing_calendars.iter().map(|name| say("The calendar {}", "日历 {}").replace("{}", name));
        let gaps = calendars
            .chain(self.mailbox_fails.then(|| say("Your mailbox", "你的邮箱").to_owned()))
            .chain((self.unsorted > 0).then_some(unsorted));
        let sections: [(&str, Vec<String>); 5] = [
            (say("Today", "今天"), meetings.map(|one| meeting(one, language, zone)).collect()),
            (say("Waiting for you", "等你处理"), approvals.chain(questions).collect()),
            (say("Mail", "邮件"), mail.iter().filter_map(|note| note.line.as_deref()).map(inert).collect()),
            (say("My results", "我的成果"), self.results.iter().map(|one| result(one, language)).collect()),
            (say("I could not read", "未能读取"), gaps.collect()),
        ];
        let filled = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
        let text: Vec<_> = filled.map(|(heading, lines)| section(heading, &lines, language)).collect();
        (!text.is_empty()).then(|| text.join("\n\n"))
    }
}

pub fn subject(language: Language, now: Time, zone: &TimeZone) -> String {
    format!("{} {}", pick(language, "Your briefing,", "简报"), clock(now, zone, "%Y-%m-%d"))
}

/// Only for someone who asked just now.
pub fn nothing(language: Language) -> &'static str {
    pick(language, "Nothing new.", "没有新内容。")
}

/// Its subject and its text.
pub fn interruption(lines: &[String], language: Language) -> (&'static str, String) {
    let lines: Vec<_> = lines.iter().map(|line| inert(line)).collect();
    let heading = pick(language, "This may not wait", "这可能等不了");
    (heading, section(heading, &lines, language))
}

pub fn meeting_news(change: &Change, language: Language, zone: &TimeZone) -> String {
    let what = match change.kind {
        Kind::New => pick(language, "New meeting: ", "新会议："),
        Kind::Moved => pick(language, "Moved to ", "会议改到 "),
        Kind::Cancelled => pick(language, "Cancelled: ", "会议取消："),
    };
    format!(
        "{what}{} {}",
        clock(change.meeting.start, zone, "%Y-%m-%d"),
        meeting(&change.meeting, language, zone)
    )
}

fn section(heading: &str, lines: &[String], language: Language) -> String {
    let more = lines.len().saturating_sub(MOST_LINES);
    let rest =
        (more > 0).then(|| pick(language, "And {} more.", "另有 {} 条。").replace("{}", &more.to_string()));
    let lines = lines.iter().take(MOST_LINES).cloned().chain(rest);
    lines.fold(heading.to_owned(), |text, line| format!("{text}\n- {line}"))
}

fn meeting(meeting: &Meeting, language: Language, zone: &TimeZone) -> String {
    let time = match meeting.days {
        Some(_) => pick(language, "All day:", "全天：").to_owned(),
        None => format!("{}–{}", clock(meeting.start, zone, "%H:%M"), clock(meeting.end, zone, "%H:%M")),
    };
    let title = if meeting.title.is_empty() { pick(language, "Busy", "忙碌") } else { &meeting.title };
    let place = if meeting.location.is_empty() { String::new() } else { format!(" ({})", meeting.location) };
    inert(&format!("{time} {title}{place}"))
}

fn result(task: &Task, language: Language) -> String {
    let what = match task.outcome {
        Some(Outcome::Proved) => pick(language, "Proved: ", "已验证："),
        Some(Outcome::Merged) => pick(language, "Merged: ", "已合并："),
        Some(Outcome::Drafted) => pick(language, "Unproved draft: ", "未验证草稿："),
        _ => pick(language, "Reproduced, not fixed: ", "已复现，未修复："),
    };
    format!(
        "{what}{} {}",
        inert(&task.title),
        task.result.clone().unwrap_or_else(|| format!("({})", task.id))
    )
}

/// One line, so that it cannot pose as another entry, and with no link that Tomte would seem to vouch for.
fn inert(outside: &str) -> String {
    one_line(&outside.replace("://", "[:]//").replace("www.", "www[.]"), LONGEST_LINE)
}

fn clock(time: Time, zone: &TimeZone, form: &str) -> String {
    zone.to_datetime(Timestamp::from(time)).strftime(form).to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_mail_is_one_line_with_no_link(lines in prop::collection::vec("(http://|\n- |\r|\\PC){1,30}", 0..20)) {
            let mail = lines.iter().map(|line| MailNote { line: Some(line.clone()), ..MailNote::default() });
            let text = Morning { mail: mail.collect(), ..Morning::default() }.text(Language::English, &TimeZone::UTC);
            prop_assert_eq!(text.as_ref().map(|text| text.lines().count() - 1), Some(lines.len().min(MOST_LINES + 1)).filter(|n| *n > 0));
            prop_assert!(!text.unwrap_or_default().contains("://"));
        }
    }
}
