//! The AppArmor profile that lets sbx use namespaces where Ubuntu restricts them.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::sysctl::setting;

const FOLDER: &str = "/etc/apparmor.d";

/// By its full path, since root may have inherited another user's `PATH`.
const PARSER: &str = "/sbin/apparmor_parser";

pub(super) fn is_restricting() -> bool {
    setting("kernel/apparmor_restrict_unprivileged_userns").is_some_and(|it| it == "1")
}

/// Installs and loads an AppArmor profile that lets this program use user namespaces, and returns
/// what it has changed, one line each. Where AppArmor does not restrict them, it changes nothing.
///
/// # Errors
///
/// Fails, and changes nothing, unless the caller is root and only root can replace the program.
/// Otherwise any user could put a program of their own in its place, and so be rid of the restriction.
pub fn exempt_from_apparmor() -> io::Result<Vec<String>> {
    if !is_restricting() {
        return Ok(vec![
            "AppArmor does not restrict user namespaces here, so nothing was changed".into(),
        ]);
    }
    let program = std::env::current_exe()?;
    let shown = sbx_gate::shell::quote_for_display(&program);
    if let Some(exposed) = first_exposed(&program)? {
        return Err(io::Error::other(format!(
            "a user other than root can change {}, so {shown} gets no AppArmor profile; run \
             `sudo install {shown} /usr/local/bin/sbx`, then `sudo /usr/local/bin/sbx doctor --fix`",
            exposed.display()
        )));
    } else if !rustix::process::geteuid().is_root() {
        return Err(io::Error::other(format!("that needs root; run `sudo {shown} doctor --fix`")));
    }
    let (file, text) = profile(&program)?;
    let about = |cause: io::Error| io::Error::other(format!("{}: {cause}", file.display()));
    let is_new = save(&file, &text).map_err(about)?;
    load(&file).map_err(about).inspect_err(|_| _ = is_new.then(|| fs::remove_file(&file)))?;
    let (verb, file) = (if is_new { "wrote and loaded" } else { "reloaded" }, file.display());
    Ok(vec![
        format!("{verb} the AppArmor profile {file}, which lets {shown} use user namespaces"),
        format!("to take that back, run as root: apparmor_parser -R {file} && rm {file}"),
    ])
}

/// The first of `program` and the folders above it that a user other than root can change.
/// An access control list that lets one write shows in the group's bits.
fn first_exposed(program: &Path) -> io::Result<Option<&Path>> {
    for path in program.ancestors() {
        let status = fs::symlink_metadata(path)?;
        if status.uid() != 0 || status.mode() & 0o022 != 0 {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// The file for the profile of `program`, and its text.
fn profile(program: &Path) -> io::Result<(PathBuf, String)> {
    // Anything else could be a pattern to AppArmor, and so match other programs.
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "/._+-".contains(it);
    let Some(path) = program.to_str().filter(|it| it.chars().all(is_plain)) else {
        return Err(io::Error::other(format!(
            "the path {program:?} is too unusual for a profile; install sbx in /usr/local/bin"
        )));
    };
    let name = if path == "/usr/bin/sbx" {
        "sbx".into()
    } else {
        format!("sbx{}", path.replace('/', "."))
    };
    let text = format!(
        "# Written by `sbx doctor --fix`. It confines nothing, and allows user namespaces.\n\n\
         abi <abi/4.0>,\n\nprofile {name} {path} flags=(unconfined) {{\n  userns,\n}}\n"
    );
    Ok((Path::new(FOLDER).join(name), text))
}

/// Returns whether the file is new. One with other rules is somebody's own, and stays.
fn save(file: &Path, text: &str) -> io::Result<bool> {
    let rules = |text: &str| -> String {
        let lines = text.lines().filter(|line| !line.starts_with("# ") && *line != "#");
        lines.flat_map(str::chars).filter(|it| !it.is_whitespace() && *it != '"').collect()
    };
    match File::options().write(true).create_new(true).mode(0o644).open(file) {
        Ok(mut new) => new.write_all(text.as_bytes()).map(|()| true),
        Err(cause) if cause.kind() != ErrorKind::AlreadyExists => Err(cause),
        Err(_) if rules(&fs::read_to_string(file)?) == rules(text) => Ok(false),
        Err(_) => Err(io::Error::other("it has other rules; move it away, and run this again")),
    }
}

fn load(file: &Path) -> io::Result<()> {
    let output = Command::new(PARSER).env_clear().arg("--replace").arg(file).output();
    let problem = match output {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().into(),
        Err(cause) => cause.to_string(),
    };
    Err(io::Error::other(format!("{PARSER} failed ({problem}); it must be of AppArmor 4 or later")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_profile_names_exactly_one_program() {
        let (file, text) = profile("/usr/local/bin/sbx".as_ref()).unwrap();
        assert_eq!(file, Path::new("/etc/apparmor.d/sbx.usr.local.bin.sbx"));
        assert!(text.contains("profile sbx.usr.local.bin.sbx /usr/local/bin/sbx flags="), "{text}");
        for pattern in ["/opt/s*x", "/opt/{a,b}", "/opt/a b", "/opt/a\n}"] {
            assert!(profile(pattern.as_ref()).is_err(), "{pattern}");
        }
    }

    #[test]
    fn a_program_in_a_shared_folder_is_exposed() {
        let file = tempfile::NamedTempFile::new_in("/tmp").unwrap();
        assert!(first_exposed(file.path()).unwrap().is_some());
        assert_eq!(first_exposed(&fs::canonicalize("/bin/sh").unwrap()).unwrap(), None);
    }

    #[test]
    fn only_the_same_rules_count_as_saved() {
        let folder = tempfile::tempdir().unwrap();
        let (file, text) = (folder.path().join("sbx"), profile("/usr/bin/sbx".as_ref()).unwrap().1);
        assert!(save(&file, &text).unwrap());
        let by_hand = "abi <abi/4.0>,\nprofile sbx \"/usr/bin/sbx\" flags=(unconfined) { userns, }";
        fs::write(&file, by_hand).unwrap();
        assert!(!save(&file, &text).unwrap());
        fs::write(&file, "profile sbx /usr/bin/sbx {}").unwrap();
        assert!(save(&file, &text).is_err());
        assert_eq!(fs::read_to_string(&file).unwrap(), "profile sbx /usr/bin/sbx {}");
    }
}
