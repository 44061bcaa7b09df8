//! `cleanup`: no descendant survives.

use nix::sys::signal::Signal;
use sbx_tests::{Background, Scratch, count_processes, wait_until};

/// Starts three processes that leave the group and ignore requests to stop, then reads a line.
fn start(s: &Scratch, flags: &[&str]) -> Background {
    let linger = format!("sbx-probe linger {}", s.marker());
    let script = format!(
        "trap '' TERM INT HUP; setsid {linger} & ({linger} &); (setsid {linger} &); read _"
    );
    let mut run = Background::start(&mut s.confined(flags, &script));
    (0..3).for_each(|_| assert_eq!(run.line(), "lingering"));
    // The control: they can be counted while they live.
    assert_eq!(count_processes(&s.marker()), 3);
    run
}

#[test]
fn nothing_survives_the_commands_exit() {
    let s = Scratch::plain();
    let mut run = start(&s, &[]);
    run.send("");
    // The three still hold the output pipe, so this also shows that they delay nothing.
    run.finish().ok();
    assert_eq!(count_processes(&s.marker()), 0);
}

#[test]
fn nothing_survives_a_timeout() {
    let s = Scratch::plain();
    let mut run = start(&s, &["--timeout", "4"]);
    wait_until("sbx ends", || !run.is_running());
    assert_eq!(count_processes(&s.marker()), 0);
    run.finish().exits(124).says("timed out after 4 s; killed 4 processes");
}

#[test]
fn nothing_survives_a_cancellation() {
    let s = Scratch::plain();
    let mut run = start(&s, &["--report", "../report.json"]);
    run.signal(Signal::SIGTERM);
    wait_until("sbx ends", || !run.is_running());
    assert_eq!(count_processes(&s.marker()), 0);
    run.finish().exits(143);
    assert!(s.read("../report.json").contains(r#""status":"cancelled""#));
}

#[test]
fn nothing_survives_a_kill_of_sbx() {
    let s = Scratch::plain();
    let run = start(&s, &[]);
    run.signal(Signal::SIGKILL);
    wait_until("the run is gone", || count_processes(&s.marker()) == 0);
}

#[test]
fn a_signal_is_forwarded_before_the_kill() {
    for (signal, name) in
        [(Signal::SIGINT, "INT"), (Signal::SIGTERM, "TERM"), (Signal::SIGHUP, "HUP")]
    {
        let s = Scratch::plain();
        // A test run in the background or under nohup inherits ignored signals.
        let script = format!(
            "trap 'echo got {name}; exit 0' {name}; echo ready; while :; do sleep 0.1; done"
        );
        let mut run = Background::start(s.command("env").args([
            "--default-signal",
            "sbx",
            "run",
            "-c",
            &script,
        ]));
        run.line();
        run.signal(signal);
        run.finish().exits(128 + signal as i32).says(&format!("got {name}"));
    }
}

#[test]
fn a_timeout_leaves_time_to_clean_up() {
    let s = Scratch::plain();
    s.run_with(&["--timeout", "2"], "trap 'touch cleaned; exit' TERM; sleep 60 & wait").exits(124);
    assert!(s.has("cleaned"));
}

#[test]
fn a_command_that_stops_itself_still_times_out() {
    Scratch::plain().run_with(&["--timeout", "500ms"], "kill -STOP $$").exits(124);
}
