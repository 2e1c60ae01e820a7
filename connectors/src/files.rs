//! Files that come with events.

use std::fmt::Write;

use protocol::{Attachment, Blob, Event};

pub const LARGEST_FILE: usize = 10 << 20;
pub const MOST_FILES: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    /// As the sender gave it.
    pub name: String,
    pub content: Vec<u8>,
}

/// Lists the files in the event, and returns their contents by digest. One left out is named in the text.
pub fn attach(event: &mut Event, files: Vec<File>) -> Vec<(String, Blob)> {
    let mut contents = Vec::new();
    for File { name, content } in files {
        let name = safe_name(&name);
        if content.len() > LARGEST_FILE || event.attachments.len() >= MOST_FILES {
            write!(
                event.text,
                "\n[{name} is left out: the limit is {MOST_FILES} files of {} MiB]",
                LARGEST_FILE >> 20
            )
            .ok();
            continue;
        }
        let digest = protocol::digest(&content);
        event.attachments.push(Attachment {
            name,
            digest: digest.clone(),
            size: content.len(),
            image: image_type(&content),
        });
        contents.push((digest, Blob(content)));
    }
    contents
}

fn safe_name(name: &str) -> String {
    let name = name
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or_default()
        .replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_");
    // Its end tells what kind of file it is.
    let name = name[name.ceil_char_boundary(name.len().saturating_sub(100))..].trim_start_matches(['.', '-']);
    if name.is_empty() { "file" } else { name }.to_owned()
}

/// By content: a name may lie, and a provider refuses the whole request over one bad picture.
fn image_type(content: &[u8]) -> Option<String> {
    let kind = infer::get(content)?.mime_type();
    ["image/png", "image/jpeg", "image/gif", "image/webp"].contains(&kind).then(|| kind.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_folder_and_a_limit_is_stated() {
        let file = |name: &str, size| File { name: name.into(), content: vec![0; size] };
        let mut event = Event::default();
        attach(
            &mut event,
            vec![
                file("../../.ssh/id", 1),
                file("..", 1),
                file("日志 $(x).log", 1),
                file("big", LARGEST_FILE + 1),
            ],
        );
        assert_eq!(
            event.attachments.iter().map(|file| file.name.as_str()).collect::<Vec<_>>(),
            ["id", "file", "日志___x_.log"]
        );
        assert_eq!(event.text, "\n[big is left out: the limit is 10 files of 10 MiB]");
    }
}
