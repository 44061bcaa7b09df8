//! The transcripts of those guides that need other programs.

use sbx_tests::https::Server;
use sbx_tests::{Scratch, offline, require_programs};

use super::proxy::publish_npm_package;
use super::secrets::{VALUE, answer};

fn with_makefile() -> Option<Scratch> {
    let s = require_programs(&["make"]).then(Scratch::repository)?;
    s.write("Makefile", "test:\n\t@echo 2 passed\ntest-data:\n\tcat ../data/samples.csv\n");
    s.write("../data/samples.csv", "id,value\n");
    Some(s)
}

#[test]
fn confine_tests() {
    let Some(s) = with_makefile() else { return };
    assert!(s.follows(include_str!("../../docs/guides/tests.md")) > 6);
}

#[test]
fn use_sbx_in_ci() {
    let Some(s) = with_makefile() else { return };
    assert!(s.follows(include_str!("../../docs/guides/ci.md")) > 1);
}

/// The user's own proxy stands in for every host.
#[test]
fn push_and_use_private_registries() {
    offline(&["node", "npm"], || {
        let mut s = Scratch::repository();
        let folder = s.outside.clone();
        let server = Server::start(move |request, client| answer(&folder, request, client));
        let server = server.trusted_by(&mut s);
        s.set("HTTPS_PROXY", format!("http://127.0.0.1:{}", server.port));
        s.set("GH_TOKEN", VALUE);
        s.set("NPM_TOKEN", VALUE);
        s.host("cd ../outside; git init -q --bare team/app.git; git init -q --bare team/other.git")
            .ok();
        publish_npm_package(&s, "https://npm.example.com");
        assert!(s.follows(include_str!("../../docs/guides/push.md")) > 6);
        s.host("cd ../outside/team; git -C app.git branch; git -C other.git branch")
            .prints("* main\n  review");
    });
}
