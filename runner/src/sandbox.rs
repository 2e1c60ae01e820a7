//! What a command can see: bubblewrap's arguments.

mod machine;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use protocol::workspace::{CHECKOUT, Exit};
use tokio::process::Command;

use self::machine::{Args, borrow, open_network, show_system, show_toolchains};
use crate::folder::Folder;
use crate::process::{self, Output};
use crate::services::{Services, TEMPLATE};
use crate::toolchains::Toolchains;
use crate::{Environment, Settings, Surroundings};

pub const HOME: &str = "/tomte/home";
pub const LOGS: &str = "/tomte/logs";
pub const SHIMS: &str = "/tomte/shims";

const OWN_ETC: [(&str, &str); 5] = [
    ("lfs", include_str!("lfs.sh")),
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

pub struct Sandbox {
    bwrap: PathBuf,
    /// The same for every command.
    fixed: Args,
    pub path: Vec<PathBuf>,
    hosts: PathBuf,
    shims: PathBuf,
    borrowed: Args,
    /// By the folder of the repository's mirror.
    repos: HashMap<PathBuf, (Environment, Services)>,
    plain: (Environment, Services),
    pub settings: Settings,
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// Tomte's own commands, which get nothing of the repository's settings.
    Own,
    Work,
    /// The only purpose that has the network, and the registries' credentials.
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
            path: toolchains.path,
            repos: HashMap::new(),
            plain: Default::default(),
            hosts: etc.join("hosts"),
            shims: crate::shims::write(&dir.join("shims"))?,
            borrowed: surroundings.borrow_from.as_deref().map(borrow).unwrap_or_default(),
            settings,
        })
    }

    pub fn admit(&mut self, mirror: &Path, environment: Environment, services: Services) {
        self.repos.insert(mirror.to_owned(), (environment, services));
    }

    pub fn environment(&self, mirror: &Path) -> &Environment {
        &self.given(Some(mirror)).0
    }

    fn given(&self, mirror: Option<&Path>) -> &(Environment, Services) {
        mirror.and_then(|mirror| self.repos.get(mirror)).unwrap_or(&self.plain)
    }

    pub async fn check(&self, folder: &Folder) -> Result<()> {
        ensure!(
            process::can_watch(),
            "this kernel does not list a process's children, so no limit could be kept"
        );
        let (exit, output) = self.run(folder, Purpose::Own, "git --version").await?;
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
        command.env_clear().envs(ENV).env("PATH", std::env::join_paths(&self.path).unwrap_or_default());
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
        let starter = self.give(folder, purpose, script, &mut args, &mut command);
        args.words("--remount-ro /dev --remount-ro / --chdir");
        command.args(args.0).args([CHECKOUT, "--", "bash", "-c"]);
        command.args(starter.iter().flat_map(|starter| [starter, "bash"])).arg(script);
        command
    }

    /// Adds the repository's settings, and returns the script that starts its services, if any are due.
    fn give(
        &self,
        folder: &Folder,
        purpose: Purpose<'_>,
        script: &str,
        args: &mut Args,
        command: &mut Command,
    ) -> Option<String> {
        let (environment, services) = self.given(folder.mirror.as_deref());
        match purpose {
            Purpose::Own => None,
            Purpose::Setup => {
                let plain = environment.env.iter().chain(&environment.setup_vars);
                for (name, value) in plain.filter(|(name, _)| !environment.setup_env.contains_key(*name)) {
                    args.add("--setenv", name, value);
                }
                // Not among the arguments, which every user of the machine can read.
                command.envs(environment.setup_env.iter().map(|(name, secret)| (name, secret.expose())));
                environment.shown_files().for_each(|(file, target)| args.add("--ro-bind", file, target));
                None
            }
            Purpose::Work | Purpose::Trial { .. } => {
                services.env.iter().for_each(|(name, value)| args.add("--setenv", name, value));
                environment.env.iter().for_each(|(name, value)| args.add("--setenv", name, value));
                services.template.iter().for_each(|template| args.add("--ro-bind", template, TEMPLATE));
                services.around(script, matches!(purpose, Purpose::Trial { .. }))
            }
        }
    }
}
