//! What an agent asks for.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ToolError;

/// One call of a tool. Paths start at the root.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "tool", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
pub enum Call {
    /// Runs a script in the sandbox.
    Shell {
        /// The script.
        command: String,
        /// From 1 to 3600, and by default 120.
        timeout_seconds: Option<u64>,
        /// Where it starts.
        cwd: Option<PathBuf>,
    },
    /// Runs the project's tests in the sandbox.
    RunTests {
        /// Further arguments, which no shell sees.
        args: Option<Vec<String>>,
        /// As for `Shell`.
        timeout_seconds: Option<u64>,
    },
    /// Reads a text file, or the spilled output of an earlier call.
    ReadFile {
        /// The file.
        path: PathBuf,
        /// How many lines to skip.
        offset: Option<u64>,
        /// How many to return at most, by default 2000.
        limit: Option<u64>,
    },
    /// Creates or replaces a file, and the folders above it.
    WriteFile {
        /// The file.
        path: PathBuf,
        /// All of its text.
        content: String,
    },
    /// Replaces pieces of a file: all of them, or none.
    EditFile {
        /// The file.
        path: PathBuf,
        /// Each applies to the result of the one before.
        edits: Vec<Edit>,
    },
    /// Lists a folder and what is below it.
    ListFiles {
        /// The folder, by default the root.
        path: Option<PathBuf>,
    },
}

/// One replacement.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    /// Text that occurs exactly once.
    pub old: String,
    /// What takes its place.
    pub new: String,
}

impl Call {
    /// Reads the `arguments` of the tool `name`.
    ///
    /// # Errors
    ///
    /// Fails on an unknown tool, and on arguments that are missing, unknown or out of range.
    pub fn parse(name: &str, arguments: Value) -> Result<Self, ToolError> {
        let arguments = if arguments.is_null() { json!({}) } else { arguments };
        let call: Self = serde_json::from_value(json!({"tool": name, "arguments": arguments}))
            .map_err(|cause| ToolError::Failed(format!("bad call of `{name}`: {cause}")))?;
        call.timeout().map(|_| call)
    }

    /// The tool's name.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Shell { .. } => "shell",
            Self::RunTests { .. } => "run_tests",
            Self::ReadFile { .. } => "read_file",
            Self::WriteFile { .. } => "write_file",
            Self::EditFile { .. } => "edit_file",
            Self::ListFiles { .. } => "list_files",
        }
    }

    /// The call in a line, for a person who is asked about it.
    pub fn summary(&self) -> String {
        format!("{} {:?}", self.name(), self.subject())
    }

    /// The command or the path.
    pub(super) fn subject(&self) -> String {
        match self {
            Self::Shell { command, .. } => command.clone(),
            Self::RunTests { args, .. } => args.as_deref().unwrap_or_default().join(" "),
            Self::ReadFile { path, .. }
            | Self::WriteFile { path, .. }
            | Self::EditFile { path, .. } => path.to_string_lossy().into(),
            Self::ListFiles { path } => {
                path.as_deref().unwrap_or(".".as_ref()).to_string_lossy().into()
            }
        }
    }

    pub(super) fn arguments(&self) -> Value {
        serde_json::to_value(self).map(|mut call| call["arguments"].take()).unwrap_or_default()
    }

    pub(super) fn timeout(&self) -> Result<std::time::Duration, ToolError> {
        let (Self::Shell { timeout_seconds: Some(seconds), .. }
        | Self::RunTests { timeout_seconds: Some(seconds), .. }) = self
        else {
            return Ok(std::time::Duration::from_secs(120));
        };
        match seconds {
            1..=3600 => Ok(std::time::Duration::from_secs(*seconds)),
            _ => Err(ToolError::Failed(format!("timeout_seconds is {seconds}; give 1 to 3600"))),
        }
    }
}
