//! WebDAV's answers. Servers choose their own prefixes, so elements go by their local names.

use anyhow::{Context, Result, bail, ensure};
use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};

const DEEPEST: usize = 32;
const MOST_ELEMENTS: usize = 1_000_000;

#[derive(Default)]
pub struct Element {
    name: String,
    /// Its `name` attribute.
    pub label: Option<String>,
    pub text: String,
    children: Vec<Element>,
}

impl Element {
    fn new(start: &BytesStart<'_>) -> Self {
        let label = start.try_get_attribute("name").ok().flatten().map(|label| label.value.to_string());
        Self { name: start.local_name().into_inner().to_owned(), label, ..Self::default() }
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn text_of<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).next().map(|child| child.text.trim()).filter(|text| !text.is_empty())
    }

    /// That of a `response` or a `propstat`, if it has one.
    pub fn status(&self) -> Option<u16> {
        self.text_of("status")?.split_whitespace().nth(1)?.parse().ok()
    }

    /// A property that this `response` has.
    pub fn property<'a>(&'a self, name: &'a str) -> Option<&'a Self> {
        let found = self.all("propstat").filter(|group| group.status().is_none_or(|status| status == 200));
        found.flat_map(|group| group.all("prop")).flat_map(|properties| properties.all(name)).next()
    }

    pub fn property_text<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.property(name).map(|property| property.text.trim()).filter(|text| !text.is_empty())
    }
}

/// The `response` elements of a whole answer.
pub fn responses(body: &[u8]) -> Result<Vec<Element>> {
    // The parser's own errors quote the answer.
    let root = root(&String::from_utf8_lossy(body)).ok().filter(|root| root.name == "multistatus");
    let mut responses = root.context("the answer is cut short, or not from a CalDAV server")?.children;
    responses.retain(|child| child.name == "response");
    Ok(responses)
}

fn root(xml: &str) -> Result<Element> {
    let (mut reader, mut open, mut count) = (Reader::from_str(xml), vec![Element::default()], 0);
    reader.config_mut().expand_empty_elements = true;
    loop {
        let text = match reader.read_event()? {
            Event::Start(start) => {
                count += 1;
                ensure!(open.len() < DEEPEST && count <= MOST_ELEMENTS, "too many elements");
                open.push(Element::new(&start));
                continue;
            }
            Event::End(_) => {
                let closed = open.pop().context("nothing is open")?;
                match &mut open[..] {
                    [_, .., parent] => parent.children.push(closed),
                    _ => return Ok(closed),
                }
                continue;
            }
            Event::Text(text) => text.xml10_content().into_owned(),
            Event::CData(text) => text.xml10_content().into_owned(),
            Event::GeneralRef(name) => match name.resolve_char_ref()? {
                Some(character) => character.to_string(),
                None => resolve_xml_entity(&name).unwrap_or_default().to_owned(),
            },
            Event::Eof => bail!("cut short"),
            _ => continue,
        };
        open.last_mut().context("nothing is open")?.text.push_str(&text);
    }
}
