//! `sbx policy` and `sbx why`.

use sbx_tests::{Run, SECRET, Scratch};
use serde_json::json;

#[test]
fn policy_lists_what_applies_and_writes_nothing() {
    let mut s = Scratch::repository();
    s.set("NPM_TOKEN", SECRET);
    let policy =
        s.sbx(&["policy", "--json", "--read", "../outside"]).run().ok().keeps_secrets().json();
    for (list, entry) in [
        ("write", json!(s.root)),
        ("read", json!(s.outside)),
        ("masked", json!(".env")),
        ("protected", json!(".git/hooks")),
        ("dropped_env", json!("NPM_TOKEN")),
    ] {
        assert!(policy[list].as_array().unwrap().contains(&entry), "{entry} in {list}");
    }
    s.sbx(&["policy"]).run().ok().says(".git/hooks").says("NPM_TOKEN").keeps_secrets();
    assert!(!s.has(s.state()));
}

#[test]
fn why_agrees_with_the_kernel_and_its_fix_works() {
    let s = Scratch::repository();
    s.write("odd [name]/.env", SECRET);
    for path in
        ["README", ".env", "odd [name]/.env", ".git/hooks/pre-push.sample", "../outside/file"]
    {
        let access = |flags: &str| {
            let answer = s.host(&format!("sbx why --json {flags} '{path}'")).ok().json();
            let reads =
                s.host(&format!("sbx run --no-gate {flags} -- cat '{path}' | cmp - '{path}'")).code
                    == Some(0);
            let writes =
                s.host(&format!("sbx run {flags} -- touch -m -r /etc '{path}'")).code == Some(0);
            assert_eq!(
                (&answer["read"], &answer["write"]),
                (&json!(reads), &json!(writes)),
                "{answer}"
            );
            (u8::from(reads) + u8::from(writes), answer["fix"].as_str().map(String::from))
        };
        match access("") {
            (before, Some(fix)) => assert!(access(&fix).0 > before, "{fix}"),
            (before, None) => assert_eq!(before, 2),
        }
    }
    s.sbx(&["why", ".claude/settings.json"]).run().ok().says("quarantined").says("--unprotect");
}
