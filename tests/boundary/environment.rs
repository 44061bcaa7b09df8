//! The environment loses what looks secret.

use sbx_tests::{SECRET, Scratch};
use serde_json::json;

#[test]
fn secret_names_and_values_are_dropped_and_reported() {
    let mut s = Scratch::plain();
    let names = [
        "AWS_SECRET_ACCESS_KEY",
        "DB_PASSWORD",
        "NPM_TOKEN",
        "OPENAI_API_KEY",
        "SSH_AUTH_SOCK",
        "my_secret",
    ];
    names.iter().for_each(|name| s.set(name, SECRET));
    s.set("DATABASE_URL", format!("postgres://app:{SECRET}@db/app"));
    s.set("INNOCENT", format!("ghp_{} {SECRET}", "A1".repeat(18)));
    s.set("TOKENIZERS_PARALLELISM", "false");
    s.set("PUBLIC_URL", "https://example.com/a@b");

    s.host("env").says(SECRET);
    let outcome = s
        .run_with(&["--json"], "env")
        .keeps_secrets()
        .says("TOKENIZERS_PARALLELISM=false")
        .says("PUBLIC_URL=");
    let mut dropped = [&names[..], &["DATABASE_URL", "INNOCENT"]].concat();
    dropped.sort();
    assert_eq!(outcome.json()["sandbox"]["dropped_env"], json!(dropped));
}

#[test]
fn env_passes_and_sets() {
    let mut s = Scratch::plain();
    s.set("NPM_TOKEN", SECRET);
    s.run_with(&["--env", "NPM_TOKEN", "--env", "A=b=c"], "echo $NPM_TOKEN $A")
        .prints(&format!("{SECRET} b=c"));
}

#[test]
fn ci_and_strict_drop_more() {
    let mut s = Scratch::plain();
    s.set("GITHUB_ENV", "file");
    s.set("OTHER", "other");
    let show = "echo $GITHUB_ENV $OTHER $LC_ALL";
    s.run(show).prints("file other C");
    s.run_with(&["-p", "ci"], show).prints("other C");
    s.run_with(&["-p", "strict"], show).prints("C");
}

#[test]
fn git_still_starts_when_one_of_its_settings_is_dropped() {
    let mut s = Scratch::repository();
    s.set("GIT_CONFIG_COUNT", "1");
    s.set("GIT_CONFIG_KEY_0", "http.extraheader");
    s.set("GIT_CONFIG_VALUE_0", format!("Authorization: Basic {SECRET}"));
    s.host("git config -l").says(SECRET);
    s.run("git config -l").ok().keeps_secrets();
}
