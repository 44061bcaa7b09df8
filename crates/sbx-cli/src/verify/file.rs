//! The TOML file that lists what must be allowed and what must be denied.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::finding::Expect;
use super::sockets::Transport;

const VERSION: &str = "1";
const MAX_LENGTH: u64 = 256 * 1024;
const TOP_KEYS: [&str; 3] = ["version", "allow", "deny"];
const KINDS: [&str; 4] = ["read", "write", "env", "connect"];

/// What a check tries to do with its target.
#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
    Env,
    Connect(Transport),
}

/// One item of one list.
pub struct Check {
    /// The file and line.
    pub source: String,
    pub expect: Expect,
    pub access: Access,
    /// The list's key.
    pub kind: String,
    pub target: String,
}

/// Reads the checks of a file, in its order. There is at least one.
pub fn load(path: &Path) -> Result<Vec<Check>, String> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_LENGTH + 1).read_to_end(&mut bytes))
        .map_err(|cause| format!("cannot read {name}: {cause}"))?;
    if bytes.len() as u64 > MAX_LENGTH {
        return Err(format!("{name}: it is over {} KiB; split it", MAX_LENGTH / 1024));
    }
    let text = str::from_utf8(&bytes)
        .map_err(|_| format!("{name}:1: this is not UTF-8 text; save it as UTF-8"))?;
    Source { name: &name, text: text.strip_prefix('\u{feff}').unwrap_or(text) }.parse()
}

struct Source<'a> {
    name: &'a str,
    text: &'a str,
}

impl Source<'_> {
    fn parse(&self) -> Result<Vec<Check>, String> {
        let top = DeTable::parse(self.text).map_err(|error| {
            let at = self.place(error.span().map_or(0, |span| span.start));
            format!("{at}: this is not valid TOML: {}", error.message())
        })?;
        let top = top.get_ref();
        // A newer format may have keys that this release would call mistakes.
        if let Some(version) = top.get("version") {
            let number = version.get_ref().as_integer().map(|it| it.as_str());
            if number.or(version.get_ref().as_str()) != Some(VERSION) {
                let problem = format!("this sbx reads `version = {VERSION}` only; upgrade it");
                return Err(self.error(version, &problem));
            }
        }
        if let Some(key) = top.keys().find(|key| KINDS.contains(&&**key.get_ref())) {
            let problem = format!("`{}` belongs below [allow] or [deny]", key.get_ref());
            return Err(self.error(key, &problem));
        }
        self.refuse_unknown(top, &TOP_KEYS)?;

        let mut checks = Vec::new();
        for expect in [Expect::Allow, Expect::Deny] {
            let name = expect.name();
            let Some(value) = top.get(name) else { continue };
            let table = value.get_ref().as_table().ok_or_else(|| {
                self.error(value, &format!("`{name}` must be a table, as in [{name}]"))
            })?;
            self.refuse_unknown(table, &KINDS)?;
            for (kind, list) in table {
                checks.extend(self.list(expect, kind.get_ref(), list)?);
            }
        }
        if checks.is_empty() {
            return Err(format!(
                "{}: it lists no checks; add some, as in [deny] read = [\".env\"]",
                self.name
            ));
        }
        checks.sort_by_key(|(offset, _)| *offset);
        Ok(checks.into_iter().map(|(_, check)| check).collect())
    }

    /// The checks of one list, each with its offset in the file.
    fn list(
        &self,
        expect: Expect,
        kind: &str,
        list: &Spanned<DeValue<'_>>,
    ) -> Result<Vec<(usize, Check)>, String> {
        let wrong = |at| {
            self.error(at, &format!("`{kind}` must be a list of strings, as in {kind} = [\"a\"]"))
        };
        let items = list.get_ref().as_array().ok_or_else(|| wrong(list))?;
        let checks = items.iter().map(|item| {
            let target = item.get_ref().as_str().ok_or_else(|| wrong(item))?;
            let access = access(kind, target).map_err(|problem| self.error(item, &problem))?;
            let (offset, kind, target) = (item.span().start, kind.into(), target.into());
            Ok((offset, Check { source: self.place(offset), expect, access, kind, target }))
        });
        checks.collect()
    }

    fn refuse_unknown(&self, table: &DeTable<'_>, known: &[&str]) -> Result<(), String> {
        let unknown = table.keys().filter(|key| !known.contains(&&**key.get_ref()));
        let Some(key) = unknown.min_by_key(|key| key.span().start) else { return Ok(()) };
        let name = key.get_ref();
        let nearest = known.iter().min_by_key(|it| strsim::damerau_levenshtein(it, name));
        let nearest = nearest.copied().unwrap_or_default();
        Err(self.error(key, &format!("unknown key `{name}`; the nearest is `{nearest}`")))
    }

    fn place(&self, offset: usize) -> String {
        let breaks = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        format!("{}:{}", self.name, breaks + 1)
    }

    fn error<T>(&self, at: &Spanned<T>, problem: &str) -> String {
        format!("{}: {problem}", self.place(at.span().start))
    }
}

fn access(kind: &str, target: &str) -> Result<Access, String> {
    let is_other_home = target.starts_with('~') && target != "~" && !target.starts_with("~/");
    match kind {
        _ if target.is_empty() || target.contains('\0') => {
            Err(format!("an item of `{kind}` is empty or holds a NUL; mend or remove it"))
        }
        "connect" => Transport::named(target).map(Access::Connect).ok_or_else(|| {
            format!(
                "cannot connect to `{target}`; verify starts its own listeners, so write tcp, \
                 udp, unix or abstract"
            )
        }),
        // What follows the sign may be a secret, so it is not repeated.
        "env" if target.contains('=') => Err("write a variable's name alone, with no `=`".into()),
        "env" => Ok(Access::Env),
        // Taken literally, these would test the creation of a file that nobody meant.
        _ if target.starts_with('$') || is_other_home || target.contains('*') => {
            Err(format!("`{target}` is not expanded; name one path, which may start with `~/`"))
        }
        "read" => Ok(Access::Read),
        _ => Ok(Access::Write),
    }
}
