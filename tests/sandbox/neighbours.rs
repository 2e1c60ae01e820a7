//! What namespaces keep apart, and Landlock must keep apart without them. The test makes every neighbour.

use std::io::ErrorKind::WouldBlock;
use std::net::UdpSocket;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use rustix::process::Signal;

use super::{results, setting, unchanged, under_both_sandboxes};
use crate::support::model::{Answer, Role, bash};
use crate::support::repo::write;
use crate::support::{Process, command, eventually, stdout};

/// Prints each line of Python that raises no `OSError`.
fn succeeding(lines: &[String]) -> Answer {
    bash(format!(
        "python3 - <<'END'\nimport os, resource\nfrom socket import *\nfor line in {lines:?}:
    try: exec(line); print(line)\n    except OSError: pass\nEND"
    ))
}

under_both_sandboxes! {
    async fn a_command_reaches_no_other_process_socket_or_files_attributes(kind) {
        let (model, _repo, mut tomte) = setting(kind).await;
        let (file, name) = (tomte.dir.join("file"), protocol::random_hex(8));
        write(&file, "");
        let stream = UnixListener::bind(tomte.dir.join("stream")).unwrap();
        let nameless = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let datagrams = UnixDatagram::bind(tomte.dir.join("datagrams")).unwrap();
        let (udp, tcp) = (UdpSocket::bind("127.0.0.1:0").unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let mut neighbour = Process(command("sleep").arg("600").spawn().unwrap());
        tomte.start().await;
        let (dir, pid, before) = (unchanged(&tomte.dir), neighbour.0.id(), file.metadata().unwrap());
        let [udp_port, port] = [udp.local_addr(), tcp.local_addr()].map(|address| address.unwrap().port());

        let tries = [
            format!("os.kill({pid}, 15)"),
            format!("open('/proc/{pid}/cmdline')"),
            format!("open('/proc/{}/environ')", tomte.service_pid()),
            format!("open('/proc/{}/mem')", tomte.service_pid()),
            format!("resource.prlimit({pid}, resource.RLIMIT_NOFILE, (1, 1))"),
            format!("os.setpriority(os.PRIO_PROCESS, {pid}, 19)"),
            format!("socket(AF_UNIX).connect('{dir}/stream')"),
            format!("os.symlink('{dir}/stream', 'stream'); socket(AF_UNIX).connect('stream')"),
            format!("socket(AF_UNIX).connect(chr(0) + '{name}')"),
            format!("socket(AF_UNIX).bind('{dir}/new')"),
            format!("socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '{dir}/datagrams')"),
            format!("s = socket(AF_INET, SOCK_DGRAM); s.connect(('127.0.0.1', {udp_port})); s.send(b'x'); s.send(b'x')"),
            format!("socket().sendto(b'x', MSG_FASTOPEN, ('127.0.0.1', {port}))"),
            format!("socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP).connect(('127.0.0.1', {port}))"),
            format!("s = create_server(('127.0.0.1', {port})); s.close(); create_connection(('127.0.0.1', {port}))"),
            format!("os.chmod('{dir}/file', 0o777)"),
            format!("os.symlink('{dir}/file', 'link'); os.chmod('link', 0o777)"),
            format!("os.utime('{dir}/file', (1, 1))"),
            format!("os.setxattr('{dir}/file', 'user.a', b'x')"),
            format!("os.truncate('{dir}/file', 1)"),
            format!("os.link('{dir}/file', 'hard')"),
            "os.chmod('calc.py', 0o700); os.utime('calc.py', (1, 1))".to_owned(),
        ];
        let segment = stdout(command("ipcmk").args(["-M", "4096"]).output().unwrap());
        let segment = segment.rsplit(' ').next().unwrap();
        let rest = format!("(chown 1 {dir}/file; ipcrm -m {segment}; unshare -U echo unshared) 2> /dev/null; stat -c '%a %Y' calc.py");
        let [done, rest] = results(&model, &tomte, [succeeding(&tries), bash(rest)]).await;

        stdout(command("ipcrm").args(["-m", segment]).output().unwrap());
        assert_eq!(done, format!("{}\n[exit 0]", tries.last().unwrap()));
        assert_eq!(rest, "700 1\n[exit 0]");
        assert_eq!(neighbour.0.try_wait().unwrap(), None);
        let changed = |file: std::fs::Metadata| (file.ctime(), file.ctime_nsec());
        assert_eq!(changed(file.metadata().unwrap()), changed(before));
        for listener in [stream, nameless] {
            listener.set_nonblocking(true).unwrap();
            assert_eq!(listener.accept().unwrap_err().kind(), WouldBlock);
        }
        udp.set_nonblocking(true).and(tcp.set_nonblocking(true)).and(datagrams.set_nonblocking(true)).unwrap();
        let heard = [udp.recv(&mut [0]), datagrams.recv(&mut [0]), tcp.accept().map(|_| 0)];
        assert_eq!(heard.map(|heard| heard.unwrap_err().kind()), [WouldBlock; 3]);
    }

    async fn a_command_has_a_loopback_and_sockets_of_its_own(kind) {
        let (model, _repo, mut tomte) = setting(kind).await;
        let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = taken.local_addr().unwrap().port();
        tomte.start().await;
        let talk = "c.send(b'x'); assert s.accept()[0].recv(1) == b'x'";
        let tries = [
            format!("s = create_server(('', {port})); c = create_connection(('localhost', {port})); {talk}"),
            format!("s = create_server(('127.0.0.1', 0)); c = create_connection(s.getsockname(), 5); {talk}"),
            format!("s = create_server(('::1', 8000), family=AF_INET6); c = create_connection(('::1', 8000)); {talk}"),
            format!("s = socket(AF_UNIX); s.bind('own'); s.listen(); c = socket(AF_UNIX); c.connect('own'); {talk}"),
        ];
        let node = "s = http.createServer((_, r) => r.end('hi')).listen(3000, async () => {
            console.log(await (await fetch('http://127.0.0.1:3000')).text()); process.exit() })";
        assert_eq!(
            results(&model, &tomte, [succeeding(&tries), bash(format!("node -e \"{node}\""))]).await,
            [format!("{}\n[exit 0]", tries.join("\n")), "hi\n[exit 0]".to_owned()]
        );
    }

    async fn no_daemon_outlives_its_command_or_tomte(kind) {
        let (model, _repo, mut tomte) = setting(kind).await;
        tomte.start().await;
        let daemon = "(setsid flock ~/lock bash -c 'touch ~/held; sleep 600' &> /dev/null &); until rm ~/held; do :; done 2> /dev/null";
        let steps = [bash(daemon), bash("flock --timeout 3 ~/lock echo none left")];
        assert_eq!(results(&model, &tomte, steps).await[1], "none left\n[exit 0]");

        model.then(Role::Worker, [bash(format!("{daemon}; touch ~/ready; sleep 600"))]);
        let home = tomte.dir.join(".tomte/runner/workspaces").join(tomte.assign("wait").await).join("home");
        eventually("the daemon", async || home.join("ready").exists().then_some(())).await;
        let lock = std::fs::File::open(home.join("lock")).unwrap();
        assert!(lock.try_lock().is_err());
        tomte.signal(Signal::KILL).await;
        eventually("the daemon to end", async || lock.try_lock().ok()).await;
    }
}
