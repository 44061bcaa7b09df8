//! Folders that a walk has found to be ordinary, so that the next reaches one with a single `openat2`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::fs::CWD;

use super::map::Access;
use super::place::Place;
use crate::notify::object::{Inode, Object};

const MAX_FOLDERS: usize = 4096;

#[derive(Default)]
pub(super) struct Shortcuts(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// That of the map when the folders were found.
    generation: u64,
    /// Each with whether it is fixed.
    folders: HashMap<OsString, (Inode, Access, bool)>,
}

impl Shortcuts {
    /// Remembers `place`, if it is such a folder. The walk to it began in `generation` of the map.
    pub fn note(&self, place: &Place, generation: u64) {
        let is_ordinary = matches!(place.access, Access::Read | Access::Write);
        let Some(folder) = place.object.as_ref().filter(|it| it.is_folder() && is_ordinary) else {
            return;
        };
        let mut table = self.table();
        if table.generation != generation || table.folders.len() == MAX_FOLDERS {
            *table = Table { generation, ..Table::default() };
        }
        let known = (folder.inode(), place.access.clone(), place.is_fixed);
        table.folders.insert(place.path.clone().into(), known);
    }

    /// What a walk to `path` would find, if the map and the folder there are still the same.
    pub fn find(&self, path: &Path, generation: u64) -> Option<Place> {
        let table = self.table();
        let known = table.folders.get(path.as_os_str()).filter(|_| table.generation == generation);
        let (inode, access, is_fixed) = known?.clone();
        drop(table);
        let object =
            Object::open(CWD, path).ok().filter(|it| it.is_folder() && it.inode() == inode)?;
        Some(Place { path: path.into(), access, is_fixed, object: Some(object) })
    }

    pub fn clear(&self) {
        self.table().folders.clear();
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
