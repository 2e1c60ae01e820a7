//! The app's credentials and scopes. It opens no long connection, which would take a share of the events.

use anyhow::{Result, ensure};
use protocol::{Heard, Source, Time};
use serde_json::Value;

use super::api::Api;
use super::{Settings, connect, list_at, text_at};
use crate::{Check, Examiner};

const SCOPES_PART: &str = "feishu scopes";
const OVERHEARING_PART: &str = "feishu unmentioned";
const OVERHEARING: &str = "im:message.group_msg";
/// Each with the wider or older scopes that serve too.
const SCOPES: [&[&str]; 6] = [
    &["im:message.p2p_msg:readonly", "im:message.p2p_msg"],
    &["im:message.group_at_msg:readonly", "im:message.group_at_msg"],
    &["im:message:readonly", "im:message"],
    &["im:message:send_as_bot", "im:message"],
    &["im:resource"],
    &["im:chat:readonly", "im:chat:read", "im:chat"],
];

impl Examiner<'_> {
    /// `recent` is what the service has heard lately, oldest first.
    pub async fn feishu(&self, settings: &Settings, recent: &[Heard]) -> Vec<Check> {
        let api = match self.feishu_bot(settings).await {
            Ok(api) => api,
            Err(why) => {
                return vec![Check::failed("feishu", why, "Check [feishu] and the app; see docs/feishu.md.")];
            }
        };
        let answer = api.get("open-apis/application/v6/scopes", &[], &[]).await;
        let granted = answer.as_ref().map(granted);
        let scopes = match &granted {
            Ok(granted) => scopes(granted),
            Err(why) => Check::unverified(SCOPES_PART, why, "Compare the app's scopes with docs/feishu.md."),
        };
        let may_overhear = granted.ok().map(|granted| granted.iter().any(|scope| overhears(scope)));
        let bot = Check::ok("feishu", "the secret works, and the app has a bot");
        vec![bot, scopes, overhearing(may_overhear, last_unmentioned(recent))]
    }

    async fn feishu_bot(&self, settings: &Settings) -> Result<Api> {
        connect(settings, self.secrets, self.inlet(Source::Feishu))?;
        let secret = (self.secrets)("feishu.app_secret_env", &settings.app_secret_env)?;
        let api = Api::new(settings.base_url.parse()?, &settings.app_id, secret)?;
        let info = api.get("open-apis/bot/v3/info", &[], &[]).await?;
        ensure!(!text_at(&info, "/bot/open_id").is_empty(), "the app has no bot; enable it in the console");
        Ok(api)
    }
}

/// A scope that waits for an administrator is listed too, and a user's scope is of no use to a bot.
fn granted(answer: &Value) -> Vec<&str> {
    let counts = |scope: &&Value| scope["grant_status"] == 1 && scope["scope_type"] != "user";
    list_at(answer, "/data/scopes").iter().filter(counts).map(|scope| text_at(scope, "/scope_name")).collect()
}

fn overhears(scope: &str) -> bool {
    scope.strip_suffix(":readonly").unwrap_or(scope) == OVERHEARING
}

fn scopes(granted: &[&str]) -> Check {
    let lacking = SCOPES.iter().filter(|names| !names.iter().any(|name| granted.contains(name)));
    let lacking: Vec<_> = lacking.map(|names| names[0]).collect();
    if lacking.is_empty() {
        return Check::ok(SCOPES_PART, "it may hear mentions, read history and reply");
    }
    let remedy = "Grant them in the developer console, and publish a new version of the app.";
    Check::failed(SCOPES_PART, format!("the app lacks {}", lacking.join(", ")), remedy)
}

/// A dropped event keeps no text, and nothing that says whose it was.
fn last_unmentioned(recent: &[Heard]) -> Option<Time> {
    let mut events = recent.iter().rev().map(|heard| &heard.event);
    let found = events.find(|event| {
        event.source == Source::Feishu
            && !(event.posted || event.addressed || event.bot || event.text.is_empty())
    });
    found.map(|event| event.at)
}

fn overhearing(has_scope: Option<bool>, last: Option<Time>) -> Check {
    match (has_scope, last) {
        (Some(false), _) => Check::failed(
            OVERHEARING_PART,
            format!("the app lacks {OVERHEARING}, so Tomte hears only mentions"),
            "Ask for it in the developer console, publish a new version, and have an administrator approve it.",
        ),
        (_, Some(at)) => {
            let at = jiff::Timestamp::from(at).strftime("%Y-%m-%d %H:%M");
            Check::ok(OVERHEARING_PART, format!("the last one arrived at {at} UTC"))
        }
        (has_scope, None) => Check::unverified(
            OVERHEARING_PART,
            format!("{}none has arrived lately", has_scope.map_or("", |_| "the scope is granted, but ")),
            "With `tomte run` running, write a sentence in one of the bot's groups, with no mention. Then run this again.",
        ),
    }
}
