//! Issues that Tomte opens.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use protocol::outreach::Contact;
use protocol::text::{clip, one_line};
use protocol::{Event, Time};
use serde::Deserialize;
use serde_json::json;
use store::outreach::Landed;

use super::objects::Repository;
use super::writes::LONGEST_TEXT;
use super::{GitHub, markdown};
use crate::connector::{Message, NotSent};

const CLOCKS_DIFFER: Duration = Duration::from_secs(86_400);

#[derive(Deserialize)]
struct Filed {
    number: u64,
    html_url: String,
}

impl GitHub {
    pub(super) async fn write_issue(
        &self,
        contact: &Contact,
        message: &Message<'_>,
    ) -> Result<Landed, NotSent> {
        let Event { place, thread, audience, at, .. } = message.answers;
        let repo: Repository = self.api.get(place, "").await?;
        // It may have waited for days.
        if !audience.may_reach(&repo.audience()) {
            return Err(NotSent::Refused("the repository has become public since this was written".into()));
        }
        let (detail, thread) = if contact.follows.is_some() {
            (self.comment(message).await?, thread.clone())
        } else {
            let path = format!("/issues?state=all&since={:.0}", Timestamp::from(*at - CLOCKS_DIFFER));
            let filed = match self.earlier_post(message, &path).await? {
                Some(filed) => filed,
                None => self.file(contact, message).await?,
            };
            (filed.html_url, format!("{}#{}", repo.full_name, filed.number))
        };
        Ok(Landed { detail, place: repo.full_name, thread, direct: false, at: Time::now() })
    }

    async fn file(&self, contact: &Contact, message: &Message<'_>) -> Result<Filed, NotSent> {
        let body = markdown::inert(&clip(message.text, LONGEST_TEXT));
        let issue = json!({
            "title": markdown::plain(&one_line(&contact.subject, 200)),
            "body": format!("{body}\n\n{}", markdown::marker(message.id)),
        });
        Ok(self.api.write(Method::POST, &message.answers.place, "/issues", issue).await?.read()?)
    }
}
