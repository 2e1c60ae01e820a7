//! Someone's pull request, and Tomte's review of it: always a comment, never a verdict.

use std::collections::HashSet;

use http::Method;
use policies::phrases;
use protocol::{Failure, LineComment, Pull, Review};
use serde_json::{Value, json};

use super::complete::Diff;
use super::objects::Issue;
use super::wire::Error;
use super::writes::Comment;
use super::{GitHub, markdown};
use crate::connector::{Connector, Message, NotSent};

impl GitHub {
    pub async fn pull(&self, repo: &str, number: u64) -> Result<Pull, Failure> {
        let pull: Issue = self.api.get(repo, &format!("/pulls/{number}")).await?;
        let (Some(head), Some(base)) = (&pull.head, &pull.base) else {
            return Err(Failure::Refused(format!("#{number} is not a pull request")));
        };
        let (author, from) = (pull.post.author(), head.repo.as_ref());
        let forked = !from.is_some_and(|from| from.full_name.eq_ignore_ascii_case(repo));
        // Gitea takes a pull request from anyone with no fork, and names the repository itself as its source.
        let doubtful = self.is_gitea() && self.login().await.as_deref() != Some(author);
        Ok(Pull {
            number,
            commit: head.sha.0.clone(),
            base_branch: base.name.clone(),
            foreign: forked || (doubtful && !self.is_member(repo, author).await?),
            text: super::events::opening(&pull).text,
        })
    }

    pub(super) async fn review(&self, message: &Message<'_>, review: &Review) -> Result<String, NotSent> {
        let (repo, path) = (&message.answers.place, format!("/pulls/{}/reviews", review.number));
        if let Some(link) = self.earlier_try(message, &path).await? {
            return Ok(link);
        }
        let (head, mut lines) = self.commentable(repo, review).await?;
        let review = Review { moved_to: Some(head).filter(|head| *head != review.commit), ..review.clone() };
        let mut tied = true;
        loop {
            let mut post = self.review_post(message, &review, &lines);
            if !tied {
                post = json!({"event": "COMMENT", "body": post["body"]});
            }
            match self.api.write(Method::POST, repo, &path, post).await {
                // The host's idea of the diff is the one that counts.
                Err(Error::Status(422, _)) if !lines.is_empty() => lines.clear(),
                // A forced push has taken the commit out of the pull request. The body still names it.
                Err(Error::Status(422, _)) if tied && review.moved_to.is_some() => tied = false,
                reply => return Ok(reply?.read::<Comment>()?.html_url),
            }
        }
    }

    /// The present head, and the lines of its diff if it is still the one that was read.
    async fn commentable(&self, repo: &str, review: &Review) -> Result<(String, Lines), Failure> {
        let head = self.pull(repo, review.number).await?.commit;
        if head != review.commit || review.comments.is_empty() {
            return Ok((head, Lines::new()));
        }
        match self.diff(repo, Diff { number: review.number, commits: None }).await {
            Ok((head, diff)) if head == review.commit => {
                Ok((head, lines_of(&String::from_utf8_lossy(&diff.content))))
            }
            Ok((head, _)) => Ok((head, Lines::new())),
            // Too large for the host to show.
            Err(Error::Status(..)) => Ok((head, Lines::new())),
            Err(error) => Err(error.into()),
        }
    }

    fn review_post(&self, message: &Message<'_>, review: &Review, lines: &Lines) -> Value {
        let marker = markdown::marker(message.id);
        let (on_lines, rest): (Vec<_>, Vec<_>) =
            review.comments.iter().partition(|one| lines.contains(&(one.path.clone(), one.line)));
        let on_line = |LineComment { path, line, text }: &LineComment| {
            let body = format!("{}\n\n{marker}", markdown::inert(text));
            if self.is_gitea() {
                json!({"path": path, "new_position": line, "body": body})
            } else {
                json!({"path": path, "line": line, "side": "RIGHT", "body": body})
            }
        };
        // Each by itself, so that a fence left open in one swallows no other.
        let parts = [message.text.to_owned()].into_iter().chain(rest.iter().map(ToString::to_string));
        let words = parts.map(|part| markdown::inert(&part)).collect::<Vec<_>>().join("\n\n");
        json!({
            "commit_id": review.commit, "event": "COMMENT",
            "body": format!("{}\n\n{words}\n\n{marker}", phrases::reviewed(message.language, review)),
            "comments": on_lines.into_iter().map(on_line).collect::<Vec<_>>(),
        })
    }
}

type Lines = HashSet<(String, u64)>;

/// The lines that a diff shows of the new files. A name that git quotes is left out.
fn lines_of(diff: &str) -> Lines {
    let (mut lines, mut path, mut next) = (Lines::new(), None, None::<u64>);
    for line in diff.lines() {
        if line.starts_with("diff --git ") {
            (path, next) = (None, None);
        } else if let Some(ranges) = line.strip_prefix("@@ -") {
            next = ranges.split_once('+').and_then(|(_, new)| new.split([',', ' ']).next()?.parse().ok());
        } else if let Some(number) = next.filter(|_| line.starts_with(['+', ' '])) {
            lines.extend(path.map(|path: &str| (path.to_owned(), number)));
            next = number.checked_add(1);
        } else if let Some(name) = line.strip_prefix("+++ b/") {
            path = Some(name.trim_end_matches('\t'));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_content_cannot_pose_as_a_header() {
        let diff = "diff --git a/a b b/a b\n--- a/a b\t\n+++ b/a b\t\n@@ -4,2 +7,2 @@ x + 1\n same\n-old\n+++ b/other\n\
            \\ No newline at end of file\ndiff --git a/gone b/gone\n--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n";
        assert_eq!(lines_of(diff), Lines::from([("a b".to_owned(), 7), ("a b".to_owned(), 8)]));
    }
}
