//! Programs that run another command.

use super::call::{Call, Via};
use super::state::Evaluator;
use crate::options::Options;
use crate::programs;
use crate::rules::{privileges, secrets};
use crate::shell::single_quoted;
use crate::value::{DOWNLOAD, FOUND, INPUT, SECRET, UNKNOWN, is_among, is_known};

/// For a wrapper that runs its remaining arguments: its flags that take a value, and how many
/// operands of its own come first.
fn plain(name: &str) -> Option<(&'static str, usize)> {
    Some(match name {
        "nohup" | "builtin" | "busybox" | "toybox" | "setsid" | "unbuffer" | "caffeinate"
        | "chronic" | "fakeroot" | "noglob" | "proxychains" | "proxychains4" | "torsocks"
        | "valgrind" | "eatmydata" | "firejail" | "setpriv" | "prlimit" | "arch" | "shx"
        | "winpty" | "rtk" => ("", 0),
        "numactl" => ("N m C", 0),
        "sshpass" => ("p f d P", 0),
        "wsl" => ("d u distribution user cd", 0),
        "screen" => ("S c", 0),
        "exec" => ("a", 0),
        "nice" => ("n adjustment", 0),
        "ionice" => ("c n class classdata", 0),
        "time" => ("f o format output", 0),
        "stdbuf" => ("i o e", 0),
        "strace" | "ltrace" => ("e o p s E u", 0),
        "xvfb-run" => ("n s e f", 0),
        "systemd-run" => ("u p E unit property", 0),
        "nsenter" | "unshare" => ("t target", 0),
        "pkexec" => ("user", 0),
        "npx" | "bunx" | "pnpx" | "uvx" => ("p package from with", 0),
        "timeout" | "gtimeout" => ("s k signal kill-after", 1),
        "chroot" | "taskset" | "chrt" | "gosu" | "su-exec" => ("", 1),
        _ => return None,
    })
}

/// For a tool that runs a command in the project's environment: the subcommand that does.
fn runner(name: &str) -> Option<&'static str> {
    Some(match name {
        "uv" | "poetry" | "pipenv" | "pdm" | "hatch" | "rye" | "conda" | "pipx" => "run",
        "bundle" | "npm" | "pnpm" | "yarn" | "mise" | "asdf" => "exec dlx",
        _ => return None,
    })
}

impl Evaluator<'_> {
    /// Returns the output if `call` is a wrapper.
    pub(super) fn unwrap(&mut self, call: &Call<'_>) -> Option<String> {
        let Call { name, arguments, stdin } = *call;
        programs::check_embedded(self, call);
        if let Some((valued, own)) = plain(name) {
            return Some(
                self.run_wrapped(Options::leading(arguments, valued).1.get(own..)?, stdin),
            );
        }
        Some(match name {
            "command" => match Options::leading(arguments, "") {
                (options, [program, ..]) if options.has("v V") => program.clone(),
                (_, rest) => self.run_wrapped(rest, stdin),
            },
            "sudo" | "doas" | "run0" => self.sudo(call),
            "su" | "runuser" => self.switch_user(call),
            "env" | "cross-env" => self.env(call),
            "xargs" => self.xargs(call),
            "parallel" => self.parallel(call),
            "watch" => self.run_joined(Options::leading(arguments, "n interval").1, None),
            "flock" | "script" | "sg" | "nix-shell" => {
                let options = Options::parse(arguments, "c command run");
                let rest =
                    Options::leading(arguments, "w E timeout").1.get(1..).unwrap_or_default();
                match options.value("c command run").filter(|_| {
                    name != "flock" || rest.first().is_some_and(|it| it.starts_with('-'))
                }) {
                    Some(script) => self.run_script(script, None, stdin, Via::Substitution),
                    None => self.run_wrapped(rest, stdin),
                }
            }
            "ssh" => {
                let valued = "b c D E e F i J L l m O o p Q R S W w";
                let remote =
                    Options::leading(Options::leading(arguments, valued).1.get(1..)?, valued).1;
                self.fire_if(stdin.is_some_and(|it| it.contains(SECRET)), &secrets::SEND);
                match (remote, stdin) {
                    ([], Some(script)) => self.run_script(script, None, None, Via::Pipe),
                    _ => self.run_joined(remote, stdin),
                }
            }
            "docker" | "podman" | "docker-compose" | "kubectl" | "oc" => {
                let at = arguments.iter().take(6).position(|word| word == "exec")?;
                let valued = "u e w n c user env workdir env-file namespace container";
                let rest = Options::leading(&arguments[at + 1..], valued).1.get(1..)?;
                self.run_wrapped(Options::leading(rest, valued).1, stdin)
            }
            "sbx" | "sbx-sandbox" if arguments.first()? == "run" => {
                let valued = "c p profile root cwd read write mask unmask protect unprotect env net timeout report allow-missing";
                let (options, rest) = Options::leading(&arguments[1..], valued);
                match options.value("c") {
                    Some(script) => self.run_script(script, None, stdin, Via::Substitution),
                    None => self.run_wrapped(rest, stdin),
                }
            }
            "dotenv" | "op" | "doppler" | "aws-vault" | "infisical" | "bwrap" | "nix" => {
                let at = arguments
                    .iter()
                    .position(|it| it == "--" || (name == "nix" && is_among(it, "-c --command")))?;
                self.run_wrapped(&arguments[at + 1..], stdin)
            }
            "direnv" if arguments.first()? == "exec" => {
                self.run_wrapped(arguments.get(2..)?, stdin)
            }
            // These run a package's program by its name alone.
            "yarn" | "pnpm" | "bun"
                if is_among(arguments.first()?, "rimraf prisma cdk serverless wrangler") =>
            {
                self.run_wrapped(arguments, stdin)
            }
            "at" | "batch" => self.run_script(stdin?, None, None, Via::Pipe),
            _ => {
                let (subcommand, rest) = arguments.split_first()?;
                runner(name).filter(|wanted| is_among(subcommand, wanted))?;
                self.run_wrapped(Options::leading(rest, "n p with python package").1, stdin)
            }
        })
    }

    /// Evaluates words that a shell will read as one line.
    fn run_joined(&mut self, words: &[String], stdin: Option<&str>) -> String {
        self.run_script(&words.join(" "), None, stdin, Via::Substitution);
        UNKNOWN.into()
    }

    /// Takes the `NAME=VALUE` words off the front.
    fn after_assignments<'w>(&mut self, words: &'w [String]) -> &'w [String] {
        let is_name =
            |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let pairs =
            words.iter().map_while(|word| word.split_once('=').filter(|(name, _)| is_name(name)));
        &words[pairs.map(|(name, value)| self.assign(name, value.into())).count()..]
    }

    fn sudo(&mut self, call: &Call<'_>) -> String {
        let (options, rest) =
            Options::leading(call.arguments, "u g h p C D R T U r t user group host prompt chdir");
        if options.has("l list V version help") {
            return UNKNOWN.into();
        }
        self.fire(&privileges::SUDO);
        self.subshell(|evaluator| {
            options.values("D chdir").for_each(|folder| evaluator.change_folder(Some(folder)));
            match (evaluator.after_assignments(rest), call.stdin) {
                ([], Some(script)) => evaluator.run_script(script, None, None, Via::Pipe),
                ([line], stdin) if options.has("s i") => {
                    evaluator.run_script(line, None, stdin, Via::Substitution)
                }
                (rest, stdin) => evaluator.run_wrapped(rest, stdin),
            }
        })
    }

    fn switch_user(&mut self, call: &Call<'_>) -> String {
        let options = Options::parse(call.arguments, "c s g G u command shell group user");
        let is_root =
            call.arguments.first().is_none_or(|first| first == "root" || first.starts_with('-'));
        self.fire_if(call.name == "su" && is_root, &privileges::SU);
        match (options.value("c command"), call.stdin) {
            (Some(script), stdin) => self.run_script(script, None, stdin, Via::Substitution),
            (None, stdin) if options.has("u") => {
                self.run_wrapped(Options::leading(call.arguments, "u g").1, stdin)
            }
            (None, Some(script)) => self.run_script(script, None, None, Via::Pipe),
            (None, None) => UNKNOWN.into(),
        }
    }

    fn env(&mut self, call: &Call<'_>) -> String {
        let (options, rest) =
            Options::leading(call.arguments, "u C S P a unset chdir split-string");
        self.subshell(|evaluator| {
            options.values("C chdir").for_each(|folder| evaluator.change_folder(Some(folder)));
            match (
                options.value("S split-string"),
                evaluator.after_assignments(rest.strip_prefix(&["-".into()]).unwrap_or(rest)),
            ) {
                (Some(line), rest) => {
                    evaluator.run_joined(&[&[line.into()], rest].concat(), call.stdin)
                }
                (None, []) => SECRET.into(),
                (None, rest) => evaluator.run_wrapped(rest, call.stdin),
            }
        })
    }

    fn xargs(&mut self, call: &Call<'_>) -> String {
        let valued = "a d E I J L n P s arg-file delimiter max-args max-procs max-lines max-chars";
        let (options, command) = Options::leading(call.arguments, valued);
        let items = items(call.stdin.filter(|_| !options.has("a arg-file")));
        match options.value("I J replace").or(options.has("i replace").then_some("{}")) {
            _ if command.is_empty() => call.stdin.unwrap_or(UNKNOWN).into(),
            Some(place) => items.iter().map(|item| self.run_filled(command, place, item)).collect(),
            None => self.run_wrapped(&[command, &items].concat(), None),
        }
    }

    /// Evaluates `command` with `item` in place of each `place`.
    pub fn run_filled(&mut self, command: &[String], place: &str, item: &str) -> String {
        let cost = |word: &String| {
            16 + word.len() + place.len() + word.matches(place).count() * item.len()
        };
        if place.is_empty() || !self.spend(0) || !command.iter().all(|word| self.spend(cost(word)))
        {
            return UNKNOWN.into();
        }
        self.run_wrapped(
            &command.iter().map(|word| word.replace(place, item)).collect::<Vec<_>>(),
            None,
        )
    }

    fn parallel(&mut self, call: &Call<'_>) -> String {
        let rest = Options::leading(
            call.arguments,
            "j n N S a I P L jobs max-args sshlogin arg-file halt timeout",
        )
        .1;
        let (command, given) = rest
            .split_at(rest.iter().position(|word| word.starts_with(":::")).unwrap_or(rest.len()));
        let items = match given {
            [first, given @ ..] if first == ":::" && given.len() <= 16 => given.to_vec(),
            [] => items(call.stdin),
            _ => vec![INPUT.into()],
        };
        let line = command.join(" ");
        for item in &items {
            let script = match line.matches("{}").count() {
                _ if line.is_empty() => item.clone(),
                0 => format!("{line} {}", single_quoted(item)),
                count if self.spend(count * item.len()) => line.replace("{}", &single_quoted(item)),
                _ => break,
            };
            self.run_script(&script, None, None, Via::Substitution);
        }
        UNKNOWN.into()
    }
}

/// The arguments that are made of `input`.
fn items(input: Option<&str>) -> Vec<String> {
    let input = input.unwrap_or(UNKNOWN);
    let words: Vec<_> = input
        .split(|it: char| it.is_whitespace() || it == '\0')
        .filter(|it| !it.is_empty())
        .take(17)
        .map(|word| word.trim_matches(['"', '\'']).to_owned())
        .collect();
    if input.contains(DOWNLOAD) {
        vec![format!("{DOWNLOAD}{INPUT}")]
    } else if input.starts_with(FOUND) && words.len() <= 16 {
        words
    } else if is_known(input) && words.len() <= 16 {
        // Even known words count as input: a removal through xargs is at least asked about.
        words.into_iter().chain([INPUT.into()]).collect()
    } else {
        vec![INPUT.into()]
    }
}
