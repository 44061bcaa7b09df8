//! The log of runs and verdicts.

use sbx_tests::{Run, SECRET, Scratch};
use serde_json::Value;

fn entries(s: &Scratch) -> Vec<Value> {
    s.sbx(&["log", "--json"])
        .run()
        .ok()
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn runs_and_denials_are_logged_without_secrets() {
    let mut s = Scratch::plain();
    s.set("API_TOKEN", SECRET);
    let id = s
        .run_with(&["--json"], &format!("echo {SECRET}; DB_PASSWORD=other-canary exit 3"))
        .json()["id"]
        .clone();
    s.sbx(&["run", "--", "git", "stash", "clear"]).run().exits(126);
    let log = entries(&s);
    let events: Vec<_> = log.iter().map(|entry| entry["event"].as_str().unwrap()).collect();
    assert_eq!(events, ["run", "security.denial", "run"]);
    assert_eq!(
        (&log[0]["id"], log[0]["exit_code"].as_i64(), log[0]["version"].as_i64()),
        (&id, Some(3), Some(1))
    );
    assert_eq!(
        (log[1]["rule_id"].as_str(), log[2]["status"].as_str()),
        (Some("C2.7-git-stash-drop-clear"), Some("refused"))
    );
    assert!(!s.read(s.state().join("log.jsonl")).contains("canary"));
    s.sbx(&["log", "--session", "other"]).run().prints("");
}

#[test]
fn concurrent_writers_and_a_torn_line_lose_nothing() {
    let s = Scratch::plain();
    s.write(s.state().join("log.jsonl"), "{\"version\":1,\"ti");
    s.host("for w in 1 2 3 4; do yes '{\"command\": \"git stash drop\"}' | head -200 | sbx check --batch > /dev/null & done; wait").ok();
    assert_eq!(entries(&s).len(), 800);
    s.sbx(&["log"]).run().ok().says("skipped 1");
}

#[test]
fn the_log_is_bounded() {
    let s = Scratch::plain();
    s.run("true").ok();
    for _ in 0..2 {
        s.host("truncate -s 8M ~/.local/state/sbx/log.jsonl").ok();
        s.run("echo last").ok();
    }
    s.host("cd ~/.local/state/sbx; ls log*; wc -l < log.jsonl").prints("log.1.jsonl\nlog.jsonl\n1");
    assert_eq!(entries(&s).len(), 2);
}

#[test]
fn the_log_is_out_of_reach_and_prints_no_control_character() {
    let s = Scratch::plain();
    s.run("echo '\u{1b}[2J\u{9b}' > /dev/null").ok();
    for form in [&["log"][..], &["log", "--json"]] {
        s.sbx(form).run().ok().says("[2J").never_says("\u{1b}").never_says("\u{9b}");
    }
    s.denies_with(&["--write", s.home.to_str().unwrap()], "echo >> ~/.local/state/sbx/log.jsonl");
}

#[test]
fn a_failure_to_log_changes_no_verdict() {
    let mut s = Scratch::plain();
    s.set("XDG_STATE_HOME", s.outside.join("file"));
    s.sbx(&["check", "-c", "sudo id"]).run().ok().says("warn");
    s.sbx(&["check", "-c", "git stash drop"]).run().exits(1).says("C2.7");
}
