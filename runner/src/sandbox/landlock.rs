//! A view as a plan for the launcher. Landlock mounts nothing, so every path becomes the real one.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use protocol::digest;
use tokio::process::Command;

use super::machine::in_etc;
use super::view::{Entry, View};
use crate::folder::Folder;
use crate::launcher::{Plan, SUPERVISE};
use crate::process::Launch;

/// Tools look for these in every folder above a checkout, and fail on one that they find and cannot read.
const SOUGHT_ABOVE: [&str; 12] = [
    ".git",
    ".cargo",
    ".mvn",
    ".python-version",
    "Cargo.toml",
    "go.work",
    "node_modules",
    "package.json",
    "pyproject.toml",
    "pytest.ini",
    "setup.cfg",
    "tox.ini",
];
/// No process's own folder: those of other tasks would show their command lines.
const KERNEL: [&str; 9] = [
    "/proc/cpuinfo",
    "/proc/filesystems",
    "/proc/loadavg",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/uptime",
    "/proc/version",
    "/proc/sys/vm",
    "/sys/devices/system/cpu",
];
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// The machine's own: no others can be put in their place, and programs that can do without one, as pip
/// can, fail if it is there and closed.
const ETC: [&str; 11] = [
    "passwd",
    "group",
    "hosts",
    "nsswitch.conf",
    "timezone",
    "debian_version",
    "lsb-release",
    "redhat-release",
    "gai.conf",
    "host.conf",
    "gitattributes",
];

/// Where the checkouts go: in `dir`, unless that lies inside a project.
pub fn place(dir: &Path) -> Result<PathBuf> {
    let in_project = dir.ancestors().any(|above| SOUGHT_ABOVE.iter().any(|name| above.join(name).exists()));
    let place = if in_project { elsewhere(dir)? } else { dir.to_owned() };
    ensure!(
        place.to_str().is_some_and(|path| path.chars().all(is_in_path)),
        "{} goes into commands, so it may have only letters, digits and / . _ - + @; choose another data_dir",
        place.display()
    );
    Ok(place)
}

fn elsewhere(dir: &Path) -> Result<PathBuf> {
    let shared =
        std::env::var_os("TMPDIR").map_or_else(|| "/var/tmp".into(), PathBuf::from).canonicalize()?;
    let place = shared.join(format!("tomte-{:.12}", digest(dir.as_os_str().as_encoded_bytes())));
    let made = std::fs::DirBuilder::new().mode(0o700).create(&place);
    let found = made.and(place.symlink_metadata()).or_else(|why| place.symlink_metadata().map_err(|_| why));
    let found = found.with_context(|| format!("cannot make {}", place.display()))?;
    ensure!(
        found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o077 == 0,
        "{} is not this user's alone; delete it",
        place.display()
    );
    Ok(place)
}

/// `dir` is the runner's.
pub fn launch(dir: &Path, folder: &Folder, view: View, words: &[String]) -> Result<Launch> {
    let mut plan =
        Plan { folder: folder.path.clone(), network: view.network, proxy: view.proxy, ..Plan::default() };
    let mut names = Names(vec![(dir.to_owned(), dir.to_owned())]);
    for (at, entry) in view.entries.iter().enumerate() {
        match entry {
            Entry::Writable { source, target } => {
                plan.writable.push(source.clone());
                names.0.push((target.clone(), source.clone()));
            }
            Entry::Shown { source, target } => {
                if let Ok(real) = source.canonicalize() {
                    grant(&mut plan, real, &hidden(&view.entries[at..]));
                }
                match Folder::locate(target).filter(|(part, _)| ["repo", "home"].contains(part)) {
                    Some((part, rest)) => plan.links.push((Path::new(part).join(rest), source.clone())),
                    None => names.0.push((target.clone(), source.clone())),
                }
            }
            Entry::Link { .. } | Entry::HiddenFolder(_) | Entry::HiddenFile(_) => {}
        }
    }
    // Programs read the machine's own under these names, and text that has them is rarely about a path.
    names.0.retain(|(name, _)| !name.starts_with("/etc") || name.ends_with("lfs"));
    plan.readable.extend(KERNEL.map(PathBuf::from).into_iter().chain(in_etc(&ETC, "python3")));
    plan.writable.extend(DEVICES.map(PathBuf::from));
    let real = |value: OsString| value.to_str().map_or_else(|| value.clone(), |text| names.real(text).into());
    let env = view.env.into_iter().map(|(name, value)| (name, real(value)));
    plan.env = stand_ins(dir, &folder.path).into_iter().chain(view.private_env).chain(env).collect();
    plan.words = words.iter().map(|word| names.real(word)).collect();
    // By this name it is the very program that is running, even after an upgrade.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("tomte").arg(SUPERVISE).env_clear();
    Ok(Launch { command, plan: Some(serde_json::to_string(&plan)?) })
}

/// Variables that say what mounts would have.
fn stand_ins(dir: &Path, folder: &Path) -> [(OsString, OsString); 4] {
    let folder = folder.display();
    [
        ("TMPDIR", format!("{folder}/tmp")),
        ("TOMTE_FOLDER", folder.to_string()),
        ("GIT_CONFIG_SYSTEM", format!("{}/etc/gitconfig", dir.display())),
        ("JAVA_TOOL_OPTIONS", format!("-Duser.home={folder}/home -Djava.io.tmpdir={folder}/tmp")),
    ]
    .map(|(name, value)| (OsStr::new(name).into(), value.into()))
}

fn hidden(entries: &[Entry]) -> Vec<PathBuf> {
    let real = |entry: &Entry| match entry {
        Entry::HiddenFolder(path) | Entry::HiddenFile(path) => path.canonicalize().ok(),
        _ => None,
    };
    entries.iter().filter_map(real).collect()
}

/// A rule covers all that lies beneath it, so a folder that holds something hidden is granted piece by piece.
fn grant(plan: &mut Plan, path: PathBuf, hidden: &[PathBuf]) {
    let within: Vec<_> = hidden.iter().filter(|hidden| hidden.starts_with(&path)).collect();
    if within.is_empty() {
        plan.readable.push(path);
    } else if !within.contains(&&path) {
        for child in
            path.read_dir().into_iter().flatten().flatten().filter(|child| !child.path().is_symlink())
        {
            grant(plan, child.path(), hidden);
        }
        plan.listable.extend(within.iter().all(|hidden| hidden.is_file()).then_some(path));
    }
}

/// Each path that a command may name, and the real one.
struct Names(Vec<(PathBuf, PathBuf)>);

impl Names {
    fn real(&self, text: &str) -> String {
        let (mut real, mut rest) = (String::new(), text);
        while let Some(at) = rest.find('/') {
            real += &rest[..at];
            rest = &rest[at..];
            let (path, after) = rest.split_at(rest.find(|c| !is_in_path(c)).unwrap_or(rest.len()));
            // After these it goes on from another path.
            let continues = real.ends_with(|c| is_in_path(c) || "~*})".contains(c));
            let fitting = self.0.iter().filter(|(name, _)| !continues && starts_with(path, name));
            match fitting.max_by_key(|(name, _)| name.as_os_str().len()) {
                Some((name, source)) => {
                    real += &source.to_string_lossy();
                    real += &path[name.as_os_str().len()..];
                }
                None => real += path,
            }
            rest = after;
        }
        real + rest
    }
}

fn starts_with(path: &str, name: &Path) -> bool {
    let rest = name.to_str().and_then(|name| path.strip_prefix(name));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn is_in_path(c: char) -> bool {
    c.is_alphanumeric() || "/._-+@".contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_of_the_sandbox_are_made_real() {
        let names = [("/tmp", "/w/tmp"), ("/tomte/repo", "/w/repo"), ("/tmp/tools", "/tmp/tools")];
        let names = Names(names.map(|(name, real)| (name.into(), real.into())).into());
        assert_eq!(names.real("cd /tomte/repo;A=/tmp:'/tmp/两'"), "cd /w/repo;A=/w/tmp:'/w/tmp/两'");
        let others = "/var/tmp ./tmp ~/tmp $A/tmp ${A}/tmp /tmpfs s/tmp/x/ http://a/tmp /tmp/tools/bin /";
        assert_eq!(names.real(others), others);
    }
}
