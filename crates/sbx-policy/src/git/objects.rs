//! Reading one small blob from git's object store, which a run can write.
//!
//! Neither symlinks nor alternates are followed, and content must hash to its id. So the result
//! is something that the command could have read for itself.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use gix_hash::{Kind, ObjectId, oid};
use gix_pack::data::decode::entry::ResolvedBase;
use gix_zlib::Inflate;

use crate::folder::{Folder, handle_path};
use crate::resolve::{open_regular, read_real};

const MAX_BLOB: usize = 16 << 20;

pub(super) fn id_of(hash: Kind, content: &[u8]) -> Option<ObjectId> {
    gix_object::compute_hash(hash, gix_object::Kind::Blob, content).ok()
}

pub(super) fn read_blob(objects: &Path, id: ObjectId) -> Option<Vec<u8>> {
    if id == id.kind().empty_blob() {
        return Some(Vec::new());
    }
    let content = contain_panic(|| Ok(loose(objects, &id).or_else(|| packed(objects, &id))));
    content.ok()?.filter(|content| id_of(id.kind(), content) == Some(id))
}

/// Decoders index into their input, and may panic on what a run has crafted.
pub(super) fn contain_panic<T>(decode: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    catch_unwind(AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(io::Error::other("it is damaged")))
}

fn loose(objects: &Path, id: &oid) -> Option<Vec<u8>> {
    let name = id.to_string();
    let stored = read_real(&objects.join(&name[..2]).join(&name[2..]), MAX_BLOB as u64).ok()?;
    let mut header = [0; 32];
    Inflate::default().once(&stored, &mut header).ok()?;
    let (_, length, skip) = gix_object::decode::loose_header(&header).ok()?;
    let mut whole = vec![0; skip + usize::try_from(length).ok().filter(|it| *it <= MAX_BLOB)?];
    Inflate::default().once(&stored, &mut whole).ok()?;
    Some(whole.split_off(skip))
}

fn packed(objects: &Path, id: &oid) -> Option<Vec<u8>> {
    let packs = objects.join("pack");
    let names = Folder::open(&packs).ok()?.list().ok()?;
    let paths = names.into_iter().map(|(name, _)| packs.join(name));
    paths
        .filter(|path| path.extension().is_some_and(|it| it == "idx"))
        .find_map(|path| from_pack(&path, id))
}

fn from_pack(index: &Path, id: &oid) -> Option<Vec<u8>> {
    let (index_file, pack_file) =
        (open_regular(index).ok()?, open_regular(&index.with_extension("pack")).ok()?);
    let index = gix_pack::index::File::at(handle_path(&index_file), id.kind()).ok()?;
    let offset_of = |id: &oid| index.lookup(id).map(|at| index.pack_offset_at_index(at));
    let offset = offset_of(id)?;
    let pack = gix_pack::data::File::at(handle_path(&pack_file), id.kind()).ok()?;
    let pack = pack.with_alloc_limit_bytes(Some(MAX_BLOB));

    // Deltas that name their bases by id can be made to form a circle.
    let steps = std::cell::Cell::new(0);
    let base = |id: &oid, _: &mut Vec<u8>| {
        let offset = offset_of(id).filter(|_| steps.replace(steps.get() + 1) < 4096);
        Ok(offset.and_then(|offset| pack.entry(offset).ok()).map(ResolvedBase::InPack))
    };
    let mut content = Vec::new();
    let entry = pack.entry(offset).ok()?;
    pack.decode_entry(
        entry,
        &mut content,
        &mut Inflate::default(),
        &base,
        &mut gix_pack::cache::Never,
    )
    .ok()?;
    Some(content)
}
