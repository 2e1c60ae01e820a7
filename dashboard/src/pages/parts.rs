//! What several pages are made of.

use maud::{Markup, html};
use protocol::text::{clip, one_line};
use protocol::{Approval, Authority, Task, Time};
use serde::Deserialize;

use super::frame::Viewer;

pub const PAGE: i64 = 40;
const LONGEST_DIFF: usize = 300_000;

/// A listing's query.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    pub show: String,
    pub q: String,
    before: Option<i64>,
}

impl Search {
    pub fn before(&self) -> i64 {
        self.before.unwrap_or(i64::MAX)
    }

    pub fn is_narrowed(&self) -> bool {
        !self.show.is_empty() || !self.q.is_empty() || self.before.is_some()
    }

    fn link(&self, show: &str) -> String {
        format!("?show={}&q={}", segment(show), segment(&self.q))
    }
}

/// Safe as one part of a path or a query.
pub fn segment(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}

pub fn card(title: &str, aside: &Markup, content: &Markup) -> Markup {
    html! { section.card { header { h2 { (title) } (aside) } (content) } }
}

/// A link only if it is plainly one to a web page.
pub fn outward(address: &str) -> Markup {
    let is_web = ["https://", "http://"].iter().any(|scheme| address.starts_with(scheme));
    html! { @if is_web { a href=(address) rel="noreferrer" { (address) } } @else { code { (address) } } }
}

/// 1,234, then 12.3k and 1.2M.
pub fn number(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..10_000 => format!("{},{:03}", count / 1000, count % 1000),
        10_000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

pub fn bar(part: u64, whole: u64) -> Markup {
    let percent = if part == 0 { 0.0 } else { (part as f64 * 100.0 / whole.max(1) as f64).clamp(1.5, 100.0) };
    html! { svg.bar aria-hidden="true" { rect height="100%" width={(format!("{percent:.1}")) "%"} {} } }
}

/// Characters that reorder or hide code are shown by number, so that what is approved is what was read.
pub fn visible(text: &str) -> String {
    let hides = |c: char| {
        matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            || (c.is_control() && !"\n\t".contains(c))
    };
    text.chars().flat_map(|c| if hides(c) { c.escape_unicode().collect() } else { vec![c] }).collect()
}

pub fn diff(patch: &str) -> Markup {
    let (patch, mut left, mut named) = (clip(patch, LONGEST_DIFF), 0_usize, false);
    let lines = patch.lines().filter_map(|line| {
        // A changed line may look like a header, so only a hunk's own count tells where it ends.
        let (class, counts) = match line.chars().next() {
            Some('+') if left > 0 => ("good", 1),
            Some('-') if left > 0 => ("bad", 1),
            Some(' ') => ("", 2),
            _ if line.starts_with("@@") => {
                (left, named) = (hunk_length(line), false);
                ("hunk", 0)
            }
            _ if line.starts_with("diff --git ") || (line.starts_with("+++ ") && !named) => {
                (left, named) = (0, true);
                return Some((
                    "file",
                    line.rsplit_once(" b/").map_or(line.trim_start_matches("+++ "), |(_, path)| path),
                ));
            }
            _ if ["index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start)) => return None,
            _ => ("hunk", 0),
        };
        left = left.saturating_sub(counts);
        Some((class, line))
    });
    let lines: Vec<_> = lines.collect();
    html! { pre.diff { code { @for (class, line) in lines { span class=(class) { (visible(line)) "\n" } } } } }
}

/// The lines of both sides together.
fn hunk_length(header: &str) -> usize {
    let length =
        |side: &str| side.split_once(',').map_or(1, |(_, count)| count.parse().unwrap_or(usize::MAX));
    header.split(' ').skip(1).take(2).map(length).fold(0, usize::saturating_add)
}

impl Viewer {
    /// A button that posts to the API, for those who may.
    pub fn button(&self, path: &str, label: &str, primary: bool) -> Markup {
        html! { @if self.may_act { form data-post=(path) data-done=(self.say("Done.", "已完成。")) { button.primary[primary] { (label) } } } }
    }

    pub fn ago(&self, at: Time) -> Markup {
        let minutes = self.now.since(at).as_secs() / 60;
        let text = match minutes {
            0 => self.say("just now", "刚刚").to_owned(),
            1..60 => format!("{minutes}{}", self.say(" min ago", " 分钟前")),
            60..2880 => format!("{}{}", minutes / 60, self.say(" h ago", " 小时前")),
            _ => format!("{}{}", minutes / 1440, self.say(" days ago", " 天前")),
        };
        let exact = jiff::Timestamp::from(at).to_string();
        html! { time datetime=(exact) title=(exact) { (text) } }
    }

    /// Each tab is its `show` and its name in both languages.
    pub fn search(&self, search: &Search, tabs: &[(&str, &str, &str)]) -> Markup {
        html! {
            .row.spread {
                nav.tabs aria-label=(self.say("Filter", "筛选")) {
                    @for &(show, english, chinese) in tabs {
                        a href=(search.link(show)) aria-current=[(search.show == show).then_some("true")] { (self.say(english, chinese)) }
                    }
                }
                form role="search" {
                    input type="hidden" name="show" value=(search.show);
                    input type="search" name="q" value=(search.q) placeholder=(self.say("Search", "搜索")) aria-label=(self.say("Search", "搜索"));
                }
            }
        }
    }

    pub fn older(&self, search: &Search, next: Option<i64>) -> Markup {
        html! {
            @if let Some(next) = next {
                p { a.button href={(search.link(&search.show)) "&before=" (next)} { (self.say("Older", "更早")) " →" } }
            }
        }
    }

    pub fn authority(&self, task: &Task) -> String {
        match &task.mandate.authority {
            Authority::Member { name, .. } => self.say(format!("asked by {name}"), format!("由 {name} 提出")),
            Authority::Policy { name, .. } => self.say(format!("policy {name}"), format!("策略 {name}")),
        }
    }

    pub fn approval_row(&self, approval: &Approval) -> Markup {
        let kinds = [("publish in ", "A change to ", "改动："), ("say in ", "A message to ", "消息：")];
        let named = kinds.into_iter().find_map(|(start, english, chinese)| {
            let (place, words) = approval.action.strip_prefix(start)?.split_once(": ")?;
            Some((words, format!("{}{place}", self.say(english, chinese))))
        });
        let (words, kind) =
            named.unwrap_or((&approval.action, self.say("A tool call", "工具调用").to_owned()));
        html! {
            li.row {
                .grow {
                    a.title href={"/tasks/" (approval.task)} { (one_line(words, 140)) }
                    p.soft { (kind) @for reason in &approval.reasons { " · " (reason) } }
                }
                a.button.primary href={"/tasks/" (approval.task)} { (self.say("Review", "查看")) }
            }
        }
    }

    pub fn task_row(&self, task: &Task) -> Markup {
        html! {
            li.row {
                .grow {
                    a.title href={"/tasks/" (task.id)} { (task.title) }
                    p.soft { (task.mandate.repo) " · " (self.authority(task)) " · " (self.ago(task.updated_at)) }
                }
                (self.state(task))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_hides_no_changed_line() {
        let shown =
            diff("diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n--- x\n+++ <y>\u{202e}\n").into_string();
        assert!(
            shown.contains("\"bad\">--- x")
                && shown.contains(r#""good">+++ &lt;y&gt;\u{202e}"#)
                && !shown.contains("a/a")
        );
    }

    #[test]
    fn only_a_web_address_becomes_a_link() {
        for address in ["javascript:alert(1)//https://", " https://a", "data:text/html,a", "//a"] {
            assert!(!outward(address).into_string().contains("href"), "{address}");
        }
        assert!(outward("https://a/\"b").into_string().contains("href=\"https://a/&quot;b\""));
    }

    #[test]
    fn a_diff_without_gits_headers_still_names_each_file() {
        let shown = diff(
            "--- /dev/null\n+++ b/one\n@@ -0,0 +1 @@\n+x\n--- a/two\n+++ b/two\n@@ -1,2 +1 @@\n x\n-y\n",
        )
        .into_string();
        assert!(shown.contains("\"file\">one") && shown.contains("\"file\">two") && !shown.contains("a/two"));
    }
}
