//! Keeping it short.

use std::borrow::Cow;
use std::collections::HashSet;

use protocol::text::{Language, one_line};
use protocol::{Body, Notice, Source, TaskId};

/// In characters: about two screens of a phone.
pub const LONGEST_IN_CHAT: usize = 1500;
/// The end holds the conclusion, and Tomte's own warning that nothing was proved.
const KEPT_END: usize = 300;
const MOST_LINES: usize = 8;
const LONGEST_LINE: usize = 160;

/// A notice's `text` as a chat gets it. Comments, mail and the event API have room for all of it,
/// and a digest is short by itself.
pub fn shorten<'a>(notice: &Notice, text: &'a str) -> Cow<'a, str> {
    let length = text.chars().count();
    if length <= LONGEST_IN_CHAT || notice.to.address.source != Source::Feishu || notice.is_overview() {
        return text.into();
    }
    let gap = match (&notice.task, notice.to.language) {
        (Some(task), Language::English) => format!("\n[… all of it: `tomte task show {task} --json` …]\n"),
        (Some(task), Language::Chinese) => format!("\n[… 全文见 `tomte task show {task} --json` …]\n"),
        (None, _) => "\n[…]\n".to_owned(),
    };
    let start = text.chars().take(LONGEST_IN_CHAT - KEPT_END - gap.chars().count());
    start.chain(gap.chars()).chain(text.chars().skip(length - KEPT_END)).collect::<String>().into()
}

/// For whoever asked for a task that ended before its message was lost.
pub fn undelivered(language: Language, task: &TaskId) -> String {
    match language {
        Language::English => {
            format!("A message that I wrote for this may not have arrived: see `tomte task show {task}`.")
        }
        Language::Chinese => format!("我为此写的一条消息可能没有送达，见 `tomte task show {task}`。"),
    }
}

pub fn digest(notices: &[&Notice], language: Language) -> String {
    let mut seen = HashSet::new();
    let mut lines: Vec<_> =
        notices.iter().filter_map(|notice| line(notice)).filter(|line| seen.insert(line.clone())).collect();
    let more = lines.len().saturating_sub(MOST_LINES);
    lines.truncate(MOST_LINES);
    let (opening, rest) = match language {
        Language::English => ("While I kept quiet:", format!("And {more} more: see `tomte tasks`.")),
        Language::Chinese => ("这段时间的进展：", format!("另有 {more} 条，见 `tomte tasks`。")),
    };
    lines.extend((more > 0).then_some(rest));
    format!("{opening}\n{}", lines.join("\n"))
}

pub fn commonest_language(notices: &[&Notice]) -> Language {
    let chinese = notices.iter().filter(|notice| notice.to.language == Language::Chinese).count();
    if chinese * 2 > notices.len() { Language::Chinese } else { Language::English }
}

/// One line, so that no title can pose as another entry. Chats and mail leave a bare address live.
fn line(notice: &Notice) -> Option<String> {
    let Body::Message { text, link, .. } = &notice.body else { return None };
    let link = link.as_ref().map(|link| format!(" {link}")).unwrap_or_default();
    Some(format!("- {}{link}", one_line(text, LONGEST_LINE)))
}
