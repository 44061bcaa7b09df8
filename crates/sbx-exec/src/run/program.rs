//! The arguments and the environment that a command is executed with.

use sbx_enforce::Program;

use crate::Command;
use crate::egress::Egress;
use crate::egress::entrance::Entrance;
use crate::kept::shell::{self, ShellState};
use crate::resolved::ResolvedPolicy;

/// The kernel's `MAX_ARG_STRLEN` with 4 KiB pages. It counts the final NUL.
const MAX_ARGUMENT: usize = 128 << 10;

/// Reads a script up to its final NUL, and evaluates it. It has a single line, so line numbers
/// hold, and it leaves no variable or descriptor behind.
const LOADER: &str = concat!(
    r#"LC_ALL=C IFS= read -r -d '' sbx_script <&"$SBX_SCRIPT_FD" || exit 125; "#,
    r#"eval "exec $SBX_SCRIPT_FD<&-"; eval "unset SBX_SCRIPT_FD sbx_script; $sbx_script""#,
);

pub(super) fn program(
    command: &Command,
    resolved: &ResolvedPolicy,
    egress: &Egress,
    entrance: &Entrance,
) -> Program {
    let mut program = resolved.program();
    entrance.set_variables(egress, &mut program.env);
    if let Some(keep) = command.keep.iter().chain(&command.beside).find(|_| !command.is_errand) {
        // A variable that the caller names has the value that the caller means.
        let is_named = |name: &str| resolved.policy().env().is_explicit(name.as_ref());
        ShellState::load(resolved.policy().host().state(), &keep.id)
            .apply(&mut program.env, is_named);
    }
    for (name, value) in &command.exports {
        program.env.retain(|(old, _)| old != name);
        program.env.push((name.clone(), value.clone()));
    }
    let Some(script) = &command.script else { return program };
    // The arguments are `SHELL -c -- SCRIPT`, and then the script's own. A script that is too long
    // for one becomes the program's data. A NUL would end that early; in an argument, it is an error.
    let bytes = script.as_encoded_bytes();
    if bytes.len() >= MAX_ARGUMENT && !bytes.contains(&0) {
        program.data = Some(("SBX_SCRIPT_FD".into(), [bytes, b"\0"].concat()));
        program.argv[3] = LOADER.into();
    }
    if command.keep.is_some() {
        program.argv = shell::reporting(&program.argv[0], &program.argv[3], &program.argv[4..]);
    }
    program
}
