//! A call once it is resolved, which is what a reviewer is shown.

use std::path::PathBuf;

use super::call::Call;
use crate::Command;

/// What a call comes to.
pub(super) enum Action {
    Run(Box<Command>),
    /// With the real path from the root, if the file is to change.
    File(Option<PathBuf>),
}

impl Action {
    /// The call's arguments, with what they leave unsaid.
    pub fn arguments(&self, call: &Call) -> serde_json::Value {
        let mut arguments = call.arguments();
        match (self, call) {
            (Self::Run(command), Call::RunTests { .. }) => {
                arguments["argv"] =
                    command.argv.iter().map(|word| word.to_string_lossy()).collect();
            }
            (Self::File(Some(real)), _) => arguments["path"] = real.to_string_lossy().into(),
            _ => {}
        }
        arguments
    }
}
