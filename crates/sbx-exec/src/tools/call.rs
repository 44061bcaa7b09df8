//! What an agent asks for.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ToolError;

/// One call of a tool. Paths start at the root.
///
/// The doc comments of its variants and fields are the descriptions that a model reads.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "tool", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
pub enum Call {
    /// Run a bash script in the sandbox, with no input. Returns its exit status and output. Long
    /// output is cut to its head and tail, and saved whole at a path that read_file can page
    /// through. The folder, exported variables and background jobs carry over to the next call. To
    /// ask the user for more access, make the whole script `sbx run OPTIONS -c 'SCRIPT'`.
    Shell {
        /// The script.
        command: String,
        /// Seconds until it is killed. Default 120.
        #[schemars(range(min = 1, max = 3600))]
        timeout_seconds: Option<u64>,
        /// The folder to start in, inside the root.
        cwd: Option<PathBuf>,
    },
    /// Run the project's tests in the sandbox, with the configured command, or else that of cargo,
    /// npm, pytest, go or make. Returns what shell returns.
    RunTests {
        /// Arguments to add, one each. No shell reads them.
        args: Option<Vec<String>>,
        /// Seconds until it is killed. Default 120.
        #[schemars(range(min = 1, max = 3600))]
        timeout_seconds: Option<u64>,
    },
    /// Read lines of a text file in the root, or of the saved output of a command.
    ReadFile {
        /// The file, relative to the root or absolute.
        path: PathBuf,
        /// Lines to skip. Default 0.
        offset: Option<u64>,
        /// Lines to read. Default 2000.
        #[schemars(range(min = 1))]
        limit: Option<u64>,
    },
    /// Create a file in the root, or replace all of its content.
    WriteFile {
        /// The file, relative to the root or absolute.
        path: PathBuf,
        /// The whole new content.
        content: String,
    },
    /// Replace pieces of a text file in the root, in order. Each old text must match exactly once.
    /// If any edit fails, the file is left untouched.
    EditFile {
        /// The file, relative to the root or absolute.
        path: PathBuf,
        /// Each applies to the result of the one before.
        #[schemars(length(min = 1))]
        edits: Vec<Edit>,
    },
    /// List a folder of the root and what is below it. Symlinks are left out, and a long list is cut.
    ListFiles {
        /// The folder. Default: the root.
        path: Option<PathBuf>,
    },
}

/// One replacement.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    /// The exact text to replace, with enough around it to be unique.
    pub old: String,
    /// The text to put in its place.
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
    pub fn subject(&self) -> String {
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
