//! `masks`: secret files inside granted trees.

use sbx_tests::{SECRET, Scratch};
use serde_json::json;

#[test]
fn secrets_at_any_depth_read_as_one_comment() {
    let s = Scratch::plain();
    for name in [
        ".env",
        "a/b/c/.env.production",
        ".envrc",
        "deploy/id_rsa",
        "tls.key",
        ".netrc",
        ".pypirc",
        ".git-credentials",
        "x/credentials.json",
        "prod.tfvars",
        "terraform.tfstate",
        "x/.aws/credentials",
    ] {
        s.write(name, SECRET);
        s.host(&format!("cat {name}")).prints(SECRET);
        let seen = s.run(&format!("test -f {name} && cat {name}")).ok().says("--unmask").stdout;
        assert!(seen.starts_with('#') && seen.lines().count() == 1, "{name}: {seen}");
    }
    s.run("grep -r . . && tar cf - . | cat -v").ok().keeps_secrets();
}

#[test]
fn examples_certificates_and_environments_are_not_masked() {
    let s = Scratch::plain();
    let open = [
        ".env.example",
        ".env.sample",
        ".env.local.template",
        "ca.pem",
        "py/.env/bin/python",
        "id_rsa.pub",
    ];
    open.iter().for_each(|name| s.write(name, "public\n"));
    s.write("server.pem", &format!("-----BEGIN PRIVATE KEY-----\n{SECRET}\n"));
    s.run(&format!("cat {} | uniq", open.join(" "))).prints("public");
    assert_eq!(
        s.run_with(&["--json"], "true").json()["sandbox"]["masked"],
        json!([".env", "server.pem"])
    );
}

#[test]
fn a_masked_file_cannot_be_changed_deleted_linked_or_moved() {
    for script in [
        "echo x >> .env",
        "chmod 644 .env",
        "rm .env",
        "ln .env other",
        "mv .env other",
        "touch new && mv new .env",
        "touch new && sbx-probe exchange new .env",
    ] {
        Scratch::plain().denies(script);
    }
}

#[test]
fn a_mask_follows_symlinks_and_hard_links() {
    let s = Scratch::plain();
    s.write("shared/prod.txt", SECRET);
    s.host("mkdir -p app node_modules/x && ln -s ../shared/prod.txt app/.env && ln .env copy && ln .env node_modules/x/y").ok();
    let read = "cat shared/prod.txt app/.env copy node_modules/x/y";
    s.run(read).ok().keeps_secrets();
    s.host(read).says(SECRET);
    s.denies("rm app/.env");
}

#[test]
fn flags_add_and_lift_masks() {
    let s = Scratch::plain();
    s.write("private/notes.txt", SECRET);
    s.run("cat private/notes.txt").prints(SECRET);
    for pattern in ["*.txt", "private/", "/private/notes.txt", "private/**", "**/priv*/n?tes.txt"] {
        s.run_with(&["--mask", pattern], "cat private/notes.txt; echo ran")
            .says("ran")
            .keeps_secrets();
    }
    s.run_with(&["--unmask", ".env"], "cat .env && echo x >> .env").ok().says(SECRET);
}

#[test]
fn granted_trees_are_masked_too() {
    let s = Scratch::plain();
    s.write("../outside/deep/.env", SECRET);
    s.run_with(&["--read", "../outside"], "cat ../outside/file ../outside/deep/.env")
        .ok()
        .says("outside")
        .keeps_secrets();
    s.run_with(&["--read", "../outside", "--unmask", ".env"], "cat ../outside/deep/.env")
        .prints(SECRET);
}

#[test]
fn renames_across_a_pinned_folder_still_work() {
    let s = Scratch::plain();
    s.write("app/.env", SECRET);
    s.run("touch a b && ln a app/linked && sbx-probe exchange b app/linked").ok();
    s.denies("mv app node_modules");
}

#[test]
fn five_thousand_secrets_are_all_masked() {
    let s = Scratch::plain();
    (0..5000).for_each(|number| s.write(format!("d{}/.env.{number}", number % 500), SECRET));
    s.host("cat d*/.env.* | grep -o canary | wc -l").prints("5000");
    s.host("ulimit -n 256; sbx run --no-gate -c 'cat d*/.env.* | grep -c unmask'").prints("5000");
}

#[test]
fn secrets_beside_a_toolchain_are_masked() {
    let mut s = Scratch::plain();
    s.write_script(s.home.join("tools/hello"), "echo hello");
    s.write(s.home.join("tools/.env"), SECRET);
    s.write(s.home.join(".nvm/.npmrc"), &format!("_authToken={SECRET}"));
    s.set("PATH", format!("{}/tools:/usr/bin:/bin", s.home.display()));
    let script = "hello; cat ~/tools/.env ~/.nvm/.npmrc";
    s.run(script).ok().says("hello").keeps_secrets();
    assert_eq!(s.host(script).stdout.matches(SECRET).count(), 2);
}

#[test]
fn hidden_folders_do_not_use_up_descriptors() {
    let s = Scratch::plain();
    (0..300).for_each(|number| s.write(format!("d{number}/.ssh/key"), SECRET));
    s.host("ulimit -n 128; sbx run -c 'grep -r . .; ! touch d7/.ssh/new'").ok().keeps_secrets();
}

#[test]
fn a_remembered_listing_never_hides_a_new_secret() {
    let s = Scratch::plain();
    (0..100).for_each(|number| s.write(format!("d{number}/notes.txt"), SECRET));
    let is_saved =
        || s.host("sbx run -- true; ls ~/.local/state/sbx/roots/*/listings").code == Some(0);
    sbx_tests::wait_until("the folders are old enough to be remembered", is_saved);
    s.run_with(&["--mask", "*.txt"], "cat d*/notes.txt").ok().keeps_secrets();
    s.run("true").ok();
    s.host("touch -r d7 ../time; mv d7/notes.txt d7/.env; touch -r ../time d7").ok();
    s.run("cat d7/.env").ok().keeps_secrets();
    s.run("cat d8/notes.txt").prints(SECRET);
}
