//! What a command can see, for each purpose.

mod bubblewrap;
mod choice;
mod landlock;
mod machine;
mod view;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use protocol::digest;
use protocol::workspace::{CHECKOUT, Exit};
use tokio::net::UnixListener;
use tokio_util::task::AbortOnDropHandle;

use self::bubblewrap::Bubblewrap;
pub use self::choice::Kind;
use self::machine::{borrow, open_network, show_certificates, show_system, show_toolchains};
use self::view::View;
use crate::folder::{Folder, Handle};
use crate::launcher::PROXY_PORT;
use crate::process::{self, Launch, Output};
use crate::services::{Services, TEMPLATE};
use crate::toolchains::Toolchains;
use crate::{Environment, Settings, Surroundings, hosts};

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
    engine: Engine,
    /// Holds the checkouts, and the files that are shown to them.
    pub dir: PathBuf,
    /// The same for every command.
    fixed: View,
    pub path: Vec<PathBuf>,
    shims: PathBuf,
    borrowed: View,
    /// By the folder of the repository's mirror.
    repos: HashMap<PathBuf, Given>,
    plain: Given,
    pub settings: Settings,
}

enum Engine {
    Bubblewrap(Bubblewrap),
    Landlock,
}

/// What one repository's commands are given.
#[derive(Default)]
struct Given {
    environment: Environment,
    services: Services,
    /// Its socket, and the task that answers there.
    proxy: Option<(PathBuf, AbortOnDropHandle<()>)>,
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
    fn new(engine: Engine, dir: PathBuf, settings: Settings, surroundings: &Surroundings) -> Result<Self> {
        let (mut fixed, etc) = (View::default(), dir.join("etc"));
        let hidden = [&surroundings.hidden[..], std::slice::from_ref(&dir)].concat();
        show_system(&mut fixed, &hidden);
        let toolchains =
            Toolchains::find(&|name| std::env::var_os(name), &surroundings.commands, &settings.read_only);
        show_toolchains(&mut fixed, &toolchains, &hidden)?;
        std::fs::create_dir_all(&etc)?;
        for (name, content) in OWN_ETC {
            std::fs::write(etc.join(name), content)?;
            if name != "hosts" {
                fixed.show(etc.join(name), Path::new("/etc").join(name));
            }
        }
        fixed.set(ENV);
        fixed.set([("PATH", std::env::join_paths(&toolchains.path).unwrap_or_default())]);
        Ok(Self {
            engine,
            fixed,
            path: toolchains.path,
            repos: HashMap::new(),
            plain: Given::default(),
            shims: crate::shims::write(&dir.join("shims"))?,
            borrowed: surroundings.borrow_from.as_deref().map(borrow).unwrap_or_default(),
            dir,
            settings,
        })
    }

    /// Whether commands see their folders where those really are.
    pub fn has_real_paths(&self) -> bool {
        matches!(self.engine, Engine::Landlock)
    }

    pub fn admit(&mut self, mirror: &Path, environment: Environment, services: Services) -> Result<()> {
        ensure!(
            !self.has_real_paths() || environment.setup_files.keys().all(|target| target.starts_with("~/")),
            "under Landlock, setup_files can show a file only under ~/"
        );
        let proxy = (!environment.hosts.is_empty()).then(|| self.start_proxy(&environment)).transpose()?;
        self.repos.insert(mirror.to_owned(), Given { environment, services, proxy });
        Ok(())
    }

    fn start_proxy(&self, environment: &Environment) -> Result<(PathBuf, AbortOnDropHandle<()>)> {
        let name = format!("proxy-{}", digest(&environment.repo));
        std::fs::remove_file(self.dir.join(&name)).ok();
        let listener = UnixListener::bind(Handle::open(&self.dir)?.path().join(&name))?;
        let serving = tokio::spawn(hosts::proxy::serve(listener, environment.hosts.clone()));
        Ok((self.dir.join(name), AbortOnDropHandle::new(serving)))
    }

    pub fn environment(&self, mirror: &Path) -> &Environment {
        &self.given(Some(mirror)).environment
    }

    fn given(&self, mirror: Option<&Path>) -> &Given {
        mirror.and_then(|mirror| self.repos.get(mirror)).unwrap_or(&self.plain)
    }

    pub async fn run(&self, folder: &Folder, purpose: Purpose<'_>, script: &str) -> Result<(Exit, String)> {
        let output = Output::default();
        let mut limits = self.settings.clone();
        if let Purpose::Trial { time_limit: Some(limit), .. } = purpose {
            limits.timeout = limits.timeout.min(limit);
        }
        let exit = process::run(self.command(folder, purpose, script)?, &limits, &output).await?;
        Ok((exit, folder.text(&output.take())))
    }

    pub fn command(&self, folder: &Folder, purpose: Purpose<'_>, script: &str) -> Result<Launch> {
        let mut view = self.view(folder, purpose);
        let starter = self.give(folder, purpose, script, &mut view);
        let starter = starter.iter().flat_map(|starter| [starter.as_str(), "bash"]);
        let words: Vec<_> =
            ["bash", "-c"].into_iter().chain(starter).chain([script]).map(str::to_owned).collect();
        match &self.engine {
            Engine::Bubblewrap(bubblewrap) => Ok(bubblewrap.launch(view, &words)),
            Engine::Landlock => landlock::launch(&self.dir, folder, view, &words),
        }
    }

    fn view(&self, folder: &Folder, purpose: Purpose<'_>) -> View {
        // `/tmp` comes first, because a toolchain may lie under it.
        let mut view = View::default();
        view.lend(folder.path.join("tmp"), "/tmp");
        view.extend(&self.fixed);
        // Shared memory is on disk too; in a tmpfs it would escape the memory limit.
        for (part, target) in [("repo", CHECKOUT), ("home", HOME), ("tmp", "/dev/shm")] {
            view.lend(folder.path.join(part), target);
        }
        view.show(folder.path.join("logs"), LOGS);
        if let Some(mirror) = &folder.mirror {
            view.show(mirror.join("objects"), "/tomte/objects");
            view.show(mirror.join("shallow"), "/tomte/shallow");
        }
        if let Purpose::Setup = purpose {
            open_network(&mut view);
        } else {
            view.show(self.dir.join("etc/hosts"), "/etc/hosts");
            view.set(OFFLINE);
        }
        if let Purpose::Trial { results, .. } = purpose {
            view.show(&self.shims, SHIMS);
            view.lend(results, crate::trial::RESULTS);
            view.extend(&self.borrowed);
        }
        view
    }

    /// Adds the repository's settings, and returns the script that starts its services, if any are due.
    fn give(&self, folder: &Folder, purpose: Purpose<'_>, script: &str, view: &mut View) -> Option<String> {
        let Given { environment, services, proxy } = self.given(folder.mirror.as_deref());
        match purpose {
            Purpose::Own => None,
            Purpose::Setup => {
                view.set(environment.env.iter().chain(&environment.setup_vars));
                for (name, secret) in &environment.setup_env {
                    view.env.retain(|(plain, _)| plain != name.as_str());
                    view.private_env.push((name.into(), secret.expose().into()));
                }
                environment.shown_files().for_each(|(file, target)| view.show(file, target));
                None
            }
            Purpose::Work | Purpose::Trial { .. } => {
                proxy.iter().for_each(|(socket, _)| lead_to_proxy(view, socket));
                view.set(services.env.iter().cloned());
                view.set(&environment.env);
                services.template.iter().for_each(|template| view.show(template, TEMPLATE));
                services.around(script, matches!(purpose, Purpose::Trial { .. }))
            }
        }
    }
}

fn lead_to_proxy(view: &mut View, socket: &Path) {
    view.proxy = Some(socket.to_owned());
    let address = format!("http://127.0.0.1:{PROXY_PORT}");
    view.set(["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"].map(|name| (name, &address)));
    view.set(["NO_PROXY", "no_proxy"].map(|name| (name, "localhost,127.0.0.1,::1")));
    view.set([("NODE_USE_ENV_PROXY", "1")]);
    show_certificates(view);
}
