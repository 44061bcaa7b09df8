//! Where each agent keeps its hooks, and what an entry looks like.

use jsonc_parser::cst::CstInputValue;
use jsonc_parser::json;

use crate::hook::{Agent, Failsafe};

/// The agent's limit on the hook, in seconds. Missing it lets the call through, so the hook's own
/// deadline has to come first.
const TIMEOUT: u32 = 2 * Failsafe::DEADLINE;

/// The settings' folder in the home folder or a project, the variable that moves the former, and
/// the file's name.
pub fn location(agent: Agent) -> (&'static str, Option<&'static str>, &'static str) {
    match agent {
        Agent::Claude => (".claude", Some("CLAUDE_CONFIG_DIR"), "settings.json"),
        Agent::Codex => (".codex", Some("CODEX_HOME"), "hooks.json"),
        Agent::Gemini => (".gemini", None, "settings.json"),
        Agent::Cursor => (".cursor", None, "hooks.json"),
    }
}

/// Each event that the hook can serve, with the entry that makes it run `command`, if it should.
pub fn entries(
    agent: Agent,
    command: &str,
    wrap: bool,
) -> Vec<(&'static str, Option<CstInputValue>)> {
    let group =
        |matcher: &str, hook: CstInputValue| Some(json!({"matcher": matcher, "hooks": [hook]}));
    let hook = json!({"type": "command", "command": command, "timeout": TIMEOUT});
    match agent {
        Agent::Claude => {
            vec![("PreToolUse", group("Bash|Write|Edit|MultiEdit|NotebookEdit", hook))]
        }
        Agent::Codex => vec![("PreToolUse", group("^(Bash|apply_patch)$", hook))],
        Agent::Gemini => {
            let millis = TIMEOUT * 1000;
            let hook =
                json!({"name": "sbx", "type": "command", "command": command, "timeout": millis});
            vec![("BeforeTool", group("^(run_shell_command|write_file|replace)$", hook))]
        }
        // Only the first event can ask, and only the second can rewrite. Were a command to pass
        // through both, the second would deny what the user had approved in the first.
        Agent::Cursor => {
            let shell = json!({"command": command, "timeout": TIMEOUT, "failClosed": true});
            let matcher = if wrap { "Shell|Write" } else { "Write" };
            let tool = json!({
                "command": command, "matcher": matcher, "timeout": TIMEOUT, "failClosed": true
            });
            vec![("beforeShellExecution", (!wrap).then_some(shell)), ("preToolUse", Some(tool))]
        }
    }
}
