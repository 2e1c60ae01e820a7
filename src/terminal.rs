//! Columns, progress, questions and the browser.

use std::io::{IsTerminal, Write, stderr, stdin, stdout};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::Result;
use protocol::text::one_line;
use unicode_width::UnicodeWidthStr;

use crate::config::variable;

const CLEAR_LINE: &str = "\r\x1b[K";

/// Fills `text` up to `width` columns. A Chinese character takes two.
pub fn pad(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

/// One line of exactly `width` columns.
pub fn cell(text: &str, width: usize) -> String {
    let mut cuts = (1..=width).rev().map(|most| one_line(text, most));
    pad(&cuts.find(|cut| cut.width() <= width).unwrap_or_default(), width)
}

/// On a terminal, shows what goes on and for how long. `work` must print nothing.
pub async fn with_progress<T>(doing: impl Fn() -> String, work: impl Future<Output = T>) -> T {
    if !stderr().is_terminal() || variable("TERM").is_some_and(|term| term == "dumb") {
        return work.await;
    }
    let (started, mut work) = (Instant::now(), std::pin::pin!(work));
    let mut frames = "|/-\\".chars().cycle();
    loop {
        if let Ok(done) = tokio::time::timeout(Duration::from_millis(200), &mut work).await {
            write!(stderr(), "{CLEAR_LINE}").ok();
            return done;
        }
        let (frame, seconds) = (frames.next().unwrap_or(' '), started.elapsed().as_secs());
        write!(stderr(), "{CLEAR_LINE}{frame} {} ({seconds} s)", cell(&doing(), 60).trim_end()).ok();
    }
}

/// Nothing if there is no terminal, or the answer is empty.
pub fn ask(question: &str) -> Result<Option<String>> {
    if !stdin().is_terminal() || !stderr().is_terminal() {
        return Ok(None);
    }
    write!(stderr(), "{question} ")?;
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    Ok(Some(answer.trim().to_owned()).filter(|answer| !answer.is_empty()))
}

/// Only for someone at a terminal on a desktop: elsewhere a text browser would take the terminal.
pub fn open_browser(url: &str) {
    if stdout().is_terminal() && variable("DISPLAY").or_else(|| variable("WAYLAND_DISPLAY")).is_some() {
        let mut opener = tokio::process::Command::new("xdg-open");
        // In its own group, the browser outlives Ctrl-C.
        opener.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        opener.spawn().ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_has_its_width_whatever_its_text() {
        assert_eq!([cell("购物车总价", 8), cell("总价", 6), cell("a\nb", 4)], ["购物车… ", "总价  ", "a b "]);
        let text = "a购e\u{301} 🛒物\t车b价👍🏽ｚ";
        for (start, _) in text.char_indices() {
            (0..24).for_each(|width| assert_eq!(cell(&text[start..], width).width(), width));
        }
    }
}
