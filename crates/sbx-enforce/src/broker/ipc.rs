//! System V objects and POSIX message queues, of which a run reaches only its own.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;

use nix::mqueue::{MQ_OFlag, MqAttr, mq_close, mq_open, mq_unlink};
use nix::sys::stat::Mode;
use rustix::io::{Errno, Result};
use sbx_sys::SystemV;

use super::resources::{Resource, ResourceLog};
use crate::error::errno;
use crate::notify::caller::Caller;
use crate::notify::reply::{DONE, Reply};

pub(super) struct Ipc {
    prefix: Vec<u8>,
    resources: ResourceLog,
    /// The run's objects by id, with the key that it knows each by. The kernel knows none.
    keys: HashMap<(SystemV, i32), i32>,
}

impl Ipc {
    pub fn new(prefix: Vec<u8>, resources: ResourceLog) -> Self {
        Self { prefix, resources, keys: HashMap::new() }
    }

    pub fn get(&mut self, kind: SystemV, key: i32, size: u64, flags: i32) -> Result<Reply> {
        let has = |flag| flags & flag == flag;
        if key != libc::IPC_PRIVATE {
            match self.keys.iter().find(|((other, _), known)| *other == kind && **known == key) {
                Some(_) if has(libc::IPC_CREAT | libc::IPC_EXCL) => return Err(Errno::EXIST),
                Some(((_, id), _)) => return Ok(Reply::Value((*id).into())),
                None if !has(libc::IPC_CREAT) => return Err(Errno::NOENT),
                None => {}
            }
        }
        let id = kind.create(size, flags).map_err(errno)?;
        self.keys.insert((kind, id), key);
        self.resources.note(&Resource::SystemV(kind as usize, id), true);
        Ok(Reply::Value(id.into()))
    }

    /// Any use of the object `id`.
    pub fn using(&self, kind: SystemV, id: i32) -> Result<Reply> {
        self.keys.contains_key(&(kind, id)).then_some(Reply::Proceed).ok_or(Errno::INVAL)
    }

    pub fn control(&mut self, kind: SystemV, id: i32, command: i32) -> Result<Reply> {
        let reply = self.using(kind, id)?;
        if command != libc::IPC_RMID {
            return Ok(reply);
        }
        // The id must be forgotten with the object, since an outside one may get it next.
        kind.remove(id).map_err(errno)?;
        self.keys.remove(&(kind, id));
        self.resources.note(&Resource::SystemV(kind as usize, id), false);
        Ok(DONE)
    }

    pub fn open_queue(&self, caller: &Caller) -> Result<Reply> {
        let (name, flags) = (self.queue_name(caller)?, MQ_OFlag::from_bits_retain(caller.int(1)));
        let mut sizes = None;
        if flags.contains(MQ_OFlag::O_CREAT) {
            caller.lend_umask()?;
            self.resources.note(&Resource::Queue(name.clone()), true);
            let given = (caller.word(3) != 0).then(|| caller.words(caller.word(3))).transpose()?;
            sizes = given.map(|[_, count, size]| MqAttr::new(0, count as _, size as _, 0));
        }
        let mode = Mode::from_bits_truncate(caller.int(2).cast_unsigned());
        // `nix` passes the mode on only together with sizes. These are the kernel's defaults.
        let sizes = sizes.unwrap_or_else(|| MqAttr::new(0, 10, 8192, 0));
        let queue = mq_open(name.as_os_str(), flags, mode, Some(&sizes)).map_err(errno)?;
        let file = queue.as_fd().try_clone_to_owned().map_err(errno);
        let _ = mq_close(queue);
        Ok(Reply::File { file: file?, close_on_exec: true })
    }

    pub fn remove_queue(&self, caller: &Caller) -> Result<Reply> {
        mq_unlink(self.queue_name(caller)?.as_os_str()).map(|()| DONE).map_err(errno)
    }

    fn queue_name(&self, caller: &Caller) -> Result<OsString> {
        Ok(OsString::from_vec([&b"/"[..], &self.prefix, &caller.string(0)?].concat()))
    }
}
