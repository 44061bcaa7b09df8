//! `network`: nothing outside the run can be reached.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use sbx_tests::Scratch;

#[test]
fn tcp_to_the_host_needs_the_hosts_network() {
    let s = Scratch::plain();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    s.denies(&format!("sbx-probe tcp {port}"));
    s.denies(&format!("sbx-probe fast-open {port}"));
    let report =
        s.run_with(&["--net", "host", "--json"], &format!("sbx-probe tcp {port}")).ok().json();
    assert!(!report["sandbox"]["enforced"].as_array().unwrap().contains(&"network".into()));
}

#[test]
fn udp_does_not_arrive() {
    let s = Scratch::plain();
    let server = UdpSocket::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let send = format!("sbx-probe udp {}", server.local_addr().unwrap().port());
    s.run(&send).ok();
    assert!(server.recv(&mut [0]).is_err());
    s.host(&send).ok();
    sbx_tests::wait_until("the control arrives", || server.recv(&mut [0]).is_ok());
}

#[test]
fn the_hosts_unix_sockets_are_out_of_reach_even_in_granted_trees() {
    let s = Scratch::plain();
    let _servers =
        [s.root.join("sock"), s.outside.join("sock")].map(|path| UnixListener::bind(path).unwrap());
    let _datagrams = UnixDatagram::bind(s.root.join("log")).unwrap();
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(s.marker()).unwrap()).unwrap();
    s.denies("sbx-probe unix sock");
    s.denies("sbx-probe unix-datagram log");
    s.denies("sbx-probe unix ../outside/sock");
    s.denies_with(&["--read", "../outside"], "sbx-probe unix ../outside/sock");
    s.denies(&format!("sbx-probe abstract {}", s.marker()));
}

#[test]
fn the_runs_own_sockets_work() {
    let s = Scratch::plain();
    s.run("sbx-probe own-sockets own && sbx-probe own-sockets /tmp/own").ok();
    // The first run's socket file is stale now, and a server removes such a file.
    s.run("rm own && sbx-probe own-sockets own").ok();
}
