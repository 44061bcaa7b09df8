//! Init's loop, from the release of the command to the end of the sandbox.

use std::fs::File;
use std::os::fd::AsFd;
use std::rc::Rc;

use nix::sys::signal::{Signal, kill};
use nix::sys::signalfd::SignalFd;
use rustix::process::WaitOptions;
use sbx_plan::{Exceeded, Setup};
use sbx_sys::getpid;

use super::job::Job;
use super::kept::Kept;
use super::shared::{Ready, Shared};
use crate::audit::log::AuditLog;
use crate::backend::{Backend, Confined};
use crate::channel::Channel;
use crate::error::{Error, Step};
use crate::limits::Meter;
use crate::message::{Event, LaunchRequest};
use crate::process::{REAP_BATCH, usage_of_children, wait};

pub(crate) struct Supervisor<'a> {
    shared: Shared<'a>,
    /// The source of init's SIGCHLD.
    children: SignalFd,
    meter: Option<Meter>,
    jobs: Vec<Job>,
    kept: Option<Kept>,
}

impl<'a> Supervisor<'a> {
    /// Releases the confined process, and tells the parent.
    pub fn start(
        parent: &'a Rc<Channel>,
        backend: &'a dyn Backend,
        setup: &Setup,
        Confined { process, guards, journals }: Confined,
        request: LaunchRequest,
        children: SignalFd,
        audit: AuditLog,
    ) -> Result<Self, Error> {
        let (counters, mediates) = (Vec::new(), setup.mediates);
        let mut shared = Shared { parent, backend, guards, journals, mediates, audit, counters };
        let unobserved =
            !setup.kept && shared.watch(&process, &request, setup.explain, &shared.audit)?;
        let has_cgroup = !setup.kept && request.extra.is_some();
        let meter = Meter::of(&request.plan).filter(|_| !has_cgroup);
        meter.iter().try_for_each(|meter| meter.restrain(backend, process.pid))?;
        shared.counters =
            process.release(&request, backend.view())?.into_iter().map(File::from).collect();
        parent.send(&Event::Ready, &[]).step("reach the parent")?;
        let (jobs, kept) = if setup.kept {
            (Vec::new(), Some(Kept::new(process)))
        } else {
            let audit = shared.audit.clone();
            (vec![Job::new(parent.clone(), process, request, audit, unobserved)], None)
        };
        Ok(Self { shared, children, meter, jobs, kept })
    }

    /// Supervises the sandbox to its end, and tells each client once no process is left.
    pub fn run(mut self) -> Result<(), Error> {
        let supervised = self.supervise();
        let reaped = self.shared.backend.kill_all();
        let drained = self.drain_file_events();
        let end = supervised.and_then(|exceeded| drained.map(|()| exceeded));

        let mut reports = Vec::new();
        for mut job in self.jobs {
            if self.kept.is_none() {
                reaped.iter().for_each(|child| job.note_child(*child));
                if let Some(outcome) = &mut job.outcome {
                    outcome.usage = usage_of_children();
                    outcome.polled = self.shared.guards.lock().poll_interval().is_some();
                }
            }
            let result = job.conclude(&mut self.shared).map(|result| {
                let exceeded = end.clone()?;
                result.map(|mut outcome| {
                    outcome.exceeded = exceeded;
                    outcome
                })
            });
            reports.extend(job.close(&self.shared.journals).zip(result));
        }
        // This may take long, and what the user writes until a run is closed counts as the run's.
        self.shared.backend.clean_up();
        for (client, result) in reports {
            let _ = client.send(&Event::Finished(result), &[]);
        }
        // The parent of a fresh sandbox has just been told, as the client of its one job.
        if self.kept.is_some() { end.map(drop) } else { Ok(()) }
    }

    /// Returns when the sandbox must end, with the limit that was passed if that is why.
    fn supervise(&mut self) -> Result<Option<Exceeded>, Error> {
        loop {
            let ready = self.wait()?;
            let _ = self.children.read_signal();
            self.shared.backend.check()?;
            match &self.kept {
                Some(kept) => kept.check(&ready, ready.has(&self.children))?,
                None => self.reap(),
            }
            self.maintain_guards()?;
            for job in &mut self.jobs {
                match (job.advance(&mut self.shared, &ready)?, &self.kept) {
                    (None, _) => {}
                    (Some(end), Some(kept)) => kept.finish(&mut self.shared, job, end)?,
                    (Some(_), None) => return Ok(None),
                }
            }
            if let Some(kept) = &mut self.kept {
                kept.serve(&mut self.shared, &mut self.jobs, &ready)?;
            }
            if let Some(exceeded) = self.meter.as_mut().and_then(|it| it.check(self.shared.backend))
            {
                return Ok(Some(exceeded));
            }
        }
    }

    /// Waits for anything to happen.
    fn wait(&self) -> Result<Ready, Error> {
        let Shared { parent, guards, .. } = &self.shared;
        let events = guards.lock().events();
        let timeouts = [guards.lock().poll_interval(), self.meter.as_ref().map(Meter::rest)];
        let timeout = self.jobs.iter().map(Job::timeout).chain(timeouts).flatten().min();
        let sources = [parent.as_fd(), self.children.as_fd()]
            .into_iter()
            .chain(events.as_deref().map(AsFd::as_fd))
            .chain(self.kept.iter().flat_map(Kept::sources))
            .chain(self.jobs.iter().flat_map(Job::sources));
        Ready::wait(sources, timeout)
    }

    fn reap(&mut self) {
        for _ in 0..REAP_BATCH {
            let Ok(Some(child)) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) else { return };
            self.jobs.iter_mut().for_each(|job| job.note_child(child));
        }
        // Come back for the rest.
        let _ = kill(getpid(), Signal::SIGCHLD);
    }

    /// Returns whether more file events may be waiting.
    fn maintain_guards(&mut self) -> Result<bool, Error> {
        let mut run_locks: Vec<_> = self.jobs.iter_mut().map(|job| &mut job.run_lock).collect();
        let Shared { parent, guards, journals, .. } = &self.shared;
        guards.lock().maintain(parent, journals, &mut run_locks)
    }

    /// Reads what is left of a full event queue, and stops there even if the host stays busy.
    fn drain_file_events(&mut self) -> Result<(), Error> {
        for _ in 0..2048 {
            if !self.maintain_guards()? {
                break;
            }
        }
        Ok(())
    }
}
