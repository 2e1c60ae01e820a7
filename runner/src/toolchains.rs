//! Which of the user's folders a sandbox may read: their toolchains, less the credential files.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub const SYSTEM: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
/// One of these beside a `bin` folder marks a virtualenv, conda, Node, Go, a JDK, Python or Rust.
const MARKS: [&str; 7] = [
    "pyvenv.cfg",
    "conda-meta",
    "include/node",
    "src/runtime",
    "lib/modules",
    "lib/pkgconfig/python3.pc",
    "lib/rustlib",
];
/// What is shown of such a folder. Its `etc`, `share` and top-level files may hold credentials.
const SHOWN: [&str; 11] = [
    "bin",
    "lib",
    "lib64",
    "libexec",
    "include",
    "conf",
    "src/runtime/..",
    "pkg",
    "pyvenv.cfg",
    "VERSION",
    "go.env",
];

#[derive(Debug, Default, PartialEq)]
pub struct Toolchains {
    pub path: Vec<PathBuf>,
    pub shown: BTreeSet<PathBuf>,
    /// Files inside `shown` that read as empty.
    pub masked: Vec<PathBuf>,
    pub env: Vec<(&'static str, PathBuf)>,
}

impl Toolchains {
    /// Looks at `PATH`, the usual places in the home folder, and the paths that `commands` name.
    pub fn find(
        variable: &impl Fn(&str) -> Option<OsString>,
        commands: &[String],
        extra: &[PathBuf],
    ) -> Self {
        let mut found = Self { shown: extra.iter().cloned().collect(), ..Self::default() };
        let on_path = std::env::split_paths(&variable("PATH").unwrap_or_default()).collect::<Vec<_>>();
        let home = variable("HOME").map(PathBuf::from);
        let usual = home.iter().flat_map(|home| [".cargo/bin", ".pyenv/shims"].map(|bin| home.join(bin)));
        let system = ["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from);
        for bin in on_path.into_iter().chain(usual).chain(system) {
            if !found.path.contains(&bin) && found.admit(&bin, variable) {
                found.path.push(bin);
            }
        }
        for word in commands.iter().flat_map(|command| command.split([' ', '"', '\'', ';'])) {
            Path::new(word).parent().map(|bin| found.admit(bin, variable));
        }
        found
    }

    /// Shows the toolchain that `bin` belongs to, if any, and says whether `bin` is now visible.
    fn admit(&mut self, bin: &Path, variable: &impl Fn(&str) -> Option<OsString>) -> bool {
        let Some(prefix) = bin.parent().filter(|_| bin.is_absolute() && bin.is_dir()) else { return false };
        if bin.join("rustup").exists() {
            let beside = prefix.parent().map(|home| home.join(".rustup"));
            if let Some(home) =
                variable("RUSTUP_HOME").map(PathBuf::from).or(beside).filter(|home| home.is_dir())
            {
                self.show_root("RUSTUP_HOME", &home);
                self.shown.insert(bin.to_owned());
            }
            // Container images keep Cargo's home under `/usr`, where all of it would show.
            let private =
                ["credentials", "credentials.toml", "config", "config.toml"].map(|name| prefix.join(name));
            self.masked.extend(private.into_iter().filter(|file| is_system(file) && file.is_file()));
        } else if let Some(root) = bin.ancestors().find(|root| root.join("libexec/pyenv").exists()) {
            if !self.shown.contains(root) {
                self.show_root("PYENV_ROOT", root);
                let versions = root.join("versions").read_dir().into_iter().flatten().flatten();
                let configs =
                    versions.filter_map(|version| version.path().join("pip.conf").canonicalize().ok());
                self.masked.extend(configs.filter(|config| config.starts_with(root)));
            }
        } else if !is_system(bin)
            && MARKS.iter().any(|mark| prefix.join(mark).exists())
            && !self.shown.contains(bin)
        {
            let parts = SHOWN.iter().filter(|part| prefix.join(part).exists());
            self.shown.extend(parts.filter_map(|part| Some(prefix.join(Path::new(part).iter().next()?))));
            self.shown.insert(bin.to_owned());
            let config = std::fs::read_to_string(prefix.join("pyvenv.cfg")).unwrap_or_default();
            if let Some(interpreter) = config.lines().find_map(|line| line.strip_prefix("home = ")) {
                self.admit(Path::new(interpreter), variable);
            }
        }
        is_system(bin) || self.shown.iter().any(|shown| bin.starts_with(shown))
    }

    fn show_root(&mut self, variable: &'static str, root: &Path) {
        self.shown.insert(root.to_owned());
        self.env.push((variable, root.to_owned()));
    }
}

pub fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|system| path.starts_with(system))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn toolchains_are_shown_without_what_lies_beside_them() {
        let home = tempfile::tempdir().unwrap();
        let node = ".nvm/versions/node/v22";
        let files = [
            ".cargo/bin/rustup",
            ".cargo/credentials.toml",
            ".rustup/settings.toml",
            ".pyenv/libexec/pyenv",
            ".pyenv/shims/python",
            ".pyenv/versions/3.12/pip.conf",
            &format!("{node}/bin/node"),
            &format!("{node}/include/node/v8.h"),
            &format!("{node}/etc/npmrc"),
            "bin/deploy",
            "app/pyvenv.cfg",
            "app/bin/python",
            "app/src/secret",
            "app/.env",
        ];
        for file in files.map(|file| home.path().join(file)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        let root = home.path().display();
        let variable = |name: &str| match name {
            "HOME" => Some(home.path().into()),
            "PATH" => Some(format!("{root}/bin:{root}/{node}/bin:.").into()),
            _ => None,
        };
        let found = Toolchains::find(&variable, &[format!("{root}/app/bin/python -m pytest")], &[]);
        let inside = |paths: Vec<&PathBuf>| {
            paths
                .iter()
                .filter_map(|path| path.strip_prefix(&home).ok()?.to_str())
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(inside(found.path.iter().collect()), format!("{node}/bin .cargo/bin .pyenv/shims"));
        assert_eq!(
            inside(found.shown.iter().collect()),
            format!(".cargo/bin {node}/bin {node}/include .pyenv .rustup app/bin app/pyvenv.cfg")
        );
        assert_eq!(inside(found.masked.iter().collect()), ".pyenv/versions/3.12/pip.conf");
    }
}
