//! A small disk that a test can fill: a tmpfs in namespaces of its own, which any user may make.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Process, command};

pub struct Disk {
    /// Keeps the namespaces, and so the files, until its input is closed.
    holder: Process,
    dir: TempDir,
}

impl Disk {
    pub fn new(mebibytes: usize) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mount =
            format!(r#"mount -t tmpfs -o size={mebibytes}m,mode=700 tmpfs "$0" && echo mounted && exec cat"#);
        let mut unshare = command("unshare");
        // PostgreSQL refuses to be root, and wants a user who has a name.
        unshare.args([
            "--user",
            "--map-user=1",
            "--map-group=1",
            "--keep-caps",
            "--mount",
            "sh",
            "-c",
            &mount,
        ]);
        let mut holder =
            Process(unshare.arg(dir.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let mut said = String::new();
        BufReader::new(holder.0.stdout.take().unwrap()).read_line(&mut said).unwrap();
        assert_eq!(said, "mounted\n", "cannot mount a tmpfs; this test needs user namespaces");
        Self { holder, dir }
    }

    /// As the commands of [`Self::enter`] see it.
    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// The same command, run where the disk is mounted. It gets `signal` when this thread ends.
    pub fn enter(&self, plain: &Command, signal: &str) -> Command {
        let mut inside = command("nsenter");
        inside.args([
            "--user",
            "--mount",
            "--preserve-credentials",
            "--target",
            &self.holder.0.id().to_string(),
        ]);
        inside.args(["env", "--chdir"]).arg(plain.get_current_dir().unwrap_or(self.path()));
        inside.args(["setpriv", "--pdeathsig", signal]).arg(plain.get_program()).args(plain.get_args());
        inside.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        inside
    }

    /// Takes all the room that there is now.
    pub fn fill(&self) {
        let mut ballast = File::options().create(true).append(true).open(self.ballast()).unwrap();
        let zeros = vec![0; 1 << 20];
        let full = std::iter::repeat_with(|| ballast.write_all(&zeros)).find_map(Result::err).unwrap();
        assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
    }

    pub fn free(&self) {
        // It may be gone, since faults overlap.
        std::fs::remove_file(self.ballast()).ok();
    }

    fn ballast(&self) -> PathBuf {
        format!("/proc/{}/root{}/ballast", self.holder.0.id(), self.path().display()).into()
    }
}
