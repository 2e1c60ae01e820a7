//! From a port that a command can reach to the proxy's socket. It decides nothing.

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};

use super::PROXY_PORT;
use crate::folder::Handle;

/// The arguments are the socket, and a command to run meanwhile.
pub fn around(mut args: impl Iterator<Item = OsString>) -> Result<ExitStatus> {
    let (socket, program) = args.next().zip(args.next()).context("the bridge has no command")?;
    start(TcpListener::bind((Ipv4Addr::LOCALHOST, PROXY_PORT))?, socket.as_ref())?;
    Ok(Command::new(program).args(args).status()?)
}

pub fn start(listener: TcpListener, socket: &Path) -> Result<()> {
    let socket = Handle::open(socket)?;
    std::thread::spawn(move || {
        for near in listener.incoming().map_while(Result::ok) {
            if let Ok(far) = UnixStream::connect(socket.path()) {
                std::thread::Builder::new().spawn(move || carry(&near, &far)).ok();
            }
        }
    });
    Ok(())
}

fn carry(near: &TcpStream, far: &UnixStream) {
    near.set_nodelay(true).ok();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            io::copy(&mut &*near, &mut &*far).ok();
            far.shutdown(Shutdown::Write).ok();
        });
        io::copy(&mut &*far, &mut &*near).ok();
        near.shutdown(Shutdown::Both).ok();
    });
}
