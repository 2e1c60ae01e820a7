//! Storing what was found once, however often and by whichever way it is seen.

use std::time::Duration;

use protocol::Time;

use super::GitHub;
use super::events::{Found, Reader};
use super::objects::Issue;
use crate::intake::NotStored;

/// The webhooks of the labels that an issue is opened with can overtake its own by this much.
const OVERTAKING: Duration = Duration::from_secs(60);

/// Each of these says whether it stored something new.
impl GitHub {
    pub(super) async fn hear_new(&self, found: Found) -> Result<bool, NotStored> {
        // The edit's webhook came, and the first one did not.
        if let Some((edit, _)) = &found.as_edit
            && self.inlet.event(edit).await?.is_some()
        {
            return Ok(false);
        }
        self.inlet.accept(found.into()).await
    }

    /// An object calls on Tomte at most once.
    pub(super) async fn hear_edit(&self, mut found: Found) -> Result<bool, NotStored> {
        let Some((id, at)) = found.as_edit.take() else { return Ok(false) };
        if self.inlet.event(&found.event.id).await?.is_some_and(|first| first.addressed)
            || self.inlet.event(&id).await?.is_some()
        {
            return Ok(false);
        }
        (found.event.id, found.event.at) = (id, at);
        self.inlet.accept(found.into()).await
    }

    /// A poll does not show what an edit changed, so only the stored first version can tell. Of an
    /// object from before `start` there is none, and its mention may be years old.
    pub(super) async fn hear_polled(&self, found: Found, start: Time) -> Result<bool, NotStored> {
        match self.inlet.event(&found.event.id).await? {
            _ if found.own => Ok(false),
            Some(_) => self.hear_edit(found).await,
            None if found.event.at < start => Ok(false),
            None => self.hear_new(found).await,
        }
    }

    /// A label counts once for each issue, and not if the issue was first heard with it. One that
    /// no policy wants leaves no trace, so it can still count under a later policy.
    pub(super) async fn hear_labels(&self, reader: &Reader<'_>, issue: &Issue) -> Result<bool, NotStored> {
        let mut new = false;
        for label in issue.labels().iter().filter(|_| issue.is_open() && !issue.is_pull()) {
            let found = reader.labeled(issue, label);
            if !self.inlet.intake.wants(&found.event) || self.inlet.event(&found.event.id).await?.is_some() {
                continue;
            }
            let opened = reader.opened(issue);
            new |= match self.inlet.event(&opened.event.id).await? {
                Some(first) if first.labels.contains(label) => false,
                None if found.event.at.since(opened.event.at) < OVERTAKING => self.hear_new(opened).await?,
                _ => self.hear_new(found).await?,
            };
        }
        Ok(new)
    }

    /// `object` names it among its kind.
    pub(super) async fn set_aside(
        &self,
        repo: &str,
        kind: &str,
        object: &[u8],
        why: &str,
    ) -> Result<bool, NotStored> {
        let id = format!("{repo}:unreadable-{kind}-{}", protocol::digest(object));
        if self.inlet.event(&id).await?.is_some() {
            return Ok(false);
        }
        self.inlet.set_aside(&id, repo, &format!("{kind}: {}", protocol::text::one_line(why, 300))).await
    }
}
