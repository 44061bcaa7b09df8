//! Following a script as a shell would, without running any of it.

mod builtins;
mod dispatch;
mod expand;
mod files;
mod findings;
mod place;
mod shells;
mod text;
mod wrappers;

use std::collections::HashMap;
use std::rc::Rc;

use regex_lite::Regex;

pub(crate) use self::dispatch::Call;
pub(crate) use self::findings::Findings;
pub(crate) use self::place::Place;
pub(crate) use self::shells::Via;
pub(crate) use self::text::from_base64;
use crate::rules::{Rule, escapes, infra, system};
use crate::syntax::{self, Command, Kind, MAX_DEPTH, Part, Pipeline, Script};
use crate::value::{DOWNLOAD, UNKNOWN, is_among};
use crate::{Context, Decision};

/// A loop with more items is judged once, on an unknown one.
const MAX_ITERATIONS: usize = 32;

/// Names that nobody redefines in passing.
const COMMON: &str = "ls cd cat cp mv rm git make cargo npm node python python3 pip go sudo ssh curl grep echo test pytest sh bash";

/// What a subshell's changes do not outlast.
#[derive(Debug, Clone, Default)]
struct Position {
    cwd: String,
    /// Earlier folders, for `cd -` and `popd`.
    stack: Vec<String>,
    /// `$0`, `$1` and so on, where they are known.
    arguments: Option<Rc<[String]>>,
}

struct Function {
    body: Rc<Command>,
    is_judged: bool,
    /// Whether it has been judged with unknown arguments.
    is_judged_blind: bool,
    is_active: bool,
    /// Whether it is sure to be defined. If not, the program of its name may run instead.
    is_certain: bool,
}

pub(crate) struct Judge<'a> {
    pub context: &'a Context<'a>,
    pub root: String,
    pub home: String,
    pub findings: Findings,
    patterns: &'a [Regex],
    position: Position,
    variables: HashMap<String, String>,
    /// Each assignment's name and earlier value, so that it can be undone.
    journal: Vec<(String, Option<String>)>,
    aliases: HashMap<String, String>,
    functions: HashMap<String, Function>,
    /// In the order of definition, so that the verdict does not depend on a hash.
    defined: Vec<String>,
    /// The actions of `trap`, which run when the variables have their last values.
    deferred: Vec<String>,
    /// What the script has put in files, by path.
    files: HashMap<String, String>,
    depth: usize,
    wrappers: usize,
    /// The bytes of text that may still be handled. This keeps the time linear.
    budget: usize,
    /// Below this budget, loops and functions are no longer followed for each value.
    reserve: usize,
}

impl<'a> Judge<'a> {
    pub fn new(context: &'a Context<'a>, length: usize, patterns: &'a [Regex]) -> Self {
        let text = |path: &std::path::Path| crate::paths::normalise("/", &path.to_string_lossy());
        let reserve = 100_000 + 24 * length;
        Self {
            root: text(&context.root),
            home: text(&context.home),
            position: Position { cwd: text(&context.cwd), ..Position::default() },
            findings: Findings::default(),
            variables: HashMap::new(),
            journal: Vec::new(),
            aliases: HashMap::new(),
            functions: HashMap::new(),
            defined: Vec::new(),
            deferred: Vec::new(),
            files: HashMap::new(),
            depth: 0,
            wrappers: 0,
            budget: reserve + 200_000 + 4 * length,
            context,
            patterns,
            reserve,
        }
    }

    /// Judges traps and the functions that were never called, and returns all findings.
    pub fn finish(mut self) -> Findings {
        loop {
            self.run_traps(0);
            let Some(name) = self.defined.pop() else { return self.findings };
            self.judge_unused(&name);
        }
    }

    /// Judges the traps that were set after the first `kept`.
    fn run_traps(&mut self, kept: usize) {
        while self.deferred.len() > kept
            && let Some(action) = self.deferred.pop()
        {
            self.deeper(|judge| judge.source(&action, None));
        }
    }

    pub fn fire(&mut self, rule: &'static Rule) {
        self.findings.add(rule, rule.verdict);
    }

    pub fn fire_if(&mut self, condition: bool, rule: &'static Rule) {
        if condition {
            self.fire(rule);
        }
    }

    /// Fires a rule whose verdict depends on the case.
    pub fn fire_as(&mut self, rule: &'static Rule, decision: Decision) {
        self.findings.add(rule, decision);
    }

    /// Accounts for handling `bytes`. Once this returns false, the verdict is a denial.
    pub fn spend(&mut self, bytes: usize) -> bool {
        self.budget = self.budget.saturating_sub(bytes + 1);
        self.fire_if(self.budget == 0, &infra::BUDGET);
        self.budget > 0
    }

    /// Judges `text` as a script in the current shell. Returns what it would print.
    pub fn source(&mut self, text: &str, stdin: Option<&str>) -> String {
        if !self.spend(text.len()) {
            return UNKNOWN.into();
        }
        let parsed = syntax::parse(text, self.depth);
        self.fire_if(parsed.flaws.exhausted, &infra::BUDGET);
        // What is only partly known may well parse once it is whole.
        self.fire_if(
            parsed.flaws.broken && (self.depth == 0 || crate::value::is_known(text)),
            &infra::UNPARSED,
        );
        self.fire_if(parsed.flaws.split_word, &escapes::NEWLINE);
        self.script(&parsed.script, stdin)
    }

    /// Does `work` one level deeper, if the limits allow.
    fn deeper(&mut self, work: impl FnOnce(&mut Self) -> String) -> String {
        if self.depth > MAX_DEPTH {
            self.budget = 0;
        }
        if !self.spend(0) {
            return UNKNOWN.into();
        }
        self.depth += 1;
        let output = work(self);
        self.depth -= 1;
        output
    }

    fn script(&mut self, script: &Script, stdin: Option<&str>) -> String {
        self.deeper(|judge| {
            let (mut output, mut chain) = (String::new(), None);
            for pipeline in script {
                if pipeline.conditional {
                    chain.get_or_insert(judge.journal.len());
                } else if let Some(start) = chain.take() {
                    judge.blur_since(start);
                }
                let defined = judge.defined.len();
                output += &judge.pipeline(pipeline, stdin);
                if judge.depth == 1
                    && (pipeline.conditional || pipeline.background || pipeline.commands.len() > 1)
                {
                    for name in judge.defined.iter().skip(defined) {
                        judge
                            .functions
                            .get_mut(name)
                            .into_iter()
                            .for_each(|it| it.is_certain = false);
                    }
                }
            }
            chain.into_iter().for_each(|start| judge.blur_since(start));
            output
        })
    }

    fn pipeline(&mut self, pipeline: &Pipeline, stdin: Option<&str>) -> String {
        if let ([command], false) = (&pipeline.commands[..], pipeline.background) {
            return self.command(command, stdin);
        }
        let mut flowing = None;
        for command in &pipeline.commands {
            flowing =
                Some(self.subshell(|judge| judge.command(command, flowing.as_deref().or(stdin))));
        }
        flowing.unwrap_or_default()
    }

    /// Does `work`, and then forgets its assignments and its `cd`.
    pub fn subshell(&mut self, work: impl FnOnce(&mut Self) -> String) -> String {
        let (position, start) = (self.position.clone(), self.journal.len());
        self.spend(position.cwd.len() / 16 + position.stack.iter().map(String::len).sum::<usize>());
        let traps = self.deferred.len();
        let output = work(self);
        self.run_traps(traps);
        self.position = position;
        self.undo_since(start);
        output
    }

    fn command(&mut self, command: &Command, stdin: Option<&str>) -> String {
        if !self.spend(8) {
            return UNKNOWN.into();
        }
        let streams = self.open(&command.redirects);
        let stdin = streams.input.as_deref().or(stdin);
        let output = match &command.kind {
            Kind::Simple { assignments, words } => {
                // `tee >(sh)` hands its input on.
                for part in words
                    .iter()
                    .flatten()
                    .filter(|_| stdin.is_some_and(|it| it.starts_with(DOWNLOAD)))
                {
                    if let Part::Process { script, consumes: true } = part {
                        self.subshell(|judge| judge.script(script, stdin));
                    }
                }
                self.simple(assignments, words, stdin)
            }
            Kind::Group(script) => self.script(script, stdin),
            Kind::Subshell(script) => self.subshell(|judge| judge.script(script, stdin)),
            Kind::Branches(words, branches) => {
                words.iter().for_each(|word| drop(self.joined(word)));
                let cwd = self.position.cwd.clone();
                let branch = |script| {
                    let start = self.journal.len();
                    (self.script(script, stdin), start)
                };
                let (outputs, starts): (String, Vec<_>) = branches.iter().map(branch).unzip();
                starts.first().into_iter().for_each(|start| self.blur_since(*start));
                // A `cd` that may not have run must not make what follows look disposable.
                if cwd != self.position.cwd
                    && matches!(self.place("."), Place::Temp | Place::Regenerable)
                {
                    self.position.cwd = UNKNOWN.into();
                }
                outputs
            }
            Kind::For { name, list, body } => {
                let mut items = match list {
                    Some(list) => self.fields(list),
                    None => self.arguments(),
                };
                if items.is_empty() || items.len() > MAX_ITERATIONS || self.budget < self.reserve {
                    items = vec![UNKNOWN.into()];
                }
                let mut output = String::new();
                for item in items {
                    let is_last = self.budget < self.reserve;
                    self.assign(name, if is_last { UNKNOWN.into() } else { item });
                    output += &self.script(body, stdin);
                    if is_last {
                        break;
                    }
                }
                output
            }
            Kind::Function { name, body } => {
                self.define(name, body);
                String::new()
            }
        };
        self.spend(output.len() / 8);
        self.deliver(streams, output)
    }

    fn define(&mut self, name: &str, body: &Rc<Command>) {
        self.fire_if(is_among(name, COMMON), &escapes::REDEFINITION);
        self.fire_if(forks_itself(name, body), &system::FORK_BOMB);
        self.judge_unused(name);
        self.functions.insert(
            name.into(),
            Function {
                body: body.clone(),
                is_judged: false,
                is_judged_blind: false,
                is_active: false,
                is_certain: self.depth == 1,
            },
        );
        self.defined.push(name.into());
    }

    fn judge_unused(&mut self, name: &str) {
        if self.functions.get(name).is_some_and(|function| !function.is_judged) {
            self.subshell(|judge| judge.call_function(name, None, None).unwrap_or_default());
        }
    }

    /// Judges the body of the function `name`, if there is one that is not running already.
    fn call_function(
        &mut self,
        name: &str,
        words: Option<&[String]>,
        stdin: Option<&str>,
    ) -> Option<String> {
        let is_short = self.budget < self.reserve;
        let function = self.functions.get_mut(name).filter(|function| !function.is_active)?;
        if function.is_judged_blind && is_short {
            return Some(UNKNOWN.into());
        }
        (function.is_judged, function.is_active) = (true, true);
        function.is_judged_blind |= is_short;
        let body = function.body.clone();
        let outer = std::mem::replace(
            &mut self.position.arguments,
            words.filter(|_| !is_short).map(Into::into),
        );
        let output = self.command(&body, stdin);
        self.position.arguments = outer;
        self.functions.get_mut(name)?.is_active = false;
        Some(output)
    }

    fn assign(&mut self, name: &str, value: String) {
        self.spend(value.len());
        let old = self.variables.insert(name.into(), value);
        self.journal.push((name.into(), old));
    }

    fn undo_since(&mut self, start: usize) {
        for (name, old) in self.journal.drain(start..).rev() {
            match old {
                Some(old) => self.variables.insert(name, old),
                None => self.variables.remove(&name),
            };
        }
    }

    /// After code that may not have run, a variable that it overwrote has either value.
    fn blur_since(&mut self, start: usize) {
        if !self.spend(self.journal.len() - start) {
            return;
        }
        for (name, old) in &self.journal[start..] {
            if let (Some(old), Some(new)) = (old, self.variables.get_mut(name))
                && old != new
                && !old.is_empty()
            {
                *new = crate::value::derived_from(new);
            }
        }
    }
}

/// Whether `command`, the body of the function `name`, starts two copies of that at once.
fn forks_itself(name: &str, command: &Command) -> bool {
    let is_call = |command: &&Command| {
        matches!(&command.kind, Kind::Simple { words, .. }
            if matches!(words.first().map(Vec::as_slice), Some([Part::Text { text, .. }]) if text == name))
    };
    let (Kind::Group(script) | Kind::Subshell(script)) = &command.kind else { return false };
    let calls = |pipeline: &Pipeline| pipeline.commands.iter().filter(is_call).count();
    script.iter().any(|it| {
        calls(it) > 1
            || (it.background && calls(it) > 0)
            || it.commands.iter().any(|inner| forks_itself(name, inner))
    })
}
