//! A repository's `hosts`. The servers are on 127.0.0.2, since 127.0.0.1 is the command's own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::{results, setting, under_both_sandboxes};
use crate::support::model::{Role, bash};
use crate::support::repo::SUITE;

/// Returns its port, and counts its requests.
async fn server(ip: &str) -> (u16, Arc<AtomicUsize>) {
    let (listener, count) = (TcpListener::bind((ip, 0)).await.unwrap(), Arc::new(AtomicUsize::new(0)));
    let (port, counted) = (listener.local_addr().unwrap().port(), count.clone());
    let hello = axum::routing::get(move || {
        counted.fetch_add(1, SeqCst);
        async { "hello\n" }
    });
    tokio::spawn(async { axum::serve(listener, axum::Router::new().route("/", hello)).await });
    (port, count)
}

under_both_sandboxes! {
    async fn a_command_reaches_the_listed_hosts_and_is_told_why_not_others(kind) {
        let (model, _repo, mut tomte) = setting(kind).await;
        let ((listed, reached), (other, by_port)) = (server("127.0.0.2").await, server("127.0.0.2").await);
        let (named, by_name) = server("127.0.0.1").await;
        tomte.declare(&format!("hosts = ['127.0.0.2:{listed}', 'localhost:{named}']")).start().await;
        let crowd = "import socket; all = [socket.create_connection(('127.0.0.1', 3128)) for _ in range(130)]; print(all[-1].recv(12))";
        let [allowed, port, private, around, long, crowded] = results(&model, &tomte, [
            bash(format!("curl -s 127.0.0.2:{listed}; curl -s --proxytunnel 127.0.0.2:{listed}")),
            bash(format!("curl -s 127.0.0.2:{other}")),
            bash(format!("curl -sv --noproxy '' --proxytunnel localhost:{named} 2>&1 | grep '^< HTTP'")),
            bash(format!("curl -s --noproxy '*' 127.0.0.2:{listed}")),
            bash("python3 -c \"import socket; s = socket.create_connection(('127.0.0.1', 3128)); s.sendall(b'x' * 16384); print(s.recv(99))\""),
            bash(format!("python3 -c \"{crowd}\"")),
        ])
        .await;

        assert_eq!(allowed, "hello\nhello\n[exit 0]");
        assert_eq!(port, format!("Tomte's proxy: 127.0.0.2:{other} is not in this repository's `hosts`\n[exit 0]"));
        assert!(private.contains(&format!("403 Tomte's proxy: localhost:{named} is at the private address")), "{private}");
        assert_eq!(around, "[exit 7]");
        assert!(long.contains("400 Tomte's proxy: the headers do not end within 16 KiB"), "{long}");
        assert_eq!(crowded, "b'HTTP/1.1 503'\n[exit 0]");
        assert_eq!([reached, by_port, by_name].map(|count| count.load(SeqCst)), [2, 0, 0]);
    }

    async fn a_proof_reaches_the_listed_hosts(kind) {
        let (model, repo, mut tomte) = setting(kind).await;
        let (port, _) = server("127.0.0.2").await;
        model.will_fix();
        tomte.set_repo("test", &format!("curl -sf 127.0.0.2:{port} && {SUITE}"));
        tomte.declare(&format!("hosts = ['127.0.0.2:{port}']")).start().await;
        tomte.assign("fix the mean").await;
        tomte.settle().await;
        assert_eq!((repo.tomtes_branches().len(), model.requests(Role::Reviewer).len()), (1, 1));
    }
}

#[tokio::test]
async fn the_machines_own_proxy_is_asked_for_a_tunnel() {
    let (model, _repo, mut tomte) = setting("bubblewrap").await;
    let upstream = TcpListener::bind("127.0.0.1:0").await.unwrap();
    tomte.env("HTTP_PROXY", &format!("http://me:pass@{}", upstream.local_addr().unwrap()));
    tomte.env("NO_PROXY", "127.0.0.1").declare("hosts = ['*.example.invalid']").start().await;
    let asked = tokio::spawn(async move {
        let ((mut stream, _), mut buffer) = (upstream.accept().await.unwrap(), [0; 999]);
        let length = stream.read(&mut buffer).await.unwrap();
        let head = String::from_utf8_lossy(&buffer[..length]).into_owned();
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        assert_ne!(stream.read(&mut buffer).await.unwrap(), 0);
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nfar\n").await.unwrap();
        head
    });
    // The C library sends no query for a name that starts with a hyphen.
    let [said] =
        results(&model, &tomte, [bash("curl -s http://-a.example.invalid; env | grep -c me:pass")]).await;
    assert_eq!(said, "far\n0\n[exit 1]");
    assert_eq!(
        asked.await.unwrap(),
        "CONNECT -a.example.invalid:80 HTTP/1.1\r\nHost: -a.example.invalid:80\r\nProxy-Authorization: Basic bWU6cGFzcw==\r\n\r\n"
    );
}

#[tokio::test]
async fn what_is_no_host_is_refused_at_the_start() {
    let (_model, _repo, mut tomte) = setting("bubblewrap").await;
    let refusal = tomte.declare("hosts = ['https://api.example.com/v1']").refusal_at_start();
    assert!(refusal.contains("is not a host such as api.example.com"), "{refusal}");
}
