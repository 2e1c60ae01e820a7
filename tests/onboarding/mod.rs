//! The first fifteen minutes: `demo`, `init`, `doctor`, and the manners of the command line.

mod doctor;
mod files;
mod init;
mod manners;

use std::process::Stdio;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::support::model::{Model, Role, call, text};
use crate::support::tomte::Tomte;
use crate::support::{command, stdout};

/// A command that is read while it runs.
struct Running {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    /// Reads on to the first line that has `words`.
    async fn line_with(&mut self, words: &str) -> String {
        loop {
            let line =
                self.lines.next_line().await.unwrap().unwrap_or_else(|| panic!("no line has {words:?}"));
            if line.contains(words) {
                return line;
            }
        }
    }

    async fn link(&mut self) -> reqwest::Url {
        self.line_with("http://").await.rsplit(' ').next().unwrap().parse().unwrap()
    }

    /// The rest of what it prints, once it has succeeded.
    async fn end(mut self) -> String {
        let mut rest = String::new();
        while let Some(line) = self.lines.next_line().await.unwrap() {
            rest += &(line + "\n");
        }
        assert!(self.child.wait().await.unwrap().success(), "{rest}");
        rest
    }
}

impl Tomte {
    fn running(&self, args: &[&str]) -> Running {
        let mut command = Command::from(self.command());
        let mut child = command.args(args).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        Running { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// All that shows on a terminal, at which someone types `typed`.
    async fn on_terminal(&self, args: &str, typed: &str) -> String {
        let mut script = Command::from(command("script"));
        script.args(["-qec", &format!("\"$TOMTE\" {args}"), "/dev/null"]).current_dir(&self.dir);
        script.envs(self.env.iter().cloned()).env("TOMTE", self.command().get_program());
        let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut keyboard = child.stdin.take().unwrap();
        keyboard.write_all(typed.as_bytes()).await.unwrap();
        stdout(child.wait_with_output().await.unwrap())
    }

    pub async fn refusal_of(&self, args: &[&str]) -> String {
        let output = Command::from(self.command()).args(args).output().await.unwrap();
        assert_eq!(output.status.code(), Some(1), "{args:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    fn file(&self, name: &str) -> String {
        std::fs::read_to_string(self.dir.join(name)).unwrap()
    }
}

fn will_pass_doctor(model: &Model) {
    model.then(Role::Probe, [text(json!({"word": "yes"})), call("say", json!({"word": "yes"}))]);
}
