//! A thread of the command that waits in a system call. Its other threads may change its memory and its
//! descriptors at any moment, so the supervisor checks a copy, and acts on that copy itself.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Error, Result};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::{Plan, sys};
use crate::folder::Handle;

pub struct Caller<'a> {
    pub call: libc::seccomp_notif,
    pub calls: &'a OwnedFd,
    pub plan: &'a Plan,
}

pub enum Answer {
    Value(i32),
    Error(i32),
    /// The kernel makes the call. Only for one that is harmless whatever has changed meanwhile.
    GoOn,
}

impl From<Error> for Answer {
    fn from(error: Error) -> Self {
        Self::Error(error.raw_os_error().unwrap_or(libc::EINVAL))
    }
}

impl Caller<'_> {
    pub fn number(&self, argument: usize) -> i32 {
        self.call.data.args[argument] as i32
    }

    pub fn is_null(&self, argument: usize) -> bool {
        self.call.data.args[argument] == 0
    }

    /// Up to `most` bytes from where an argument points.
    pub fn bytes(&self, argument: usize, most: usize) -> Result<Vec<u8>> {
        let (memory, mut bytes) = (File::open(self.own("mem"))?, vec![0; most]);
        sys::is_waiting(self.calls, self.call.id)?;
        let read = memory.read_at(&mut bytes, self.call.data.args[argument]).map_err(|_| Errno::FAULT)?;
        bytes.truncate(read);
        Ok(bytes)
    }

    pub fn path(&self, argument: usize) -> Result<PathBuf> {
        Ok(up_to_nul(&self.bytes(argument, libc::PATH_MAX as usize)?).to_owned())
    }

    /// What the caller means by `path` from its descriptor `from`, if that lies in one of its own folders.
    pub fn own_file(&self, from: i32, path: &Path, follow: bool) -> Result<Handle> {
        let start = self.own(if from == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{from}") });
        let file = match path.strip_prefix("/proc/self") {
            _ if path.as_os_str().is_empty() => Handle::open(&start),
            Ok(rest) => Handle::open(&self.own(rest)),
            Err(_) if follow => Handle::open(&start.join(path)),
            Err(_) => Handle::with(&start.join(path), OFlags::NOFOLLOW),
        }?;
        let real = file.path().read_link()?;
        let is_own = real.starts_with(&self.plan.folder)
            && self.plan.writable.iter().any(|writable| real.starts_with(writable));
        if is_own { Ok(file) } else { Err(Errno::ACCESS.into()) }
    }

    /// Puts a socket in place of the first argument, with the flags that that had.
    pub fn give(&self, socket: impl AsFd) -> Result<Answer> {
        let about = std::fs::read_to_string(self.own(format!("fdinfo/{}", self.number(0))));
        let about = about.map_err(|_| Errno::BADF)?;
        let flags =
            about.lines().find_map(|line| u32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
        let flags = OFlags::from_bits_retain(flags.unwrap_or(0));
        rustix::fs::fcntl_setfl(&socket, flags & OFlags::NONBLOCK)?;
        sys::replace(self.calls, self.call.id, socket, self.number(0), (flags & OFlags::CLOEXEC).bits())?;
        Ok(Answer::Value(0))
    }

    pub fn own(&self, part: impl AsRef<Path>) -> PathBuf {
        Path::new("/proc").join(self.call.pid.to_string()).join(part)
    }
}

pub fn up_to_nul(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes.split(|byte| *byte == 0).next().unwrap_or_default()))
}
