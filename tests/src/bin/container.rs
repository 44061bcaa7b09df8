//! Executes its arguments under the restrictions of a default container.

use std::os::unix::process::CommandExt;

use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
use seccompiler::{BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp};
use seccompiler::{SeccompCondition, SeccompFilter, SeccompRule};

/// The capabilities that Docker leaves to root.
const KEPT: u64 = 0xa804_25fb;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let user = libc::CLONE_NEWUSER as u64;
    let new_user =
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(user), user)?;
    let refused = [
        libc::SYS_unshare,
        libc::SYS_mount,
        libc::SYS_setns,
        libc::SYS_pidfd_getfd,
        libc::SYS_kcmp,
    ];
    let mut refused = refused.map(|call| (call, Vec::new())).to_vec();
    refused.push((libc::SYS_clone, vec![SeccompRule::new(vec![new_user])?]));
    for (errno, calls) in
        [(libc::EPERM, refused), (libc::ENOSYS, vec![(libc::SYS_clone3, Vec::new())])]
    {
        let (refuse, arch) =
            (SeccompAction::Errno(errno as u32), std::env::consts::ARCH.try_into()?);
        let filter =
            SeccompFilter::new(calls.into_iter().collect(), SeccompAction::Allow, refuse, arch)?;
        seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?;
    }
    for bit in (0..64).map(|bit| 1 << bit).filter(|bit| KEPT & bit == 0) {
        // An ordinary user has none to lose.
        let _ = remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(bit));
    }
    let mut words = std::env::args_os().skip(1);
    Err(std::process::Command::new(words.next().ok_or("name a program")?).args(words).exec().into())
}
