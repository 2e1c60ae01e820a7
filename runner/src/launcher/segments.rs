//! System V shared memory, which PostgreSQL needs. A command has keys of its own, and no other's segments.

use std::io::Result;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::io::Errno;

use super::caller::{Answer, Caller};
use super::sys;

/// The whole machine has a few thousand.
const MOST: usize = 64;

/// Each one's key and id.
#[derive(Default)]
pub struct Segments(Mutex<Vec<(i32, i32)>>);

impl Segments {
    pub fn get(&self, caller: &Caller) -> Result<Answer> {
        let (key, flags, mut all) = (caller.number(0), caller.number(2), self.all());
        let private = key == libc::IPC_PRIVATE;
        match all.iter().find(|(known, _)| !private && *known == key) {
            Some(_) if flags & libc::IPC_EXCL != 0 => Err(Errno::EXIST.into()),
            Some((_, id)) => Ok(Answer::Value(*id)),
            None if !private && flags & libc::IPC_CREAT == 0 => Err(Errno::NOENT.into()),
            None if all.len() >= MOST => Err(Errno::NOSPC.into()),
            None => {
                let id = sys::new_segment(caller.call.data.args[1] as usize)?;
                all.push((key, id));
                Ok(Answer::Value(id))
            }
        }
    }

    pub fn allow(&self, caller: &Caller) -> Result<Answer> {
        let mut all = self.all();
        let at = all.iter().position(|(_, id)| *id == caller.number(0)).ok_or(Errno::INVAL)?;
        match (libc::c_long::from(caller.call.data.nr), caller.number(1)) {
            (libc::SYS_shmat, _) | (_, libc::IPC_STAT) => Ok(Answer::GoOn),
            (_, libc::IPC_RMID) => {
                sys::remove_segment(all.swap_remove(at).1);
                Ok(Answer::Value(0))
            }
            _ => Err(Errno::PERM.into()),
        }
    }

    pub fn remove_all(&self) {
        self.all().drain(..).for_each(|(_, id)| sys::remove_segment(id));
    }

    fn all(&self) -> MutexGuard<'_, Vec<(i32, i32)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
