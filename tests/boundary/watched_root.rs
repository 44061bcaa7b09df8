//! A large root, whose walk a kept sandbox's daemon keeps current for every run there.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sbx_tests::{Run, SECRET, Scratch, wait_until};

const KEEP: [&str; 3] = ["--session", "s", "--keep"];

/// A root of 300 folders that the daemon is watching, and that daemon.
fn watched() -> (Scratch, Pid) {
    let s = Scratch::repository();
    s.host("mkdir -p tree/{1..30}/{1..10} && echo notes > tree/9/9/deploy").ok();
    s.run_with(&KEEP, "true").ok();
    let pid = s.sbx(&["ps", "--json"]).run().ok().json()[0]["pid"].as_i64().unwrap();
    wait_until("the daemon watches the root", || {
        s.run_with(&KEEP, "true").ok();
        let watches = s.host(&format!("cat /proc/{pid}/fdinfo/* | grep -c ^inotify")).stdout;
        watches.trim().parse::<usize>().unwrap() > 300
    });
    (s, Pid::from_raw(pid as i32))
}

#[test]
fn a_secret_that_was_written_just_before_is_masked() {
    let (s, _) = watched();
    let key = format!(
        "-----BEGIN OPENSSH PRIVATE KEY-----\n{SECRET}\n-----END OPENSSH PRIVATE KEY-----\n"
    );
    s.write("../outside/key", &key);
    for (change, secret) in [
        ("cp .env tree/1/1/", "tree/1/1/.env"),
        ("mkdir -p tree/2/new/deep && cp .env tree/2/new/deep/", "tree/2/new/deep/.env"),
        (
            "mkdir -p ../in/3 && cp .env ../in/3/ && mv tree/3 ../out && mv ../in tree/3",
            "tree/3/3/.env",
        ),
        ("ln tree/9/9/deploy ../link && cat ../outside/key > ../link", "tree/9/9/deploy"),
    ] {
        s.host(&format!("{change} && cat {secret}")).ok().says(SECRET);
        for flags in [&KEEP[..], &[]] {
            s.run_with(flags, &format!("cat {secret}")).ok().says("--unmask").keeps_secrets();
        }
    }
}

#[test]
fn what_a_run_has_planted_is_swept() {
    let (s, _) = watched();
    s.run_with(&KEEP, "mkdir tree/4/4/new && touch tree/4/4/new/{.mcp.json,plain}")
        .ok()
        .says("quarantine");
    assert!(s.has("tree/4/4/new/plain") && !s.has("tree/4/4/new/.mcp.json"));
}

#[test]
fn a_run_walks_by_itself_if_the_daemon_does_not_answer() {
    let (s, daemon) = watched();
    kill(daemon, Signal::SIGSTOP).unwrap();
    s.host("cp .env tree/5/5/ && cat tree/5/5/.env").says(SECRET);
    let outcome = s.run("cat tree/5/5/.env");
    kill(daemon, Signal::SIGCONT).unwrap();
    outcome.ok().says("--unmask").keeps_secrets();
}
