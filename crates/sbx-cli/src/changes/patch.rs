//! One path of a change, as a unified diff.

use std::io;
use std::time::Duration;

use sbx::changes::{Changed, Difference, Version};
use serde::Serialize;
use similar::{ChangeTag, TextDiff};

use crate::say::printable;

const MAX_SIZE: u64 = 4 << 20;

/// Serialised, this is one of the `files` of `sbx diff --json`.
#[derive(Serialize)]
pub struct Patch {
    #[serde(flatten)]
    pub file: Changed,
    /// In octal, as git has them.
    old_mode: Option<String>,
    new_mode: Option<String>,
    pub added: usize,
    pub removed: usize,
    /// Why there are no lines: `masked`, `binary` or `large`.
    pub withheld: Option<&'static str>,
    /// The hunks.
    diff: String,
}

impl Patch {
    pub fn of(difference: &Difference, is_secret: bool) -> io::Result<Self> {
        let sides = [&difference.old, &difference.new].map(Option::as_ref);
        let [old_mode, new_mode] = sides.map(|side| side.map(|it| format!("{:06o}", it.mode)));
        let mut patch = Self {
            file: difference.into(),
            old_mode,
            new_mode,
            added: 0,
            removed: 0,
            withheld: None,
            diff: String::new(),
        };
        if is_secret || sides.iter().flatten().any(|it| it.size > MAX_SIZE) {
            return Ok(Self {
                withheld: Some(if is_secret { "masked" } else { "large" }),
                ..patch
            });
        }
        let [old, new] = sides.map(|side| {
            side.map_or(Ok(Vec::new()), |it| Version::content(it, MAX_SIZE)).map(String::from_utf8)
        });
        match (old?, new?) {
            (Ok(old), Ok(new)) if !old.contains('\0') && !new.contains('\0') => {
                // Only a newline ends a line, as for git.
                let [old, new] =
                    [&old, &new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
                let diff = TextDiff::configure()
                    .timeout(Duration::from_secs(1))
                    .newline_terminated(true)
                    .diff_slices(&old, &new);
                let count = |tag| diff.iter_all_changes().filter(|it| it.tag() == tag).count();
                (patch.added, patch.removed) = (count(ChangeTag::Insert), count(ChangeTag::Delete));
                patch.diff = diff.unified_diff().to_string();
            }
            _ => patch.withheld = Some("binary"),
        }
        Ok(patch)
    }

    /// Nothing in a name or a file can drive the terminal.
    pub fn text(&self, colours: bool) -> String {
        let paint = |code: &str, line: &str| {
            let line = line.split('\t').map(printable).collect::<Vec<_>>().join("\t");
            if colours && !code.is_empty() {
                format!("\x1b[{code}m{line}\x1b[m\n")
            } else {
                line + "\n"
            }
        };
        let path = printable(&self.file.path);
        let mut head = vec![format!("diff --git a/{path} b/{path}")];
        match (&self.old_mode, &self.new_mode) {
            (None, Some(mode)) => head.push(format!("new file mode {mode}")),
            (Some(mode), None) => head.push(format!("deleted file mode {mode}")),
            (Some(old), Some(new)) if old != new => {
                head.extend([format!("old mode {old}"), format!("new mode {new}")])
            }
            _ => {}
        }
        head.extend(self.withheld.map(|why| format!("({why}: the content is not shown)")));
        if !self.diff.is_empty() {
            let name = |side: &str, mode: &Option<_>| {
                mode.as_ref().map_or("/dev/null".into(), |_| format!("{side}/{path}"))
            };
            head.extend([
                format!("--- {}", name("a", &self.old_mode)),
                format!("+++ {}", name("b", &self.new_mode)),
            ]);
        }
        let colour = |line: &str| {
            [("+", "32"), ("-", "31"), ("@", "36")]
                .iter()
                .find(|it| line.starts_with(it.0))
                .map_or("", |it| it.1)
        };
        let body = self.diff.split_terminator('\n').map(|line| paint(colour(line), line));
        head.iter().map(|line| paint("1", line)).chain(body).collect()
    }
}
