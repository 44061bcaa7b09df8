//! Which files `--token-file` takes.

use sbx_tests::{Run, Scratch, binary, is_root};

use crate::support::{HttpServer, TOKEN, token_file};

#[track_caller]
fn refuses(s: &Scratch, path: &str, flags: &[&str], reason: &str) {
    // A server that wrongly started would never end.
    let mut command = s.command("timeout");
    command.arg("60").arg(binary("sbx")).args([
        "mcp",
        "--http",
        "127.0.0.1:0",
        "--token-file",
        path,
    ]);
    command.args(flags).run().refuses(reason).says(path).never_says(TOKEN);
}

#[test]
fn it_must_be_a_private_regular_file_with_one_token() {
    let s = Scratch::plain();
    let good = token_file(&s, "../outside/good");
    let mut cases = vec![
        ("true", "No such file"),
        ("cp good bad; chmod 640 bad", "chmod 600"),
        ("cp good bad; chmod 602 bad", "chmod 600"),
        ("mkfifo bad", "not a regular file"),
        ("mkdir bad", "not a regular file"),
        ("ln -s good bad", "symlink"),
        ("cp good bad; ln bad twin", "hard link"),
        ("echo > bad", "one token"),
        ("cat good good > bad", "one token"),
        ("printf %05000d 0 > bad", "one token"),
    ];
    cases.extend(is_root().then_some(("cp good bad; chown 54321 bad", "another user")));
    for (number, (make, reason)) in cases.into_iter().enumerate() {
        let folder = format!("../outside/{number}");
        s.host(&format!("umask 077; mkdir {folder}; cp {good} {folder}; cd {folder}; {make}")).ok();
        refuses(&s, &format!("{folder}/bad"), &[], reason);
    }
    HttpServer::start(&s, &["--token-file", good]);
}

#[test]
fn runs_must_not_be_able_to_read_it() {
    let s = Scratch::repository();
    let (inside, outside) = (token_file(&s, "pass"), token_file(&s, "../outside/pass"));
    refuses(&s, inside, &[], "runs could read it");
    HttpServer::start(&s, &["--token-file", inside, "--mask", inside]);
    refuses(&s, outside, &["--read", "../outside"], "runs could read it");
    HttpServer::start(&s, &["--token-file", outside]);

    // A masked file reads as git's index has it.
    s.host("git add pass && ln -s ../outside link").ok();
    refuses(&s, inside, &["--mask", inside], "runs could read it");
    refuses(&s, "link/pass", &[], "symlink");
}
