//! Putting in place the config that a run's git has written to `config.lock`.

use std::io;

use sbx_fs::Dir;
use sbx_plan::Content;
use sbx_plan::arbitration::Answer;
use sbx_policy::git::{Config, Edit, Marks};
use sbx_policy::pattern::Patterns;

use super::case::Case;
use super::place;
use crate::git::Settings;
use crate::known::ledger::Ledger;

impl Case<'_> {
    /// `shown` is what the run has in place of the file.
    pub(super) fn commit_config(&self, patterns: &Patterns, shown: Option<Content>) -> Answer {
        let Self { baseline, path, .. } = self;
        let is_gits = path
            .parent()
            .is_some_and(|it| Marks::of(it, |_| true).is_git_dir() && !baseline.covers(it));
        if !path.ends_with("config") || !is_gits || self.is_named(patterns, path) {
            return Answer::Pass;
        }
        match self.edit_config(shown) {
            Ok(shown) => Answer::Shown((self.services.show)(path, shown)),
            Err(reason) => {
                Answer::Refused(format!("git may not change {}: {reason}", self.shown()))
            }
        }
    }

    fn edit_config(&self, shown: Option<Content>) -> io::Result<Content> {
        let Self { baseline, path, .. } = self;
        let git_dir = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let (host, proposed) =
            (Config::read_bytes(path)?, Config::read_bytes(&sbx_fs::with_suffix(path, ".lock"))?);
        let global = baseline.global_settings();
        let own = Settings::of_git_dir(git_dir, &baseline.home);
        let guarded = [global, own].map(|it| it.without(|path| baseline.is_open(path)));
        let others = guarded.iter().flat_map(|it| &it.sources).filter(|it| it.path != *path);
        let others: Vec<_> = others.flat_map(|it| it.config.iter().flatten()).collect();

        let edit = Edit {
            host: &host,
            shown: shown.as_ref().map(|it| &it.bytes[..]),
            proposed: &proposed,
            others: &others,
        };
        let ledger = Ledger::of(self.host.state(), git_dir).ok_or(io::ErrorKind::NotFound)?;
        let edited =
            ledger.update(|entries| edit.apply(&mut entries.remotes))?.map_err(io::Error::other)?;
        place::overwrite(path, &edited.host)?;
        rustix::fs::unlinkat(Dir::open(git_dir)?, "config.lock", rustix::fs::AtFlags::empty())?;
        Ok(edited.shown.into())
    }
}
