//! Under Landlock, a copy of a setup's result lies at another path than the setup ran at. Wherever the
//! result names that path (an editable install, a script's first line, a compiled test), the copy's is
//! written over it. One that is missed leads nowhere: a command can read no folder but its own.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use anyhow::{Context, Result, ensure};
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use crate::folder::{overwrite, walk};

/// Beside the folders that a sandbox sees: the path that the files name, and where they do.
pub const FILES: [&str; 2] = [PLACE, MENTIONS];
const PLACE: &str = "place";
const MENTIONS: &str = "mentions";

#[derive(Serialize, Deserialize)]
enum Mention {
    File(OsString, Vec<u64>),
    Link(OsString),
}

pub fn note(folder: &Path) -> Result<()> {
    let (root, place) = (Dir::open_ambient_dir(folder, cap_std::ambient_authority())?, folder.as_os_str());
    let (searcher, mut mentions) = (AhoCorasick::new([place.as_bytes()])?, Vec::new());
    walk(&root, |path, kind| {
        if kind.is_symlink() && root.read_link_contents(path)?.starts_with(folder) {
            mentions.push(Mention::Link(path.into()));
        } else if kind.is_file() {
            let starts = searcher.stream_find_iter(root.open(path)?).map(|found| Ok(found?.start() as u64));
            let starts: Vec<u64> = starts.collect::<Result<_>>()?;
            mentions.extend((!starts.is_empty()).then(|| Mention::File(path.into(), starts)));
        }
        Ok(())
    })?;
    root.write(MENTIONS, serde_json::to_vec(&mentions)?)?;
    Ok(root.write(PLACE, place.as_bytes())?)
}

/// Does nothing unless the folder has been copied or moved. It may be cut short, and run again.
pub fn update(folder: &Path) -> Result<()> {
    let Ok(list) = std::fs::File::open(folder.join(MENTIONS)) else { return Ok(()) };
    list.lock()?;
    let (old, mut new) = (std::fs::read(folder.join(PLACE))?, folder.as_os_str().as_bytes().to_vec());
    // Nothing in a binary file may move.
    ensure!(new.len() <= old.len(), "the path {} is longer than the setup's", folder.display());
    new.resize(old.len(), b'/');
    if new == old {
        return Ok(());
    }
    let root = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
    for mention in serde_json::from_reader::<_, Vec<Mention>>(std::io::BufReader::new(&list))? {
        match mention {
            Mention::File(path, starts) => in_file(&root, path.as_ref(), &starts, &old, &new)
                .with_context(|| path.display().to_string())?,
            Mention::Link(path) => in_link(&root, path.as_ref(), &old, &new)?,
        }
    }
    root.write("place.new", new)?;
    Ok(root.rename("place.new", &root, PLACE)?)
}

/// The file may have changed or gone since it was noted.
fn in_file(root: &Dir, path: &Path, starts: &[u64], old: &[u8], new: &[u8]) -> Result<()> {
    if !root.symlink_metadata(path).is_ok_and(|found| found.is_file()) {
        return Ok(());
    }
    let (file, mut there) = (root.open(path)?.into_std(), vec![0; old.len()]);
    let still = starts.iter().filter(|start| file.read_exact_at(&mut there, **start).is_ok() && there == old);
    overwrite(root, path, still.map(|start| (*start, new.to_vec())).collect())
}

fn in_link(root: &Dir, path: &Path, old: &[u8], new: &[u8]) -> Result<()> {
    let to = root.read_link_contents(path).unwrap_or_default();
    if let Some(rest) = to.as_os_str().as_bytes().strip_prefix(old) {
        root.remove_file(path)?;
        root.symlink_contents(PathBuf::from(OsString::from_vec([new, rest].concat())), path)?;
    }
    Ok(())
}
