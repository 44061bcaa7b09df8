//! What to change on the host. Settings are read only to word a fix, after a probe has failed.

use std::{fs, io};

use rustix::io::Errno;

use super::apparmor;
use super::sysctl::setting;
use crate::verify::Summary;
use crate::{Backend, Protection};

const NESTED: &str = "\
This process is under a seccomp supervisor: another sbx, or WSL2's networking.
The kernel allows one for each line of descent, and a sandbox also refuses new namespaces.
Run the command directly, since it is confined already, or start the outer sbx with
--backend namespaces, inside which the broker works.";

const APPARMOR: &str = "\
AppArmor restricts user namespaces. `sudo sbx doctor --fix` exempts sbx, if that is
installed where only root can change it, such as /usr/local/bin.";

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
        _ if apparmor::is_restricting() => APPARMOR.into(),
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
            landlock(sbx_sys::reported_landlock_abi(), active.as_deref())
        }
        _ => "Use a kernel with CONFIG_SECCOMP_FILTER.".into(),
    }
}

/// `reported` is the kernel's answer when asked for its ABI, and `active` lists the security modules
/// that are running, if that can be read.
fn landlock(reported: io::Result<u32>, active: Option<&str>) -> String {
    let fix = match reported.map_err(|cause| Errno::from_io_error(&cause)) {
        Ok(_) => "Use Linux 5.19 or later".into(),
        Err(Some(Errno::OPNOTSUPP)) => {
            let others = active.unwrap_or("lockdown,yama,integrity,apparmor,bpf").trim().split(',');
            let others = others.filter(|name| !["capability", "landlock", ""].contains(name));
            let list: Vec<_> = ["landlock"].into_iter().chain(others).collect();
            format!("Boot with lsm={} on the kernel's command line", list.join(","))
        }
        Err(_) => "This kernel was built without Landlock, as under gVisor or on Raspberry Pi OS, or a\n\
            container's seccomp profile refuses the landlock_* calls (Docker allows them from 23 on).\n\
            Use a kernel with CONFIG_SECURITY_LANDLOCK and a profile that allows them"
            .into(),
    };
    format!("{fix}, or pass --allow-missing landlock.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_boot_parameter_keeps_the_modules_that_run_now() {
        let disabled = landlock(Err(Errno::OPNOTSUPP.into()), Some("capability,yama,selinux\n"));
        assert!(disabled.contains("lsm=landlock,yama,selinux on"), "{disabled}");
        assert!(landlock(Ok(1), None).contains("5.19"));
    }

    #[test]
    fn no_boot_parameter_is_advised_where_landlock_is_not_built_in() {
        let absent = landlock(Err(Errno::NOSYS.into()), Some("capability"));
        assert!(
            absent.contains("CONFIG_SECURITY_LANDLOCK") && !absent.contains("lsm="),
            "{absent}"
        );
    }
}
