//! Parts of remote files that are kept on disk, up to a size.
//!
//! Each part is a file: how often it has been used, a checksum, its key and its bytes. The key names the version
//! of the remote file, so a file that has been replaced finds none of its old parts. Nothing is synced, and any
//! failure is a miss.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use parking_lot::Mutex;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

const HEAD_BYTES: usize = 16;
/// What a file takes is a multiple of about this.
const BLOCK_BYTES: u64 = 4 << 10;
/// A part that has been used twice as often may have been idle for this much longer, and still stay.
const SECONDS_PER_DOUBLING: f64 = 86_400.0;
const EXTENSION: &str = "part";

/// A folder of parts, which is created when the first is kept.
pub struct Cache {
    folder: PathBuf,
    limit: AtomicU64,
    /// Unknown until the folder has been looked through.
    used: Mutex<Option<u64>>,
}

impl Cache {
    /// A cache that keeps at most `limit` bytes in `folder`.
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self { folder, limit: limit.into(), used: Mutex::default() }
    }

    /// The most bytes that it keeps.
    pub fn limit(&self) -> u64 {
        self.limit.load(Ordering::Relaxed)
    }

    /// Changes the limit, and at once removes what is over it.
    pub fn set_limit(&self, limit: u64) {
        self.limit.store(limit, Ordering::Relaxed);
        *self.used.lock() = self.shrink_to(limit).ok();
    }

    fn path_of(&self, key: &str) -> PathBuf {
        self.folder.join(format!("{:032x}.{EXTENSION}", xxh3_128(key.as_bytes())))
    }

    /// The part that was kept under this key, if it is still whole.
    pub fn get(&self, key: &str) -> Option<Bytes> {
        let path = self.path_of(key);
        let (mut file, mut all) = (File::options().read(true).write(true).open(&path).ok()?, Vec::new());
        file.read_to_end(&mut all).ok()?;
        let (head, body) = all.split_first_chunk::<HEAD_BYTES>()?;
        if head[8..] != xxh3_64(body).to_le_bytes() || !body.starts_with(key.as_bytes()) {
            return None;
        }
        // This also sets the file's time to that of its last use.
        let uses = u64::from_le_bytes(*head.first_chunk()?).saturating_add(1);
        file.rewind().and_then(|()| file.write_all(&uses.to_le_bytes())).ok();
        Some(Bytes::from(all).slice(HEAD_BYTES + key.len()..))
    }

    /// Keeps a part, unless it would take more than a quarter of the room.
    pub fn put(&self, key: &str, part: &[u8]) {
        let (limit, size) = (self.limit(), taken((HEAD_BYTES + key.len() + part.len()) as u64));
        if size > limit / 4 {
            return;
        }
        let mut all = [&1_u64.to_le_bytes()[..], &[0; 8], key.as_bytes(), part].concat();
        let checksum = xxh3_64(&all[HEAD_BYTES..]);
        all[8..HEAD_BYTES].copy_from_slice(&checksum.to_le_bytes());
        let (path, mut used) = (self.path_of(key), self.used.lock());
        let write = || {
            fs::create_dir_all(&self.folder)?;
            let mut used = used
                .map_or_else(|| Ok::<_, io::Error>(self.parts()?.iter().map(|part| part.size).sum()), Ok)?;
            if used + size > limit {
                // Going well below the limit makes it seldom that the whole folder is looked through.
                used = self.shrink_to(limit - size.max(limit / 10))?;
            }
            fs::write(&path, all).inspect_err(|_| _ = fs::remove_file(&path)).map(|()| used + size)
        };
        *used = write().ok();
    }

    /// Removes the parts that are least worth keeping, and returns what is left.
    fn shrink_to(&self, wanted: u64) -> io::Result<u64> {
        let parts = self.parts()?;
        let mut used = parts.iter().map(|part| part.size).sum();
        if used <= wanted {
            return Ok(used);
        }
        let worth = |part: &Part| {
            part.last_used + (uses(&part.path).unwrap_or(0) as f64).log2() * SECONDS_PER_DOUBLING
        };
        let mut parts: Vec<_> = parts.into_iter().map(|part| (worth(&part), part)).collect();
        parts.sort_by(|a, b| b.0.total_cmp(&a.0));
        while let Some((_, part)) = parts.pop().filter(|_| used > wanted) {
            fs::remove_file(&part.path)?;
            used -= part.size;
        }
        Ok(used)
    }

    fn parts(&self) -> io::Result<Vec<Part>> {
        let mut parts = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let (path, metadata) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
            if path.extension().is_some_and(|extension| extension == EXTENSION) {
                let last_used =
                    metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
                parts.push(Part { path, size: taken(metadata.len()), last_used });
            }
        }
        Ok(parts)
    }
}

struct Part {
    path: PathBuf,
    size: u64,
    /// In Unix seconds.
    last_used: f64,
}

fn taken(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK_BYTES)
}

fn uses(path: &Path) -> io::Result<u64> {
    let mut uses = [0; 8];
    File::open(path)?.read_exact(&mut uses).map(|()| u64::from_le_bytes(uses))
}
