//! `sbx tool`: one call of an agent's tool, in a kept sandbox, for the libraries.

use clap::Args;
use sbx::tools::{Call, Caller, ToolError};
use serde_json::json;

use crate::args::ToolArgs;
use crate::exit::Failure;
use crate::{caller, say};

#[derive(Args)]
pub struct CallArgs {
    /// The tool; without one, only check the options and print the root
    #[arg(requires = "arguments")]
    name: Option<String>,
    /// Its arguments, as a JSON object
    arguments: Option<String>,
    /// Put questions to the caller
    #[arg(long)]
    can_ask: bool,
    #[command(flatten)]
    tools: ToolArgs,
}

/// Sends the answer, or the report of a call that was refused.
pub fn call(args: CallArgs) -> Result<u8, Failure> {
    let library = caller::get().ok_or("this command serves the libraries; use `sbx mcp`")?;
    let tools = args.tools.tools()?;
    let Some((name, arguments)) = args.name.zip(args.arguments) else {
        say::json(&json!({"root": tools.root().as_os_str().as_encoded_bytes()}))?;
        return Ok(0);
    };
    let call = Call::parse(&name, serde_json::from_str(&arguments)?)?;
    let mut caller = Caller::default().cancelled_by(library.cancellation()?.into());
    if args.can_ask {
        caller = caller
            .on_ask(|verdict| library.approves(&call.subject(), verdict))
            .on_ask_host(|host| library.allows_host(host));
    }
    let tools = tools.keep_until(args.tools.session.session_or_new(), library.lifeline()?);
    match tools.call(&call, caller) {
        Ok(answer) => say::json(&answer)?,
        Err(ToolError::Stopped(report)) => say::json(&report)?,
        Err(error) => return Err(error.into()),
    }
    Ok(0)
}
