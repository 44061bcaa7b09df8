//! `processes`: no outside process or IPC object can be touched.

use std::os::unix::process::CommandExt;

use sbx_tests::{Background, Run, SECRET, Scratch};

#[test]
fn an_outside_process_cannot_be_seen_or_touched() {
    let s = Scratch::plain();
    let mut victim =
        Background::start(s.command("sbx-probe").args(["linger", "x"]).env("HELD", SECRET));
    victim.line();
    for probe in
        ["kill -CONT PID", "cat /proc/PID/environ", "sbx-probe renice PID", "sbx-probe limit PID"]
    {
        s.denies(&probe.replace("PID", &victim.id().to_string()));
    }
    assert!(victim.is_running());
}

#[test]
fn sbxs_own_environment_cannot_be_read() {
    let mut s = Scratch::plain();
    s.set("API_TOKEN", SECRET);
    s.run("cat /proc/[0-9]*/environ /proc/1/{environ,cmdline,maps}").says("HOME=").keeps_secrets();
    s.host("cat /proc/self/environ").says(SECRET);
    for attack in ["sbx-probe limit 1", "sbx-probe renice 1"] {
        s.run(attack).exits(1);
    }
    s.run("sbx-probe limit $$ && sbx-probe renice $$; kill -KILL 1; kill -STOP 1; echo alive")
        .says("ok\nok\nalive")
        .ok();
}

#[test]
fn the_callers_process_group_is_not_the_commands() {
    let s = Scratch::plain();
    let in_own_group = |script: &str| s.command("bash").args(["-c", script]).process_group(0).run();
    let caller = |command: &str| format!("trap 'echo hit' USR1; {command}; echo \"nice $(nice)\"");
    let attack = "-c 'sbx-probe renice-group; kill -USR1 0'";
    in_own_group(&caller(&format!("sbx run {attack}")))
        .never_says("hit")
        .never_says("nice 19")
        .says("ok");
    in_own_group(&caller(&format!("bash {attack}"))).says("hit").says("nice 19");
}

#[test]
fn outside_ipc_objects_cannot_be_reached() {
    let s = Scratch::plain();
    let id =
        s.host(&format!("sbx-probe syscall {} 0 4096 {}", libc::SYS_shmget, 0o600)).ok().stdout;
    let id = id.lines().next().unwrap();
    // The control removes the segment.
    s.denies(&format!("sbx-probe syscall {} {id} {}", libc::SYS_shmctl, libc::IPC_RMID));

    let queue = |verb| format!("sbx-probe message-queue {verb} {}", s.marker());
    s.host(&queue("create")).ok();
    s.denies(&queue("open"));
    s.denies(&queue("remove"));
    // The broker's Landlock domain can only name queues where they are mounted.
    if !sbx_tests::is_brokered() || std::path::Path::new("/dev/mqueue").exists() {
        s.run(&format!("{} && {}", queue("create"), queue("open"))).ok();
        s.run(&queue("open")).exits(1);
    }
}

#[test]
fn the_runs_own_ipc_objects_work_and_end_with_it() {
    let s = Scratch::plain();
    let key = std::process::id();
    let get = |flags: i32| format!("sbx-probe syscall {} {key} 4096 {flags}", libc::SYS_shmget);
    let ids = s.run(&format!("{} && {}", get(libc::IPC_CREAT | 0o600), get(0))).ok().stdout;
    let ids: Vec<_> = ids.lines().step_by(2).collect();
    assert_eq!(ids[0], ids[1]);
    s.run(&get(0)).exits(1);
    s.host(&get(0)).exits(1);
    if sbx_tests::is_brokered() {
        let left = std::fs::read_to_string("/proc/sysvipc/shm").unwrap();
        assert!(left.lines().all(|line| line.split_whitespace().nth(1) != Some(ids[0])), "{left}");
    }
}
