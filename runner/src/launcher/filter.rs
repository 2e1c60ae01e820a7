//! Seccomp's part: the system calls that Landlock does not cover are refused, or go to the supervisor.

use anyhow::{Result, bail};
use libc::*;

type Code = Vec<sock_filter>;

pub const SYS_FCHMODAT2: c_long = 452;
/// From `setxattrat` on, nothing is known to be harmless. This also shuts out the x32 calls.
const FIRST_UNKNOWN: u32 = 463;
const FICLONE: u32 = 0x4004_9409;
const ALL: u32 = u32::MAX;

/// What reaches other processes, or the kernel's own state, past any path.
const ABSENT: [c_long; 23] = [
    SYS_io_uring_setup,
    SYS_bpf,
    SYS_perf_event_open,
    SYS_userfaultfd,
    SYS_fanotify_init,
    SYS_syslog,
    SYS_add_key,
    SYS_request_key,
    SYS_keyctl,
    SYS_msgget,
    SYS_msgsnd,
    SYS_msgrcv,
    SYS_msgctl,
    SYS_semget,
    SYS_semop,
    SYS_semtimedop,
    SYS_semctl,
    SYS_mq_open,
    SYS_mq_unlink,
    SYS_setns,
    SYS_ioprio_set,
    SYS_open_by_handle_at,
    // Its flags are in memory, where no filter sees them. Callers fall back to `clone`.
    SYS_clone3,
];
const ATTRIBUTES: [c_long; 6] =
    [SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr];
const SUPERVISED: [c_long; 7] =
    [SYS_fchmod, SYS_fchmodat, SYS_FCHMODAT2, SYS_utimensat, SYS_shmget, SYS_shmat, SYS_shmctl];
/// Their first argument names a process, and 0 the caller.
const ONLY_ON_ITSELF: [c_long; 5] =
    [SYS_prlimit64, SYS_sched_setaffinity, SYS_sched_setscheduler, SYS_sched_setparam, SYS_sched_setattr];

pub fn program(network: bool, landlock_covers_unix_sockets: bool) -> Result<Code> {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => 0xC000_003E,
        "aarch64" => 0xC000_00B7,
        other => bail!("there is no seccomp filter for {other}"),
    };
    let mut code = vec![load(4), jump(BPF_JEQ, architecture, 1, 0)];
    code.extend(end(SECCOMP_RET_KILL_PROCESS));
    code.extend([load(0), jump(BPF_JGE, FIRST_UNKNOWN, 0, 1)]);
    code.extend(fail(ENOSYS));
    let sockets = if network { shared_network(landlock_covers_unix_sockets) } else { own_network() };
    for (call, verdict) in [always(), sockets, old_calls()].concat() {
        code.push(jump(BPF_JEQ, call as u32, 0, verdict.len()));
        code.extend(verdict);
    }
    code.extend(allow());
    Ok(code)
}

fn always() -> Vec<(c_long, Code)> {
    let on_itself = |argument| when(argument, ALL, &[0], allow(), fail(EPERM));
    // Terminals and sockets. A file system's requests change files that are open only for reading.
    let by_kind = when(1, 0xFF00, &[0x5400, 0x8900], allow(), fail(ENOTTY));
    // A datagram can be sent to any socket's path, even from a pair.
    let pairs = when(1, 0xF, &[SOCK_STREAM, SOCK_SEQPACKET], allow(), fail(EACCES));
    [
        each(&ABSENT, fail(ENOSYS)),
        each(&ATTRIBUTES, fail(EOPNOTSUPP)),
        each(&SUPERVISED, ask()),
        each(&ONLY_ON_ITSELF, on_itself(0)),
        each(&[SYS_fchown, SYS_fchownat], pretend()),
        each(&[SYS_clone, SYS_unshare], refuse_flag(0, CLONE_NEWUSER)),
        each(&[SYS_seccomp], refuse_flag(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int)),
        each(&[SYS_setpriority], when(0, ALL, &[PRIO_PROCESS as c_int], on_itself(1), fail(EPERM))),
        // It would hide the process from the supervisor, and under `hidepid` from the limits.
        each(&[SYS_prctl], when(0, ALL, &[PR_SET_DUMPABLE], pretend(), allow())),
        each(&[SYS_ioctl], when(1, ALL, &[FICLONE as c_int], allow(), by_kind)),
        each(&[SYS_socketpair], when(0, ALL, &[AF_UNIX], pairs, fail(EAFNOSUPPORT))),
    ]
    .concat()
}

/// The supervisor makes every socket that listens or is connected.
fn own_network() -> Vec<(c_long, Code)> {
    let internet = when(2, ALL, &[0, IPPROTO_TCP], streams(), fail(EACCES));
    [
        each(&[SYS_socket], by_family(internet, streams())),
        each(&[SYS_bind, SYS_connect], ask()),
        // On a socket that is not bound, it would open a port to the world.
        each(&[SYS_listen], pretend()),
        // With this flag, sending connects.
        each(&[SYS_sendto, SYS_sendmmsg], refuse_flag(3, MSG_FASTOPEN)),
        each(&[SYS_sendmsg], refuse_flag(2, MSG_FASTOPEN)),
    ]
    .concat()
}

fn shared_network(unix_sockets: bool) -> Vec<(c_long, Code)> {
    each(&[SYS_socket], by_family(allow(), if unix_sockets { streams() } else { fail(EACCES) }))
}

#[cfg(target_arch = "x86_64")]
fn old_calls() -> Vec<(c_long, Code)> {
    [
        each(&[SYS_chmod], ask()),
        each(&[SYS_chown, SYS_lchown], pretend()),
        each(&[SYS_utime, SYS_utimes, SYS_futimesat], fail(ENOSYS)),
    ]
    .concat()
}

#[cfg(not(target_arch = "x86_64"))]
fn old_calls() -> Vec<(c_long, Code)> {
    Vec::new()
}

/// Programs list the machine's addresses through netlink.
fn by_family(internet: Code, unix: Code) -> Code {
    let routes = when(2, ALL, &[NETLINK_ROUTE], allow(), fail(EPROTONOSUPPORT));
    let others = when(0, ALL, &[AF_NETLINK], routes, fail(EAFNOSUPPORT));
    when(0, ALL, &[AF_INET, AF_INET6], internet, when(0, ALL, &[AF_UNIX], unix, others))
}

fn streams() -> Code {
    when(1, 0xF, &[SOCK_STREAM], allow(), fail(EACCES))
}

fn refuse_flag(argument: u32, flag: c_int) -> Code {
    when(argument, flag as u32, &[0], allow(), fail(EPERM))
}

fn each(calls: &[c_long], verdict: Code) -> Vec<(c_long, Code)> {
    calls.iter().map(|call| (*call, verdict.clone())).collect()
}

/// Compares an argument's low half, which is all that the kernel reads of these.
fn when(argument: u32, mask: u32, values: &[c_int], then: Code, otherwise: Code) -> Code {
    let mut code = vec![load(16 + 8 * argument), step(BPF_ALU | BPF_AND | BPF_K, mask)];
    for (at, value) in values.iter().enumerate() {
        code.push(jump(BPF_JEQ, *value as u32, values.len() - at - 1 + otherwise.len(), 0));
    }
    [code, otherwise, then].concat()
}

fn allow() -> Code {
    end(SECCOMP_RET_ALLOW)
}

fn ask() -> Code {
    end(SECCOMP_RET_USER_NOTIF)
}

/// Does nothing, and succeeds.
fn pretend() -> Code {
    fail(0)
}

fn fail(errno: c_int) -> Code {
    end(SECCOMP_RET_ERRNO | errno as u32)
}

fn end(verdict: u32) -> Code {
    vec![step(BPF_RET | BPF_K, verdict)]
}

fn load(offset: u32) -> sock_filter {
    step(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn jump(test: u32, value: u32, if_so: usize, if_not: usize) -> sock_filter {
    let [jt, jf] = [if_so, if_not].map(|steps| u8::try_from(steps).expect("every verdict is short"));
    sock_filter { jt, jf, ..step(BPF_JMP | test | BPF_K, value) }
}

fn step(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
