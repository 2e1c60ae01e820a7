//! Reading and writing a sandbox's files from outside it, without following a link out.

use std::fmt::Write as _;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use protocol::text::clip;
use protocol::workspace::{CHECKOUT, Change};
use rustix::fs::{FallocateFlags, OFlags, fallocate};
use rustix::io::Errno;

use crate::folder::Folder;
use crate::sandbox::HOME;

const LARGEST_FILE: u64 = 64 << 20;
const MOST_READ: usize = 24_000;
const LONGEST_LINE: usize = 2000;

pub fn bytes(folder: &Folder, path: &str) -> Result<Vec<u8>> {
    Ok(folder.with_usual_paths(&Located::new(folder, path)?.read()?))
}

pub fn read(folder: &Folder, path: &str, from_line: usize, lines: usize) -> Result<String> {
    let bytes = bytes(folder, path)?;
    ensure!(!bytes[..bytes.len().min(1024)].contains(&0), "it is binary");
    page(&String::from_utf8_lossy(&bytes), from_line.max(1), lines.max(1))
}

pub fn write(folder: &Folder, path: &str, content: &[u8]) -> Result<String> {
    Located::new(folder, path)?.write(content)?;
    Ok("Written.".to_owned())
}

pub fn edit(folder: &Folder, path: &str, old: &str, new: &str) -> Result<String> {
    let file = Located::new(folder, path)?;
    let text =
        String::from_utf8(bytes(folder, path)?).ok().context("it is not UTF-8; change it with bash")?;
    file.write(replace(&text, old, new)?.as_bytes())?;
    Ok("Edited.".to_owned())
}

pub fn remove(folder: &Folder, path: &str) -> Result<()> {
    let file = Located::new(folder, path)?;
    Ok(file.dir.remove_file(&file.path)?)
}

pub fn lay(folder: &Folder, change: &Change) -> Result<()> {
    let Some(content) = &change.after else { return remove(folder, &change.path) };
    let file = Located::new(folder, &change.path)?;
    let mode = if change.executable { 0o755 } else { 0o644 };
    Ok(file.write(&content.0)?.set_permissions(Permissions::from_mode(mode))?)
}

fn page(text: &str, from_line: usize, lines: usize) -> Result<String> {
    let total = text.lines().count();
    ensure!(from_line <= total.max(1), "it has only {total} lines");
    let (mut shown, mut last) = (String::new(), from_line - 1);
    for line in text.lines().skip(last).take(lines) {
        if shown.len() > MOST_READ {
            break;
        }
        writeln!(shown, "{}", clip(line, LONGEST_LINE))?;
        last += 1;
    }
    if last < total {
        write!(shown, "[lines {from_line}-{last} of {total}; go on with from_line={}]", last + 1)?;
    } else if total == 0 {
        shown += "[empty file]";
    }
    Ok(shown)
}

fn replace(text: &str, old: &str, new: &str) -> Result<String> {
    ensure!(!old.is_empty(), "`old` is empty; use write for a new file");
    // `read` shows no carriage returns, so the model cannot be expected to type them.
    let crlf = text.lines().next().is_some_and(|first| text[first.len()..].starts_with("\r\n"))
        && !old.contains('\r');
    let [old, new] = [old, new].map(|part| if crlf { part.replace('\n', "\r\n") } else { part.to_owned() });
    match text.matches(&old).count() {
        0 => bail!("`old` is not in the file; copy it exactly, indentation included"),
        1 => Ok(text.replacen(&old, &new, 1)),
        count => bail!("`old` is in the file {count} times; add surrounding lines"),
    }
}

/// A path that is resolved beneath `dir`, whatever links lie on the way.
struct Located {
    dir: Dir,
    path: PathBuf,
    writable: bool,
}

impl Located {
    fn new(folder: &Folder, path: &str) -> Result<Self> {
        let path = path
            .strip_prefix("~/")
            .map_or_else(|| Path::new(CHECKOUT).join(path), |rest| Path::new(HOME).join(rest));
        let (part, path) = Folder::locate(&path)
            .context("it is outside the checkout, the home folder and /tmp; use bash")?;
        let dir = Dir::open_ambient_dir(folder.path.join(part), cap_std::ambient_authority())?;
        Ok(Self { dir, path: Path::new(".").join(path), writable: part != "logs" })
    }

    fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(OpenOptions::new().read(true))?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is larger than {} MiB; use bash", LARGEST_FILE >> 20);
        Ok(bytes)
    }

    fn write(&self, content: &[u8]) -> Result<File> {
        ensure!(self.writable, "it is read-only");
        if let Some(parent) = self.path.parent() {
            self.dir.create_dir_all(parent)?;
        }
        let mut file = self.open(OpenOptions::new().write(true).create(true))?;
        // The room is taken first, so that a full disk leaves the file as it was.
        if fallocate(&file, FallocateFlags::KEEP_SIZE, 0, content.len() as u64) == Err(Errno::NOSPC) {
            bail!("the disk is full");
        }
        file.write_all(content)?;
        file.set_len(content.len() as u64)?;
        Ok(file)
    }

    /// Without `NONBLOCK`, opening a planted pipe would wait for ever.
    fn open(&self, options: &mut OpenOptions) -> Result<File> {
        let file = self.dir.open_with(&self.path, options.custom_flags(OFlags::NONBLOCK.bits() as i32))?;
        ensure!(file.metadata()?.is_file(), "it is not an ordinary file; list a folder with bash");
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_edit_keeps_the_files_line_endings() {
        assert_eq!(replace("a\r\nb\r\n", "a\nb", "x\ny").unwrap(), "x\r\ny\r\n");
        assert_eq!(replace("a\r\nb\r\n", "a", "x\ny").unwrap(), "x\r\ny\r\nb\r\n");
    }

    #[test]
    fn an_edit_needs_exactly_one_match() {
        assert!(replace("a a", "a", "b").unwrap_err().to_string().contains("2 times"));
        assert!(replace("a a", "c", "b").unwrap_err().to_string().contains("not in the file"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn following_the_pages_gives_the_whole_file(text in "([a-z两 ]{0,8}\n){1,30}", lines in 1usize..9) {
            let (mut seen, mut from) = (String::new(), Some(1));
            while let Some(line) = from {
                let shown = page(&text, line, lines).unwrap();
                let (body, footer) = shown.split_once('[').unwrap_or((&shown, ""));
                seen += body;
                from = footer.split_once("from_line=").map(|(_, next)| next.trim_end_matches(']').parse().unwrap());
            }
            prop_assert_eq!(seen, text);
        }
    }
}
