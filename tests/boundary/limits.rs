//! `--memory` and `--max-procs`, with small loads. Bombs and hogs are in `vm-tests/`.

use sbx_tests::{Outcome, Run, Scratch};

#[test]
fn memory_counts_for_the_whole_tree() {
    let s = Scratch::plain();
    let three = |then| format!("for i in 1 2 3; do sbx-probe hold 30 {then} & done; wait");
    let report =
        s.run_with(&["--json", "--memory", "64M"], &three(60)).exits(137).says("--memory").json();
    assert_eq!(report["status"], "memory_limit");
    assert!(report["sandbox"]["limits"].is_string());
    s.run_with(&["--memory", "256M"], &three(1)).ok();
    assert!(s.run_with(&["--json"], "true").json()["sandbox"]["limits"].is_null());
}

#[test]
fn processes_are_counted() {
    let s = Scratch::plain();
    // `sh` gives up at the first fork that fails.
    let twelve =
        "exec sh -c 'for i in 1 2 3 4 5 6 7 8 9 10 11 12; do sleep 2 & done; wait; echo all'";
    let limited = s.run_with(&["--max-procs", "6"], twelve).never_says("all\n");
    assert_ne!(limited.code, Some(0));
    s.run_with(&["--max-procs", "20"], twelve).prints("all");
}

#[test]
fn a_run_that_only_sbx_counts_cannot_outrank_it() {
    let s = Scratch::plain();
    let unconfined = s.host("nice").ok().stdout;
    s.run("nice").prints(unconfined.trim());
    s.run_with(&["--memory", "1G"], "nice").prints(unconfined.trim());
    // A kept sandbox has neither a cgroup nor the kernel's limit.
    let kept = ["--keep", "--session", "counted", "--max-procs", "20"];
    s.run_with(&kept, "nice; nice -n -5 nice").prints("19\n19");
}

#[test]
fn a_brokered_run_has_a_higher_oom_score_than_its_caller() {
    let (s, read) = (Scratch::plain(), "cat /proc/self/oom_score_adj");
    let score = |output: Outcome| output.ok().stdout.trim().parse::<i32>().unwrap();
    let outside = score(s.host(read));
    assert_eq!(score(s.run_with(&["--backend", "broker"], read)), (outside + 100).min(1000));
}

#[test]
fn bad_limits_are_refused_and_a_project_can_only_lower_them() {
    let s = Scratch::plain();
    for (flag, value) in
        [("--memory", "512"), ("--memory", "-1"), ("--max-procs", "0"), ("--backend", "x")]
    {
        s.sbx(&["run", flag, value, "--", "true"]).run().refuses(flag);
    }
    s.write(s.home.join(".config/sbx/config.toml"), "memory = \"1G\"");
    s.write(".sbx.toml", "memory = \"512M\"\nmax_procs = 100");
    s.run("true").ok();
    s.write(".sbx.toml", "memory = \"none\"");
    s.run("true").refuses("widens");
}
