//! The broker backend, for hosts without user namespaces.
//!
//! ```text
//! warden        outlives the broker, and kills what it leaves
//! └ broker      in a Landlock domain of the grants; its main thread is init
//!   └ command   in a domain within that, which only lets it execute; under a filter that hands
//!               every call in `calls` to the broker
//! ```
//!
//! One rule keeps a second thread from changing a call after it was checked. The broker copies
//! what the call points to once, decides on the copy, and carries the call out itself, on
//! descriptors of its own. It lets the kernel proceed only where registers alone decide, or where
//! nothing rests on the answer.

mod belongings;
mod blocking;
mod caller;
mod calls;
mod files;
mod intents;
mod ipc;
mod net;
mod observer;
mod processes;
mod server;
mod warden;

use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;

use nix::unistd::Pid;
use rustix::process::{self, DumpableBehavior, Resource, Rlimit, Signal};
use sbx_sys::Listener;

use self::belongings::Journal;
use self::calls::Features;
use self::files::{Files, Map};
pub use self::net::has_receiver;
pub(crate) use self::observer::{observe, submit};
use self::server::{Gate, Server};
pub(crate) use self::warden::ward;
use crate::channel::Channel;
use crate::command::{self, Waiting};
use crate::error::Step;
use crate::guards::Guards;
use crate::init::{Brief, Built, Order};
use crate::landlock::Domain;
use crate::tree::Tree;
use crate::{Error, Network, Protection, kept};

/// Why no listener can be installed.
pub(crate) const NESTED: &str = "this process is already under a seccomp supervisor, such as \
    another sbx's broker, and the kernel allows only one; run the command directly, or start sbx \
    outside it (see `sbx doctor`)";

/// Init's hold on the broker.
pub(crate) struct Broker {
    gate: Arc<Gate>,
    journal: Journal,
    warden: process::Pid,
}

impl Broker {
    /// Fails if the warden has gone.
    pub fn check(&self) -> Result<(), Error> {
        if process::getppid() != Some(self.warden) {
            return Err(Error::step("keep the run alive", "the broker's warden was killed"));
        }
        Ok(())
    }

    /// Leaves every further call unanswered.
    pub fn halt(&self) {
        self.gate.close();
    }

    /// Removes what the run kept in shared places.
    pub fn clear(&self) {
        self.gate.drain();
        self.journal.clear();
    }
}

/// Builds the sandbox, in the broker's main thread.
fn build(
    host: &Channel,
    Brief { setup, enforced, notes, aide }: Brief,
    (journal, warden): (Journal, process::Pid),
) -> Result<Built, Error> {
    if !enforced.has(Protection::Syscalls) {
        return Err(Error::NoBroker("it needs a kernel with CONFIG_SECCOMP_FILTER".into()));
    }
    // Whatever the broker does for the command, it does with no more than the command's rights.
    command::drop_privileges(setup.run_as)?;
    // A change of user has reset the first two. Yama lets only an ancestor read a process.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .and_then(|()| process::set_parent_process_death_signal(Some(Signal::CHILD)))
        .and_then(|()| process::set_child_subreaper(Some(process::getpid())))
        .step("become the run's reaper")?;
    let has_landlock = enforced.has(Protection::Landlock);
    let mut features = Features {
        // Only Landlock keeps a tracer inside the run.
        ptrace: setup.ptrace && has_landlock,
        offline: setup.network == Network::Off,
        scoped_signals: has_landlock && enforced.landlock_abi >= 6,
        borrows: caller::can_borrow(),
        exact_status: false,
        // Any run that joins may want it.
        explain: setup.explain || setup.kept,
        kept: setup.kept,
        has_terminal: false,
    };
    let (mut outer, mut inner) = (Domain::new(&enforced)?, Domain::new(&enforced)?);

    let order = Order::receive(host)?;
    let plan = &order.plan;
    if plan.overlay.is_some() {
        return Err(Error::NoBroker("it has no overlay".into()));
    }
    features.exact_status = plan.brokered.exact_status;
    features.has_terminal = order.stdio.iter().any(rustix::termios::isatty);
    let map = Map::new(plan);
    map.grant(&mut outer, &mut inner)?;
    order.stdio.iter().for_each(|stream| outer.allow_stream(stream.as_fd()));
    let guards = Guards::install(plan, "/", || Ok(map.learn_inodes(plan)))?;
    // The command's domain must lie within the broker's, or it could trace the broker.
    outer.enter()?;

    let process = Waiting::fork(|broker| {
        confine(broker, features)?;
        match setup.kept {
            true => kept::nurse(broker, &inner, false, |_: &Channel, _| {
                process::set_dumpable_behavior(DumpableBehavior::Dumpable)
                    .step("let the broker read the command")
            }),
            false => command::execute(broker, Some(&inner), false),
        }
    })?;
    let listener = take_listener(&process, features)?;
    // The command keeps the caller's limit. The broker holds files and sockets for all of the run.
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let files = Files::new(map, plan, journal.clone(), features, notes, aide)?;
    let gate =
        Server::new(files, journal.clone(), &enforced, features, plan.brokered.ports.clone())
            .spawn(listener)?;
    Ok(Built {
        order,
        process,
        guards,
        tree: Tree::Brokered(Broker { gate, journal, warden }),
        unobserved: false,
    })
}

/// Puts the command's process under the filter, and offers the listener to the broker.
fn confine(broker: &Channel, features: Features) -> Result<(), Error> {
    process::set_dumpable_behavior(DumpableBehavior::Dumpable)
        .and_then(|()| process::set_parent_process_death_signal(Some(Signal::KILL)))
        .step("let the broker read the command")?;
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

fn take_listener(command: &Waiting, features: Features) -> Result<Listener, Error> {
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

fn instructions(program: seccompiler::BpfProgram) -> Vec<sbx_sys::Instruction> {
    program.into_iter().map(|step| (step.code, step.jt, step.jf, step.k)).collect()
}
