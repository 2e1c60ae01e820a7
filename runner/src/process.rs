//! Runs a command within limits. Cgroups may be absent, so its process tree is watched instead.

use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use protocol::workspace::Exit;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};

use crate::Settings;

const WATCH_EVERY: Duration = Duration::from_millis(50);

pub struct Launch {
    pub command: Command,
    /// For a supervisor, which reads it from its input.
    pub plan: Option<String>,
}

/// What a command has printed and nobody has taken yet.
#[derive(Clone, Default)]
pub struct Output(Arc<Mutex<Vec<u8>>>);

impl Output {
    pub fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.bytes())
    }

    pub fn tail(&self, most: usize) -> String {
        let bytes = self.bytes();
        String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(most)..]).into_owned()
    }

    fn bytes(&self) -> MutexGuard<'_, Vec<u8>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads to the end, or to just past `most` bytes; says whether it all fitted.
    pub async fn fill(&self, pipe: &mut Receiver, most: usize) -> bool {
        let (mut buffer, mut total) = (vec![0; 16 << 10], 0);
        while total <= most {
            let Ok(read @ 1..) = pipe.read(&mut buffer).await else { return true };
            self.bytes().extend_from_slice(&buffer[..read]);
            total += read;
        }
        false
    }
}

/// Dropping the future ends the command and all its children.
pub async fn run(Launch { mut command, plan }: Launch, limits: &Settings, output: &Output) -> Result<Exit> {
    let (reader, writer) = std::io::pipe()?;
    command.stdout(writer.try_clone()?).stderr(writer);
    match plan {
        Some(_) => command.stdin(Stdio::piped()),
        None => command.stdin(Stdio::null()).process_group(0).kill_on_drop(true),
    };
    let mut tree = Tree(command.spawn().context("cannot start the sandbox")?);
    drop(command);
    // Held to the end, since waiting would close it. If writing fails, the output says why.
    let mut lifeline = tree.0.stdin.take();
    if let Some((input, plan)) = lifeline.as_mut().zip(plan) {
        input.write_all((plan + "\n").as_bytes()).await.ok();
    }
    let mut pipe = Receiver::from_owned_fd(reader.into())?;
    let root = tree.0.id().context("the sandbox is gone")?;
    let finished = async {
        if !output.fill(&mut pipe, limits.output_mib.saturating_mul(1 << 20)).await {
            return Ok(Exit::OutputLimit);
        }
        Ok(tree.0.wait().await?.code().map_or(Exit::Killed, Exit::Code))
    };
    tokio::select! {
        exit = finished => exit,
        exit = watch(root, limits) => Ok(exit),
        () = tokio::time::sleep(limits.timeout) => Ok(Exit::TimeLimit),
    }
}

async fn watch(root: u32, limits: &Settings) -> Exit {
    loop {
        tokio::time::sleep(WATCH_EVERY).await;
        let (mut unvisited, mut count, mut pages) = (vec![root], 0, 0);
        while let Some(pid) = unvisited.pop() {
            unvisited.extend(children(pid));
            count += 1;
            pages += resident_pages(pid).unwrap_or(0);
            if count + unvisited.len() > limits.processes {
                return Exit::ProcessLimit;
            }
        }
        if (pages * rustix::param::page_size() as u64) >> 20 > limits.memory_mib {
            return Exit::MemoryLimit;
        }
    }
}

pub fn can_watch() -> bool {
    std::path::Path::new("/proc/thread-self/children").exists()
}

pub fn children(pid: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: Vec<String> =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.iter().flat_map(|list| list.split_whitespace()).filter_map(|child| child.parse().ok()).collect()
}

fn resident_pages(pid: u32) -> Option<u64> {
    std::fs::read_to_string(format!("/proc/{pid}/statm")).ok()?.split(' ').nth(1)?.parse().ok()
}

/// Bubblewrap's only child is the first process of its namespace; the kernel ends the rest with it. A
/// supervisor ends the rest itself, once that child is gone or its own input closes.
struct Tree(Child);

impl Drop for Tree {
    fn drop(&mut self) {
        for first in self.0.id().into_iter().flat_map(children).filter_map(|pid| Pid::from_raw(pid as i32)) {
            kill_process(first, Signal::KILL).ok();
        }
    }
}
