//! The hook's command line: writing it, and recognising it among the user's other hooks.

use std::path::Path;

use sbx::shell::quote;
use serde_json::Value;

use crate::agent::Agent;

/// Blocks the call even if sbx is missing, or is killed outright.
const OR_BLOCK: &str = " || exit 2";

/// `sbx hook` for one agent.
pub struct HookCommand {
    agent: Agent,
    /// The full path of this program, quoted.
    program: String,
}

impl HookCommand {
    pub fn new(agent: Agent) -> Result<Self, String> {
        let program = std::env::current_exe()
            .map_err(|cause| format!("cannot find the path of sbx itself: {cause}"))?;
        Ok(Self { agent, program: quote(program) })
    }

    /// The full path of this program, quoted.
    pub fn program(&self) -> &str {
        &self.program
    }

    /// The line for the settings. `options` are as [`Self::options_in`] returns them.
    pub fn line(&self, wrap: bool, auto_allow: bool, options: &str) -> String {
        let wrap = [(wrap, " --wrap"), (auto_allow, " --auto-allow")];
        let wrap: String =
            wrap.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)).collect();
        // Cursor has `failClosed` for this, and does not promise a shell.
        let ending = if self.agent == Agent::Cursor { "" } else { OR_BLOCK };
        format!("{} hook {}{wrap}{options}{ending}", self.program, self.agent.name())
    }

    /// If `hook` calls any copy of sbx for this agent, the options that the user has added to it.
    pub fn options_in(&self, hook: &Value) -> Option<String> {
        let mut line = hook["command"].as_str().or(hook["bash"].as_str())?.trim().to_owned();
        if let Some(arguments) = hook["args"].as_array() {
            let words = arguments.iter().filter_map(Value::as_str);
            line = [&*line].into_iter().chain(words).map(quote).collect::<Vec<_>>().join(" ");
        }
        let line = line.strip_suffix(OR_BLOCK).unwrap_or(&line);
        let (program, rest) = line.split_once(" hook ")?;
        let is_sbx = program == self.program
            || matches!(shlex::split(program).as_deref(), Some([it]) if ["sbx", "sbx-sandbox"].iter().any(|name| Path::new(it).ends_with(name)));
        // With anything but options after it, the line is the user's own script, and is left alone.
        let mut unquoted = rest.split(['\'', '"']).step_by(2);
        let is_plain = !unquoted.any(|text| text.contains(['|', '&', ';', '#', '<', '>', '\n']));
        let mut words: Vec<_> =
            rest.split(' ').filter(|word| !["--wrap", "--auto-allow"].contains(word)).collect();
        words.remove(words.iter().position(|word| *word == self.agent.name())?);
        (is_sbx && is_plain).then(|| words.iter().flat_map(|word| [" ", word]).collect())
    }
}
