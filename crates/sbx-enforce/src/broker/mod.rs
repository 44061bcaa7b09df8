//! The broker backend, for hosts without user namespaces.
//!
//! ```text
//! watchdog      outlives the broker, and kills what it leaves
//! └ broker      in a Landlock domain of the grants; its main thread is init
//!   └ command   in a domain within that, which only lets it execute; under a filter that hands
//!               every call in `calls` to the broker
//! ```
//!
//! One rule keeps a second thread from changing a call after it was checked. The broker copies
//! what the call points to once, decides on the copy, and carries the call out itself, on
//! descriptors of its own. It lets the kernel proceed only where registers alone decide, or where
//! nothing rests on the answer.

mod calls;
mod features;
mod files;
mod ipc;
mod net;
mod pool;
mod processes;
mod resources;
mod server;
mod watchdog;

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;

use nix::sys::prctl::{set_child_subreaper, set_dumpable, set_pdeathsig};
use nix::sys::signal::Signal;
use nix::unistd::{Pid, getppid};
use sbx_plan::{Network, Protection};
use sbx_sys::Listener;

use self::calls::State;
use self::features::Features;
use self::files::Files;
pub(crate) use self::files::{Access, Map};
use self::ipc::Ipc;
use self::net::Net;
pub use self::net::has_receiver;
use self::resources::ResourceLog;
use crate::audit::log::AuditLog;
use crate::backend::{Backend, Confined};
use crate::channel::Channel;
use crate::command::{self, CommandProcess};
use crate::error::{Error, Step};
use crate::guards::Guards;
use crate::journals::Journals;
use crate::kill::{kill_descendant, kill_descendants, kill_group_of};
use crate::landlock::Domain;
use crate::mediator::Mediator;
use crate::message::{InitConfig, LaunchRequest};
use crate::notify::caller;
use crate::notify::stop::StopSwitch;
use crate::privileges::drop_privileges;
use crate::process::{Reaped, raise_descriptor_limit, raise_oom_score};
use crate::procfs::is_descendant;
use crate::{fork_server, init};

/// Why no listener can be installed.
pub(crate) const NESTED: &str = "this process is already under a seccomp supervisor, such as \
    another sbx's broker, and the kernel allows only one; run the command directly, or start sbx \
    outside it (see `sbx doctor`)";

/// Makes this process the watchdog, and starts the broker below it. `socket` leads to the parent.
pub(crate) fn launch(socket: OwnedFd) -> io::Result<()> {
    watchdog::run(|resources, watchdog| {
        init::main(socket, |config| Broker { config, resources, watchdog, switch: Arc::default() })
    })
}

/// The run's processes descend from the broker, which adopts their orphans.
struct Broker {
    config: InitConfig,
    resources: ResourceLog,
    watchdog: Pid,
    switch: Arc<StopSwitch>,
}

struct Prepared {
    features: Features,
    /// The broker's domain.
    outer: Domain,
    /// The command's.
    inner: Domain,
    pre_write_hook: Option<Channel>,
}

impl Backend for Broker {
    type Prepared = Prepared;

    fn prepare(&self, pre_write_hook: Option<Channel>) -> Result<Prepared, Error> {
        let InitConfig { setup, enforced } = &self.config;
        if !enforced.has(Protection::Syscalls) {
            return Err(Error::NoBroker("it needs a kernel with CONFIG_SECCOMP_FILTER".into()));
        }
        // Whatever the broker does for the command, it does with no more than the command's rights.
        drop_privileges(setup.run_as)?;
        // A change of user has reset the first two. Yama lets only an ancestor read a process.
        set_dumpable(false)
            .and_then(|()| set_pdeathsig(Signal::SIGCHLD))
            .and_then(|()| set_child_subreaper(true))
            .step("become the run's reaper")?;
        let has_landlock = enforced.has(Protection::Landlock);
        let features = Features {
            // Only Landlock keeps a tracer inside the run.
            ptrace: setup.ptrace && has_landlock,
            devices: setup.devices,
            offline: setup.network == Network::Off,
            scoped_signals: has_landlock && enforced.landlock_abi >= 6,
            borrows: caller::can_borrow(),
            exact_status: false,
            // Any run that joins may want it.
            explain: setup.explain || setup.kept,
            kept: setup.kept,
            has_terminal: false,
        };
        let (outer, inner) = (Domain::new(enforced)?, Domain::new(enforced)?);
        Ok(Prepared { features, outer, inner, pre_write_hook })
    }

    fn apply(
        &self,
        Prepared { mut features, mut outer, mut inner, pre_write_hook }: Prepared,
        LaunchRequest { plan, stdio, .. }: &LaunchRequest,
        arbiter: Channel,
        audit: &AuditLog,
    ) -> Result<Confined, Error> {
        if plan.overlay.is_some() {
            return Err(Error::NoBroker("it has no overlay".into()));
        }
        features.exact_status = plan.brokered.exact_status;
        features.has_terminal = stdio.iter().any(rustix::termios::isatty);
        let map = Map::new(plan);
        map.grant(&mut outer, &mut inner)?;
        stdio.iter().for_each(|stream| outer.allow_stream(stream.as_fd()));
        let guards = Guards::install(plan, "/", || Ok(map.learn_inodes(plan)))?;
        // The command's domain must lie within the broker's, or it could trace the broker.
        outer.enter()?;

        let process = CommandProcess::fork(|broker| {
            confine(broker, features)?;
            match features.kept {
                true => fork_server::serve(broker, &inner, false, |_: &Channel, _| {
                    set_dumpable(true).step("let the broker read the command")
                }),
                false => command::execute(broker, Some(&inner), false),
            }
        })?;
        // The kernel takes a millisecond to install that filter, which is time for the rest.
        raise_descriptor_limit();

        let journals = Journals::default();
        let mediator =
            Mediator::new(arbiter, journals.clone(), guards.clone(), plan, "/").step("open /")?;
        let resources = self.resources.clone();
        let files = Files::new(
            map,
            plan,
            resources.clone(),
            features,
            audit.clone(),
            mediator,
            pre_write_hook,
        )?;
        // Names that every process of the host shares get this in front.
        let prefix = files.unique_name();
        let net = Net::new(prefix.clone(), self.config.enforced.clone(), features, plan);
        let state = State { files, net, ipc: Ipc::new(prefix, resources), features };
        server::spawn(state, take_listener(&process, features)?, self.switch.clone())?;
        Ok(Confined { process, guards, journals })
    }

    fn check(&self) -> Result<(), Error> {
        if getppid() != self.watchdog {
            return Err(Error::step("keep the run alive", "the broker's watchdog was killed"));
        }
        Ok(())
    }

    fn kill(&self, pid: i32, spared: Pid) {
        if is_descendant(pid) {
            kill_group_of(pid, spared);
        }
        kill_descendant(pid);
    }

    fn kill_all(&self) -> Vec<Reaped> {
        self.switch.stop();
        let reaped = kill_descendants();
        self.switch.drain();
        reaped
    }

    fn clean_up(&self) {
        self.resources.clear();
    }
}

/// Puts the command's process under the filter, and offers the listener to the broker.
fn confine(broker: &Channel, features: Features) -> Result<(), Error> {
    set_dumpable(true)
        .and_then(|()| set_pdeathsig(Signal::SIGKILL))
        .step("let the broker read the command")?;
    // The broker and its watchdog are larger than a shell, and nothing would end a run that outlived both.
    // Some containers have a read-only `/proc`.
    let _ = raise_oom_score();
    let listener = Listener::install(&calls::filter(features)?).map_err(|cause| {
        Error::NoBroker(match cause.raw_os_error() {
            Some(libc::EBUSY) => NESTED.into(),
            _ => format!("seccomp has no listeners for it ({cause}); use Linux 5.19 or later"),
        })
    })?;
    // A broker that can borrow descriptors gets every `sendmsg`, and is not listening yet.
    let attached = if features.borrows { &[][..] } else { &[listener.as_fd()] };
    broker
        .send(&Ok::<_, Error>(listener.as_fd().as_raw_fd()), attached)
        .and_then(|()| broker.receive::<()>())
        .map(drop)
        .step("hand over the listener")
}

fn take_listener(command: &CommandProcess, features: Features) -> Result<Listener, Error> {
    let (offer, mut attached): (Result<RawFd, Error>, Vec<OwnedFd>) =
        command.channel.receive().step("hear from the command")?;
    let (number, pid) = (offer?, Pid::as_raw(command.pid));
    let listener = caller::check_readable(pid).and_then(|()| match features.borrows {
        true => caller::borrow(pid, number),
        false => attached.pop().ok_or(rustix::io::Errno::MFILE),
    });
    let listener = listener.map_err(|cause| {
        Error::NoBroker(format!(
            "it may not read the command's memory ({cause}); set kernel.yama.ptrace_scope to 0 or 1"
        ))
    })?;
    command.channel.send(&(), &[]).step("reach the command")?;
    Ok(listener.into())
}
