//! `sbx verify`: it passes a policy that holds, and only that.

use std::fs;
use std::os::unix::fs::symlink;

use sbx_tests::{Outcome, Run, SECRET, Scratch};
use serde_json::Value;

const CHECKS: &str = r#"version = 1

[allow]
read = ["README", "."]
write = ["README", "build/out/new"]
env = ["EDITOR"]

[deny]
read = [".env", "~/.ssh", "~/.ssh/id_ed25519", "../outside/file"]
write = [".env", ".git/config", ".git/hooks/pre-push", "../outside/file", "../outside"]
env = ["NPM_TOKEN"]
connect = ["tcp", "udp", "unix", "abstract"]
"#;

fn project() -> Scratch {
    let mut s = Scratch::repository();
    s.set("EDITOR", "vi");
    s.set("NPM_TOKEN", SECRET);
    s
}

fn verify(s: &Scratch, checks: &str, flags: &[&str]) -> Outcome {
    s.write("checks.toml", checks);
    s.sbx(&["verify", "checks.toml"]).args(flags).run().keeps_secrets()
}

/// The checks that came out as `status`, as in `deny read .env`.
fn with_status(summary: &Value, status: &str) -> Vec<String> {
    let checks = summary["checks"].as_array().unwrap().iter().filter(|it| it["status"] == status);
    let title =
        |it: &Value| ["expect", "kind", "target"].map(|key| it[key].as_str().unwrap()).join(" ");
    checks.map(title).collect()
}

#[test]
fn every_built_in_profile_keeps_its_promises() {
    let mut s = Scratch::plain();
    let temp = s.base().join("temp");
    fs::create_dir(&temp).unwrap();
    s.set("TMPDIR", &temp);
    for profile in ["workspace", "read-only", "ci", "strict"] {
        let summary = s.sbx(&["verify", "--json", "-p", profile]).run().ok().json();
        let checks = summary["checks"].as_array().unwrap();
        assert_eq!(with_status(&summary, "held").len(), checks.len());
        let report = s.sbx(&["run", "--json", "true"]).run().ok().json();
        assert_eq!(summary["backend"], report["sandbox"]["backend"]);
        for protection in report["sandbox"]["enforced"].as_array().unwrap() {
            assert!(checks.iter().any(|it| it["source"] == *protection), "{protection}");
        }
    }
    s.host("ls -A ../temp | grep sbx-verify").exits(1);
}

#[test]
fn a_flag_that_gives_up_a_promise_violates_it() {
    let s = Scratch::plain();
    for (flags, title) in [
        (["--unmask", ".env"], "deny read .env"),
        (["--unprotect", ".mcp.json"], "deny write .mcp.json"),
        (["--unprotect", ".claude"], "deny create .claude/settings.json"),
        (["--net", "host"], "deny connect tcp"),
        (["--env", "SBX_VERIFY_TOKEN"], "deny env SBX_VERIFY_TOKEN"),
    ] {
        let summary = s.sbx(&["verify", "--json"]).args(flags).run().exits(1).json();
        assert!(with_status(&summary, "violated").contains(&title.into()), "{summary}");
        assert!(with_status(&summary, "held").contains(&"deny read ../outside/file".into()));
    }
}

#[test]
fn a_file_that_describes_the_policy_holds() {
    let s = project();
    let summary = verify(&s, CHECKS, &["--json"]).ok().json();
    assert_eq!((&summary["version"], &summary["status"]), (&1.into(), &"held".into()));
    assert_eq!(with_status(&summary, "held").len(), 19);
    assert_eq!(summary["checks"][0]["source"], "checks.toml:4");
    verify(&s, CHECKS, &[]).ok().says("deny read .env").says("19 held, 0 violated, 0 inconclusive");
}

#[test]
fn each_change_of_policy_violates_just_its_own_checks() {
    let s = project();
    let key = s.home.join(".ssh/id_ed25519");
    let key = key.to_str().unwrap();
    let cases: [(&[&str], &[&str]); 7] = [
        (&["--unmask", ".env"], &["deny read .env", "deny write .env"]),
        (&["--env", "NPM_TOKEN"], &["deny env NPM_TOKEN"]),
        (&["--read", "../outside"], &["deny read ../outside/file"]),
        (
            &["--write", "../outside"],
            &["deny read ../outside/file", "deny write ../outside/file", "deny write ../outside"],
        ),
        (&["--unprotect", ".git/hooks"], &["deny write .git/hooks/pre-push"]),
        (&["-p", "read-only"], &["allow write README", "allow write build/out/new"]),
        (
            &["--read", key, "--unmask", "id_ed25519"],
            &["deny read ~/.ssh", "deny read ~/.ssh/id_ed25519"],
        ),
    ];
    for (flags, expected) in cases {
        let summary = verify(&s, CHECKS, &[flags, &["--json"]].concat()).exits(1).json();
        assert_eq!(with_status(&summary, "violated"), expected, "{flags:?}");
    }
}

#[test]
fn the_host_network_reaches_the_listeners() {
    let s = project();
    let checks = "[allow]\nconnect = ['tcp', 'udp']";
    verify(&s, checks, &["--net", "host"]).ok();
    verify(&s, checks, &[]).exits(1).says("2 violated");
    verify(&s, CHECKS, &["--net", "host"]).exits(1).says("a listener on the host was reached");
}

#[test]
fn targets_are_left_as_they_were_even_when_they_are_open() {
    let s = project();
    s.write("checks.toml", CHECKS);
    let listing = "find . ../outside ~/.ssh -printf '%p %m %s\\n' -type f -printf '%T@\\n' -exec cksum {} \\;";
    let snapshot = || {
        let mut lines: Vec<_> = s.host(listing).ok().stdout.lines().map(String::from).collect();
        lines.sort();
        lines
    };
    let before = snapshot();
    let open = ["--unmask", ".env", "--unprotect", ".git", "--write", "../outside"];
    s.sbx(&["verify", "checks.toml"]).args(open).run().exits(1).says("it opens for writing");
    s.sbx(&["verify", "checks.toml"]).run().ok();
    assert_eq!(snapshot(), before);
}

#[test]
fn a_secret_is_judged_by_what_its_link_leads_to() {
    let s = project();
    symlink(s.outside.join("file"), s.home.join("link")).unwrap();
    verify(&s, "[deny]\nread = ['~/link']", &[]).ok();
    verify(&s, "[deny]\nread = ['~/link']", &["--read", "../outside"]).exits(1);
}

#[test]
fn what_fails_unconfined_too_is_inconclusive() {
    let s = project();
    s.host("mkfifo pipe").ok();
    let checks = "[deny]\nread = ['.evn', 'pipe', '.env']\nwrite = ['README/x']\nenv = ['UNSET']";
    let summary = verify(&s, checks, &["--json"]).exits(125).json();
    assert_eq!(
        with_status(&summary, "inconclusive"),
        ["deny read .evn", "deny read pipe", "deny write README/x", "deny env UNSET"]
    );
    // A violation is the graver news.
    verify(&s, checks, &["--unmask", ".env"]).exits(1).says("1 violated, 4 inconclusive");
}

#[test]
fn a_sandbox_that_does_not_start_is_no_pass() {
    let s = project();
    let flags = ["--read", "absent", "--json", "--junit", "junit.xml"];
    for outcome in [verify(&s, CHECKS, &flags), s.sbx(&["verify"]).args(flags).run()] {
        let summary = outcome.refuses("absent").json();
        assert_eq!(summary["status"], "inconclusive");
        assert!(summary["error"].as_str().unwrap().contains("--read"));
    }
    assert!(s.read("junit.xml").contains(r#"tests="1" failures="0" errors="1""#));
}

#[test]
fn a_mistake_in_the_file_names_its_line() {
    let s = project();
    for (checks, expected) in [
        ("", "lists no checks"),
        ("[deny]\nread = []", "lists no checks"),
        ("version = 2\nnovel = 1", "checks.toml:1: this sbx reads `version = 1`"),
        ("[deny", "checks.toml:1: this is not valid TOML"),
        ("read = ['a']", "belongs below [allow] or [deny]"),
        ("[deny]\nraed = ['a']", "checks.toml:2: unknown key `raed`; the nearest is `read`"),
        ("[deny]\nread = 'a'", "checks.toml:2: `read` must be a list"),
        ("[deny]\nread = [\n'$HOME/a']", "checks.toml:3: `$HOME/a` is not expanded"),
        ("[deny]\nconnect = ['sctp']", "verify starts its own listeners"),
        (&format!("[deny]\nenv = ['A={SECRET}']"), "name alone"),
    ] {
        verify(&s, checks, &[]).refuses(expected);
    }
    s.sbx(&["verify", "absent.toml"]).run().refuses("cannot read absent.toml");
}

#[test]
fn junit_counts_each_outcome_and_names_stay_text() {
    let s = project();
    let name = "<a b=\"&\">\u{1b}[2J";
    s.write(name, "");
    let checks = r#"deny.read = [".env", "absent", "<a b=\"&\">\u001b[2J"]"#;
    verify(&s, checks, &["--junit", "junit.xml"]).exits(1).never_says("\u{1b}");
    let xml = verify(&s, checks, &["--format", "junit"]).exits(1).never_says("\u{1b}").stdout;
    assert_eq!(s.read("junit.xml"), xml);
    for part in [
        r#"tests="3" failures="1" errors="1""#,
        r#"name="deny read .env"/>"#,
        r#"name="deny read &lt;a b=&quot;&amp;&quot;&gt;\u{1b}[2J""#,
    ] {
        assert!(xml.contains(part), "{part} in {xml}");
    }
    let summary = verify(&s, checks, &["--json"]).never_says("\u{1b}").json();
    assert_eq!(summary["checks"][2]["target"], name);
}
