//! Profiles, config files and trust.

use sbx_tests::{Run, SECRET, Scratch};

#[test]
fn a_profile_extends_and_expands() {
    let mut s = Scratch::plain();
    s.set("DATA", s.outside.clone());
    s.write(s.home.join("notes/a"), "notes\n");
    s.write("base.toml", "extends = \"read-only\"\nread = [\"~/notes\"]\n");
    s.write("mine.toml", "extends = \"base.toml\"\nread = [\"$DATA\", \"${UNSET:-}\"]\nenv = [\"A=${UNSET:-$$5}\"]\n");
    s.run_with(&["-p", "mine.toml"], "cat ~/notes/a $DATA/file; echo $A; ! touch x 2> /dev/null")
        .prints("notes\noutside\n$5");
}

#[test]
fn layers_apply_in_order() {
    let s = Scratch::plain();
    let timeout = |flags: &[&str]| {
        s.sbx(&["policy", "--json"]).args(flags).run().ok().json()["timeout_seconds"].as_f64()
    };
    assert_eq!((timeout(&[]), timeout(&["-p", "ci"])), (Some(120.0), Some(3600.0)));
    s.write(s.home.join(".config/sbx/config.toml"), "timeout = \"10m\"\n");
    assert_eq!(timeout(&["-p", "ci"]), Some(600.0));
    s.write(".sbx.toml", "timeout = 300\n");
    assert_eq!((timeout(&[]), timeout(&["--timeout", "none"])), (Some(300.0), None));
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    let s = Scratch::plain();
    s.write("notes.txt", SECRET);
    s.write(".sbx.toml", "\u{feff}# mine\r\nmask = [\r\n  \"*.txt\",\r\n]\r\n");
    s.run("cat notes.txt").ok().keeps_secrets();
}

#[test]
fn mistakes_are_named_with_file_and_line() {
    let s = Scratch::plain();
    for (text, expected) in [
        ("# a\r\n\r\nwirte = []\r\n", "mine.toml:3: unknown key `wirte`; the nearest is `write`"),
        ("mask = [\n\"ok\",\n\"[\"]", "mine.toml:3: bad pattern"),
        ("\nread = [\"missing\"]", "mine.toml:2:"),
        ("read = \"x\"", "must be a list"),
        ("read = [\"$UNSET\"]", "$UNSET is not set"),
        ("\ntimeout = ", "mine.toml:2: this is not valid TOML"),
        ("extends = \"mine.toml\"", "circle"),
        ("extends = \"worksapce\"", "use one of workspace"),
        ("version = 2\nfuture = 1", "upgrade"),
    ] {
        s.write("mine.toml", text);
        s.run_with(&["-p", "mine.toml"], "touch ran").refuses(expected);
    }
    assert!(!s.has("ran"));
}

#[test]
fn a_project_file_widens_only_as_it_was_trusted() {
    let s = Scratch::plain();
    s.write(".sbx.toml", "# mine\nread = [\"../outside\"]\n");
    let read = "cat ../outside/file";
    s.run(read)
        .refuses(".sbx.toml:2: `read` widens the policy; read the file, then run `sbx trust`");
    s.run_with(&["-p", ".sbx.toml"], read).prints("outside");
    s.sbx(&["trust"]).run().ok();
    s.run(read).prints("outside");
    s.host("cp -r . ../copy && cd ../copy && sbx run -- true").refuses("sbx trust");
    s.write(".sbx.toml", "write = [\"../outside\"]\n");
    s.run(read).refuses("sbx trust");
}

#[test]
fn every_way_to_widen_needs_trust() {
    let s = Scratch::plain();
    for line in [
        "net = \"host\"",
        "unmask = [\".env\"]",
        "mask = [\"!.env\"]",
        "unprotect = [\"*\"]",
        "protect = [\"!.mcp.json\"]",
        "timeout = \"none\"",
        "skip = [\"app\"]",
        "env = [\"TOKEN\"]",
        "keep_env = [\"*\"]",
        "system = [\"~\"]",
        "toolchains = [\"~/.ssh\"]",
        "allow_missing = [\"landlock\"]",
        "ptrace = true",
        "git_writable = true",
        "extends = \"ci\"",
    ] {
        s.write(".sbx.toml", line);
        s.run_with(&["-p", "strict"], "true").refuses("widens");
    }
    s.write(".sbx.toml", "extends = \"read-only\"\ntimeout = 60\nmask_keys = [\".env\"]\nonly_env = [\"*\"]\ndrop_env = [\"X\"]");
    s.run("cat .env; touch x").exits(1).keeps_secrets();
}

#[test]
fn a_file_above_the_root_only_tightens() {
    let s = Scratch::plain();
    s.write("sub/notes.txt", SECRET);
    s.write(".sbx.toml", "mask = [\"sub/notes.txt\"]\nread = [\"../outside\"]\n");
    s.sbx(&["trust"]).run().ok();
    s.run("cat ../outside/file && git init -q sub").prints("outside");
    s.host("cd sub && sbx run -- cat notes.txt ../../outside/file")
        .says("--unmask")
        .says("No such file")
        .keeps_secrets();
}
