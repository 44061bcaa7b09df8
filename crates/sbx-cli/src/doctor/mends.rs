//! What to change on the host. Settings are read only to word a mend, after a probe has failed.

use std::fs;
use std::path::Path;

use sbx::{Backend, Protection};

use crate::verify::Summary;

const NESTED: &str = "\
This process is under a seccomp supervisor: another sbx that uses the broker, or WSL2's networking.
The kernel allows one for each line of descent, and a sandbox also refuses new namespaces.
Run the command directly, since it is confined already, or start the outer sbx with
--backend namespaces, inside which the broker works.";

/// The value of a sysctl, as in `kernel/osrelease`.
pub fn setting(name: &str) -> Option<String> {
    Some(fs::read_to_string(Path::new("/proc/sys").join(name)).ok()?.trim().into())
}

pub fn backend(backend: Backend) -> String {
    let is = |name, value: &str| setting(name).is_some_and(|it| it == value);
    let is_filtered =
        fs::read_to_string("/proc/self/status").is_ok_and(|it| it.contains("Seccomp:\t2"));
    match backend {
        _ if sbx_sys::is_listener_taken() => NESTED.into(),
        Backend::Broker if ["2", "3"].iter().any(|scope| is("kernel/yama/ptrace_scope", scope)) => {
            "As root: sysctl kernel.yama.ptrace_scope=1 (from 3, that takes a reboot)".into()
        }
        Backend::Broker if is_filtered => NESTED.into(),
        Backend::Broker => "Use Linux 5.19 or later, with CONFIG_SECCOMP_FILTER and /proc mounted.".into(),
        _ if is("user/max_user_namespaces", "0") => "As root: sysctl user.max_user_namespaces=15000".into(),
        _ if is("kernel/unprivileged_userns_clone", "0") => {
            "As root: sysctl kernel.unprivileged_userns_clone=1".into()
        }
        _ if is_filtered => "A container's filter, or another sbx, refuses user namespaces. The broker needs none.\n\
            For Docker: --security-opt seccomp=unconfined --security-opt apparmor=unconfined\n\
            --security-opt systempaths=unconfined, which weakens the container."
            .into(),
        _ if is("kernel/apparmor_restrict_unprivileged_userns", "1") => {
            apparmor(&std::env::current_exe().unwrap_or("/usr/bin/sbx".into()))
        }
        _ => "They need CONFIG_USER_NS, a /proc with nothing mounted over it, and no chroot.".into(),
    }
}

pub fn protection(protection: Protection, summary: &Summary) -> String {
    match protection {
        _ if !summary.missing.contains(&protection) => {
            "Run `sbx verify` for details. A violated check is a flaw in sbx; please report it."
                .into()
        }
        Protection::Landlock => {
            let active = fs::read_to_string("/sys/kernel/security/lsm").ok();
            landlock(sbx_sys::landlock_abi(), active.as_deref())
        }
        _ => "Use a kernel with CONFIG_SECCOMP_FILTER.".into(),
    }
}

fn apparmor(program: &Path) -> String {
    let escape =
        |it: char| if r#""\*?[]{}^@"#.contains(it) { format!("\\{it}") } else { it.into() };
    let program: String = program.to_string_lossy().chars().map(escape).collect();
    format!(
        "AppArmor restricts user namespaces. To exempt sbx, save this as /etc/apparmor.d/sbx:\n  \
         abi <abi/4.0>,\n  profile sbx \"{program}\" flags=(unconfined) {{\n    userns,\n  }}\n\
         Then, as root: apparmor_parser -r /etc/apparmor.d/sbx"
    )
}

/// `active` lists the security modules that are running, if that can be read.
fn landlock(abi: u32, active: Option<&str>) -> String {
    if abi > 0 {
        return "Use Linux 5.19 or later, or pass --allow-missing landlock.".into();
    }
    let others = active.unwrap_or("lockdown,yama,integrity,apparmor,bpf").trim().split(',');
    let others: Vec<_> =
        others.filter(|name| !["capability", "landlock", ""].contains(name)).collect();
    let list = [&["landlock"][..], &others].concat().join(",");
    format!(
        "Boot with lsm={list} on the kernel's command line, or pass --allow-missing landlock.\n\
         In a container, its seccomp profile must allow the landlock_* calls (Docker 23 does)."
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_boot_parameter_keeps_the_modules_that_run_now() {
        assert!(
            landlock(0, Some("capability,yama,selinux\n")).contains("lsm=landlock,yama,selinux on")
        );
        assert!(landlock(1, None).contains("5.19"));
    }

    #[test]
    fn the_profile_names_exactly_this_program() {
        let profile = apparmor("/opt/my tools/s*x".as_ref());
        assert!(
            profile.contains(r#"profile sbx "/opt/my tools/s\*x" flags=(unconfined) {"#),
            "{profile}"
        );
    }
}
