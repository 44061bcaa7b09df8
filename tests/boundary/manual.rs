//! The transcripts of the README and the guides, the manual's links, and the help.

use std::fs;
use std::path::{Path, PathBuf};

use sbx_tests::{Run, Scratch, require};

#[test]
fn the_readmes_transcript_is_real() {
    let s = Scratch::repository();
    s.write("notes/draft.md", "unsaved work");
    s.write("../other/plan", "");
    assert!(s.follows(include_str!("../../README.md")) > 3);
    assert_eq!(s.read("notes/draft.md"), "unsaved work");
}

#[test]
fn the_guide_to_installing_is_real() {
    assert!(Scratch::plain().follows(include_str!("../../docs/guides/install.md")) > 3);
}

#[test]
fn the_guide_to_agents_is_real() {
    let s = Scratch::repository();
    s.write("../data/samples.csv", "id,value\n");
    assert!(s.follows(include_str!("../../docs/guides/agent.md")) > 10);
}

fn pages(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { pages(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

/// What a link to each heading of `page` ends in, on GitHub.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap().to_lowercase();
    let headings = text.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    let is_dropped = |it: char| !(it.is_alphanumeric() || "-_ ".contains(it));
    headings.map(|(_, title)| title.replace(is_dropped, "").replace(' ', "-")).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("");
    if !require(top.join("docs").is_dir(), "the checkout") {
        return;
    }
    let mut broken = Vec::new();
    for page in pages(&top.join("docs")).into_iter().chain([top.join("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !file.exists() || !(anchor.is_empty() || anchors(&file).contains(&anchor.into())) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn help_pages_and_completions_are_whole_and_mind_a_closed_pipe() {
    let s = Scratch::plain();
    s.sbx(&["undo", "--help"]).run().ok().says("Example:\n  sbx undo").never_says("\x1b");
    s.sbx(&["man", "run"]).run().ok().says(".TH").says("preview");
    s.host("sbx man --dir pages; ls pages").ok().says("sbx.1\n").says("sbx-doctor.1\n");
    s.host("source <(sbx completions bash); complete -p sbx").ok();
    for command in ["--help", "completions zsh", "man", "rules", "policy", "ps"] {
        s.host(&format!("exec 3> >(true); wait $!; sbx {command} >&3")).ok().never_says("panic");
    }
}
