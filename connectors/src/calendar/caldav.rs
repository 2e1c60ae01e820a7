//! CalDAV: finding the collections behind an address, and reading them. Nothing here writes.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use protocol::{Time, digest};
use quick_xml::escape::escape;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, StatusCode};
use url::Url;

use super::document::LARGEST;
use super::http::{Declined, Server, body, too_large};
use super::multistatus::{Element, responses};
use super::reading::{AHEAD, BEHIND};
use super::source::{Text, Validators};

/// Twice as far as news reaches, so that what comes into that span was already known.
const ASKED_AHEAD: Duration = AHEAD.saturating_mul(2);
const MOST_COLLECTIONS: usize = 50;
const OBJECTS_AT_ONCE: usize = 100;
const NAMESPACES: &str =
    r#"xmlns:d="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav" xmlns:s="http://calendarserver.org/ns/""#;
const ABOUT: &str = "<d:prop><d:resourcetype/><d:current-user-principal/><c:calendar-home-set/>\
                     <c:supported-calendar-component-set/><s:getctag/><d:sync-token/></d:prop>";
const DATA: &str = "<d:prop><d:getetag/><c:calendar-data/></d:prop>";

struct Collection {
    url: Url,
    /// Changes with its content.
    tag: Option<String>,
}

/// With the address that gave them, which theirs are relative to.
type Answer = (Url, Vec<Element>);

pub async fn fetch(server: &Server, known: &Validators, now: Time) -> Result<Option<(Text, Validators)>> {
    let mut collections = discover(server).await?;
    ensure!(!collections.is_empty(), "the server has no calendar at this address");
    ensure!(collections.len() <= MOST_COLLECTIONS, "it has more than {MOST_COLLECTIONS} collections");
    collections.sort_by(|a, b| a.url.cmp(&b.url));
    let tags: Option<Vec<_>> =
        collections.iter().map(|one| Some((one.url.as_str(), one.tag.as_ref()?))).collect();
    let tag = tags.map(|tags| digest(format!("{tags:?}")));
    if tag.is_some() && tag == known.tag {
        return Ok(None);
    }
    let (mut read, mut size) = (Vec::new(), 0);
    for Collection { url, .. } in &collections {
        let objects = objects(server, url, now).await?;
        size += objects.iter().map(String::len).sum::<usize>();
        ensure!(size <= LARGEST, too_large());
        read.push((digest(url.path()), objects));
    }
    Ok(Some((Text::Collections(read), Validators { tag, modified: None })))
}

/// The address may be that of a collection, a home of collections, a principal, or the server.
async fn discover(server: &Server) -> Result<Vec<Collection>> {
    let mut about = match describe(server, server.url.clone(), "0").await {
        // Only for a bare host: a mistyped collection must not become all of the user's calendars.
        Err(why)
            if server.url.path() == "/" && !why.downcast_ref().is_some_and(Declined::is_about_access) =>
        {
            describe(server, server.url.join("/.well-known/caldav")?, "0").await?
        }
        about => about?,
    };
    if calendars(&about).next().is_some() {
        return Ok(calendars(&about).collect());
    }
    if links(&about, "calendar-home-set").is_empty() {
        let within: Vec<_> = calendars(&describe(server, about.0.clone(), "1").await?).collect();
        match links(&about, "current-user-principal").pop() {
            Some(principal) if within.is_empty() => about = describe(server, principal, "0").await?,
            _ => return Ok(within),
        }
    }
    let mut found = Vec::new();
    for home in links(&about, "calendar-home-set").into_iter().take(MOST_COLLECTIONS) {
        found.extend(calendars(&describe(server, home, "1").await?));
    }
    Ok(found)
}

async fn describe(server: &Server, url: Url, depth: &str) -> Result<Answer> {
    let answer = ask(server, "PROPFIND", url, depth, "d:propfind", ABOUT).await?;
    refuse_partial(&answer.1)?;
    Ok(answer)
}

/// Those that can hold meetings.
fn calendars((base, responses): &Answer) -> impl Iterator<Item = Collection> {
    responses.iter().filter_map(move |response| {
        response.property("resourcetype")?.all("calendar").next()?;
        let kinds = response.property("supported-calendar-component-set");
        let kinds: Vec<_> = kinds.iter().flat_map(|set| set.all("comp")).map(|one| &one.label).collect();
        let has_meetings = kinds.is_empty() || kinds.iter().any(|kind| kind.as_deref() == Some("VEVENT"));
        let tag = response.property_text("getctag").or(response.property_text("sync-token"));
        let url = base.join(response.text_of("href")?).ok()?;
        has_meetings.then(|| Collection { url, tag: tag.map(str::to_owned) })
    })
}

fn links((base, responses): &Answer, name: &str) -> Vec<Url> {
    let links =
        responses.iter().filter_map(|response| response.property(name)).flat_map(|one| one.all("href"));
    links.filter_map(|link| base.join(link.text.trim()).ok()).collect()
}

async fn objects(server: &Server, url: &Url, now: Time) -> Result<Vec<String>> {
    let [start, end] = [now - BEHIND, now + ASKED_AHEAD]
        .map(|time| Timestamp::from(time).strftime("%Y%m%dT%H%M%SZ").to_string());
    let query = format!(
        r#"{DATA}<c:filter><c:comp-filter name="VCALENDAR"><c:comp-filter name="VEVENT"><c:time-range start="{start}" end="{end}"/></c:comp-filter></c:comp-filter></c:filter>"#
    );
    let (_, listed) = ask(server, "REPORT", url.clone(), "1", "c:calendar-query", &query).await?;
    let (mut objects, only_named) = contents(&listed)?;
    // Some servers answer a query with names alone.
    for names in only_named.chunks(OBJECTS_AT_ONCE) {
        let names: String = names.iter().map(|name| format!("<d:href>{}</d:href>", escape(*name))).collect();
        let wanted = format!("{DATA}{names}");
        let (_, given) = ask(server, "REPORT", url.clone(), "1", "c:calendar-multiget", &wanted).await?;
        let (more, withheld) = contents(&given)?;
        ensure!(withheld.is_empty() && !given.is_empty(), "the server lists meetings that it does not give");
        objects.extend(more);
        ensure!(objects.iter().map(String::len).sum::<usize>() <= LARGEST, too_large());
    }
    Ok(objects)
}

/// The objects that came, and the names of those that did not.
fn contents(responses: &[Element]) -> Result<(Vec<String>, Vec<&str>)> {
    refuse_partial(responses)?;
    let (mut objects, mut names) = (Vec::new(), Vec::new());
    for response in responses.iter().filter(|response| response.status() != Some(404)) {
        match response.property_text("calendar-data") {
            Some(object) => objects.push(object.to_owned()),
            None => names.extend(response.text_of("href").filter(|name| !name.ends_with('/'))),
        }
    }
    Ok((objects, names))
}

/// What is missing from such an answer would pass for cancelled.
fn refuse_partial(responses: &[Element]) -> Result<()> {
    match responses.iter().filter_map(Element::status).find(|status| *status >= 500) {
        Some(status) => bail!("the server gives only a part, with the status {status}"),
        None => Ok(()),
    }
}

async fn ask(server: &Server, method: &str, url: Url, depth: &str, root: &str, xml: &str) -> Result<Answer> {
    let xml = format!(r#"<?xml version="1.0" encoding="utf-8"?><{root} {NAMESPACES}>{xml}</{root}>"#);
    let fill = |request: RequestBuilder| {
        request
            .header("Depth", depth)
            .header(CONTENT_TYPE, "application/xml; charset=utf-8")
            .body(xml.clone())
    };
    let response = server.ask(Method::from_bytes(method.as_bytes())?, url, fill).await?;
    ensure!(response.status() == StatusCode::MULTI_STATUS, "the answer is not from a CalDAV server");
    let base = response.url().clone();
    let body = body(response).await?;
    Ok((
        base,
        tokio::task::spawn_blocking(move || responses(&body)).await.context("cannot read the answer")??,
    ))
}
