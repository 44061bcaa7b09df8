//! Telling whether a tree is still as it was.
//!
//! Inodes and change times say nothing here, since a later apply and its undo alter both.

use std::io::{self, Read};

use rustix::fs::FileType;
use sha2::{Digest, Sha256};

use crate::spot::{Attributes, Spot, kind};

/// Up to this size a file's content counts. Beyond it, its size and time stand for that.
const HASHED: u64 = 64 << 10;

#[derive(Default)]
pub(crate) struct Stamp {
    /// Empty if nothing is there.
    pub digest: String,
    /// The disk space of the tree.
    pub size: u64,
    /// The latest change time in it.
    pub changed: (i64, u32),
    /// The times of its folders, which any passing file alters, and so the digest leaves out.
    pub folder_times: Vec<(i64, u32)>,
}

impl Stamp {
    pub fn of(spot: Option<&Spot>) -> io::Result<Self> {
        let (mut stamp, mut digest) = (Self::default(), Sha256::new());
        if spot.map(|it| stamp.add(it, &mut digest)).transpose()? == Some(true) {
            stamp.digest =
                digest.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        }
        Ok(stamp)
    }

    /// The disk space of a tree, for which no file is read.
    pub fn size_of(spot: &Spot) -> io::Result<u64> {
        let below = if spot.is_folder()? { spot.children()? } else { Vec::new() };
        Ok(below.iter().map(Self::size_of).sum::<io::Result<u64>>()?
            + spot.status()?.map_or(0, |it| it.stx_blocks * 512))
    }

    /// Returns whether anything is there.
    fn add(&mut self, spot: &Spot, digest: &mut Sha256) -> io::Result<bool> {
        let Some(status) = spot.status()? else { return Ok(false) };
        self.size += status.stx_blocks * 512;
        self.changed = self.changed.max((status.stx_ctime.tv_sec, status.stx_ctime.tv_nsec));
        digest.update(status.stx_mode.to_le_bytes());
        if !kind(&status).is_dir() {
            digest.update(format!("{:?}", (status.stx_size, Attributes::of(&status).modified)));
        }
        match kind(&status) {
            FileType::Directory => {
                self.folder_times.push(Attributes::of(&status).modified);
                for child in spot.children()? {
                    digest.update([b"/", child.name().as_encoded_bytes(), b"/"].concat());
                    self.add(&child, digest)?;
                }
                digest.update(b"//");
            }
            FileType::Symlink => {
                digest.update(std::fs::read_link(spot.path())?.as_os_str().as_encoded_bytes())
            }
            FileType::RegularFile if status.stx_size <= HASHED => {
                let mut content = Vec::new();
                // Another user's file may be unreadable, and still be removed.
                let _ = spot.read().and_then(|file| file.take(HASHED).read_to_end(&mut content));
                digest.update(content);
            }
            _ => {}
        }
        Ok(true)
    }
}
