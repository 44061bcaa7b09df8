//! What a kept sandbox adds to the supervisor: it admits runs, and ends one without the others.
//!
//! Each run has a channel of its own to init, and speaks on it as the parent of a fresh sandbox
//! would. Init kills whatever is not below a runner.

use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sbx_sys::getpid;

use super::job::{End, Job};
use super::shared::{Ready, Shared};
use crate::audit::counters::Counts;
use crate::audit::log::AuditLog;
use crate::channel::Channel;
use crate::command::CommandProcess;
use crate::error::{Error, Step};
use crate::message::{Event, LaunchRequest, Request};
use crate::process::{REAP_BATCH, reap};
use crate::procfs::{Status, children, some_descendants};

/// How long killing a run may take. Init supervises nothing else meanwhile, so after that the whole
/// sandbox is ended.
const KILL_TIME: Duration = Duration::from_secs(2);

pub(super) struct Kept {
    fork_server: CommandProcess,
    admitted: Vec<Admitted>,
}

/// A run whose processes are forked while its client scans the root.
struct Admitted {
    /// Becomes readable with the plan, or when the client has given up.
    client: Rc<Channel>,
    processes: Result<Processes, Error>,
}

/// The ways to a runner and its command. Dropping them ends both.
struct Processes {
    reports: Channel,
    command: Channel,
    explain: bool,
}

impl Kept {
    pub fn new(CommandProcess { pid, channel }: CommandProcess) -> Self {
        let fork_server = CommandProcess { pid, channel: channel.with_timeouts() };
        Self { fork_server, admitted: Vec::new() }
    }

    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.admitted.iter().map(|it| it.client.as_fd()).chain([self.fork_server.channel.as_fd()])
    }

    /// Fails if the fork server has gone.
    pub fn check(&self, ready: &Ready, sigchld: bool) -> Result<(), Error> {
        let status = || Status::of(self.fork_server.pid.as_raw());
        if ready.has(&self.fork_server.channel) || (sigchld && status().is_none_or(|it| it.is_dead))
        {
            let cause = "a run has killed the process that starts commands";
            return Err(Error::step("keep the sandbox", cause));
        }
        Ok(())
    }

    /// Forgets the jobs of which nothing is left, starts those whose plan has come, and admits more.
    pub fn serve(
        &mut self,
        shared: &mut Shared<'_>,
        jobs: &mut Vec<Job>,
        ready: &Ready,
    ) -> Result<(), Error> {
        for job in jobs.extract_if(.., |job| job.client.is_none() && job.reports.is_none()) {
            self.kill_strays(shared)?;
            job.close(&shared.journals);
        }
        for run in self.admitted.extract_if(.., |it| ready.has(&it.client)) {
            jobs.extend(run.start(shared)?);
        }
        if ready.has(shared.parent) {
            let stopped = |_| Error::step("keep the sandbox", "it was stopped");
            let (request, fds) = shared.parent.receive().map_err(stopped)?;
            if let (Request::Join, Some(client)) = (request, fds.into_iter().next()) {
                self.admit(Channel::from(client).with_timeouts());
            }
        }
        Ok(())
    }

    /// Tells the client of a job that is over. What it has left in the background lives on, unless
    /// it was stopped.
    pub fn finish(&self, shared: &mut Shared<'_>, job: &mut Job, end: End) -> Result<(), Error> {
        if end == End::Stopped {
            self.kill(shared, job)?;
        }
        self.kill_strays(shared)?;
        shared.audit.divert(job.reaper, None);
        shared.guards.lock().maintain(shared.parent, &shared.journals, &mut [&mut job.run_lock])?;
        let lingers = self.has_runner(job) && !some_descendants(job.reaper).is_empty();
        // A fork during that look is missed. What was not seen must not live on unswept.
        if !lingers {
            self.kill(shared, job)?;
        }
        shared.backend.settle();
        job.outcome.iter_mut().for_each(|outcome| outcome.lingers = lingers);
        if let (Some(result), Some(client)) = (job.conclude(shared), &job.client) {
            let _ = client.send(&Event::Finished(result), &[]);
        }
        Ok(())
    }

    /// Asks the fork server for the processes of `client`, and does not wait for them.
    fn admit(&mut self, client: Channel) {
        let Ok((explain, _)) = client.receive::<bool>() else { return };
        let processes = self.fork(explain);
        self.admitted.push(Admitted { client: client.into(), processes });
    }

    fn fork(&self, explain: bool) -> Result<Processes, Error> {
        let pair = || {
            let (ours, theirs) = Channel::pair().step("create a socket pair")?;
            Ok::<_, Error>((ours.with_timeouts(), theirs))
        };
        let ((reports, for_runner), (command, for_command)) = (pair()?, pair()?);
        // A run may have stopped it.
        let _ = kill(self.fork_server.pid, Signal::SIGCONT);
        let ends = [for_runner.as_fd(), for_command.as_fd()];
        self.fork_server.channel.send(&explain, &ends).step("reach the fork server")?;
        Ok(Processes { reports, command, explain })
    }

    /// Kills all that descends from the job's runner, for as long as that lives.
    fn kill(&self, shared: &Shared<'_>, job: &Job) -> Result<(), Error> {
        let start = Instant::now();
        while job.reports.is_some() && self.has_runner(job) {
            for pid in some_descendants(job.reaper) {
                shared.backend.kill(pid, self.fork_server.pid);
            }
            // The run may have stopped it.
            let _ = kill(Pid::from_raw(job.reaper), Signal::SIGCONT);
            check_kill_time(start)?;
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(())
    }

    /// A runner ends by itself as soon as it has no descendant.
    fn has_runner(&self, job: &Job) -> bool {
        let status = Status::of(job.reaper);
        status.is_some_and(|it| it.parent == self.fork_server.pid.as_raw() && !it.is_dead)
    }

    /// Kills what has come to init because its runner was killed.
    fn kill_strays(&self, shared: &Shared<'_>) -> Result<(), Error> {
        let (spared, start) = (self.fork_server.pid, Instant::now());
        let mut killed = 0;
        loop {
            reap(killed + REAP_BATCH);
            let mut strays: Vec<_> = children(getpid().as_raw()).collect();
            let adopted = shared.backend.adopted();
            strays.retain(|pid| *pid != spared.as_raw() && !adopted.contains(pid));
            if strays.is_empty() {
                return Ok(());
            }
            check_kill_time(start)?;
            killed = strays.len();
            for stray in strays {
                let below = some_descendants(stray);
                [stray].into_iter().chain(below).for_each(|pid| shared.backend.kill(pid, spared));
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

fn check_kill_time(start: Instant) -> Result<(), Error> {
    if start.elapsed() > KILL_TIME {
        return Err(Error::step("kill a run", "its processes did not end in time"));
    }
    Ok(())
}

impl Admitted {
    /// Starts the run, whose plan has come. If that fails, the client is told why.
    fn start(self, shared: &mut Shared<'_>) -> Result<Option<Job>, Error> {
        let Self { client, processes } = self;
        let Ok(request) = LaunchRequest::receive(&client) else { return Ok(None) };
        // If a guard cannot be put in place, what lingers must not go on either.
        let updated = shared.guards.lock().update(&request.plan);
        match updated.clone().and_then(|()| processes?.launch(shared, client.clone(), request)) {
            Ok(job) => {
                let _ = client.send(&Event::Ready, &[]);
                Ok(Some(job))
            }
            Err(error) => {
                let _ = client.send(&Event::Finished(Err(error)), &[]);
                updated.map(|()| None)
            }
        }
    }
}

impl Processes {
    fn launch(
        self,
        shared: &mut Shared<'_>,
        client: Rc<Channel>,
        request: LaunchRequest,
    ) -> Result<Job, Error> {
        let ((runner, pid), _): ((i32, i32), _) =
            self.reports.receive().step("hear from the runner")?;
        let command = CommandProcess { pid: Pid::from_raw(pid), channel: self.command };

        let audit = AuditLog::default();
        let unobserved = shared.watch(&command, &request, self.explain, &audit)?;
        shared.audit.divert(runner, Some(audit.clone()));
        let counts = Counts::read(&shared.counters);

        command.release(&request, shared.backend.view())?;
        let mut job = Job::new(client, command, request, audit, unobserved);
        (job.reaper, job.reports, job.counts) = (runner, Some(self.reports), counts);
        Ok(job)
    }
}
