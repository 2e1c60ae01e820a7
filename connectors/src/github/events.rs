//! From the host's objects to events. Webhooks and polls both come through here, so their ids agree.

use protocol::text::{clip, fenced, one_line};
use protocol::{Event, Opening, Signal, Source, Time};
use url::Url;

use super::objects::{Comment, Issue, Post, Repository, Review};
use super::{complete, markdown, uploads};
use crate::intake::{Arrival, Incoming};

const LONGEST_OPENING: usize = 8000;
const LONGEST_HUNK: usize = 3000;

/// What it takes to read one repository's objects.
pub struct Reader<'a> {
    pub repo: &'a Repository,
    pub login: Option<&'a str>,
    pub site: &'a Url,
}

pub struct Found {
    pub event: Event,
    pub own: bool,
    /// If its words mention Tomte: the event's id and time, should an edit have put the mention there.
    pub as_edit: Option<(String, Time)>,
}

impl From<Event> for Found {
    fn from(event: Event) -> Self {
        Self { event, own: false, as_edit: None }
    }
}

impl From<Found> for Incoming {
    fn from(Found { event, own, .. }: Found) -> Self {
        let arrival = match own {
            true => Arrival::Own,
            false if event.extra.is_empty() => Arrival::Whole,
            false => Arrival::Incomplete,
        };
        Self { arrival, ..event.into() }
    }
}

impl Reader<'_> {
    pub fn opened(&self, issue: &Issue) -> Found {
        let (thread, report) = (self.thread(issue), report(issue));
        let mut found = self.words(issue, &issue.post, (&thread, "opened"), &report);
        if issue.is_pull() {
            complete::want_diff(&mut found.event, issue);
        }
        found
    }

    /// The issue once more, for a policy that wants this label. The words stay their author's.
    pub fn labeled(&self, issue: &Issue, label: &str) -> Found {
        let Found { event, own, .. } = self.opened(issue);
        let event = Event {
            id: format!("{}:labeled-{}", event.thread, &protocol::digest(label.to_lowercase())[..8]),
            at: issue.post.updated_at.unwrap_or(event.at),
            added_label: Some(label.to_owned()),
            addressed: false,
            ..event
        };
        Found { event, own, as_edit: None }
    }

    pub fn comment(&self, issue: &Issue, comment: &Comment) -> Found {
        self.reply(issue, &comment.post, &format!("comment-{}", comment.id))
    }

    pub fn line_comment(&self, pull: &Issue, comment: &Comment) -> Found {
        let mut found = self.reply(pull, &comment.post, &format!("line-comment-{}", comment.id));
        let path = one_line(comment.path.as_deref().unwrap_or_default(), 500);
        let line =
            comment.line.or(comment.original_line).map(|line| format!(", line {line}")).unwrap_or_default();
        let hunk = fenced(&clip(comment.diff_hunk.as_deref().unwrap_or_default(), LONGEST_HUNK));
        found.event.text += &format!("\n\nOn {path}{line}:\n{hunk}");
        found
    }

    /// One without words is no event, unless it blocks: its line comments come by themselves.
    pub fn review(&self, pull: &Issue, review: &Review) -> Option<Found> {
        let has_words = !review.post.body().trim().is_empty();
        let verdict = match review.state.to_ascii_lowercase().as_str() {
            "changes_requested" | "request_changes" => "[This review requests changes.]",
            "commented" | "comment" if has_words => "",
            "approved" if has_words => "[This review approves.]",
            _ => return None,
        };
        let mut found = self.reply(pull, &review.post, &format!("review-{}", review.id));
        found.event.text = format!("{}\n\n{verdict}", found.event.text).trim().to_owned();
        found.event.at = review.submitted_at.unwrap_or(found.event.at);
        Some(found)
    }

    pub fn closed(&self, pull: &Issue) -> Option<Found> {
        let thread = self.thread(pull);
        let (id, signal) = match pull.closed_at {
            _ if pull.is_open() => return None,
            _ if pull.merged == Some(true) || pull.merged_at.is_some() => {
                (format!("{thread}:merged"), Signal::Merged)
            }
            // It can be reopened, and closed again.
            at => (format!("{thread}:closed-{}", at.unwrap_or_default().0 / 1000), Signal::Closed),
        };
        Some(
            Event { signal: Some(signal), ..self.event(id, thread, pull.closed_at.or(pull.merged_at)) }
                .into(),
        )
    }

    pub fn mentions_tomte(&self, text: &str) -> bool {
        let handle = self.login.map(|login| login.trim_end_matches("[bot]"));
        handle.into_iter().chain(["tomte"]).any(|handle| markdown::mentions(text, handle))
    }

    pub fn is_tomtes(&self, pull: &Issue) -> bool {
        pull.is_pull() && self.login == Some(pull.post.author()) && markdown::has_marker(pull.post.body())
    }

    pub fn thread(&self, issue: &Issue) -> String {
        format!("{}#{}", self.repo.full_name, issue.number)
    }

    pub fn event(&self, id: String, thread: String, at: Option<Time>) -> Event {
        Event {
            id,
            source: Source::Github,
            audience: self.repo.audience(),
            repo: Some(self.repo.full_name.clone()),
            place: self.repo.full_name.clone(),
            at: at.unwrap_or_else(Time::now),
            thread,
            ..Event::default()
        }
    }

    fn reply(&self, issue: &Issue, post: &Post, object: &str) -> Found {
        let mut found = self.words(issue, post, (object, "created"), post.body());
        let event = &mut found.event;
        event.opening = Some(opening(issue));
        // There its task hears everyone, mention or not, and knows the change already.
        if self.is_tomtes(issue) {
            return found;
        }
        if event.addressed {
            // "Fix this" is about what the thread began with.
            complete::want_uploads(event, uploads::of(&issue.post, self.site));
            if issue.is_pull() {
                complete::want_diff(event, issue);
            }
        }
        // Someone who lends Tomte their own token can still file an issue, and still call on it by name.
        found.own |= self.login == Some(post.author()) && !event.addressed;
        found
    }

    fn words(&self, issue: &Issue, post: &Post, (object, change): (&str, &str), text: &str) -> Found {
        let (own, bot) = (markdown::has_marker(text), post.by_bot());
        let addressed = !own && !bot && self.mentions_tomte(text);
        let mut event = Event {
            author: post.author().to_owned(),
            text: text.to_owned(),
            addressed,
            bot,
            labels: issue.labels(),
            assignee: issue.assignee().filter(|assignee| self.login != Some(assignee)),
            ..self.event(format!("{object}:{change}"), self.thread(issue), post.created_at)
        };
        complete::want_uploads(&mut event, uploads::of(post, self.site));
        let as_edit = addressed.then(|| (format!("{object}:mentioned"), post.updated_at.unwrap_or(event.at)));
        Found { event, own, as_edit }
    }
}

pub fn opening(issue: &Issue) -> Opening {
    Opening {
        author: issue.post.author().to_owned(),
        text: clip(&report(issue), LONGEST_OPENING).into_owned(),
    }
}

fn report(issue: &Issue) -> String {
    format!("{}\n\n{}", issue.title.as_deref().unwrap_or_default(), issue.post.body()).trim().to_owned()
}
