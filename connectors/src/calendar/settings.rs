//! `[[calendars]]`.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::tz::TimeZone;
use protocol::{Person, Secret};
use serde::Deserialize;
use url::Url;

use super::agenda::Frame;
use super::http::Server;
use super::source::Origin;
use super::zone::Home;
use crate::connector::Secrets;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub(super) name: String,
    url: Option<String>,
    url_env: Option<String>,
    protocol: Option<Protocol>,
    user: Option<String>,
    password_env: Option<String>,
    /// Whose own it is. Without one, it is the team's.
    person: Option<String>,
    /// That person's, from `[[people]]`.
    #[serde(skip)]
    accounts: Vec<String>,
    timezone: Option<String>,
    #[serde(default = "five_minutes", with = "humantime_serde")]
    pub(super) interval: Duration,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Protocol {
    Ics,
    Caldav,
}

fn five_minutes() -> Duration {
    Duration::from_secs(300)
}

/// All that can be checked without the secrets.
pub fn check(calendars: &[Settings], people: &[Person]) -> Result<()> {
    let mut names = HashSet::new();
    for calendar in calendars {
        let name = &calendar.name;
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        ensure!(
            is_plain && (1..=60).contains(&name.chars().count()),
            "a calendar's name is 1 to 60 letters, digits, dots, dashes and underscores, unlike {name:?}"
        );
        ensure!(names.insert(name.to_lowercase()), "two calendars are named {name}");
        calendar.check(people).with_context(|| format!("calendar {name}"))?;
    }
    Ok(())
}

impl Settings {
    pub fn learn_accounts(&mut self, people: &[Person]) {
        let owner = people.iter().find(|one| Some(&one.name) == self.person.as_ref());
        self.accounts = owner.map(|owner| owner.accounts.clone()).unwrap_or_default();
    }

    /// A team's calendar has no owner who could decline for everyone.
    fn addresses(&self) -> Vec<String> {
        let mails = self.accounts.iter().filter_map(|account| account.strip_prefix("mail:"));
        let all = mails.chain(self.user.as_deref()).filter(|_| self.person.is_some());
        all.map(str::to_lowercase).collect()
    }

    fn check(&self, people: &[Person]) -> Result<()> {
        if let Some(person) = &self.person {
            ensure!(people.iter().any(|one| one.name == *person), "[[people]] lists nobody named {person:?}");
        }
        ensure!((1..=86_400).contains(&self.interval.as_secs()), "`interval` must be from 1s to 24h");
        ensure!(self.user.is_some() == self.password_env.is_some(), "`user` and `password_env` go together");
        ensure!(self.url.is_some() != self.url_env.is_some(), "it needs either `url` or `url_env`");
        self.url.as_deref().map(|url| self.address(url)).transpose()?;
        self.frame(None).map(drop)
    }

    pub(super) fn frame(&self, team: Option<TimeZone>) -> Result<Frame> {
        let own = self
            .timezone
            .as_deref()
            .map(|name| TimeZone::get(name.trim()).ok())
            .map(|zone| zone.context("`timezone` must be an IANA name, such as \"Asia/Shanghai\""));
        let own = own.transpose()?;
        let home = Home { chosen: own.is_some(), zone: own.or(team).unwrap_or(TimeZone::UTC) };
        Ok(Frame { name: self.name.clone(), person: self.person.clone(), addresses: self.addresses(), home })
    }

    pub(super) fn origin(&self, secrets: Secrets<'_>) -> Result<Origin> {
        let secret = self.url_env.as_deref().map(|name| secrets("calendars.url_env", name)).transpose()?;
        let written = secret.as_ref().map(Secret::expose).or(self.url.as_deref()).unwrap_or_default();
        let url = self.address(written)?;
        if url.scheme() == "file" {
            return url.to_file_path().map(Origin::File).ok().context("a file must be on this machine");
        }
        let password = self.password_env.as_deref().map(|name| secrets("calendars.password_env", name));
        let is_caldav = match self.protocol {
            Some(protocol) => protocol == Protocol::Caldav,
            None => self.user.is_some() && !url.path().to_lowercase().ends_with(".ics"),
        };
        let server = Server::new(url, self.user.clone().zip(password.transpose()?))?;
        Ok(if is_caldav { Origin::Caldav(server) } else { Origin::Feed(server) })
    }

    /// No error repeats the address, which may be a secret even where it should not be.
    fn address(&self, written: &str) -> Result<Url> {
        const FORMS: &str =
            "its address must begin with https://, http:// or webcal://, or be an absolute path";
        let url = match written.trim().split_once("://") {
            None => Url::from_file_path(written.trim()).ok(),
            Some((scheme, rest)) if scheme.to_lowercase().starts_with("webcal") => {
                Url::parse(&format!("https://{rest}")).ok()
            }
            Some(_) => Url::parse(written).ok(),
        };
        let url = url.context(FORMS)?;
        let has_login = !url.username().is_empty() || url.password().is_some();
        ensure!(!has_login, "its address holds a login; use `user` and `password_env`");
        let has_secret = self.user.is_some() || self.url_env.is_some();
        match url.scheme() {
            "http" if has_secret && !super::http::is_local(&url) => {
                bail!("a password or a secret address needs https, except on loopback")
            }
            "file" if self.user.is_some() || self.protocol == Some(Protocol::Caldav) => {
                bail!("a file has no `user` and is no CalDAV server")
            }
            "https" | "http" | "file" => Ok(url),
            _ => bail!(FORMS),
        }
    }
}
