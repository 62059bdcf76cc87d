//! Tells a store's folder from any other, takes its lock, and makes a new store where there is none.

use std::io::ErrorKind;

use crate::folder::{Folder, LOCK_NAME, UNFINISHED_BACKUP_NAME};
use crate::manifest::{self, Manifest};
use crate::{Error, Result, log, segment};

/// How the header of every file starts.
const OUR_MAGIC: &[u8] = b"SETTEE-";

/// The number of a log or of a segment file.
pub(super) fn data_file_number(name: &str) -> Option<u64> {
    let number = name.split_once('.')?.0.parse().ok()?;
    (name == log::file_name(number) || name == segment::file_name(number)).then_some(number)
}

/// Whether a name is no sign that its folder is in use.
pub(super) fn is_harmless(name: &str) -> bool {
    name == "lost+found" || name.starts_with('.')
}

/// False if the folder is missing or empty, and an error if it is something else.
fn is_store(folder: &Folder) -> Result<bool> {
    let mut names = folder.names()?;
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    if has(UNFINISHED_BACKUP_NAME) {
        return Err(Error::UnfinishedBackup(folder.dir.clone()));
    }
    if has(LOCK_NAME) && has(manifest::COPY_NAME) {
        return Ok(true);
    }
    // Other programs have files of these names too, and their folders are to get no lock file.
    for name in &names {
        if (manifest::NAMES.contains(&name.as_str()) || data_file_number(name).is_some())
            && folder.map_if_present(name)?.is_some_and(|bytes| bytes.starts_with(OUR_MAGIC))
        {
            return Ok(true);
        }
    }
    names.retain(|name| {
        !is_harmless(name) && name != LOCK_NAME && !manifest::DRAFT_NAMES.contains(&name.as_str())
    });
    if names.is_empty() { Ok(false) } else { Err(Error::NotAStore(folder.dir.clone())) }
}

/// Takes the folder's lock, first making it a store if it is missing or empty and `create` allows.
pub(super) fn lock_or_create(folder: &Folder, create: bool) -> Result<Box<dyn Send + Sync>> {
    let was_store = is_store(folder)?;
    if !was_store {
        if !create {
            return Err(Error::NoStore(folder.dir.clone()));
        }
        folder.fs.create_dir(&folder.dir).map_err(Error::io(&folder.dir))?;
    }
    let lock = folder.lock()?;
    // Another process may have made the store between the first look and the lock.
    if !was_store && !is_store(folder)? {
        sync_ancestors(folder)?;
        Manifest::default().draft(folder, false)?;
        Manifest::adopt_draft(folder)?;
    }
    Ok(lock)
}

/// Any of a new folder's ancestors may be new too. One that cannot be opened was not made here.
pub(super) fn sync_ancestors(folder: &Folder) -> Result<()> {
    let absolute = std::path::absolute(&folder.dir).map_err(Error::io(&folder.dir))?;
    for parent in absolute.ancestors().skip(1) {
        match folder.sync_dir(parent) {
            Err(Error::Io { cause, .. })
                if matches!(
                    cause.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::InvalidInput | ErrorKind::ReadOnlyFilesystem
                ) =>
            {
                break;
            }
            synced => synced?,
        }
    }
    Ok(())
}
