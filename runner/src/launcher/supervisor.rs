//! Starts a command under Landlock and seccomp, answers for it, and leaves none of its processes behind.

use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use cap_std::fs::Dir;
use rustix::io::Errno;
use rustix::process::{self as kernel, Pid, Signal, WaitOptions};

use super::caller::{Answer, Caller};
use super::segments::Segments;
use super::sockets::Sockets;
use super::{Plan, attributes, filter, rules, sys};
use crate::process::children;

/// Holds the command back until its input closes. With `-p`, no variable makes bash run anything sooner.
const GATE: [&str; 4] = ["-p", "-c", r#"read -r; exec "$@" < /dev/null"#, "bash"];

pub fn run() -> Result<ExitStatus> {
    let plan: Arc<Plan> =
        Arc::new(serde_json::from_str(&std::io::stdin().lines().next().context("no plan")??)?);
    crate::mentions::update(&plan.folder).context("cannot move the setup's result")?;
    make_links(&plan)?;
    kernel::setsid()?;
    // Whatever turns itself into a daemon becomes a child of this process.
    kernel::set_child_subreaper(Some(kernel::getpid()))?;
    sys::drop_capabilities()?;
    rules::confine_supervisor(&plan)?;
    let (sockets, segments) = (Sockets::new(plan.proxy.as_deref())?, Arc::new(Segments::default()));
    let (mut first, calls) = start(&plan)?;
    let shared = segments.clone();
    std::thread::spawn(move || answer(&calls, &plan, sockets, &shared));
    std::thread::spawn(|| {
        std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).ok();
        kill_descendants();
    });
    drop(first.stdin.take());
    let status = wait_for(Pid::from_child(&first));
    end_all();
    segments.remove_all();
    status
}

fn make_links(plan: &Plan) -> Result<()> {
    let root = Dir::open_ambient_dir(&plan.folder, cap_std::ambient_authority())?;
    for (place, to) in plan.links.iter().filter(|(place, _)| root.symlink_metadata(place).is_err()) {
        place.parent().map(|parent| root.create_dir_all(parent)).transpose()?;
        root.symlink_contents(to, place)?;
    }
    Ok(())
}

/// Both restrictions bind only the thread that asks for them, and its children. That thread has ended
/// before the command begins, so the command can reach nothing of this process.
fn start(plan: &Plan) -> Result<(Child, OwnedFd)> {
    let confined = || {
        rules::confine_command(plan)?;
        let calls = sys::install_filter(&filter::program(plan.network, rules::covers_unix_sockets())?)
            .context("seccomp refuses a filter that reports to a supervisor")?;
        let mut command = Command::new("bash");
        command.args(GATE).args(&plan.words).envs(plan.env.iter().cloned());
        command.current_dir(plan.folder.join("repo")).stdin(Stdio::piped()).process_group(0);
        Ok((command.spawn().context("cannot start bash")?, calls))
    };
    std::thread::scope(|scope| scope.spawn(confined).join()).map_err(|_| anyhow!("cannot confine"))?
}

fn answer(calls: &OwnedFd, plan: &Plan, mut sockets: Sockets, segments: &Segments) {
    while let Some(call) = sys::next_call(calls) {
        let caller = Caller { call, calls, plan };
        let answer = match libc::c_long::from(call.data.nr) {
            libc::SYS_bind => sockets.bind(&caller),
            libc::SYS_connect => sockets.connect(&caller),
            libc::SYS_shmget => segments.get(&caller),
            libc::SYS_shmat | libc::SYS_shmctl => segments.allow(&caller),
            libc::SYS_utimensat => attributes::set_times(&caller),
            _ => attributes::set_mode(&caller),
        };
        sys::reply(calls, call.id, answer.unwrap_or_else(Answer::from));
    }
}

fn wait_for(first: Pid) -> Result<ExitStatus> {
    loop {
        match kernel::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == first => return Ok(ExitStatus::from_raw(status.as_raw())),
            Ok(_) | Err(Errno::INTR) => {}
            Err(why) => return Err(why.into()),
        }
    }
}

fn end_all() {
    loop {
        match kernel::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => {
                kill_descendants();
                std::thread::sleep(Duration::from_millis(1));
            }
            Err(_) => return,
        }
    }
}

/// An id that was reused meanwhile is safe: Landlock lets no signal of this process out of the sandbox.
fn kill_descendants() {
    let mut unvisited = children(std::process::id());
    while let Some(id) = unvisited.pop() {
        unvisited.extend(children(id));
        let Some(pid) = Pid::from_raw(id as i32) else { continue };
        // A group dies at once, however fast it forks.
        if let Some(group) = kernel::getpgid(Some(pid)).ok().filter(|group| *group != kernel::getpid()) {
            kernel::kill_process_group(group, Signal::KILL).ok();
        }
        kernel::kill_process(pid, Signal::KILL).ok();
    }
}
