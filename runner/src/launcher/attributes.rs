//! Modes and times, which Landlock would let a command change on any file of Tomte's user.

use std::io::Result;
use std::path::PathBuf;

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW};
use rustix::fs::{AtFlags, CWD, Mode, Timespec, Timestamps, UTIME_NOW};
use rustix::io::Errno;

use super::caller::{Answer, Caller};
use super::filter::SYS_FCHMODAT2;

pub fn set_mode(caller: &Caller) -> Result<Answer> {
    let (from, path, mode, flags) = match libc::c_long::from(caller.call.data.nr) {
        libc::SYS_fchmod => (caller.number(0), PathBuf::new(), caller.number(1), 0),
        libc::SYS_fchmodat => (caller.number(0), caller.path(1)?, caller.number(2), 0),
        SYS_FCHMODAT2 => (caller.number(0), caller.path(1)?, caller.number(2), caller.number(3)),
        _ => (AT_FDCWD, caller.path(0)?, caller.number(1), 0),
    };
    let file = caller.own_file(from, &path, flags & AT_SYMLINK_NOFOLLOW == 0)?;
    // Never set-user-id: the user is Tomte's.
    rustix::fs::chmod(file.path(), Mode::from_raw_mode(mode as u32 & 0o1777))?;
    Ok(Answer::Value(0))
}

pub fn set_times(caller: &Caller) -> Result<Answer> {
    let path = if caller.is_null(1) { PathBuf::new() } else { caller.path(1)? };
    let file = caller.own_file(caller.number(0), &path, caller.number(3) & AT_SYMLINK_NOFOLLOW == 0)?;
    let [last_access, last_modification] = if caller.is_null(2) {
        [Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }; 2]
    } else {
        let bytes = caller.bytes(2, 32)?;
        let numbers = <[[u8; 8]; 4]>::try_from(bytes.as_chunks().0).map_err(|_| Errno::FAULT)?;
        let numbers = numbers.map(i64::from_ne_bytes);
        [0, 2].map(|at| Timespec { tv_sec: numbers[at], tv_nsec: numbers[at + 1] as _ })
    };
    rustix::fs::utimensat(
        CWD,
        file.path(),
        &Timestamps { last_access, last_modification },
        AtFlags::empty(),
    )?;
    Ok(Answer::Value(0))
}
