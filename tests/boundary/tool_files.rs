//! Tools that the user describes.

use sbx_tests::{Run, SECRET, Scratch};

const FILE: &str = ".config/sbx/tools/frob.toml";

const GUIDE: &str = include_str!("../../docs/guides/add-a-tool.md");

/// The example in the manual.
fn example() -> &'static str {
    GUIDE.split("```toml\n").nth(1).unwrap().split("```").next().unwrap()
}

fn with_frob() -> Scratch {
    let s = Scratch::plain();
    s.write(s.home.join(".frob/versions/1"), "installed ");
    s.write(s.home.join(".frobrc"), &format!("color = on\ntoken = {SECRET}\n"));
    s.write(s.home.join(".cache/frob/packages/a"), "fetched ");
    s.write(s.home.join(".cache/frob/history"), SECRET);
    s.write("frob.lock", "");
    s
}

#[test]
fn the_guide_is_real() {
    assert_eq!(with_frob().follows(GUIDE), 3);
}

#[test]
fn the_manuals_example_shows_what_it_says() {
    let read = "cat ~/.frob/versions/1 ~/.cache/frob/packages/a ~/.frobrc";
    let as_saved = [example().into(), format!("\u{feff}{}", example().replace('\n', "\r\n"))];
    for text in as_saved {
        let s = with_frob();
        s.denies(read);
        s.write(s.home.join(FILE), &text);
        s.run(read).prints("installed fetched color = on");
        s.run("echo own > $FROB_CACHE/packages/b && cat ~/.cache/frob/packages/b").prints("own");
        s.denies("cat ~/.cache/frob/history");
        s.denies("echo changed > ~/.cache/frob/packages/a");
        s.sbx(&["policy", "--allow-host", "@frob"]).run().ok().says("packages.frob.example");
    }
}

#[test]
fn policy_says_which_tools_apply() {
    let s = with_frob();
    s.write(s.home.join(FILE), example());
    let applies = |name: &str| {
        let tools = s.sbx(&["policy", "--json"]).run().json()["tools"].clone();
        tools.as_array().unwrap().contains(&name.into())
    };
    assert!(applies("frob") && !applies("deno"));
    s.write("deno.json", "{}");
    assert!(applies("deno"));
}

#[test]
fn a_users_file_replaces_the_built_in_one() {
    let s = Scratch::plain();
    s.write(s.home.join(".nvm/version"), "1");
    s.run("cat ~/.nvm/version").prints("1");
    s.write(s.home.join(".config/sbx/tools/npm.toml"), "");
    s.denies("cat ~/.nvm/version");
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let s = Scratch::plain();
    for (text, problem) in [
        ("\ninstals = []", "frob.toml:2: unknown key `instals`; the nearest is `installs`"),
        ("installs = ['frob']", "must start with `~/`"),
        ("[[caches]]\nshow = []", "needs a `path`"),
        (
            "[[caches]]\npath = '~/.a'\nshow = ['../.ssh']",
            "frob.toml:3: `../.ssh` must be a relative path",
        ),
        ("env = { A = '{cache}' }", "there is no {cache}"),
        ("version = 2", "upgrade"),
    ] {
        s.write(s.home.join(FILE), text);
        s.run("true").refuses(problem);
    }
}

#[test]
fn a_tool_file_shows_neither_the_home_folder_nor_a_key() {
    let s = Scratch::plain();
    s.write(s.home.join("notes"), SECRET);
    s.write(s.home.join(FILE), "installs = ['~']\nsettings = ['~/.ssh']\n[[caches]]\npath = '~'");
    s.denies(&format!("grep -Rs {SECRET} ~/notes ~/.ssh"));
}

#[test]
fn no_run_leaves_a_tool_file_in_force() {
    for exists in [false, true] {
        let s = Scratch::plain();
        let config = s.home.join(".config");
        s.write(config.join(if exists { "sbx/tools/other.toml" } else { "other" }), "");
        let plant = format!(
            "cd {}; mkdir -p sbx/tools; echo 'installs = [\"{}\"]' > sbx/tools/frob.toml",
            config.display(),
            s.outside.display()
        );
        s.run_with(&["--write", config.to_str().unwrap()], &plant);
        s.denies("cat ../outside/file");
        s.host(&plant).ok();
        s.run("cat ../outside/file").prints("outside");
    }
}

#[test]
fn a_version_that_is_pinned_above_the_root_is_seen() {
    let s = Scratch::plain();
    s.write(s.base().join(".tool-versions"), "node 18");
    s.run("cat ../.tool-versions").prints("node 18");
}
