//! The log: one memtable's operations, cut into checksummed records. `docs/format.md` gives the bytes.
//!
//! After a sync the next record starts on a new page, so a write that a power cut tears can never take
//! acknowledged bytes with it.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::catalog::{Catalog, CollectionInfo};
use crate::codec::{HEADER_LEN, Reader, check_header, checksum_passes, header, put_varint};
use crate::damage::MISSING;
use crate::disk::Budget;
use crate::folder::Folder;
use crate::fs::WritableFile;
use crate::manifest::LogInfo;
use crate::{Error, Result, label};

const MAGIC: &[u8; 8] = b"SETTEE-L";
const PAGE: u64 = 4096;
/// A checksum, the length, the number of operation bytes in earlier records, and the last synced offset.
const RECORD_HEADER_LEN: usize = 16;
const FIRST_ALLOCATION: u64 = 64 << 10;
const LARGEST_ALLOCATION: u64 = 8 << 20;
const CLEARED_AT_ONCE: u64 = 512 << 10;
/// Up to this, copying a record to write it with one call is cheaper than a second call.
const COPIED_RECORD: usize = 64 << 10;

pub(crate) fn file_name(number: u64) -> String {
    format!("{number:08}.log")
}

pub(crate) struct Log {
    pub number: u64,
    pub path: PathBuf,
    /// Whether an earlier process wrote to it and did not close it.
    pub was_left_open: bool,
    file: Box<dyn WritableFile>,
    tail: Mutex<Tail>,
    /// Every record that starts before this offset is durable.
    synced: AtomicU64,
}

struct Tail {
    /// The end of the last record, and where the next one goes.
    end: u64,
    next: u64,
    allocated: u64,
    /// The end of the zeros that have been written ahead of the records.
    cleared: u64,
    /// How many of the memtable's operation bytes are in records.
    ops_len: usize,
    record: Vec<u8>,
}

/// What a log file holds.
#[derive(Default)]
pub(crate) struct Contents {
    pub ops: Vec<u8>,
    /// The end of the last whole record.
    pub end: u64,
    pub file_len: u64,
    /// Whether some record says that an earlier one was synced.
    pub was_synced: bool,
    /// What is wrong with it, other than a torn tail; and whether that has cost any records.
    pub flaw: Option<String>,
    pub lacks_records: bool,
}

impl Contents {
    pub fn lose(&mut self, problem: impl Into<String>) {
        (self.flaw, self.lacks_records) = (Some(problem.into()), true);
    }

    /// Whether a record is missing that ended at `len` or before. The first page has none.
    pub fn ends_before(&self, len: u64) -> bool {
        len > self.end.max(PAGE)
    }
}

impl Log {
    /// Creates a log that has no records, with durable contents.
    pub fn create(folder: &Folder, catalog: &Catalog, first_seq: u64) -> Result<(Self, LogInfo)> {
        let number = folder.next_number();
        let path = folder.path(&file_name(number));
        let file = folder.fs.create(&path).map_err(Error::io(&path))?;
        let start = [&header(MAGIC)[..], &write_label(number, catalog, first_seq)].concat();
        let written = file.write_at(&start, 0).map_err(Error::io(&path));
        written.and_then(|()| folder.sync(&*file, &path)).inspect_err(|_| folder.discard(&path))?;
        let info = LogInfo { file: number, first_seq, ..LogInfo::default() };
        Ok((Self::ending_at(number, path, file, start.len() as u64, 0), info))
    }

    /// Creates a log that holds a memtable's operations, as durable as after a clean close.
    pub fn write_whole(
        folder: &Folder,
        catalog: &Catalog,
        first_seq: u64,
        ops: &[u8],
    ) -> Result<(Self, LogInfo)> {
        let (log, info) = Self::create(folder, catalog, first_seq)?;
        log.catch_up(ops, None)?;
        log.trim(folder)?;
        let closed_len = log.len();
        Ok((
            Self::ending_at(log.number, log.path, log.file, closed_len, ops.len()),
            LogInfo { closed_len, ..info },
        ))
    }

    /// Opens a log to go on after the records in `contents`. Unless it was closed with those, whatever
    /// follows them is cut off, and they are synced: a killed process may have left them in memory only.
    pub fn resume(folder: &Folder, info: &LogInfo, contents: &Contents, ops_len: usize) -> Result<Self> {
        let LogInfo { file: number, closed_len, .. } = *info;
        let path = folder.path(&file_name(number));
        let file = folder.fs.open(&path).map_err(Error::io(&path))?;
        let mut log = Self::ending_at(number, path, file, contents.end, ops_len);
        log.tail.get_mut().allocated = contents.file_len;
        log.was_left_open =
            contents.end != closed_len || contents.file_len > closed_len.next_multiple_of(PAGE);
        if log.was_left_open {
            // It takes no more records, so it can still be read if this fails.
            let _ = log.trim(folder);
        }
        Ok(log)
    }

    fn ending_at(number: u64, path: PathBuf, file: Box<dyn WritableFile>, end: u64, ops_len: usize) -> Self {
        let tail = Tail {
            end,
            next: end.next_multiple_of(PAGE),
            allocated: end,
            cleared: 0,
            ops_len,
            record: Vec::new(),
        };
        Self { number, path, was_left_open: false, file, tail: Mutex::new(tail), synced: AtomicU64::new(end) }
    }

    /// The end of the last record.
    pub fn len(&self) -> u64 {
        self.tail.lock().end
    }

    /// The length of the file.
    pub fn allocated(&self) -> u64 {
        self.tail.lock().allocated
    }

    /// How many of the memtable's operation bytes it has.
    pub fn ops_len(&self) -> usize {
        self.tail.lock().ops_len
    }

    /// Writes as one record whatever part of a memtable's operations is not yet in the log. After a failure
    /// the record may be there all the same, so the log must take no more.
    pub fn catch_up(&self, all_ops: &[u8], budget: Option<Budget>) -> Result<()> {
        let tail = &mut *self.tail.lock();
        let ops = &all_ops[tail.ops_len..];
        if ops.is_empty() {
            return Ok(());
        }
        let end = tail.next + (RECORD_HEADER_LEN + ops.len()) as u64;
        if end > tail.allocated {
            let ahead = end.clamp(FIRST_ALLOCATION, LARGEST_ALLOCATION);
            tail.allocated = end + budget.map_or(ahead, |budget| ahead.min(budget.log_ahead()));
            // On a nearly full disk the record may fit when the reserve does not; the write will tell.
            let _ = self.file.allocate(tail.allocated);
        }
        let fields = [ops.len() as u32, tail.ops_len as u32, self.synced.load(Ordering::Relaxed) as u32];
        let fields = fields.map(u32::to_le_bytes);
        let (copied, rest) = ops.split_at(if ops.len() <= COPIED_RECORD { ops.len() } else { 0 });
        tail.record.clear();
        for part in [&[0; 4], fields.as_flattened(), copied] {
            tail.record.extend_from_slice(part);
        }
        let checksum = checksum(self.number, tail.next, &[&tail.record[4..], rest]);
        tail.record[..4].copy_from_slice(&checksum.to_le_bytes());
        let mut written = self.file.write_at(&tail.record, tail.next);
        if !rest.is_empty() {
            written = written.and_then(|()| self.file.write_at(rest, end - rest.len() as u64));
        }
        // On a full disk, the part that was written may hold the room that a seal needs.
        written.inspect_err(|_| _ = self.file.truncate(tail.next)).map_err(Error::io(&self.path))?;
        (tail.end, tail.next, tail.ops_len) = (end, end, all_ops.len());
        Ok(())
    }

    /// Writes zeros over the next stretch of the reserve, unless that has been done. A sync of blocks that have been
    /// written before is quicker, since the file system has nothing of its own to record.
    pub fn clear_ahead(&self) {
        let tail = &mut *self.tail.lock();
        let start = tail.next.next_multiple_of(PAGE);
        if tail.cleared <= start {
            tail.cleared = (start + CLEARED_AT_ONCE).min(tail.allocated / PAGE * PAGE);
            // A page at a time, or the kernel would cache them as one and count all of it for each record.
            let mut pages = (start..tail.cleared).step_by(PAGE as usize);
            // A record's own write will tell of a failure.
            let _ = pages.try_for_each(|page| self.file.write_at(&[0; PAGE as usize], page));
        }
    }

    /// Makes every record written so far durable. Other threads may go on writing meanwhile.
    pub fn sync(&self, folder: &Folder) -> Result<()> {
        let end = {
            let mut tail = self.tail.lock();
            if tail.end == self.synced.load(Ordering::Relaxed) {
                return Ok(());
            }
            tail.next = tail.end.next_multiple_of(PAGE);
            tail.end
        };
        folder.sync(&*self.file, &self.path)?;
        self.synced.store(end, Ordering::Relaxed);
        Ok(())
    }

    /// Gives back the pages after the last record, and syncs. A cut within a page would write it again.
    pub fn trim(&self, folder: &Folder) -> Result<()> {
        let mut tail = self.tail.lock();
        let len = tail.end.next_multiple_of(PAGE);
        if tail.allocated > len {
            self.file.truncate(len).map_err(Error::io(&self.path))?;
            tail.allocated = len;
        }
        folder.sync(&*self.file, &self.path)
    }
}

/// It starts from the record's place, so that a copy of a record inside a value is not taken for one.
#[inline]
fn checksum(log: u64, offset: u64, parts: &[&[u8]]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial((log as u32).rotate_left(20) ^ offset as u32 | 1);
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize()
}

/// The first sequence number, and as many of the newest collections as fit in the first page.
fn write_label(number: u64, catalog: &Catalog, first_seq: u64) -> Vec<u8> {
    /// Leaves room for the header, and for the longest name.
    const ENOUGH: usize = PAGE as usize - 1024;
    let mut body = Vec::new();
    put_varint(&mut body, first_seq);
    for info in catalog.collections().iter().rev() {
        if body.len() < ENOUGH {
            info.encode(&mut body);
        }
    }
    label::wrap(number, HEADER_LEN as u64, &body)
}

pub(crate) fn read_label(number: u64, bytes: &[u8]) -> Option<(u64, Vec<CollectionInfo>)> {
    let (mut body, _) = label::unwrap(number, bytes, HEADER_LEN)?;
    Some((
        body.varint().filter(|&seq| seq > 0)?,
        std::iter::from_fn(|| CollectionInfo::decode(&mut body)).collect(),
    ))
}

struct Record<'a> {
    ops: &'a [u8],
    synced: u64,
    end: usize,
}

/// The intact record at an offset, if there is one and it comes after `ops_before` bytes of operations.
fn record_at(bytes: &[u8], number: u64, at: usize, ops_before: Option<usize>) -> Option<Record<'_>> {
    let mut reader = Reader { source: bytes, at };
    let (stored, len) = (reader.u32()?, reader.u32().filter(|&len| len > 0)?);
    reader.u32().filter(|&found| ops_before.is_none_or(|wanted| wanted == found as usize))?;
    let (synced, ops) = (reader.u32()?.into(), reader.bytes(len as usize)?);
    let intact = checksum_passes(stored, checksum(number, at as u64, &[&bytes[at + 4..reader.at]]));
    intact.then_some(Record { ops, synced, end: reader.at })
}

/// Reads a log's records up to the first that is missing. That is a torn tail, unless a clean close or
/// a later record shows that it had been synced. `bytes` is `None` for a missing file.
pub(crate) fn read(path: &Path, bytes: Option<&[u8]>, info: &LogInfo) -> Result<Contents> {
    let Some(bytes) = bytes else {
        return Ok(Contents { flaw: Some(MISSING.into()), lacks_records: true, ..Contents::default() });
    };
    let (number, page) = (info.file, PAGE as usize);
    let label_end = label::unwrap(number, bytes, HEADER_LEN).map(|(_, end)| end);
    let mut flaw = match check_header(path, bytes, MAGIC) {
        Err(Error::Damaged { detail, .. }) => Some(detail),
        checked => checked.map(|()| label_end.is_none().then(|| "its label fails its checksum".into()))?,
    };
    let (mut ops, mut end, mut synced) = (Vec::new(), label_end.unwrap_or(HEADER_LEN), 0);
    while let Some(record) = [end.next_multiple_of(page), end]
        .into_iter()
        .find_map(|at| record_at(bytes, number, at, Some(ops.len())))
    {
        // Nothing is lost by it, but a disk that changes bytes is worth hearing of.
        let padding = &bytes[end..record.end - record.ops.len() - RECORD_HEADER_LEN];
        if record.end as u64 <= info.closed_len && padding.iter().fold(0, |bits, byte| bits | byte) != 0 {
            flaw.get_or_insert_with(|| format!("the padding after byte {end} is not zeros"));
        }
        ops.extend_from_slice(record.ops);
        (end, synced) = (record.end, record.synced);
    }
    // Each sync moves the next record to the start of a page, so runs of records start only there.
    let mut at = end.next_multiple_of(page);
    while at < bytes.len() {
        match record_at(bytes, number, at, None) {
            Some(record) => (at, synced) = (record.end, synced.max(record.synced)),
            None => at = (at + 1).next_multiple_of(page),
        }
    }
    let (end, file_len, was_synced) = (end as u64, bytes.len() as u64, synced > PAGE);
    // The start was synced before any record, so damage there leaves no reason to think that there was none.
    let lacks_records = label_end.is_none() && ops.is_empty();
    let mut contents = Contents { ops, end, file_len, was_synced, flaw, lacks_records };
    if contents.ends_before(synced.max(info.closed_len)) {
        contents.lose(format!("synced records after byte {end} are missing or fail their checksum"));
    }
    Ok(contents)
}
