//! The kernel allows one seccomp listener in a line of descent, and sbx works where that is taken.

use sbx_tests::{Run, Scratch, binary, is_brokered};

#[test]
fn sbx_runs_inside_sbx() {
    let s = Scratch::plain();
    let inner = "SBX_BACKEND=broker XDG_STATE_HOME=$TMPDIR/state sbx run --no-gate";
    let flags = ["--read", binary("").to_str().unwrap()].map(String::from);
    let script =
        format!("{inner} --mask notes -c 'mkdir a; echo x > a/.mcp.json; cat notes; echo done'");
    s.write("notes", "plain");
    let outcome = s.run_with(&flags.each_ref().map(String::as_str), &script);
    if is_brokered() {
        // The broker is itself the one listener.
        outcome.exits(125);
    } else {
        outcome.ok().says("done").says("masked by sbx");
    }
    assert!(!s.has("a/.mcp.json"));
}

#[test]
fn a_run_keeps_its_priority_inside_another_sbx() {
    // No sbx starts inside a broker.
    if is_brokered() {
        return;
    }
    let s = Scratch::plain();
    let inner = "SBX_BACKEND=broker XDG_STATE_HOME=$TMPDIR/state";
    let run = |script: &str| s.run_with(&["--read", binary("").to_str().unwrap()], script);
    run(&format!("{inner} sbx run -- nice")).prints(s.host("nice").ok().stdout.trim());
    run(&format!("{inner} nice -n 39 sbx run -- nice")).prints("19");
    run(&format!("{inner} sbx run --max-procs 20 -- nice")).prints("19");
}

#[test]
fn below_another_listener_all_that_is_new_is_quarantined_and_sbx_says_why() {
    let s = Scratch::plain();
    let mut command = s.command("sbx-probe");
    command.arg("listen-over").arg(binary("sbx"));
    let outcome = command.args(["run", "--no-gate", "-c", "mkdir a; echo x > a/.mcp.json"]).run();
    if is_brokered() {
        outcome.exits(125);
    } else {
        outcome.ok().says("a/.mcp.json is new").says("could not watch");
    }
    assert!(!s.has("a/.mcp.json"));
}
