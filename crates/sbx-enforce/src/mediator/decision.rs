//! Whether a call meets a protected file, and what the arbiter says to it.

use std::path::Path;
use std::time::SystemTime;

use rustix::io::{Errno, Result};
use sbx_plan::arbitration::{Answer, Barrier, Change, Question};
use sbx_plan::journal::{Entry, Kind};

use super::checkout::Undo;
use super::staging::Staged;
use super::{Call, Intent, Mediator, arbiter};
use crate::notify::object::Object;
use crate::notify::reply::{DONE, Reply};

impl Mediator {
    /// Answers a call on the descriptor of a staged file, if it is one.
    pub fn on_staged(&mut self, call: Call<'_>) -> Option<Result<Reply>> {
        let (mut staged, request) = self.stages.take(call.caller)?;
        if let Some(write) = staged.content_for(request) {
            let answer = write.map(|it| self.change(call, &staged.path, it));
            staged.is_written = Some(matches!(answer, Ok(Answer::Done)));
        }
        let reply = staged.reply(call.caller, request, || self.look(&staged.path));
        self.stages.put_back(staged, request);
        Some(reply)
    }

    pub(super) fn decide(
        &mut self,
        call: Call<'_>,
        path: &Path,
        found: Option<&Object>,
        intent: Intent<'_>,
    ) -> Result<Option<Reply>> {
        let thread = call.caller.call.thread;
        let is_replacing = self.finish_unlink(call, path, intent);
        if matches!(intent, Intent::MoveAway | Intent::Remove(_)) {
            self.end_checkout(call, path, intent)?;
        }
        let is_there = found.is_some() && !is_replacing;
        match intent {
            // These fail by themselves.
            Intent::Open(_, true) | Intent::MakeFolder(_) | Intent::Symlink(_) | Intent::Create
                if is_there =>
            {
                return Ok(None);
            }
            Intent::Open(..) if is_there && found.is_some_and(|it| !it.kind().is_file()) => {
                return Ok(None);
            }
            Intent::Remove(_) | Intent::MoveAway | Intent::Touch if !is_there => return Ok(None),
            _ => {}
        }
        if self.may_be_users(path, found, intent) {
            self.survey();
        }

        let barrier = self.barrier(path);
        let is_checkout = self.checkouts.get(&thread).is_some_and(|it| it.includes(path));
        let change = match (intent, barrier) {
            (Intent::Open(..), None) if is_checkout && !is_there => Some(Change::Open),
            (Intent::Touch | Intent::MakeFolder(_), Some(Barrier::Pinned)) if !is_replacing => {
                return Ok(None);
            }
            (_, None) => return Ok(None),
            (_, Some(Barrier::Masked)) if found.is_none() && !is_checkout => return Ok(None),
            (Intent::Open(..), _) => Some(Change::Open),
            (Intent::MakeFolder(mode), _) if is_checkout => {
                Some(Change::MakeFolder((mode & !call.caller.umask()?).bits()))
            }
            (Intent::Symlink(target), _) if is_checkout => Some(Change::Symlink(target.into())),
            (Intent::Remove(is_folder), _) => {
                let open_folders = self.open_folders(call.caller, path);
                let change = Change::Remove { is_folder, open_folders };
                // Git replaces a file by removing and creating it, so its next call tells which is meant.
                match self.checkouts.get_mut(&thread).filter(|_| is_checkout && !is_folder) {
                    Some(checkout) => {
                        checkout.unlinking = Some((path.into(), change));
                        return Ok(Some(DONE));
                    }
                    None => Some(change),
                }
            }
            (Intent::MoveHere(from), _) if from == sbx_fs::with_suffix(path, ".lock") => {
                Some(Change::Commit(self.guards.lock().content(path)))
            }
            _ => None,
        };
        match (change.map(|it| self.change(call, path, it)), intent) {
            (Some(Answer::Done | Answer::Shown(_) | Answer::Released(_) | Answer::Deferred), _) => {
                Ok(Some(DONE))
            }
            (Some(Answer::Stage), Intent::Open(mode, _)) => {
                let staged = Staged::new(call.caller, path, mode, is_checkout)?;
                self.stages.hand_over(staged).map(Some)
            }
            (Some(Answer::NotEmpty), _) => Err(Errno::NOTEMPTY),
            (Some(Answer::Pass), _) if barrier.is_none() => Ok(None),
            (_, Intent::Remove(_) | Intent::MoveAway | Intent::MoveHere(_))
                if is_there && self.guards.lock().is_fixed(path) =>
            {
                Err(Errno::BUSY)
            }
            _ => Err(Errno::ROFS),
        }
    }

    /// Puts a change to the arbiter, and does init's part of what that answers.
    pub(super) fn change(&mut self, call: Call<'_>, path: &Path, change: Change) -> Answer {
        let thread = call.caller.call.thread;
        let checkout = self.begin_checkout(thread, path);
        let is_commit = matches!(change, Change::Commit(_));
        let is_creation = matches!(change, Change::MakeFolder(_) | Change::Symlink(_));
        // Git tries to remove each folder that it may have emptied.
        let may_fail = matches!(change, Change::Remove { is_folder: true, .. });
        let lock = is_commit.then(|| sbx_fs::with_suffix(path, ".lock"));
        let is_look = matches!(change, Change::Open);
        let question =
            Question::Change { path: path.into(), barrier: self.barrier(path), checkout, change };

        if is_commit {
            self.guards.lock().expect(path, true);
        }
        let mut answer = arbiter::unreachable();
        let mut ask = || {
            answer = self.ask(&question);
            matches!(answer, Answer::Done | Answer::Shown(_) | Answer::Released(_))
        };
        match &lock {
            _ if is_look => _ = ask(),
            Some(lock) => call.writer.announce(&[path, lock], &mut ask),
            None => call.writer.announce(&[path], &mut ask),
        }
        match &answer {
            Answer::Shown(content) => _ = self.guards.lock().refresh(path, content.clone()),
            _ if is_commit => {
                self.guards.lock().expect(path, false);
                self.guards.lock().note_failed_write(path);
            }
            Answer::Released(lines) => {
                self.guards.lock().release(path);
                lines.iter().for_each(|line| self.notice(line));
            }
            Answer::Deferred => self.journals.note(Kind::Deferred, path),
            Answer::Done if may_fail => self.guards.lock().release_if_bare(path),
            // It counts as the run's, so that the sweep looks at what it leads to.
            Answer::Done if is_creation => {
                let file = self.look(path).map(|it| it.id()).unwrap_or_default();
                self.own.insert(file, false);
                self.journals
                    .append(&Entry { file, ..Entry::new(Kind::Changed, SystemTime::now(), path) });
            }
            _ => {}
        }
        if let Answer::Refused(reason) = &answer {
            self.notice(reason);
        }
        if let Some(checkout) = self.checkouts.get_mut(&thread).filter(|_| checkout.is_some()) {
            match answer {
                Answer::Done => checkout.undo.push(Undo::Arbitrated(path.into())),
                Answer::Refused(_) if !may_fail => checkout.has_failed = true,
                _ => {}
            }
        }
        answer
    }

    pub(super) fn notice(&self, line: &str) {
        if !line.is_empty() {
            self.journals.note(Kind::Notice, line);
        }
    }
}
