//! The few system calls that have no safe wrapper among Tomte's libraries.
#![allow(unsafe_code, reason = "each is one call, with arguments of the types that the kernel documents")]

use std::io::{Error, Result};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use libc::{c_int, c_long, seccomp_notif};

use super::caller::Answer;

/// With no new privileges, which Landlock sets, not even root regains them.
pub fn drop_capabilities() -> Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, none) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: both arrays have the size that this version names.
    check(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), none.as_ptr()) }).map(drop)
}

/// Returns where the calls for the supervisor arrive.
pub fn install_filter(code: &[libc::sock_filter]) -> Result<OwnedFd> {
    let program = libc::sock_fprog { len: code.len() as u16, filter: code.as_ptr().cast_mut() };
    // Once taken up, a call is not interrupted by a signal, and so never done twice.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel only reads the program, and returns a descriptor that nothing else owns.
    unsafe {
        let calls = check(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program))?;
        Ok(OwnedFd::from_raw_fd(calls as c_int))
    }
}

/// `None` once no process is left to call.
pub fn next_call(calls: &OwnedFd) -> Option<seccomp_notif> {
    loop {
        let mut ready = libc::pollfd { fd: calls.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: it is one `pollfd`; and `seccomp_notif`, which the request fills, is all integers.
        unsafe {
            if libc::poll(&mut ready, 1, -1) > 0 && ready.revents & libc::POLLHUP != 0 {
                return None;
            }
            let mut call: seccomp_notif = std::mem::zeroed();
            if libc::ioctl(calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) == 0 {
                return Some(call);
            }
        }
    }
}

pub fn is_waiting(calls: &OwnedFd, id: u64) -> Result<()> {
    // SAFETY: the request reads one `u64`.
    check(unsafe { libc::ioctl(calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &id) }).map(drop)
}

/// It fails only if the caller has died.
pub fn reply(calls: &OwnedFd, id: u64, answer: Answer) {
    let (val, error, flags) = match answer {
        Answer::Value(value) => (value.into(), 0, 0),
        Answer::Error(errno) => (0, -errno, 0),
        Answer::GoOn => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
    };
    let mut reply = libc::seccomp_notif_resp { id, val, error, flags };
    // SAFETY: the request reads this structure.
    unsafe { libc::ioctl(calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut reply) };
}

/// Puts `ours` in place of the caller's descriptor `theirs`.
pub fn replace(calls: &OwnedFd, id: u64, ours: impl AsFd, theirs: c_int, flags: u32) -> Result<()> {
    let request = libc::seccomp_notif_addfd {
        id,
        flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
        srcfd: ours.as_fd().as_raw_fd() as u32,
        newfd: theirs as u32,
        newfd_flags: flags,
    };
    // SAFETY: the request reads this structure.
    check(unsafe { libc::ioctl(calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request) }).map(drop)
}

pub fn new_segment(size: usize) -> Result<c_int> {
    // SAFETY: it takes only numbers.
    check(unsafe { libc::shmget(libc::IPC_PRIVATE, size, 0o600) }).map(|id| id as c_int)
}

pub fn remove_segment(id: c_int) {
    // SAFETY: this command uses no buffer.
    unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
}

fn check(result: impl Into<c_long>) -> Result<c_long> {
    Some(result.into()).filter(|result| *result >= 0).ok_or_else(Error::last_os_error)
}
