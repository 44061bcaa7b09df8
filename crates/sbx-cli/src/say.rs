//! Output. Names from the root are untrusted, and must not drive the user's terminal.

use std::io::{self, Write};
use std::path::Path;

use anstream::{AutoStream, ColorChoice};

use crate::blocking::Blocking;
use crate::caller;

/// Prints one of sbx's own lines.
pub fn line(text: &str) {
    match caller::get() {
        Some(caller) => _ = caller.send("line", &printable(text)),
        None => err(&format!("sbx: {}\n", printable(text))),
    }
}

/// Prints `text` to stderr as it is. There is nowhere to report a failure.
pub fn err(text: &str) {
    let _ = Blocking(io::stderr().lock()).write_all(text.as_bytes());
}

/// Prints the result of a command. A reader that has left is no failure.
pub fn out(text: &str) -> io::Result<()> {
    let mut stdout = Blocking(io::stdout().lock());
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Prints the help or the version that clap has made, in the colours that it would use.
pub fn help(help: &clap::Error) -> io::Result<()> {
    let text = |colours| match colours {
        ColorChoice::Never => help.render().to_string(),
        _ => help.render().ansi().to_string(),
    };
    if !help.use_stderr() {
        return out(&text(AutoStream::choice(&io::stdout())));
    }
    err(&text(AutoStream::choice(&io::stderr())));
    Ok(())
}

/// Whether stdout is a terminal whose user has nothing against colours.
pub fn has_colours() -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    io::IsTerminal::is_terminal(&io::stdout())
        && !is_set("NO_COLOR")
        && std::env::var_os("TERM").is_none_or(|it| it != "dumb")
}

/// Prints `value` as one line of JSON.
pub fn json(value: &impl serde::Serialize) -> io::Result<()> {
    if let Some(caller) = caller::get() {
        return caller.send("result", value);
    }
    // JSON lets DEL, C1 controls and direction marks stand as they are, and terminals obey some.
    let mut line = String::new();
    for character in serde_json::to_string(value)?.chars() {
        if is_active(character) {
            line += &format!("\\u{:04x}", u32::from(character));
        } else {
            line.push(character);
        }
    }
    out(&(line + "\n"))
}

fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with control characters, and those that reorder a line, as escapes.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// `path` as one word of a shell command.
pub fn quoted(path: &Path) -> String {
    match path.to_str() {
        Some(text) if !text.contains(is_active) => sbx::shell::quote_for_display(text),
        _ => format!("$'{}'", path.as_os_str().as_encoded_bytes().escape_ascii()),
    }
}

/// Sends each trace event through [`line`].
pub struct Log;

impl Write for Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        line(String::from_utf8_lossy(event).trim());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
