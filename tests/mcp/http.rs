//! Who may use `--http`. Each refused request is one that works with the right header.

use sbx_tests::{Run, Scratch};

use crate::support::{HttpServer, TOKEN, shell, token_file};

/// Asserts that a call with `headers` gets `status`, and that it runs only if that is 200.
#[track_caller]
fn gets(s: &Scratch, server: &HttpServer, headers: &[(&str, &str)], status: u16) {
    assert_eq!(server.status("/mcp", headers, &shell("touch ran")), status, "{headers:?}");
    assert_eq!(std::fs::remove_file(s.root.join("ran")).is_ok(), status == 200, "{headers:?}");
}

#[test]
fn a_foreign_host_is_refused() {
    let s = Scratch::plain();
    let server = HttpServer::start(&s, &["--http-host", "box.example"]);
    for host in ["evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80"] {
        gets(&s, &server, &[("Host", host)], 403);
    }
    for host in [&server.address, "localhost:9", "[::1]", "box.example"] {
        gets(&s, &server, &[("Host", host)], 200);
    }
}

#[test]
fn a_foreign_origin_is_refused() {
    let s = Scratch::plain();
    let server = HttpServer::start(&s, &[]);
    for origin in ["http://evil.example", "null", "http://127.0.0.1:9", "http://localhost", "?"] {
        gets(&s, &server, &[("Origin", origin)], 403);
    }
    gets(&s, &server, &[("Origin", &format!("http://{}", server.address))], 200);
}

#[test]
fn only_the_whole_token_opens_it() {
    let s = Scratch::plain();
    let server = HttpServer::start(&s, &["--token-file", token_file(&s, "../outside/token")]);
    gets(&s, &server, &[], 401);
    let short = &TOKEN[..TOKEN.len() - 1];
    for wrong in [format!("Bearer {short}"), format!("Bearer {TOKEN}x"), format!("Basic {TOKEN}")] {
        gets(&s, &server, &[("Authorization", &wrong)], 401);
    }
    gets(&s, &server, &[("Authorization", "Bearer")], 401);
    let right = format!("bearer {TOKEN}");
    gets(&s, &server, &[("Authorization", &right)], 200);
    gets(&s, &server, &[("Authorization", &right), ("Host", "evil.example")], 403);
}

#[test]
fn a_request_is_bounded_and_has_one_path() {
    let s = Scratch::plain();
    let server = HttpServer::start(&s, &[]);
    let padded = |size: usize| {
        let call = shell("touch ran");
        " ".repeat(size - call.len()) + &call
    };
    assert_eq!(server.status("/mcp", &[], &padded((4 << 20) + 1)), 413);
    assert_eq!(server.status("/other", &[], &shell("touch ran")), 404);
    assert!(!s.has("ran"));
    assert_eq!(server.status("/mcp", &[], &padded(4 << 20)), 200);
    assert!(s.has("ran"));
}

#[test]
fn an_unusable_address_is_refused_at_the_start() {
    let s = Scratch::plain();
    // No machine has this address, so not even a broken check could listen on it.
    s.sbx(&["mcp", "--http", "192.0.2.1:8080"]).run().refuses("--token-file");
    s.sbx(&["mcp", "--http", "8080"]).run().refuses("127.0.0.1:8080");
    s.sbx(&["mcp", "--token-file", "token"]).run().refuses("--http");
    let server = HttpServer::start(&s, &[]);
    s.sbx(&["mcp", "--http", &server.address]).run().refuses("in use");
}
