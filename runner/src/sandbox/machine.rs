//! What a command is shown of the machine.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use protocol::workspace::CHECKOUT;

use super::HOME;
use super::view::{Entry, View};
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

pub fn show_system(view: &mut View, hidden: &[PathBuf]) {
    for system in SYSTEM {
        match std::fs::read_link(system) {
            Ok(to) => view.entries.push(Entry::Link { to, target: system.into() }),
            Err(_) => view.show(system, system),
        }
    }
    for path in in_etc(&ETC, "java-") {
        view.show(&path, &path);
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
            view.entries.push(Entry::HiddenFolder(path));
        }
    }
}

pub fn show_toolchains(view: &mut View, toolchains: &Toolchains, hidden: &[PathBuf]) -> Result<()> {
    for path in &toolchains.shown {
        ensure!(path.exists(), "sandbox.read_only names {}, which does not exist", path.display());
        view.show(path, path);
    }
    for path in hidden.iter().filter(|path| toolchains.shown.iter().any(|shown| path.starts_with(shown))) {
        view.entries.push(Entry::HiddenFolder(path.clone()));
    }
    view.entries.extend(toolchains.masked.iter().cloned().map(Entry::HiddenFile));
    view.set(toolchains.env.iter().cloned());
    Ok(())
}

/// Those of these names that exist, and all whose names start with `prefix`.
pub fn in_etc(names: &[&str], prefix: &str) -> Vec<PathBuf> {
    let etc = Path::new("/etc");
    let all = etc.read_dir().into_iter().flatten().flatten();
    let prefixed = all.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let named = names.iter().map(|name| etc.join(name));
    named.chain(prefixed.map(|entry| entry.path())).filter(|path| path.exists()).collect()
}

pub fn open_network(view: &mut View) {
    view.network = true;
    for file in ["/etc/resolv.conf", "/etc/hosts"] {
        view.show(file, file);
    }
    view.private_env.extend(PROXIES.iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?))));
    show_certificates(view);
}

pub fn show_certificates(view: &mut View) {
    let bundle =
        std::env::var_os("SSL_CERT_FILE").unwrap_or_else(|| "/etc/ssl/certs/ca-certificates.crt".into());
    if let Some(bundle) = Path::new(&bundle).canonicalize().ok().filter(|bundle| bundle.is_file()) {
        view.show(bundle, "/tomte/certificates.pem");
        view.set(CERTIFICATES.map(|name| (name, "/tomte/certificates.pem")));
    }
}

pub fn borrow(checkout: &Path) -> View {
    let home = PathBuf::from(std::env::var_os("HOME").unwrap_or_default());
    let cargo = std::env::var_os("CARGO_HOME").map_or_else(|| home.join(".cargo"), PathBuf::from);
    let caches = [
        (cargo.join("registry"), ".cargo/registry"),
        (cargo.join("git"), ".cargo/git"),
        (home.join("go/pkg/mod"), "go/pkg/mod"),
    ];
    let installed =
        ["node_modules", ".venv", "venv"].map(|name| (checkout.join(name), Path::new(CHECKOUT).join(name)));
    let mut view = View::default();
    for (source, target) in
        caches.map(|(source, target)| (source, Path::new(HOME).join(target))).into_iter().chain(installed)
    {
        if source.is_absolute() && source.is_dir() && !source.is_symlink() {
            view.show(source, target);
        }
    }
    view
}
