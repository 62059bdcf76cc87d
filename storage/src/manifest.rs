//! The manifest: which keyspaces, logs and segments make up the store. It is replaced whole, by a rename.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::codec::{HEADER_LEN, check_header, header};
use crate::folder::Folder;
use crate::rules::Rule;
use crate::segment::SegmentInfo;
use crate::{Error, Result, log, segment};

pub(crate) const FILE_NAME: &str = "MANIFEST";
pub(crate) const DRAFT_NAME: &str = "MANIFEST.new";
const MAGIC: &[u8; 8] = b"SETTEE-M";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub catalog: Arc<Catalog>,
    /// The last change that is in a segment, and the last CAS issued by then.
    pub sealed_seq: u64,
    pub sealed_cas: u64,
    pub last_file_number: u64,
    /// The logs of the changes after `sealed_seq`, oldest first.
    pub logs: Vec<LogInfo>,
    /// Within a partition, oldest first.
    pub segments: Vec<SegmentInfo>,
    /// The sealed rules that some segment still needs, oldest first.
    pub rules: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LogInfo {
    pub file: u64,
    pub first_seq: u64,
    /// Where its records ended at the last clean close. Anything missing before there is damage.
    pub closed_len: u64,
}

impl Manifest {
    /// Whether the file with the manifest's name starts as one does.
    pub fn is_ours(folder: &Folder) -> Result<bool> {
        let path = folder.path(FILE_NAME);
        Ok(folder.fs.map(&path).map_err(Error::io(&path))?.starts_with(MAGIC))
    }

    pub fn read(folder: &Folder) -> Result<Self> {
        let path = folder.path(FILE_NAME);
        let bytes = folder.fs.map(&path).map_err(Error::io(&path))?;
        check_header(&path, &bytes, MAGIC)?;
        let (_, json) = bytes[HEADER_LEN..]
            .split_first_chunk()
            .filter(|(checksum, json)| u32::from_le_bytes(**checksum) == crc32fast::hash(json))
            .ok_or_else(|| Error::damaged(&path, "it fails its checksum"))?;
        serde_json::from_slice(json).map_err(|error| Error::damaged(&path, error.to_string()))
    }

    /// Writes the manifest beside the one in force, and makes it and every file that it names durable.
    pub fn draft(&self, folder: &Folder, names_new_files: bool) -> Result<()> {
        let path = folder.path(DRAFT_NAME);
        let json = serde_json::to_vec(self).map_err(|error| Error::io(&path)(error.into()))?;
        let bytes = [&header(MAGIC)[..], &crc32fast::hash(&json).to_le_bytes(), &json].concat();
        let file = folder.fs.create(&path).map_err(Error::io(&path))?;
        file.write_at(&bytes, 0).map_err(Error::io(&path))?;
        folder.sync(&*file, &path)?;
        if names_new_files { folder.sync_dir(&folder.dir) } else { Ok(()) }
    }

    /// Puts the draft in force. If this fails, either manifest may be the one found after a crash.
    pub fn adopt_draft(folder: &Folder) -> Result<()> {
        let path = folder.path(FILE_NAME);
        folder.fs.rename(&folder.path(DRAFT_NAME), &path).map_err(Error::io(&path))?;
        folder.sync_dir(&folder.dir)
    }

    /// The names of the logs and segment files that the store needs.
    pub fn file_names(&self) -> BTreeSet<String> {
        let segments: BTreeSet<u64> = self.segments.iter().map(|segment| segment.file).collect();
        let logs = self.logs.iter().map(|info| log::file_name(info.file));
        segments.into_iter().map(segment::file_name).chain(logs).collect()
    }
}
