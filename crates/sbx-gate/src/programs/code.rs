//! Short programs in Python, JavaScript, Ruby, Perl and the like.
//!
//! They are only split into names and strings. That is enough to find the calls that remove a
//! tree, run a command or open a secret, and to tell them from text that mentions one.

use std::collections::HashMap;

use super::overwrite::check_write;
use super::readers::secret_file;
use super::removal::{check_tree, is_vital};
use crate::Decision;
use crate::encoding::from_base64;
use crate::evaluator::{Evaluator, Via};
use crate::rules::{downloads, escapes, files, secrets, system};
use crate::syntax::unescape;
use crate::value::{UNKNOWN, is_among};

/// How far into a call's arguments to look.
const REACH: usize = 48;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Token<'a> {
    Name(&'a str),
    Text(&'a str),
    /// Backquotes, where those run a command.
    Command(&'a str),
    Sign(u8),
}
use Token::{Command, Name, Sign, Text};

/// The inside of Perl's `qx{...}` or Ruby's `%x(...)`, if `code` starts with that.
fn quoted_command<'a>(language: &str, code: &'a str) -> Option<&'a str> {
    let rest = code.strip_prefix(match language {
        "perl" => "qx",
        "ruby" => "%x",
        _ => return None,
    })?;
    let closer = [')', '}', ']', '/']["({[/".find(rest.chars().next()?)?];
    rest[1..].split(closer).next()
}

fn tokens<'a>(language: &str, mut code: &'a str) -> Vec<Token<'a>> {
    let is_javascript = is_among(language, "node nodejs bun tsx ts-node");
    let mut tokens = Vec::new();
    while let Some(first) = code.bytes().next() {
        let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
        let length = code.bytes().take_while(is_name).count();
        let taken = if let Some(script) = quoted_command(language, code) {
            tokens.push(Command(script));
            code.len().min(script.len() + 4)
        } else if length > 0 {
            tokens.push(Name(&code[..length]));
            length
        } else if code.starts_with(if is_javascript { "//" } else { "#" }) {
            code.find('\n').unwrap_or(code.len())
        } else if matches!(first, b'"' | b'\'' | b'`') {
            let quote = &code[..if code.as_bytes().starts_with(&[first; 3]) { 3 } else { 1 }];
            let (inside, mut end) = (&code[quote.len()..], 0);
            while end < inside.len() && !inside.as_bytes()[end..].starts_with(quote.as_bytes()) {
                end += 1 + usize::from(inside.as_bytes()[end] == b'\\');
            }
            let text = &inside[..end.min(inside.len())];
            tokens.push(if first == b'`' && !is_javascript { Command(text) } else { Text(text) });
            code.len().min(text.len() + 2 * quote.len())
        } else {
            tokens.extend((!matches!(first, b' ' | b'\t')).then_some(Sign(first)));
            1
        };
        code = &code[taken..];
    }
    tokens
}

/// The tokens of the call whose name has just been read, up to its closing parenthesis.
fn arguments<'t, 'a>(after: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let (inside, mut depth) = (after.strip_prefix(&[Sign(b'(')]).unwrap_or(after), 0);
    let is_inside = |token: &&Token<'_>| {
        depth += i32::from(**token == Sign(b'(')) - i32::from(**token == Sign(b')'));
        depth >= 0
            && **token != Sign(b';')
            && (**token != Sign(b'\n') || inside.len() < after.len())
    };
    &inside[..inside.iter().take(REACH).take_while(is_inside).count()]
}

/// The text of an assigned value, if it is a string, a list of strings or a new temp folder.
fn constant<'a>(value: &[Token<'a>]) -> Option<Vec<&'a str>> {
    let texts = match value {
        [Text(text), Sign(b';' | b'\n'), ..] => vec![*text],
        [Sign(b'['), rest @ ..] => {
            let end = rest.iter().take(REACH).position(|it| *it == Sign(b']'))?;
            let items = rest[..end].iter().filter(|it| !matches!(it, Sign(b',' | b'\n')));
            items
                .map(|it| if let Text(text) = it { Some(*text) } else { None })
                .collect::<Option<_>>()?
        }
        [Name(_), Sign(b'.'), Name("mkdtemp" | "mkdtempSync"), ..] => vec!["/tmp/new"],
        _ => return None,
    };
    (texts.iter().map(|it| it.len()).sum::<usize>() <= 1024).then_some(texts)
}

/// The strings and variables that a program has set.
struct Strings<'a> {
    /// A list has several pieces.
    variables: HashMap<&'a str, Vec<&'a str>>,
    home: String,
}

impl Strings<'_> {
    /// The pieces of text in a call's first argument, or with `all` in every one.
    fn of(&self, arguments: &[Token<'_>], all: bool) -> Vec<String> {
        let (mut pieces, mut depth) = (Vec::new(), 0);
        for (at, token) in arguments.iter().enumerate() {
            let next = arguments.get(at + 1);
            match *token {
                Sign(b'(' | b'[') => depth += 1,
                Sign(b')' | b']') => depth -= 1,
                Sign(b',') if depth == 0 && !all => break,
                // What follows is options.
                Sign(b'{' | b'=') if !pieces.is_empty() => break,
                Name("home" | "homedir" | "HOME") | Text("HOME") => pieces.push(self.home.clone()),
                Name("getcwd" | "cwd") if next == Some(&Sign(b'(')) => pieces.push(".".into()),
                Name("mkdtemp" | "mkdtempSync") => pieces.push("/tmp/new".into()),
                Name("tmpdir" | "gettempdir") => pieces.push("/tmp".into()),
                Text(text) if all && matches!(arguments[..at], [.., Text(_), Sign(b'+')]) => {
                    pieces.last_mut().into_iter().for_each(|last: &mut String| last.push_str(text))
                }
                Text(text) => pieces.push(
                    text.strip_prefix('~')
                        .map_or_else(|| text.into(), |rest| format!("{}{rest}", self.home)),
                ),
                Name(name) if self.variables.contains_key(name) => {
                    pieces.extend(self.variables[name].iter().map(|it| it.to_string()))
                }
                Name(
                    "f" | "r" | "b" | "os" | "path" | "pathlib" | "process" | "tempfile" | "Dir"
                    | "File" | "ENV" | "env" | "environ",
                ) => {}
                Name(_) if !matches!(next, Some(Sign(b'(' | b'=' | b':'))) => {
                    pieces.push(UNKNOWN.into())
                }
                _ => {}
            }
        }
        pieces
    }
}

/// Evaluates a program in `language`.
pub(crate) fn check_code(evaluator: &mut Evaluator<'_>, language: &str, code: &str, via: Via) {
    evaluator.check_origin(code, via);
    if !evaluator.spend(code.len()) {
        return;
    }
    let tokens = tokens(language, code);
    let uses =
        |names: &str| tokens.iter().any(|it| matches!(it, Name(name) if is_among(name, names)));
    let (is_online, uses_socket) =
        (uses("urlopen urllib requests fetch"), uses("socket Socket TCPSocket fsockopen"));
    evaluator.fire_if(
        uses_socket && (uses("dup2 pty") || code.contains("/bin/sh") || code.contains("/bin/bash")),
        &secrets::REVERSE_SHELL,
    );
    let uses_listing = uses("listdir walk scandir iterdir readdirSync");
    let imports_subprocess = code.contains("from subprocess") || code.contains("child_process");
    let is_python = language.starts_with("py");
    let forks_forever =
        ["fork while fork", "while True: os.fork()", "while 1: os.fork()", "loop { fork"];
    evaluator.fire_if(
        uses("fork") && forks_forever.iter().any(|it| code.contains(it)),
        &system::FORK_BOMB,
    );
    // What `import a as b` has given another name.
    let mut renamed = HashMap::new();
    let mut strings = Strings { variables: HashMap::new(), home: evaluator.home.clone() };

    for (at, token) in tokens.iter().enumerate() {
        let (before, after) = (&tokens[at.saturating_sub(2)..at], &tokens[at + 1..]);
        let name = match (*token, after) {
            (Name(name), [Name("as"), Name(alias), ..]) => {
                renamed.insert(*alias, name);
                continue;
            }
            (Text(script), [Sign(b'|'), Text("sh" | "bash" | "/bin/sh") | Name("getline"), ..])
                if language == "awk" =>
            {
                evaluator.run_script(script, None, None, Via::Substitution);
                continue;
            }
            (Name("script"), [Text(_), ..]) if language == "osascript" => "system",
            (Command(script), _) => {
                evaluator.run_script(script, None, None, Via::Substitution);
                continue;
            }
            (Name(name), [Sign(b'='), value @ ..]) => {
                match constant(value) {
                    Some(texts) => strings.variables.insert(name, texts),
                    None => strings.variables.remove(name),
                };
                continue;
            }
            _ if matches!(before, [.., Name("def" | "function" | "sub")]) => continue,
            (Name(name), [Sign(b'(') | Text(_), ..]) => name,
            (Name(name), [Name(_) | Sign(b'$'), ..])
                if !is_python && is_among(name, "rm_rf rm_r rmtree remove_tree system") =>
            {
                name
            }
            _ => continue,
        };
        let owner = if let [Name(owner) | Text(owner), Sign(b'.')] = before { owner } else { "" };
        let [name, owner] = [name, owner].map(|it| renamed.get(it).copied().unwrap_or(it));
        let call = arguments(after);
        if !evaluator.spend(call.len()) {
            return;
        }
        let path = || {
            Some(strings.of(call, false).join("/"))
                .filter(|it| !it.is_empty())
                .unwrap_or_else(|| UNKNOWN.into())
        };
        match name {
            "rmtree"
            | "rm_rf"
            | "rm_r"
            | "remove_tree"
            | "remove_dir"
            | "remove_entry"
            | "remove_entry_secure"
            | "rimraf"
            | "rimrafSync"
            | "removeSync"
            | "emptyDirSync" => {
                check_tree(evaluator, &path(), &files::SCRIPT);
            }
            "rm" | "rmSync" | "rmdir" | "rmdirSync" | "remove"
                if call.contains(&Name("recursive")) =>
            {
                check_tree(evaluator, &path(), &files::SCRIPT)
            }
            "unlink" | "remove"
                if uses_listing && (name == "unlink" || owner == "os") && path() == UNKNOWN =>
            {
                evaluator.fire_as(&files::SCRIPT, Decision::Ask)
            }
            "unlink" | "unlinkSync" | "remove" | "delete" | "rmSync" => {
                evaluator.fire_if(is_vital(evaluator, &path()), &files::VITAL)
            }
            "writeFile" | "writeFileSync" | "file_put_contents" => {
                check_write(evaluator, &path(), false)
            }
            "Path" if matches!(after.get(call.len() + 3), Some(Name("unlink" | "write_text"))) => {
                evaluator.fire_if(is_vital(evaluator, &path()), &files::VITAL)
            }
            "open" | "readFile" | "readFileSync" | "read" | "readlines" | "Path"
            | "file_get_contents" | "createReadStream" => {
                let writes = call.iter().any(|it| matches!(it, Text("w" | "a" | "wb" | ">")));
                if call.iter().any(|it| matches!(it, Text("w" | "wb"))) {
                    check_write(evaluator, &path(), false);
                }
                let names_secret =
                    |it: &String| secret_file(evaluator, it.trim_start_matches('<')).is_some();
                evaluator.fire_if(
                    !writes
                        && (names_secret(&path())
                            || strings.of(call, true).iter().any(names_secret)),
                    &secrets::ANY_READER,
                );
            }
            "exec" | "eval" if is_python || name == "eval" => {
                evaluator
                    .fire_if(is_online && !matches!(call, [Text(_)]), &downloads::SUBSTITUTION);
                let is_encoded = call.iter().any(|it| {
                    matches!(it, Name("b64decode" | "atob" | "Buffer" | "decode_base64"))
                });
                evaluator.fire_if(is_encoded, &escapes::DECODED);
                let inner = call.iter().find_map(|it| {
                    if let Text(text) = it {
                        Some(*text).filter(|it| *it != "base64")
                    } else {
                        None
                    }
                });
                if let Some(inner) = inner.and_then(|text| {
                    if is_encoded { from_base64(text) } else { Some(unescape(text)) }
                }) {
                    evaluator.wrapped(|evaluator| {
                        check_code(evaluator, language, &inner, Via::Substitution);
                        String::new()
                    });
                }
            }
            // `pattern.exec(text)` and `platform.system()` run nothing.
            "exec"
                if before.ends_with(&[Sign(b'.')])
                    && (!imports_subprocess || before[0] == Sign(b'/')) => {}
            "run" | "call"
                if !(is_among(owner, "subprocess sp")
                    || (owner.is_empty() && imports_subprocess)) => {}
            "system" | "popen" | "Popen" | "run" | "call" | "check_call" | "check_output"
            | "getoutput" | "exec" | "execSync" | "execFile" | "execFileSync" | "spawn"
            | "spawnSync" | "execv" | "execvp" | "execl" | "execlp" | "getstatusoutput"
            | "shell_exec" | "passthru" | "execute"
                if !call.is_empty() && (name != "execute" || owner == "os") =>
            {
                run_command(evaluator, &strings.of(call, true), is_online);
            }
            _ => {}
        }
    }
}

/// Evaluates a command that is given as one line, or word by word.
fn run_command(evaluator: &mut Evaluator<'_>, pieces: &[String], is_online: bool) {
    let pieces: Vec<_> = pieces.iter().map(|piece| unescape(piece)).collect();
    evaluator.spend(pieces.iter().map(String::len).sum());
    match pieces.first() {
        Some(line) if line.contains(' ') => {
            drop(evaluator.run_script(&pieces.join(" "), None, None, Via::Substitution))
        }
        Some(program) if program != UNKNOWN => drop(evaluator.run_wrapped(&pieces, None)),
        _ if pieces.len() > 2 && !is_online => {}
        _ => evaluator.fire(&downloads::SHELLS_OUT),
    }
}
