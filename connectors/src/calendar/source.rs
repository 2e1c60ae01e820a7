//! Getting a calendar's text from where it is.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use protocol::Time;
use reqwest::header::{ACCEPT, DATE, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::{Deserialize, Serialize};

use super::agenda::Frame;
use super::caldav;
use super::document::{Document, LARGEST, TooMany};
use super::http::{Server, body, header, too_large};

pub const TIMEOUT: Duration = Duration::from_secs(120);

pub enum Origin {
    File(PathBuf),
    Feed(Server),
    Caldav(Server),
}

/// What lets a server say that nothing has changed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Validators {
    pub tag: Option<String>,
    pub modified: Option<String>,
}

pub enum Text {
    Feed(Vec<u8>),
    /// Each collection's name and objects.
    Collections(Vec<(String, Vec<String>)>),
}

impl Origin {
    /// Gives nothing if it is still as `known` says.
    pub async fn fetch(&self, known: &Validators, now: Time) -> Result<Option<(Text, Validators)>> {
        let fetch = async {
            match self {
                Self::File(path) => Ok(Some((Text::Feed(file(path).await?), Validators::default()))),
                Self::Feed(server) => feed(server, known).await,
                Self::Caldav(server) => caldav::fetch(server, known, now).await,
            }
        };
        tokio::time::timeout(TIMEOUT, fetch).await.ok().context("the server takes more than two minutes")?
    }

    /// Differs for another calendar. It may hold a secret.
    pub fn identity(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Feed(server) | Self::Caldav(server) => format!("{} {:?}", server.url, server.user()),
        }
    }
}

impl Text {
    pub fn document(self, frame: &Frame) -> Result<Document> {
        let mut document = Document::default();
        match self {
            Self::Feed(bytes) => document.add(&bytes, "")?,
            Self::Collections(collections) => {
                for (origin, objects) in collections {
                    for object in objects {
                        match document.add(object.as_bytes(), &origin) {
                            Err(why) if why.is::<TooMany>() => return Err(why),
                            Err(why) => document.unreadable.push(format!("an object: {why}")),
                            Ok(()) => {}
                        }
                    }
                    document.origins.insert(origin);
                }
            }
        }
        Ok(document.finished(frame.person.is_none(), &frame.addresses))
    }
}

async fn file(path: &Path) -> Result<Vec<u8>> {
    let about = tokio::fs::metadata(path).await.context("cannot read the file")?;
    ensure!(about.is_file(), "it is no file");
    ensure!(about.len() <= LARGEST as u64, too_large());
    tokio::fs::read(path).await.context("cannot read the file")
}

async fn feed(server: &Server, known: &Validators) -> Result<Option<(Text, Validators)>> {
    let fill = |request: RequestBuilder| {
        let request = request.header(ACCEPT, "text/calendar, */*;q=0.5");
        match known {
            Validators { tag: Some(tag), .. } => request.header(IF_NONE_MATCH, tag),
            Validators { modified: Some(time), .. } => request.header(IF_MODIFIED_SINCE, time),
            _ => request,
        }
    };
    let response = server.ask(Method::GET, server.url.clone(), fill).await?;
    if response.status() == StatusCode::NOT_MODIFIED && *known != Validators::default() {
        return Ok(None);
    }
    // A second change within the same second would go unseen.
    let modified =
        header(&response, LAST_MODIFIED).filter(|time| Some(time) != header(&response, DATE).as_ref());
    let validators = Validators { tag: header(&response, ETAG), modified };
    Ok(Some((Text::Feed(body(response).await?), validators)))
}
