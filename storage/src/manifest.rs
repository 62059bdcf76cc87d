//! The manifest: which keyspaces, logs and segments make up the store. It is replaced whole, by a rename.
//!
//! There are two copies. Nothing relies on a new manifest until both are durable, so either will do.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::codec::{HEADER_LEN, check_header, header};
use crate::damage::{Damage, Incident, Loss, MISSING};
use crate::folder::Folder;
use crate::rules::Rule;
use crate::segment::SegmentInfo;
use crate::timekeeper::KnownTime;
use crate::{Error, Result, log, segment};

pub(crate) const FILE_NAME: &str = "MANIFEST";
pub(crate) const COPY_NAME: &str = "MANIFEST.copy";
pub(crate) const NAMES: [&str; 2] = [FILE_NAME, COPY_NAME];
pub(crate) const DRAFT_NAMES: [&str; 2] = ["MANIFEST.new", "MANIFEST.copy.new"];
const MAGIC: &[u8; 8] = b"SETTEE-M";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub catalog: Arc<Catalog>,
    /// The last change that is in a segment, and a CAS that every later one is to be above.
    pub sealed_seq: u64,
    pub sealed_cas: u64,
    /// The last change at the last clean close.
    pub closed_seq: u64,
    /// The damage that opening has set aside, and the segments in which reads have met some.
    pub incidents: Vec<Incident>,
    pub damaged_segments: Vec<((u64, u64), String)>,
    pub last_file_number: u64,
    /// The logs of the changes after `sealed_seq`, oldest first.
    pub logs: Vec<LogInfo>,
    /// Within a partition, oldest first.
    pub segments: Vec<SegmentInfo>,
    /// The sealed rules that some segment still needs, oldest first.
    pub rules: Vec<Rule>,
    pub time: KnownTime,
    #[serde(default)]
    pub wear: crate::disk::Wear,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LogInfo {
    pub file: u64,
    pub first_seq: u64,
    /// Where its records ended at the last clean close. Anything missing before there is damage.
    pub closed_len: u64,
    /// Whether its numbers need not follow on from those of the log before.
    pub follows_gap: bool,
}

impl Manifest {
    /// The manifest in force, and whether both copies have it. A damaged copy is set aside and noted in it.
    pub fn read(folder: &Folder) -> Result<(Self, bool)> {
        let (mut manifest, flaws, are_alike) = Self::read_copies(folder)?;
        // A new store gets both copies before its first change, after which a missing one is damage.
        if manifest == Self::default() && flaws.is_empty() && !are_alike {
            return manifest.write(folder).map(|()| (manifest, true));
        }
        for damage in flaws {
            folder.set_aside(&damage.file)?;
            if !manifest.incidents.iter().any(|incident| incident.damage == damage) {
                manifest.incidents.push(Incident { damage, gap: None });
            }
        }
        Ok((manifest, are_alike))
    }

    /// The first intact copy, what is wrong with the other, and whether they are alike.
    pub fn read_copies(folder: &Folder) -> Result<(Self, Vec<Damage>, bool)> {
        let (intact, mut flaws) = Self::examine(folder)?;
        let are_alike = matches!(&intact[..], [first, second] if first == second);
        let manifest = intact.into_iter().next().ok_or_else(|| Error::ManifestLost(folder.dir.clone()))?;
        // A crash while the store was being made may have left only one.
        if manifest == Self::default() {
            flaws.retain(|flaw| flaw.problem != MISSING);
        }
        Ok((manifest, flaws, are_alike))
    }

    /// The intact copies, and what is wrong with the others.
    pub fn examine(folder: &Folder) -> Result<(Vec<Self>, Vec<Damage>)> {
        let (mut intact, mut flaws) = (Vec::new(), Vec::new());
        for name in NAMES {
            match Self::read_copy(folder, name) {
                Err(Error::Damaged { detail, .. }) => flaws.push(Damage::new(name, detail, Loss::Nothing)),
                copy => intact.push(copy?),
            }
        }
        Ok((intact, flaws))
    }

    fn read_copy(folder: &Folder, name: &str) -> Result<Self> {
        let path = folder.path(name);
        let bytes = folder.map_if_present(name)?.ok_or_else(|| Error::damaged(&path, MISSING))?;
        check_header(&path, &bytes, MAGIC)?;
        let (_, json) = bytes[HEADER_LEN..]
            .split_first_chunk()
            .filter(|(checksum, json)| u32::from_le_bytes(**checksum) == crc32fast::hash(json))
            .ok_or_else(|| Error::damaged(&path, "it fails its checksum"))?;
        serde_json::from_slice(json).map_err(|error| Error::damaged(&path, error.to_string()))
    }

    /// Writes the manifest beside the one in force, and makes it and every file that it names durable.
    pub fn draft(&self, folder: &Folder, names_new_files: bool) -> Result<()> {
        let json = serde_json::to_vec(self).map_err(|error| Error::io(&folder.dir)(error.into()))?;
        let bytes = [&header(MAGIC)[..], &crc32fast::hash(&json).to_le_bytes(), &json].concat();
        DRAFT_NAMES.iter().try_for_each(|name| folder.write_file(&folder.path(name), &bytes))?;
        if names_new_files { folder.sync_dir(&folder.dir) } else { Ok(()) }
    }

    /// Puts the draft in force. If this fails, either manifest may be the one found after a crash.
    pub fn adopt_draft(folder: &Folder) -> Result<()> {
        for (draft, name) in DRAFT_NAMES.into_iter().zip(NAMES) {
            let path = folder.path(name);
            folder.fs.rename(&folder.path(draft), &path).map_err(Error::io(&path))?;
        }
        folder.sync_dir(&folder.dir)
    }

    /// Puts this in force in a folder that no engine has open.
    pub fn write(&mut self, folder: &Folder) -> Result<()> {
        self.last_file_number = folder.last_number.load(Ordering::Relaxed);
        self.draft(folder, true)?;
        Self::adopt_draft(folder)
    }

    /// The names of the logs and segment files that the store needs.
    pub fn file_names(&self) -> BTreeSet<String> {
        let segments: BTreeSet<u64> = self.segments.iter().map(|segment| segment.file).collect();
        let logs = self.logs.iter().map(|info| log::file_name(info.file));
        segments.into_iter().map(segment::file_name).chain(logs).collect()
    }
}
