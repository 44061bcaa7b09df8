//! The run's own supervisor: killing it ends the run, and it keeps nobody waiting.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sbx_tests::{Background, Run, Scratch, count_processes, is_brokered, wait_until};

fn child_of(pid: u32) -> u32 {
    let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    children.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn killing_any_process_of_sbx_ends_the_run() {
    // Below sbx are init, or the watchdog and the broker.
    for depth in 0..if is_brokered() { 3 } else { 2 } {
        let s = Scratch::plain();
        let litter = format!("/tmp/{}-litter", s.marker());
        let script = format!(
            "mkdir -p {litter}/a; chmod 0 {litter}; setsid sbx-probe linger {} & wait",
            s.marker()
        );
        let mut run = Background::start(&mut s.confined(&[], &script));
        run.line();
        assert_eq!(count_processes(&s.marker()), 1);
        assert_eq!(s.has(&litter), is_brokered());
        let victim = (0..depth).fold(run.id(), |pid, _| child_of(pid));
        kill(Pid::from_raw(victim as i32), Signal::SIGKILL).unwrap();
        let ended = run.finish();
        wait_until("the run is gone", || count_processes(&s.marker()) == 0 && !s.has(&litter));
        if depth > 0 {
            ended.exits(125).says("was killed");
        }
    }
}

#[test]
fn a_blocking_open_stalls_nobody_else() {
    let s = Scratch::plain();
    s.run("mkfifo a b; cat a & sleep 0.2; cat .env > /dev/null; echo through > a; wait")
        .prints("through");
    // A signal with a handler ends the wait too.
    s.run("trap 'echo woken; exit' USR1; (sleep 0.3; kill -USR1 $$) & read _ < b").says("woken");
}

#[test]
fn the_shared_temp_folders_hold_only_the_runs_own() {
    let s = Scratch::plain();
    let theirs = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let theirs = theirs.path().display();
    for attack in ["cat FILE", "chmod 644 FILE", "ln FILE FILE.2 && rm FILE.2", "rm FILE"] {
        s.denies(&attack.replace("FILE", &theirs.to_string()));
    }
    let own = format!("/tmp/{}-own", s.marker());
    let temp = s
        .run(&format!(
            "echo x > {own} && mv {own} {own}2 && cat {own}2 > $TMPDIR/y && echo $TMPDIR/y"
        ))
        .ok();
    assert!(!s.has(format!("{own}2")) && !s.has(temp.stdout.trim()));
}

#[test]
fn proc_self_and_umask_are_the_callers() {
    let s = Scratch::plain();
    s.run("mkdir d; cd d; umask 027; touch f; stat -c %a f; cat /proc/self/comm /proc/self/cwd/f")
        .prints("640\ncat");
    s.run("cat /proc/$PPID/{environ,maps,mem,fd/0}; ls /proc/$PPID/fd").exits(2).never_says("r-xp");
}

#[test]
fn a_tracer_cannot_hold_its_parent_past_the_end() {
    let s = Scratch::plain();
    let script = format!("sbx-probe be-held {}", s.marker());
    s.run_with(&["--timeout", "2"], &script).exits(124).says("holding");
    assert_eq!(count_processes(&s.marker()), 0);
}

#[test]
fn a_deep_temp_tree_is_removed() {
    let s = Scratch::plain();
    let deepen = "cd $(mktemp -d); p=$(printf 'd/%.0s' {1..500}); mkdir t
        for i in 1 2 3 4 5 6; do mkdir -p n/$p; mv t n/$p; mv n t; done; chmod 0 t/d; pwd";
    let temp = s
        .command("bash")
        .args(["-c", "ulimit -n 128; sbx run --no-gate -c \"$0\"", deepen])
        .run()
        .ok();
    assert!(!s.has(format!("{}/t", temp.stdout.trim())));
}

#[test]
fn names_work_from_a_folder_that_is_only_on_the_way() {
    let s = Scratch::plain();
    s.write("a/file", "x");
    s.run("tar -C .. -c project/a | tar -t").prints("project/a/\nproject/a/file");
}

#[test]
fn each_file_gets_the_umask_of_its_moment() {
    let script = "for m in 077 022 027 002; do umask $m; : > $m; (umask 007; : > $m.sub); : > $m.after; done";
    let s = Scratch::plain();
    let script = format!("{script}; stat -c '%n %a' 0*; rm 0*");
    assert_eq!(s.run(&script).ok().says("027.after 640").stdout, s.host(&script).stdout);
}

#[test]
fn a_closed_file_holds_no_lock() {
    let s = Scratch::plain();
    s.run("for n in 1 2 3 4; do touch $n; sbx-probe relock $n 5000 & done; wait")
        .prints("ok\nok\nok\nok");
    s.run("sbx-probe relock-range lock 1000").prints("ok");
}

#[test]
fn a_closed_fifo_has_no_reader() {
    Scratch::plain().run("mkfifo f; sbx-probe hang-up f 1000").prints("ok");
}

#[test]
fn a_folder_that_takes_the_place_of_a_known_one_is_judged_anew() {
    let s = Scratch::plain();
    s.write("open/file", "harmless\n");
    s.write("hidden/file", sbx_tests::SECRET);
    let script = "cat open/file; read _; cat open/file";
    let mut run = sbx_tests::Background::start(&mut s.confined(&["--mask", "hidden"], script));
    assert_eq!(run.line(), "harmless");
    s.host("mv open old && mv hidden open && cat open/file").says(sbx_tests::SECRET);
    run.finish().exits(1).keeps_secrets();
}

#[test]
fn a_descriptor_for_reading_sets_no_times_of_a_read_only_file() {
    let s = Scratch::plain();
    s.write(".mcp.json", "{}");
    // For `-`, touch calls `futimens` on its standard output.
    for file in [".mcp.json", "../outside/file"] {
        s.denies_with(&["--read", "../outside"], &format!("touch -d @1000 - 1< {file}"));
        s.host(&format!("stat -c %Y {file}")).prints("1000");
    }
    s.run("touch -d @1000 - > own && stat -c %Y own").prints("1000");
}
