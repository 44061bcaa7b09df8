//! The external judge: JSON in, JSON out, under a deadline. It runs unconfined.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use sbx_policy::{Cost, Origin, Policy, resolve};
use serde::Deserialize;

use crate::Error;

const MAX_ANSWER: usize = 64 * 1024;

#[derive(Debug, Clone)]
pub(super) struct Judge {
    argv: Vec<OsString>,
    /// The caller's variables, without the paths that a run can write.
    env: Vec<(OsString, OsString)>,
    timeout: Duration,
}

#[derive(Deserialize)]
struct Answer {
    confidence: f64,
    cost: Option<f64>,
}

impl Judge {
    pub fn of(policy: &Policy) -> Result<Option<Self>, Error> {
        let review = policy.review();
        let Some(program) = review.judge.first().map(Path::new) else { return Ok(None) };
        let is_exposed = |path: &Path| {
            let real = path.is_absolute().then(|| resolve(path).ok()).flatten();
            real.is_some_and(|it| {
                policy.is_exposed(&it.path)
                    || it.links.iter().any(|(link, _)| policy.is_exposed(link))
            })
        };
        let names_exposed = |text: &OsStr| {
            let mut parts =
                text.as_bytes().split(|byte| b" :=,'\"".contains(byte)).chain([text.as_bytes()]);
            parts.any(|part| is_exposed(OsStr::from_bytes(part).as_ref()))
        };
        let folders = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .collect::<Vec<_>>();
        let folders: Vec<_> =
            folders.into_iter().filter(|it| it.is_absolute() && !is_exposed(it)).collect();
        let found = folders.iter().map(|folder| folder.join(program)).find(|it| it.is_file());
        let is_relative = program.is_relative() && program.components().count() > 1;
        if is_relative
            || found.is_some_and(|it| is_exposed(&it))
            || review.judge.iter().any(|it| names_exposed(it))
        {
            let problem = "it runs unconfined, so name only full paths that no run can write; move it out of the root";
            return Err(sbx_policy::Error::Invalid {
                origin: Origin::Flag("judge"),
                problem: problem.into(),
            }
            .into());
        }
        // Variables such as PYTHONPATH would have it load what a run has written.
        let mut env: Vec<_> =
            std::env::vars_os().filter(|(_, value)| !names_exposed(value)).collect();
        env.push(("PATH".into(), std::env::join_paths(folders).unwrap_or_default()));
        Ok(Some(Self { argv: review.judge.clone(), env, timeout: review.judge_timeout }))
    }

    /// Its confidence and its cost, or why there is no answer.
    pub fn ask(
        &self,
        question: &serde_json::Value,
        is_over: &dyn Fn() -> bool,
    ) -> Result<(f64, Option<Cost>), String> {
        let mut child =
            self.start(question).map_err(|cause| format!("the judge cannot start: {cause}"))?;
        let output = self.listen(&mut child, is_over);
        // It is not reaped yet, so the group is still its own.
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        let (status, output) = (child.wait(), output?);
        if let Some(status) = status.ok().filter(|it| !it.success()) {
            return Err(format!("the judge failed ({status})"));
        }
        let nonsense = || r#"the judge did not answer {"confidence": 0..1, "cost": n}"#.to_owned();
        let Answer { confidence, cost } =
            serde_json::from_slice(&output).map_err(|_| nonsense())?;
        let cost = cost.map(|it| Cost::new(it).ok_or_else(nonsense)).transpose()?;
        (0.0..=1.0).contains(&confidence).then_some((confidence, cost)).ok_or_else(nonsense)
    }

    fn start(&self, question: &serde_json::Value) -> io::Result<Child> {
        // A file, so that a judge which does not read blocks nobody.
        let mut input = std::fs::File::from(memfd_create("question", MemfdFlags::CLOEXEC)?);
        input.write_all(format!("{question}\n").as_bytes())?;
        input.rewind()?;
        let mut command = Command::new(&self.argv[0]);
        command
            .args(&self.argv[1..])
            .env_clear()
            .envs(self.env.iter().cloned())
            .current_dir("/")
            .process_group(0);
        command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
    }

    /// What it printed, once it has exited.
    fn listen(&self, child: &mut Child, is_over: &dyn Fn() -> bool) -> Result<Vec<u8>, String> {
        const STEP: Timespec = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };
        let exited = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let (start, mut pipe, mut output) = (Instant::now(), child.stdout.take(), Vec::new());
        while start.elapsed() < self.timeout && output.len() <= MAX_ANSWER {
            if is_over() {
                return Err("the call ended before the judge answered".into());
            }
            let has_exited =
                !matches!(waitid(WaitId::Pid(Pid::from_child(child)), exited), Ok(None));
            let mut ready: Vec<_> = pipe.iter().map(|it| PollFd::new(it, PollFlags::IN)).collect();
            if poll(&mut ready, Some(&if has_exited { Timespec::default() } else { STEP })) == Ok(1)
            {
                let mut chunk = [0; 4096];
                match pipe.as_mut().map(|it| it.read(&mut chunk)) {
                    Some(Ok(count @ 1..)) => output.extend(&chunk[..count]),
                    _ => pipe = None,
                }
            } else if has_exited {
                return Ok(output);
            }
        }
        Err(match output.len() > MAX_ANSWER {
            true => "the judge printed more than 64 KiB".into(),
            false => format!("the judge did not answer within {} s", self.timeout.as_secs_f64()),
        })
    }
}
