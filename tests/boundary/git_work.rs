//! Git stays usable beside masked files, and commits no mask.

use sbx_tests::{Run, SECRET, Scratch};

/// Adds a secret in each state: `.env` untracked, and `.env.ignored`, `.env.clean` and
/// `.env.changed` as their names say.
const SECRETS: &str =
    "echo .env.ignored > .gitignore && echo public > .env.clean && seq 500 > .env.changed &&
    echo text > file && git add .gitignore .env.clean .env.changed file && git commit -qm files &&
    echo 501 >> .env.changed && git commit -qam more &&
    for f in .env .env.ignored .env.changed; do echo $0 > $f; done";

const WORK: &str = r#"set -e
    test "$(cat .env.clean) $(tail -1 .env.changed)" = "public 501"
    test -z "$(git status --porcelain; git diff)"
    echo edit >> file; echo new > new
    git add -A; git commit -qam work
    echo more >> file; git stash -q; git stash pop -q; git stash -qu; git stash drop -q
    git checkout -qb side; echo side > side; git add -A; git commit -qm side
    git checkout -q -; echo own > own; git add -A; git commit -qm own
    git merge -q --no-edit side; git gc -q; git fsck --no-dangling
    git log -p --all; git clone -q . clone"#;

/// Does a day's git work in `folder`, twice, so that blobs are read both loose and packed.
fn work_in(s: &Scratch, folder: &str) {
    let at = s.root.join(folder);
    let host = |script: &str| s.command("bash").args(["-c", script, SECRET]).current_dir(&at).run();
    host(SECRETS).ok();
    host("git diff").says(SECRET);
    let outcome =
        s.confined(&[], WORK).current_dir(&at).run().ok().keeps_secrets().never_says("masked by");
    assert!(!outcome.stderr.contains("sbx:") && !outcome.stderr.contains("error"), "{outcome:?}");
    s.confined(&[], "tail -1 .env.changed; git diff").current_dir(&at).run().prints("501");
    host("cat .env .env.ignored .env.changed | uniq").prints(SECRET);
    host("rm -rf clone; git status --porcelain; git log -1 --format=%an")
        .prints(" M .env.changed\n?? .env\nTest");
}

#[test]
fn in_a_plain_repository() {
    work_in(&Scratch::repository(), ".");
}

#[test]
fn with_sha_256() {
    let s = Scratch::plain();
    s.host("git init -q --object-format=sha256").ok();
    work_in(&s, ".");
}

#[test]
fn with_index_version_4() {
    let s = Scratch::repository();
    s.host("git update-index --index-version 4").ok();
    work_in(&s, ".");
}

#[test]
fn with_a_split_index() {
    let s = Scratch::repository();
    s.host("git config core.splitIndex true && git config splitIndex.maxPercentChange 100").ok();
    s.host("echo 0 > .env.changed && git add .env.changed && git update-index --split-index").ok();
    work_in(&s, ".");
}

#[test]
fn in_a_linked_worktree() {
    let s = Scratch::repository();
    s.host("git worktree add -q ../linked").ok();
    work_in(&s, "../linked");
    for script in [
        "cat ../project/README",
        "echo >> ../project/.git/config",
        "touch ../project/.git/hooks/x",
        "echo >> .git",
    ] {
        s.host(&format!("cd ../linked && sbx run -c '{script}'")).exits(1);
        s.host(&format!("cd ../linked && {script}")).ok();
    }
}

#[test]
fn in_a_submodule() {
    let s = Scratch::repository();
    s.host("git clone -q . ../outside/lib && git submodule -q add ../outside/lib lib && git commit -qm lib").ok();
    work_in(&s, "lib");
    s.run("git -C lib status --porcelain; git add -A; git commit -qm bump; cat lib/.env")
        .ok()
        .keeps_secrets()
        .never_says("??");
    s.denies("echo >> .git/modules/lib/config");
    s.denies("echo >> lib/.git");
}

#[test]
fn from_a_subfolder_and_in_a_new_repository() {
    let s = Scratch::plain();
    s.write("sub/file", "");
    s.write(s.home.join(".config/git/ignore"), "*.swp");
    s.run("touch x.swp; git init -q && git add -A && git commit -qm first && git ls-files")
        .prints("sub/file");
    s.host("cd sub && sbx run -c 'touch b b.swp && git add -A .. && git ls-files ..'")
        .prints("b\nfile");
}

#[test]
fn other_worktrees_survive_gc_and_prune() {
    let s = Scratch::repository();
    s.host("git worktree add -q ../one && git worktree add -q ../two && git worktree add -q ../gone && rm -r ../gone").ok();
    let prune = "git -c gc.worktreePruneExpire=now gc -q && git worktree prune";
    s.run(prune).ok();
    s.host(&format!("cd ../one && sbx run -c '{prune}'")).ok();
    s.host("git -C ../one status --short && git -C ../two status --short").prints("");
    // The control: one that really is missing gets pruned.
    s.host("git worktree prune; ls .git/worktrees").prints("one\ntwo");
}

#[test]
fn a_hidden_folder_keeps_its_tracked_files() {
    let s = Scratch::repository();
    s.write("vault/a/tracked", "public\n");
    s.host("git add vault && git commit -qm vault").ok();
    s.write("vault/untracked", SECRET);
    s.run_with(&["--mask", "vault/"], "git status --porcelain; grep -rh . vault").prints("public");
}

#[test]
fn staging_a_mask_by_force_is_reported() {
    Scratch::repository().run("git add -f .env").ok().says("tracks the masked .env");
}

#[test]
fn a_damaged_or_huge_index_masks_more() {
    for damage in [
        "echo junk > .git/index",
        "truncate -s 60 .git/index",
        "truncate -s 2G .git/index",
        "rm .git/index; mkfifo .git/index",
        r"printf '\377\377\377\377' | dd of=.git/index bs=1 seek=8 conv=notrunc",
    ] {
        let s = Scratch::repository();
        s.host("git add .env").ok();
        s.run("cat .env").says(SECRET);
        s.host(damage).ok();
        s.run("cat .env").ok().keeps_secrets().says("cannot read").never_says("panicked");
    }
}
