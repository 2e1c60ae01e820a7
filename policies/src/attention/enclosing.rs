//! The form in which a place gets a report or a review.

use protocol::{Body, Enclosure, Notice, Report, Review, Source};

use super::wording::LONGEST_IN_CHAT;
use crate::phrases;

/// The notices that bring `answer` and its enclosure to its listener. `repo` is the task's.
pub fn enclose(answer: Notice, enclosure: &Enclosure, repo: &str) -> Vec<Notice> {
    match enclosure {
        Enclosure::Report(report) => with_file(answer, report.clone()),
        Enclosure::Review(review) => {
            let in_it = answer.to.address.thread.ends_with(&format!("#{}", review.number));
            if in_it && answer.to.is_in(repo) {
                vec![Notice { enclosure: Some(enclosure.clone()), ..answer }]
            } else {
                in_words(answer, review)
            }
        }
    }
}

/// A file in Feishu is a message of its own. As a notice of its own, it arrives once like any other.
fn with_file(answer: Notice, report: Report) -> Vec<Notice> {
    let enclosure = Some(Enclosure::Report(report));
    if answer.to.address.source != Source::Feishu {
        return vec![Notice { enclosure, ..answer }];
    }
    let (task, to) = (answer.task.as_ref(), &answer.to);
    let instead = Body::text(phrases::report_not_sent(to.language, task));
    let file = Notice { enclosure, ..Notice::new(&answer.id, task, to, answer.kind, instead) };
    vec![answer, file]
}

/// Away from its pull request. A long review comes whole as a file.
fn in_words(answer: Notice, review: &Review) -> Vec<Notice> {
    let Body::Message { text, .. } = &answer.body else { return vec![answer] };
    let summary = format!("{}\n\n{text}", phrases::reviewed(answer.to.language, review));
    let whole = review.comments.iter().fold(summary.clone(), |text, one| format!("{text}\n\n{one}"));
    if whole.chars().count() <= LONGEST_IN_CHAT {
        return vec![Notice { body: Body::text(whole), ..answer }];
    }
    let report = Report::new(&format!("review-{}.md", review.number), whole);
    with_file(Notice { body: Body::text(summary), ..answer }, report)
}
