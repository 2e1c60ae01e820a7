//! Servers that start empty for each command, on its sandbox's own loopback.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use protocol::digest;
use protocol::workspace::Exit;
use serde::Deserialize;

use crate::launcher::PROXY_PORT;
use crate::sandbox::Purpose;
use crate::{Environment, Runner};

/// Where a sandbox sees the empty database that it copies.
pub const TEMPLATE: &str = "/tomte/postgres";
const REDIS_PORT: u16 = 6379;

#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected \"postgres\", \"redis\" or { name, command, port }"
)]
pub enum Service {
    Known(String),
    Own { name: String, command: String, port: u16 },
}

/// A repository's services, ready to be started.
#[derive(Default)]
pub struct Services {
    /// A line of shell for each port.
    starts: BTreeMap<u16, String>,
    pub env: Vec<(&'static str, String)>,
    pub template: Option<PathBuf>,
}

impl Services {
    /// A script that starts them and runs `$1`. If one fails, a trial must not go on as though it had run.
    pub fn around(&self, script: &str, needed: bool) -> Option<String> {
        let starts: String = self.starts.values().map(String::as_str).collect();
        let or_else = if needed { " || exit 125" } else { "" };
        (!starts.is_empty() && (needed || !only_looks(script)))
            .then(|| format!("{}{starts}all_ready{or_else}\nbash -c \"$1\"", include_str!("services.sh")))
    }

    fn add(&mut self, name: &str, port: u16, command: &str) -> Result<()> {
        ensure!(port >= 1024, "the port of the service {name} must be 1024 or more");
        let start = format!("start {} {port} {}\n", quote(name), quote(command));
        ensure!(self.starts.insert(port, start).is_none(), "two services have the port {port}");
        Ok(())
    }
}

impl Runner {
    pub(crate) async fn services(&self, environment: &Environment) -> Result<Services> {
        let mut services = Services::default();
        for service in &environment.services {
            match service {
                Service::Own { name, command, port } => services.add(name, *port, command)?,
                Service::Known(name) => match name.as_str() {
                    "postgres" | "postgresql" => self.add_postgres(&mut services, environment).await?,
                    "redis" => add_redis(&mut services, &self.sandbox.path)?,
                    _ => bail!(
                        "the service {name:?} is not \"postgres\", \"redis\" or {{ name, command, port }}"
                    ),
                },
            }
        }
        ensure!(
            environment.hosts.is_empty() || !services.starts.contains_key(&PROXY_PORT),
            "with `hosts`, the port {PROXY_PORT} is the proxy's, and no service may have it"
        );
        Ok(services)
    }

    async fn add_postgres(&self, services: &mut Services, environment: &Environment) -> Result<()> {
        let setting = |name, usual| environment.env.get(name).map_or(usual, String::as_str);
        let (user, database) = (setting("PGUSER", "postgres"), setting("PGDATABASE", "test"));
        let port: u16 = setting("PGPORT", "5432").parse().context("PGPORT is not a port")?;
        ensure!(
            !(self.sandbox.has_real_paths() && rustix::process::geteuid().is_root()),
            "PostgreSQL does not run as root, and under Landlock commands have Tomte's user; run Tomte as another"
        );
        let server =
            find("postgres", "postgresql", self.sandbox.path.iter().cloned().chain(debians_postgres()))?;
        services.template = Some(self.template(&server, user, database).await?);
        services.env.extend([
            ("DATABASE_URL", format!("postgresql://{user}@127.0.0.1:{port}/{database}")),
            ("PGHOST", "127.0.0.1".to_owned()),
            ("PGPORT", port.to_string()),
            ("PGUSER", user.to_owned()),
            ("PGDATABASE", database.to_owned()),
        ]);
        let command = format!(
            "cp -a {TEMPLATE} $SERVICE_DATA && exec {} -D $SERVICE_DATA/postgres -p {port} -k '' -F \
             -c full_page_writes=off -c shared_buffers=32MB -c dynamic_shared_memory_type=mmap",
            quote(&server.to_string_lossy())
        );
        services.add("postgres", port, &command)
    }

    /// `initdb` takes seconds, so it runs once for each server, user and database.
    async fn template(&self, server: &Path, user: &str, database: &str) -> Result<PathBuf> {
        let key = digest(format!("{:?}", (server, server.metadata()?.modified()?, user, database)));
        let path = self.dir.join("services").join(key);
        if !path.exists() {
            let create = format!("CREATE DATABASE \"{}\"", database.replace('"', "\"\""));
            let script = format!(
                "set -e; PATH={}:$PATH; initdb -D ~/postgres -U {} -A trust -E UTF8 --no-sync --wal-segsize=1
                 postgres --single -F -D ~/postgres postgres <<< {}",
                quote(&server.with_file_name("").to_string_lossy()),
                quote(user),
                quote(&create)
            );
            let scratch = self.scratch()?;
            let (exit, output) = self.sandbox.run(&scratch.folder(None)?, Purpose::Own, &script).await?;
            ensure!(exit == Exit::Code(0), "the service postgres cannot make its database: {output}");
            scratch.move_to(&path)?;
        }
        Ok(path.join("home/postgres"))
    }
}

fn add_redis(services: &mut Services, path: &[PathBuf]) -> Result<()> {
    let server = quote(
        &find("redis-server", "redis-server", path.iter().cloned())?.with_file_name("").to_string_lossy(),
    );
    services.env.push(("REDIS_URL", format!("redis://127.0.0.1:{REDIS_PORT}")));
    // By this name, since one program is both the server and its checking tools.
    let command = format!("exec {server}redis-server --port {REDIS_PORT} --save '' --dir $SERVICE_DATA");
    services.add("redis", REDIS_PORT, &command)
}

fn find(program: &str, package: &str, folders: impl Iterator<Item = PathBuf>) -> Result<PathBuf> {
    let found =
        folders.map(|folder| folder.join(program)).find(|path| path.is_file()).with_context(|| {
            format!("{program} is not installed; on Debian or Ubuntu: sudo apt-get install {package}")
        })?;
    Ok(found.canonicalize()?)
}

/// Newest first. Debian keeps them off `PATH`.
fn debians_postgres() -> impl Iterator<Item = PathBuf> {
    let root = Path::new("/usr/lib/postgresql");
    let entries = root.read_dir().into_iter().flatten().flatten();
    let versions: BTreeSet<u32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    versions.into_iter().rev().map(|version| root.join(format!("{version}/bin")))
}

/// Whether a command surely does no more than look at files, as most of a model's do.
fn only_looks(script: &str) -> bool {
    const LOOKS: [&str; 15] = [
        "cat",
        "cd",
        "find",
        "grep",
        "head",
        "ls",
        "rg",
        "sed -n",
        "sort",
        "tail",
        "wc",
        "git diff",
        "git log",
        "git show",
        "git status",
    ];
    let looks =
        |part: &str| LOOKS.iter().any(|start| format!("{} ", part.trim()).starts_with(&format!("{start} ")));
    !["$(", "<(", ">(", "`", "-exec", "/dev/tcp"].iter().any(|runs_more| script.contains(runs_more))
        && script.split(['|', '&', ';', '\n']).filter(|part| !part.trim().is_empty()).all(looks)
}

fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commands_that_surely_need_no_service_go_without() {
        for script in ["ls", "cd src && grep -rn mean . | head -5", "git log -3; cat a.py\n"] {
            assert!(only_looks(script), "{script}");
        }
        for script in ["psql", "lsof", "cat a.sql | psql", "cat $(./which)", "find . -exec ./t {} +"] {
            assert!(!only_looks(script), "{script}");
        }
    }

    #[test]
    fn a_missing_server_names_its_package() {
        let error = add_redis(&mut Services::default(), &[]).unwrap_err().to_string();
        assert_eq!(
            error,
            "redis-server is not installed; on Debian or Ubuntu: sudo apt-get install redis-server"
        );
    }
}
