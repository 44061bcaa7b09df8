//! `sbx check`, `sbx rules`, and the gate in front of `sbx run`.
//!
//! What goes to `run` could harm only the scratch folder. The rest is data for `check`.

use sbx_tests::{Run, Scratch};
use serde_json::{Value, json};

fn decision(s: &Scratch, flags: &[&str], script: &str) -> Value {
    s.sbx(&["check", "--json"]).args(flags).args(["-c", script]).run().json()["decision"].clone()
}

#[test]
fn check_prints_a_verdict_and_executes_nothing() {
    let s = Scratch::repository();
    s.sbx(&["check", "-c", "touch ran"]).run().prints("allow");
    s.sbx(&["check", "--", "sudo", "touch", "ran"]).run().ok().says("WARN: ");
    s.sbx(&["check", "--", "git", "reset", "--hard"])
        .run()
        .exits(1)
        .says("(C2.1-git-reset-hard); try `git stash`");
    s.sbx(&["check", "--", "echo", "a; git reset --hard"]).run().ok();
    s.sbx(&["check", "git stash drop"]).run().refuses("-c");
    assert!(!s.has("ran"));
}

#[test]
fn removal_is_judged_by_root_folder_and_gitignore() {
    let s = Scratch::repository();
    s.write(".gitignore", "/coverage/\n.env\nout*\n!output\n");
    s.host("ln -s ../home dist").ok();
    for (flags, script, expected) in [
        (&[][..], "rm -rf coverage out/a", "allow"),
        (&[], "rm -rf output", "ask"),
        (&[], "rm -rf .env", "ask"),
        (&["--cwd", "sub"], "rm -rf coverage", "ask"),
        (&[], "rm -rf dist/", "deny"),
        (&[], "rm -rf ~/notes", "deny"),
        (&[], "rm -rf ..", "deny"),
        (&["--root", "/srv/app"], "rm -rf /srv/app/build", "allow"),
    ] {
        assert_eq!(decision(&s, flags, script), expected, "{script}");
    }
}

#[test]
fn a_batch_gets_one_verdict_for_each_line() {
    let s = Scratch::plain();
    s.write("lines", "{\"command\": \"ls\"}\nnot json\n{\"command\": \"ls\\u0000\"}\r\n{\"command\": \"git stash drop\"}");
    let outcome = s.host("sbx check --batch < lines").exits(1);
    let rules: Vec<_> = outcome
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["rules"].clone())
        .collect();
    assert_eq!(
        json!(rules),
        json!([[], ["_infra.error"], ["_infra.control-byte"], ["C2.7-git-stash-drop-clear"]])
    );
}

#[test]
fn run_refuses_a_denial_even_with_yes() {
    let s = Scratch::repository();
    s.write("README", "edited\n");
    s.sbx(&["run", "--yes", "--", "git", "reset", "--hard"])
        .run()
        .exits(126)
        .says("sbx: refused: ");
    let report =
        s.sbx(&["run", "--json", "-c", "touch ran; git reset --hard"]).run().exits(126).json();
    assert_eq!(
        (&report["status"], &report["gate"]["rules"]),
        (&json!("refused"), &json!(["C2.1-git-reset-hard"]))
    );
    assert!(s.read("README") == "edited\n" && !s.has("ran"));
    s.run("git reset -q --hard; cat README").prints("hello");
}

#[test]
fn run_needs_yes_for_an_ask_and_only_mentions_a_warning() {
    let mut s = Scratch::plain();
    s.write("notes/a", "");
    s.sbx(&["run", "-c", "rm -r notes"]).run().exits(126).says("--yes");
    assert!(s.has("notes"));
    s.sbx(&["run", "--yes", "-c", "rm -r notes"]).run().ok();
    assert!(!s.has("notes"));
    let warned = s.sbx(&["run", "-c", "echo${IFS}ran"]).run().prints("ran").stderr;
    assert!(warned.starts_with("sbx: WARN: ") && warned.lines().count() == 1, "{warned}");

    s.set("OUT", "dist");
    s.sbx(&["run", "-c", "rm -rf $OUT"]).run().ok();
    s.sbx(&["run", "--env", "OUT=.", "-c", "rm -rf $OUT"]).run().exits(126);
}

#[test]
fn a_project_can_only_raise_until_it_is_trusted() {
    let s = Scratch::plain();
    s.write(
        ".sbx.toml",
        "[gate]\nextra_deny_patterns = ['^deploy']\n'C5.1-sudo-default' = 'deny'\n",
    );
    assert_eq!(
        (decision(&s, &[], "sudo id"), decision(&s, &[], "true && deploy")),
        (json!("deny"), json!("deny"))
    );
    s.run("true").ok();
    for loosening in ["enabled = false", "rules.'C2.7-git-stash-drop-clear' = 'allow'"] {
        s.write(".sbx.toml", &format!("[gate]\n{loosening}\n"));
        assert_eq!(decision(&s, &[], "git stash drop"), "deny");
        s.run("true").refuses(".sbx.toml:2: `gate` widens");
        s.sbx(&["trust"]).run().ok();
        assert_eq!(decision(&s, &[], "git stash drop"), "allow");
    }
}

#[test]
fn bad_settings_deny() {
    let s = Scratch::plain();
    for (line, expected) in [
        ("extra_deny_patterns = ['(']", "bad pattern"),
        ("'C0.0-x' = 'deny'", "no rule"),
        ("enabld = true", "`enabled`"),
    ] {
        s.write(s.home.join(".config/sbx/config.toml"), &format!("[gate]\n{line}\n"));
        s.sbx(&["check", "-c", "true"]).run().exits(1).says("_infra.error").says(expected);
        s.sbx(&["run", "--", "true"]).run().refuses("config.toml:2");
    }
}

#[test]
fn the_catalogue_in_the_docs_is_current() {
    let s = Scratch::plain();
    s.sbx(&["rules"]).run().ok().says("C7.8-shutdown");
    assert_eq!(s.sbx(&["rules", "--json"]).run().json()[0]["verdict"], "deny");
    let is_current =
        s.sbx(&["rules", "--markdown"]).run().stdout == include_str!("../../docs/rules.md");
    assert!(is_current, "run `sbx rules --markdown > docs/rules.md`");
}
