//! What a command is shown of the machine.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use protocol::workspace::CHECKOUT;
use tokio::process::Command;

use super::HOME;
use crate::toolchains::{SYSTEM, Toolchains, is_system};

/// The rest of `/etc` may hold credentials.
const ETC: [&str; 16] = [
    "alternatives",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "ssl/certs",
    "ssl/openssl.cnf",
    "pki/tls/certs",
    "pki/ca-trust",
    "localtime",
    "mime.types",
    "protocols",
    "services",
    "os-release",
    "fonts",
    "maven/m2.conf",
    "maven/logging",
];
const PROXIES: [&str; 6] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"];
const CERTIFICATES: [&str; 4] =
    ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"];

pub fn show_system(args: &mut Args, hidden: &[PathBuf]) {
    for system in SYSTEM {
        match std::fs::read_link(system) {
            Ok(target) => args.add("--symlink", target, system),
            Err(_) => args.add("--ro-bind-try", system, system),
        }
    }
    let etc = Path::new("/etc");
    let java = etc
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("java-"));
    for path in ETC
        .iter()
        .map(|name| etc.join(name))
        .chain(java.map(|entry| entry.path()))
        .filter(|path| path.exists())
    {
        args.add("--ro-bind", &path, &path);
    }
    let private = ["/usr/etc", "/usr/local/etc", "/usr/local/var", "/usr/src"].map(PathBuf::from);
    let home = std::env::var_os("HOME").map(PathBuf::from);
    for path in hidden.iter().chain(&home).chain(&private).filter_map(|path| path.canonicalize().ok()) {
        // Hiding `/usr` or `/usr/local` would leave nothing to run.
        if is_system(&path)
            && !Path::new("/usr/local").starts_with(&path)
            && !path.ends_with("bin")
            && !path.ends_with("sbin")
        {
            args.hide(&path);
        }
    }
}

pub fn show_toolchains(args: &mut Args, toolchains: &Toolchains, hidden: &[PathBuf]) -> Result<()> {
    for path in &toolchains.shown {
        ensure!(path.exists(), "sandbox.read_only names {}, which does not exist", path.display());
        args.add("--ro-bind", path, path);
    }
    for path in hidden.iter().filter(|path| toolchains.shown.iter().any(|shown| path.starts_with(shown))) {
        args.hide(path);
    }
    for file in &toolchains.masked {
        args.add("--dev-bind", "/dev/null", file);
    }
    for (name, value) in &toolchains.env {
        args.add("--setenv", name, value);
    }
    Ok(())
}

pub fn open_network(args: &mut Args, command: &mut Command) {
    args.words("--share-net");
    for file in ["/etc/resolv.conf", "/etc/hosts"] {
        args.add("--ro-bind-try", file, file);
    }
    command.envs(PROXIES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    let bundle =
        std::env::var_os("SSL_CERT_FILE").unwrap_or_else(|| "/etc/ssl/certs/ca-certificates.crt".into());
    if Path::new(&bundle).is_file() {
        args.add("--ro-bind", bundle, "/tomte/certificates.pem");
        command.envs(CERTIFICATES.map(|name| (name, "/tomte/certificates.pem")));
    }
}

pub fn borrow(checkout: &Path) -> Args {
    let home = PathBuf::from(std::env::var_os("HOME").unwrap_or_default());
    let cargo = std::env::var_os("CARGO_HOME").map_or_else(|| home.join(".cargo"), PathBuf::from);
    let caches = [
        (cargo.join("registry"), ".cargo/registry"),
        (cargo.join("git"), ".cargo/git"),
        (home.join("go/pkg/mod"), "go/pkg/mod"),
    ];
    let installed =
        ["node_modules", ".venv", "venv"].map(|name| (checkout.join(name), Path::new(CHECKOUT).join(name)));
    let mut args = Args::default();
    for (source, target) in
        caches.map(|(source, target)| (source, Path::new(HOME).join(target))).into_iter().chain(installed)
    {
        if source.is_absolute() && source.is_dir() && !source.is_symlink() {
            args.add("--ro-bind", source, target);
        }
    }
    args
}

#[derive(Default)]
pub struct Args(pub Vec<OsString>);

impl Args {
    pub fn words(&mut self, words: &str) {
        self.0.extend(words.split(' ').map(OsString::from));
    }

    pub fn add(&mut self, option: &str, first: impl AsRef<OsStr>, second: impl AsRef<OsStr>) {
        self.0.extend([option.as_ref(), first.as_ref(), second.as_ref()].map(OsStr::to_owned));
    }

    fn hide(&mut self, dir: &Path) {
        self.0.extend(["--size".into(), "4096".into(), "--tmpfs".into(), dir.into()]);
    }
}
