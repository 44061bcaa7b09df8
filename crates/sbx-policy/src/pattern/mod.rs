//! Gitignore-style patterns.
//!
//! A pattern is never tested against every path. The walk tests names against the first part of
//! each floating pattern, and the rest is looked up from there. That keeps the walk cheap, and
//! finds `.claude/settings.json` when `.claude` is a symlink.

mod copies;
mod name;
mod readings;
pub(crate) mod rule;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use self::name::{Name, NameSet};
use crate::Origin;
use sbx_fs::path_of;

/// What a match means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Select the file.
    Select,
    /// Select the file if it holds a private key.
    SelectKey,
    /// Undo earlier patterns for this path, as `!` does.
    Except,
    /// Undo them for all below it as well, as `--unmask` does.
    ExceptTree,
}

impl Effect {
    /// Whether a match guards the path.
    pub fn selects(self) -> bool {
        matches!(self, Self::Select | Self::SelectKey)
    }
}

/// One pattern, with where it comes from.
#[derive(Debug, Clone)]
pub struct Pattern {
    /// As it was given, without a leading `!`.
    pub text: PathBuf,
    /// What a match means.
    pub effect: Effect,
    /// Where it was given.
    pub origin: Origin,
    /// The folder that an anchored pattern starts in.
    pub base: PathBuf,
    anchored: bool,
    /// Whether it is also read as a path from `/`.
    absolute: bool,
    parts: Vec<Name>,
    folders_only: bool,
    /// The other names of a file that it covers.
    variants: Variants,
    /// Whether the walk enters dependency folders for it.
    is_deep: bool,
    /// Whether it is a guess at which folder a flag was meant to start in.
    is_guess: bool,
}

/// Which names count as the one that a pattern matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Variants {
    None,
    /// Backups and editors' files, as `.env~`.
    Copies,
    /// Those, and all of them in any letter case.
    CopiesInAnyCase,
}

impl Pattern {
    /// Parses `text` exactly as git would.
    pub fn parse(
        text: &OsStr,
        effect: Effect,
        base: &Path,
        origin: Origin,
    ) -> Result<Self, String> {
        let bad = |why: &str| format!("bad pattern `{}`: {why}", text.display());
        let (body, effect) = match text.as_bytes() {
            [b'!', ..] if !effect.selects() => return Err(bad("it cannot start with `!` here")),
            [b'!', body @ ..] => (body, Effect::Except),
            body => (body, effect),
        };
        let names: Vec<_> =
            body.split(|byte| *byte == b'/').filter(|name| !name.is_empty()).collect();
        if names.contains(&&b".."[..]) {
            return Err(bad("it cannot hold `..`; give a full path"));
        }
        let parts = names.iter().filter(|name| **name != b".").map(|name| Name::parse(name));
        let mut parts = parts.collect::<Result<Vec<_>, _>>().map_err(bad)?;
        parts.dedup_by(|a, b| *a == Name::AnyDepth && *b == Name::AnyDepth);
        // Guarding everything in a folder is guarding the folder.
        let whole_folder =
            parts.len() > 1 && parts.pop_if(|last| *last == Name::AnyDepth).is_some();
        let mut anchored = names.len() > 1 || body.starts_with(b"/");
        match &mut parts[..] {
            [] => return Err(bad("it is empty")),
            [only @ Name::AnyDepth] => *only = Name::Suffix(Vec::new()),
            [Name::AnyDepth, ..] => {
                parts.remove(0);
                anchored = false;
            }
            _ => {}
        }
        Ok(Self {
            text: path_of(body).into(),
            absolute: body.starts_with(b"/") && parts.len() > 1,
            folders_only: whole_folder || body.ends_with(b"/"),
            base: base.into(),
            effect,
            origin,
            anchored,
            parts,
            variants: Variants::None,
            is_deep: false,
            is_guess: false,
        })
    }

    /// Whether it is a built-in profile's, and goes by name alone.
    pub fn is_built_in_name(&self) -> bool {
        !self.anchored && matches!(self.origin, Origin::Profile(_))
    }

    /// The rule in words.
    pub fn describe(&self) -> String {
        format!("`{}` ({})", self.text.display(), self.origin)
    }

    /// The folders that an anchored pattern starts in.
    fn bases(&self) -> impl Iterator<Item = &Path> {
        let bases = [self.anchored.then_some(&*self.base), self.absolute.then_some(Path::new("/"))];
        bases.into_iter().flatten()
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        self.matches_exactly(path, is_folder) || (!is_folder && self.matches_variant(path))
    }

    fn matches_variant(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().as_bytes();
        let fits = |name: &[u8]| self.matches_exactly(&path.with_file_name(path_of(name)), false);
        match self.variants {
            Variants::None => false,
            Variants::CopiesInAnyCase if name.iter().any(u8::is_ascii_uppercase) => {
                let lower = name.to_ascii_lowercase();
                fits(&lower) || copies::originals(&lower).any(fits)
            }
            _ => copies::originals(name).any(fits),
        }
    }

    fn matches_exactly(&self, path: &Path, is_folder: bool) -> bool {
        let fits = |rest: &Path, from: usize| {
            let names: Vec<_> = rest.iter().map(OsStr::as_bytes).collect();
            (0..=from.min(names.len())).any(|skip| matches_parts(&self.parts, &names[skip..]))
        };
        let last = self.parts.last().zip(path.file_name());
        (is_folder || !self.folders_only)
            && last.is_some_and(|(part, name)| part.matches(name.as_bytes()))
            && match self.anchored {
                true => {
                    self.bases().any(|base| path.strip_prefix(base).is_ok_and(|it| fits(it, 0)))
                }
                false => fits(path, usize::MAX),
            }
    }
}

/// Every other name that some pattern may take `name` for.
fn variants_of(name: &[u8]) -> Vec<Vec<u8>> {
    let lower = Some(name.to_ascii_lowercase()).filter(|lower| lower != name);
    let originals = [name].into_iter().chain(lower.as_deref()).flat_map(copies::originals);
    originals.map(Vec::from).chain(lower.clone()).collect()
}

fn matches_parts(parts: &[Name], names: &[&[u8]]) -> bool {
    match (parts, names) {
        ([], []) => true,
        ([Name::AnyDepth, rest @ ..], _) => {
            (0..=names.len()).any(|skip| matches_parts(rest, &names[skip..]))
        }
        ([part, parts @ ..], [name, names @ ..]) => {
            part.matches(name) && matches_parts(parts, names)
        }
        _ => false,
    }
}

/// Paths that patterns may select.
#[derive(Debug, Default)]
pub struct Candidates {
    /// Literal names are not checked to exist.
    pub paths: BTreeSet<PathBuf>,
    /// Folders that had to be listed, and could not be.
    pub closed: BTreeSet<PathBuf>,
}

/// Adds the paths below `from` that may match `parts`.
fn expand(from: PathBuf, parts: &[Name], into: &mut Candidates) {
    match parts {
        [] => drop(into.paths.insert(from)),
        [Name::Literal(name), rest @ ..] => expand(from.join(path_of(name)), rest, into),
        [part, rest @ ..] => {
            let entries = fs::read_dir(&from);
            if entries.as_ref().is_err_and(|it| it.kind() == std::io::ErrorKind::PermissionDenied) {
                into.closed.insert(from.clone());
            }
            for entry in entries.into_iter().flatten().flatten() {
                if *part != Name::AnyDepth {
                    if part.matches(entry.file_name().as_bytes()) {
                        expand(entry.path(), rest, into);
                    }
                } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    expand(entry.path(), parts, into);
                }
            }
            if *part == Name::AnyDepth {
                expand(from, rest, into);
            }
        }
    }
}

/// Patterns in order. The last that matches decides.
#[derive(Debug, Clone, Default)]
pub struct Patterns(pub Vec<Pattern>);

impl Patterns {
    /// The names that the walk must report.
    pub fn triggers(&self) -> impl Iterator<Item = &Name> {
        self.selecting().filter(|pattern| !pattern.anchored).map(|pattern| &pattern.parts[0])
    }

    /// Those of them that have no wildcard.
    pub fn literal_triggers(&self) -> impl Iterator<Item = &Path> {
        self.triggers().filter_map(|name| match name {
            Name::Literal(name) => Some(path_of(name)),
            _ => None,
        })
    }

    /// Every path that a pattern may select, given the `hits` of the walk.
    pub fn candidates(&self, hits: &[PathBuf]) -> Candidates {
        let (mut candidates, mut seen) =
            (Candidates::default(), HashMap::<(&OsStr, &Vec<u8>), bool>::new());
        for pattern in self.selecting() {
            for base in pattern.bases() {
                // Most patterns with a full path would be looked for below the root in vain.
                let mut is_there = |name| {
                    *seen
                        .entry((base.as_os_str(), name))
                        .or_insert_with(|| fs::symlink_metadata(base.join(path_of(name))).is_ok())
                };
                if !matches!(&pattern.parts[..], [Name::Literal(first), _, ..] if !is_there(first))
                {
                    expand(base.into(), &pattern.parts, &mut candidates);
                }
            }
        }
        for hit in hits {
            let name = hit.file_name().unwrap_or_default().as_bytes();
            for pattern in self.selecting().filter(|it| !it.anchored && it.parts[0].matches(name)) {
                expand(hit.clone(), &pattern.parts[1..], &mut candidates);
            }
            if !variants_of(name).is_empty() && self.selecting().any(|it| it.matches_variant(hit)) {
                candidates.paths.insert(hit.clone());
            }
        }
        candidates
    }

    /// Those for which the walk enters dependency folders.
    pub fn deep(&self) -> Self {
        Self(self.selecting().filter(|pattern| pattern.is_deep).cloned().collect())
    }

    /// A digest of what two policies must agree on to have the same patterns.
    pub fn fingerprint(&self) -> String {
        let mut bytes = Vec::new();
        for Pattern { text, effect, base, .. } in self.0.iter().filter(|pattern| !pattern.is_guess)
        {
            for part in [text.as_os_str().as_bytes(), base.as_os_str().as_bytes(), &[*effect as u8]]
            {
                bytes.extend_from_slice(&part.len().to_ne_bytes());
                bytes.extend_from_slice(part);
            }
        }
        sbx_fs::digest(&bytes)
    }

    /// The pattern that decides on `path`. Floating patterns do not see `top` or what is above it,
    /// so that `--unmask app` does not cover a root at `/app`.
    pub fn decide(&self, path: &Path, is_folder: bool, top: &Path) -> Option<&Pattern> {
        // Most patterns are dismissed by the last name alone, which is much quicker.
        let name = path.file_name().unwrap_or_default().as_bytes();
        let variants = variants_of(name);
        let is_possible = |pattern: &&Pattern| {
            let fits = |name| pattern.parts.last().is_some_and(|last| last.matches(name));
            pattern.effect == Effect::ExceptTree || fits(name) || variants.iter().any(|it| fits(it))
        };
        self.0.iter().rev().filter(is_possible).find(|pattern| {
            let in_reach = |above: &&Path| pattern.anchored || !top.starts_with(above);
            let mut above = path.ancestors().skip(1).take_while(in_reach);
            pattern.matches(path, is_folder)
                || (pattern.effect == Effect::ExceptTree
                    && above.any(|it| pattern.matches(it, true)))
        })
    }

    /// Whether the user has lifted the guard from `path`, however that was found.
    pub fn lifts(&self, path: &Path, is_folder: bool, top: &Path) -> bool {
        self.may_lift()
            && self.decide(path, is_folder, top).is_some_and(|it| it.effect == Effect::ExceptTree)
    }

    /// Whether [`Self::lifts`] holds for any path at all.
    pub fn may_lift(&self) -> bool {
        self.0.iter().any(|pattern| pattern.effect == Effect::ExceptTree)
    }

    fn selecting(&self) -> impl Iterator<Item = &Pattern> {
        self.0.iter().filter(|pattern| pattern.effect.selects())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str, effect: Effect) -> Result<Pattern, String> {
        Pattern::parse(text.as_ref(), effect, Path::new("/app"), Origin::Flag("--mask"))
    }

    #[test]
    fn patterns_match_as_in_gitignore() {
        for (text, path, is_folder, expected) in [
            (".env", "/app/a/b/.env", false, true),
            ("/.env", "/app/a/.env", false, false),
            ("./.env", "/app/.env", false, true),
            ("a/*.txt", "/app/a/x.txt", false, true),
            ("a/*.txt", "/app/b/a/x.txt", false, false),
            ("a/*.txt", "/app/a/b/x.txt", false, false),
            ("**/a/x", "/app/b/a/x", false, true),
            ("a/**/x", "/app/a/x", false, true),
            ("a/**/x", "/app/a/b/c/x", false, true),
            ("a/**", "/app/a", true, true),
            ("keys/", "/app/keys", false, false),
            ("k[a-c]?", "/app/kb1", false, true),
            ("/etc/shadow", "/etc/shadow", false, true),
            ("/etc/shadow", "/app/etc/shadow", false, true),
        ] {
            let pattern = parse(text, Effect::Select).unwrap();
            assert_eq!(pattern.matches(Path::new(path), is_folder), expected, "{text} on {path}");
        }
    }

    #[test]
    fn malformed_patterns_are_errors() {
        for text in ["", "/", "[", "a[b", "[]", "a\\", "../x", "!"] {
            assert!(parse(text, Effect::Select).is_err(), "{text}");
        }
    }

    #[test]
    fn lifting_covers_a_tree_but_not_the_root_itself() {
        let lifted = |text| Patterns(vec![parse(text, Effect::ExceptTree).unwrap()]);
        let (secret, top) = (Path::new("/app/test/.env"), Path::new("/app"));
        assert!(lifted("test").lifts(secret, false, top));
        assert!(!lifted("app").lifts(secret, false, top));
    }
}
