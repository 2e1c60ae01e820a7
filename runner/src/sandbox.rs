//! What a command can see: bubblewrap's arguments.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use protocol::workspace::{CHECKOUT, Exit};
use tokio::process::Command;

use crate::folder::Folder;
use crate::process::{self, Output};
use crate::toolchains::{SYSTEM, Toolchains, is_system};
use crate::{Settings, Surroundings};

pub const HOME: &str = "/tomte/home";
pub const LOGS: &str = "/tomte/logs";
pub const SHIMS: &str = "/tomte/shims";

/// The rest of `/etc` may hold credentials.
const ETC: [&str; 15] = [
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
];
const OWN_ETC: [(&str, &str); 4] = [
    ("passwd", "tomte:x:1000:1000::/tomte/home:/bin/bash\n"),
    ("group", "tomte:x:1000:\n"),
    ("hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"),
    (
        "gitconfig",
        "[user]\nname = Tomte\nemail = tomte@localhost\n[safe]\ndirectory = *\n[core]\npager = cat\n",
    ),
];
const ENV: [(&str, &str); 9] = [
    ("HOME", HOME),
    ("USER", "tomte"),
    ("LANG", "C.UTF-8"),
    ("TERM", "dumb"),
    ("CI", "true"),
    ("NO_COLOR", "1"),
    // Stale bytecode could hide a change made within the same second.
    ("PYTHONDONTWRITEBYTECODE", "1"),
    ("GOFLAGS", "-modcacherw"),
    ("RUSTUP_AUTO_INSTALL", "0"),
];
const OFFLINE: [(&str, &str); 3] = [("CARGO_NET_OFFLINE", "true"), ("GOPROXY", "off"), ("PIP_NO_INDEX", "1")];
const PROXIES: [&str; 6] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"];
const CERTIFICATES: [&str; 4] =
    ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"];

pub struct Sandbox {
    bwrap: PathBuf,
    /// The same for every command.
    fixed: Args,
    path: OsString,
    hosts: PathBuf,
    shims: PathBuf,
    borrowed: Args,
    pub settings: Settings,
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Work,
    /// The only purpose that has the network.
    Setup,
    /// With the shims that make test runners report, into the pipe `results`.
    Trial {
        results: &'a Path,
        time_limit: Option<Duration>,
    },
}

impl Sandbox {
    pub async fn new(dir: &Path, settings: Settings, surroundings: &Surroundings) -> Result<Self> {
        let bwrap = which::which("bwrap").or_else(|_| which::which("/usr/bin/bwrap")).ok();
        let bwrap = bwrap
            .context("bubblewrap is not installed; on Debian or Ubuntu: sudo apt-get install bubblewrap")?;
        let mut fixed = Args::default();
        fixed.words("--unshare-all --unshare-user --uid 1000 --gid 1000 --cap-drop ALL --hostname sandbox");
        fixed.words("--die-with-parent --new-session --proc /proc --dev /dev");
        if String::from_utf8_lossy(&Command::new(&bwrap).arg("--help").output().await?.stdout)
            .contains("--disable-userns")
        {
            fixed.words("--disable-userns");
        }
        show_system(&mut fixed, &surroundings.hidden);
        let etc = dir.join("etc");
        std::fs::create_dir_all(&etc)?;
        for (name, content) in OWN_ETC {
            std::fs::write(etc.join(name), content)?;
            if name != "hosts" {
                fixed.add("--ro-bind", etc.join(name), Path::new("/etc").join(name));
            }
        }
        let toolchains =
            Toolchains::find(&|name| std::env::var_os(name), &surroundings.commands, &settings.read_only);
        show_toolchains(&mut fixed, &toolchains, &surroundings.hidden)?;
        Ok(Self {
            bwrap,
            fixed,
            path: std::env::join_paths(&toolchains.path)?,
            hosts: etc.join("hosts"),
            shims: crate::shims::write(&dir.join("shims"))?,
            borrowed: surroundings.borrow_from.as_deref().map(borrow).unwrap_or_default(),
            settings,
        })
    }

    pub async fn check(&self, folder: &Folder) -> Result<()> {
        ensure!(
            process::can_watch(),
            "this kernel does not list a process's children, so no limit could be kept"
        );
        let (exit, output) = self.run(folder, Purpose::Work, "git --version").await?;
        ensure!(
            exit == Exit::Code(0),
            "the sandbox cannot run here ({}). It needs git, bash and user namespaces; see docs/sandbox.md",
            output.trim()
        );
        Ok(())
    }

    pub async fn run(&self, folder: &Folder, purpose: Purpose<'_>, script: &str) -> Result<(Exit, String)> {
        let output = Output::default();
        let mut limits = self.settings.clone();
        if let Purpose::Trial { time_limit: Some(limit), .. } = purpose {
            limits.timeout = limits.timeout.min(limit);
        }
        let exit = process::run(self.command(folder, purpose, script), &limits, &output).await?;
        Ok((exit, String::from_utf8_lossy(&output.take()).into_owned()))
    }

    pub fn command(&self, folder: &Folder, purpose: Purpose<'_>, script: &str) -> Command {
        // `/tmp` comes first, because a toolchain may lie under it.
        let mut args = Args::default();
        args.add("--bind", folder.path.join("tmp"), "/tmp");
        args.0.extend_from_slice(&self.fixed.0);
        // Shared memory is on disk too; in a tmpfs it would escape the memory limit.
        for (part, target) in [("repo", CHECKOUT), ("home", HOME), ("tmp", "/dev/shm")] {
            args.add("--bind", folder.path.join(part), target);
        }
        args.add("--ro-bind", folder.path.join("logs"), LOGS);
        if let Some(mirror) = &folder.mirror {
            args.add("--ro-bind", mirror.join("objects"), "/tomte/objects");
            args.add("--ro-bind-try", mirror.join("shallow"), "/tomte/shallow");
        }
        let mut command = Command::new(&self.bwrap);
        command.env_clear().envs(ENV).env("PATH", &self.path);
        if let Purpose::Setup = purpose {
            open_network(&mut args, &mut command);
        } else {
            args.add("--ro-bind", &self.hosts, "/etc/hosts");
            command.envs(OFFLINE);
        }
        if let Purpose::Trial { results, .. } = purpose {
            args.add("--ro-bind", &self.shims, SHIMS);
            args.add("--bind", results, crate::trial::RESULTS);
            args.0.extend_from_slice(&self.borrowed.0);
        }
        args.words("--remount-ro /dev --remount-ro / --chdir");
        command.args(args.0).args([CHECKOUT, "--", "bash", "-c", script]);
        command
    }
}

fn show_system(args: &mut Args, hidden: &[PathBuf]) {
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

fn show_toolchains(args: &mut Args, toolchains: &Toolchains, hidden: &[PathBuf]) -> Result<()> {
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

fn open_network(args: &mut Args, command: &mut Command) {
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

fn borrow(checkout: &Path) -> Args {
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
struct Args(Vec<OsString>);

impl Args {
    fn words(&mut self, words: &str) {
        self.0.extend(words.split(' ').map(OsString::from));
    }

    fn add(&mut self, option: &str, first: impl AsRef<OsStr>, second: impl AsRef<OsStr>) {
        self.0.extend([option.as_ref(), first.as_ref(), second.as_ref()].map(OsStr::to_owned));
    }

    fn hide(&mut self, dir: &Path) {
        self.0.extend(["--size".into(), "4096".into(), "--tmpfs".into(), dir.into()]);
    }
}
