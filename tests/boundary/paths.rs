//! Path resolution, compared with the kernel's on random trees of symlinks.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rustix::fs::OFlags;
use sbx::policy::{open_in_root, resolve, resolve_in_root};

#[derive(Debug, Clone)]
enum Node {
    Folder,
    File,
    /// Its target, and whether that starts at the top of the tree.
    Link(PathBuf, bool),
}

fn path(names: &'static [&'static str]) -> impl Strategy<Value = PathBuf> {
    prop::collection::vec(prop::sample::select(names), 1..4).prop_map(PathBuf::from_iter)
}

fn tree() -> impl Strategy<Value = Vec<(PathBuf, Node)>> {
    let link = (path(&["a", "b", "root", ".."]), prop::bool::weighted(0.2))
        .prop_map(|(to, top)| Node::Link(to, top));
    let node = prop_oneof![3 => Just(Node::Folder), 1 => Just(Node::File), 4 => link];
    prop::collection::vec((path(&["a", "b"]), node), 0..16)
}

/// Builds the tree in `top/root`. Nothing is created through a symlink.
fn build(top: &Path, nodes: &[(PathBuf, Node)]) {
    for folder in ["root", "a"] {
        fs::create_dir_all(top.join(folder)).unwrap();
    }
    for (path, node) in nodes {
        let path = top.join("root").join(path);
        if path.parent().unwrap().canonicalize().is_ok_and(|real| Some(&*real) == path.parent()) {
            let _ = match node {
                Node::Folder => fs::create_dir(path),
                Node::File => File::create_new(path).map(drop),
                Node::Link(to, true) => std::os::unix::fs::symlink(top.join(to), path),
                Node::Link(to, false) => std::os::unix::fs::symlink(to, path),
            };
        }
    }
}

fn opened(file: &File) -> PathBuf {
    fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap()
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn resolution_agrees_with_the_kernel(nodes in tree(), queries in prop::collection::vec(path(&["a", "b", "..", "root"]), 12)) {
        let scratch = tempfile::tempdir().unwrap();
        let base = scratch.path().canonicalize().unwrap();
        let top = base.join("1/2/3/4");
        let root = top.join("root");
        build(&top, &nodes);
        for query in queries {
            let ours = resolve(&root.join(&query));
            let kernels = File::open(root.join(&query)).map(|file| opened(&file));
            prop_assert_eq!(ours.as_ref().ok().filter(|it| it.kind.is_some()).map(|it| &it.path), kernels.as_ref().ok());

            match resolve_in_root(&root, &query) {
                Ok(inside) => {
                    prop_assert!(inside.starts_with(&root));
                    // Where a write would create a file is where we said.
                    if let Ok(file) = File::options().append(true).create(true).open(root.join(&query)) {
                        prop_assert_eq!(&opened(&file), &inside);
                        prop_assert_eq!(opened(&open_in_root(&root, &query, OFlags::RDONLY).unwrap()), inside);
                    }
                }
                Err(_) => {
                    let is_inside = kernels.is_ok_and(|real| real.starts_with(&root));
                    prop_assert!(!is_inside || query.iter().any(|name| name == ".."));
                    prop_assert!(open_in_root(&root, &query, OFlags::RDONLY).is_err());
                }
            }
        }
    }
}

#[test]
fn an_escape_is_an_error_even_when_the_leaf_is_missing() {
    let s = sbx_tests::Scratch::plain();
    s.host("ln -s ../outside out; ln -s ../outside/new dangling; mkdir in; ln -s in inner").ok();
    for escape in ["../x", "/etc/passwd", "out/new", "dangling", "in/../../project/x"] {
        let error = resolve_in_root(&s.root, Path::new(escape)).unwrap_err();
        assert!(matches!(error, sbx::policy::Error::Escape { .. }), "{escape}: {error}");
    }
    assert_eq!(resolve_in_root(&s.root, Path::new("inner/a/b")).unwrap(), s.root.join("in/a/b"));
}
