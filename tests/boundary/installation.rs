//! sbx's own programs. `tests/libraries` tests the packages that carry them.

use sbx_tests::{Run, SECRET, Scratch, binary};

#[test]
fn the_second_name_is_the_same_program() {
    let s = Scratch::plain();
    s.host("sbx-sandbox run --no-gate -- cat .env").ok().says("--unmask").keeps_secrets();
    s.host("cat .env").ok().says(SECRET);
    s.host("sbx-sandbox check -c 'sbx-sandbox run -c \"git reset --hard\"'").exits(1).says("C2.1");
    s.command("cp").arg(binary("sbx-sandbox")).arg("../alone").run().ok();
    s.host("../alone run -- true").refuses("install both again");
    s.host("../alone hook claude").exits(2);
}

#[test]
fn a_run_cannot_replace_an_sbx_inside_its_root() {
    let s = Scratch::plain();
    let real = "node_modules/.pnpm/sbx/node_modules/sbx-sandbox/bin";
    s.host(&format!("mkdir -p {real} node_modules/.bin && echo > node_modules/.bin/sbx")).ok();
    s.command("cp").arg(binary("sbx")).arg(real).run().ok();
    let attempts = [
        format!("rm {real}/sbx"),
        "echo > node_modules/.bin/sbx".into(),
        "mv node_modules old".into(),
    ];
    for attempt in &attempts {
        s.host(&format!("{real}/sbx run --no-gate -c '{attempt} || echo held'")).says("held");
    }
    s.host(&format!("{real}/sbx run --no-gate -- mkdir node_modules/other")).ok();
    s.host(&attempts.join(" && ")).ok();
}

#[test]
fn the_libraries_way_in_needs_their_socket() {
    let s = Scratch::plain();
    s.host("sbx --caller 3 3< .env").refuses("--caller");
    s.host("sbx --caller 0").refuses("above 2");
    s.host("sbx tool shell {}").refuses("use `sbx mcp`");
}
