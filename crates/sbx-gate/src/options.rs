//! A program's arguments, read as `getopt` reads them.

use crate::value::is_among;

/// Flags in any order, split, combined or long, and operands.
#[derive(Debug, Default)]
pub(crate) struct Options<'a> {
    /// Each flag without its dashes, and its value.
    flags: Vec<(&'a str, Option<&'a str>)>,
    pub operands: Vec<&'a str>,
    /// How many operands came before `--`, if that was given.
    pub dashes_at: Option<usize>,
    /// How many arguments were read.
    pub read: usize,
}

impl<'a> Options<'a> {
    /// `valued` lists the flags that take a value, without dashes and separated by spaces.
    pub fn parse(arguments: &'a [String], valued: &str) -> Self {
        Self::read(arguments, valued, false)
    }

    /// Reads only up to the first operand, as wrappers do. Returns the arguments from there on.
    pub fn leading(arguments: &'a [String], valued: &str) -> (Self, &'a [String]) {
        let options = Self::read(arguments, valued, true);
        let rest = &arguments[options.read..];
        (options, rest)
    }

    fn read(arguments: &'a [String], valued: &str, leading: bool) -> Self {
        let mut options = Self::default();
        while let Some(argument) = arguments.get(options.read) {
            let is_flag =
                options.dashes_at.is_none() && argument.len() > 1 && argument.starts_with('-');
            if leading && !is_flag {
                break;
            }
            options.read += 1;
            if !is_flag {
                options.operands.push(argument);
            } else if argument == "--" {
                options.dashes_at = Some(options.operands.len());
            } else if let Some(long) = argument.strip_prefix("--") {
                let (name, value) =
                    long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
                let value = value.or_else(|| options.take_value(arguments, is_among(name, valued)));
                if name == "no-dry-run" {
                    options
                        .flags
                        .iter_mut()
                        .rev()
                        .take(64)
                        .filter(|it| matches!(it.0, "n" | "dry-run"))
                        .for_each(|it| it.0 = name);
                }
                options.flags.push((name, value));
            } else {
                for (at, letter) in argument.char_indices().skip(1) {
                    let (name, attached) = argument[at..].split_at(letter.len_utf8());
                    if is_among(name, valued) {
                        let value = Some(attached)
                            .filter(|it| !it.is_empty())
                            .or_else(|| options.take_value(arguments, true));
                        options.flags.push((name, value));
                        break;
                    }
                    options.flags.push((name, None));
                }
            }
        }
        options
    }

    fn take_value(&mut self, arguments: &'a [String], wanted: bool) -> Option<&'a str> {
        let value = arguments.get(self.read).filter(|_| wanted)?;
        self.read += 1;
        Some(value)
    }

    /// Whether any of the space-separated `names` was given. A long one may be cut short.
    pub fn has(&self, names: &str) -> bool {
        self.flags.iter().any(|(given, _)| {
            names
                .split(' ')
                .any(|name| name == *given || (given.len() > 1 && name.starts_with(given)))
        })
    }

    /// The values of the flags with exactly these `names`.
    pub fn values(&self, names: &str) -> impl Iterator<Item = &'a str> {
        self.flags
            .iter()
            .filter(move |(given, _)| is_among(given, names))
            .filter_map(|(_, value)| *value)
    }

    pub fn value(&self, names: &str) -> Option<&'a str> {
        self.values(names).last()
    }

    /// The operand at `index`, or nothing.
    pub fn operand(&self, index: usize) -> &'a str {
        self.operands.get(index).copied().unwrap_or_default()
    }
}
