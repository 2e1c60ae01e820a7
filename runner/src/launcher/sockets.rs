//! A loopback of the command's own, without a namespace. Whatever port it binds, it is given a socket that
//! listens on a free one of the machine's loopback; it can connect to those and to nothing else.
//!
//! Sockets are replaced, not borrowed with `pidfd_getfd`, which containers forbid.

use std::fs::File;
use std::io::{BufRead, BufReader, Result};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use rustix::io::Errno;

use super::caller::{Answer, Caller, up_to_nul};
use super::{PROXY_PORT, bridge};

const MOST_LISTENERS: usize = 512;
/// Only a listener whose queue is full takes any time.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Sockets(Vec<Listener>);

struct Listener {
    asked: SocketAddr,
    port: u16,
    inode: u64,
}

enum Address {
    Internet(SocketAddr),
    /// A path, or an abstract name after a NUL.
    Unix(Vec<u8>),
    Other,
}

impl Sockets {
    pub fn new(proxy: Option<&Path>) -> anyhow::Result<Self> {
        let mut sockets = Self(Vec::new());
        if let Some(proxy) = proxy {
            bridge::start(sockets.listen((Ipv4Addr::LOCALHOST, PROXY_PORT).into())?, proxy)?;
        }
        Ok(sockets)
    }

    pub fn bind(&mut self, caller: &Caller) -> Result<Answer> {
        match address(caller)? {
            Address::Internet(asked) if is_here(asked.ip()) => caller.give(self.listen(asked)?),
            Address::Internet(_) => Err(Errno::ADDRNOTAVAIL.into()),
            Address::Unix(name) => match name.split_first() {
                Some((0, name)) => {
                    caller.give(UnixListener::bind_addr(&unix::SocketAddr::from_abstract_name(name)?)?)
                }
                _ => {
                    // Landlock keeps the supervisor, too, from making a socket anywhere else.
                    std::env::set_current_dir(caller.own("cwd"))?;
                    caller.give(UnixListener::bind(up_to_nul(&name))?)
                }
            },
            // For netlink. Should the address change meanwhile, Landlock refuses a port or an outside path.
            Address::Other => Ok(Answer::GoOn),
        }
    }

    pub fn connect(&mut self, caller: &Caller) -> Result<Answer> {
        match address(caller)? {
            Address::Internet(asked) if is_here(asked.ip()) => {
                self.forget_closed();
                let by_real_port = || self.0.iter().find(|listener| listener.port == asked.port());
                let mut by_asked_port = self.0.iter().filter(|listener| listener.is_for(asked));
                let listener = by_asked_port.next().or_else(by_real_port).ok_or(Errno::CONNREFUSED)?;
                let stream = TcpStream::connect_timeout(&real(asked, listener.port), PATIENCE)?;
                // Options that were set on the replaced socket are lost, and this is the usual one.
                stream.set_nodelay(true)?;
                caller.give(stream)
            }
            Address::Unix(name) => connect_unix(caller, &name),
            _ => Err(Errno::NETUNREACH.into()),
        }
    }

    fn listen(&mut self, asked: SocketAddr) -> Result<TcpListener> {
        self.forget_closed();
        let taken =
            |listener: &Listener| listener.is_for(asked) && listener.asked.is_ipv4() == asked.is_ipv4();
        if self.0.len() >= MOST_LISTENERS || self.0.iter().any(taken) {
            return Err(Errno::ADDRINUSE.into());
        }
        let socket = TcpListener::bind(real(asked, 0))?;
        let (port, inode) = (socket.local_addr()?.port(), rustix::fs::fstat(socket.as_fd())?.st_ino);
        self.0.push(Listener { asked, port, inode });
        Ok(socket)
    }

    /// The port of one that has closed may be anybody's by now.
    fn forget_closed(&mut self) {
        // A list that changes while it is read may skip a line, so a loss is believed the second time.
        let mut open = Vec::new();
        for table in ["/proc/net/tcp", "/proc/net/tcp6"].repeat(2) {
            if self.0.iter().any(|listener| !open.contains(&listener.inode)) {
                open.extend(listening(table));
            }
        }
        self.0.retain(|listener| open.contains(&listener.inode));
    }
}

impl Listener {
    fn is_for(&self, address: SocketAddr) -> bool {
        address.port() != 0 && self.asked.port() == address.port()
    }
}

fn connect_unix(caller: &Caller, name: &[u8]) -> Result<Answer> {
    // Landlock keeps the supervisor from abstract sockets that were made outside.
    if let Some((0, name)) = name.split_first() {
        return caller.give(UnixStream::connect_addr(&unix::SocketAddr::from_abstract_name(name)?)?);
    }
    caller.give(UnixStream::connect(caller.own_file(libc::AT_FDCWD, up_to_nul(name), true)?.path())?)
}

fn address(caller: &Caller) -> Result<Address> {
    let bytes = caller.bytes(1, (caller.number(2) as usize).min(size_of::<libc::sockaddr_storage>()))?;
    let (family, rest) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
    let internet = |ip: Option<IpAddr>| {
        let (ip, port) = ip.zip(rest.first_chunk()).ok_or(Errno::INVAL)?;
        Ok(Address::Internet(SocketAddr::new(ip, u16::from_be_bytes(*port))))
    };
    match i32::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => internet(rest.get(2..).and_then(<[u8]>::first_chunk::<4>).map(|ip| (*ip).into())),
        libc::AF_INET6 => internet(rest.get(6..).and_then(<[u8]>::first_chunk::<16>).map(|ip| (*ip).into())),
        libc::AF_UNIX => Ok(Address::Unix(rest.to_vec())),
        _ => Ok(Address::Other),
    }
}

fn is_here(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback() || ip.is_unspecified()
}

/// Always 127.0.0.1, in the family that the command uses.
fn real(asked: SocketAddr, port: u16) -> SocketAddr {
    const MAPPED: Ipv6Addr = Ipv4Addr::LOCALHOST.to_ipv6_mapped();
    if asked.is_ipv4() { (Ipv4Addr::LOCALHOST, port).into() } else { (MAPPED, port).into() }
}

/// The inodes of listening sockets, which come first in the kernel's table.
fn listening(table: &str) -> Vec<u64> {
    let lines = File::open(table).into_iter().flat_map(|file| BufReader::new(file).lines().skip(1));
    let inode = |line: Result<String>| {
        let line = line.ok()?;
        let fields: Vec<_> = line.split_whitespace().collect();
        (*fields.get(3)? == "0A").then(|| fields.get(9)?.parse().ok())?
    };
    lines.map_while(inode).collect()
}
