//! Reads the manifest's logs back into memtables, telling a torn tail from damage.

use std::sync::Arc;

use parking_lot::RwLock;

use super::layers::Recent;
use crate::Result;
use crate::damage::{Damage, Gap, Incident, Loss};
use crate::folder::Folder;
use crate::log::{self, Contents, Log};
use crate::manifest::{LogInfo, Manifest};
use crate::memtable::Memtable;

/// More changes than a log can hold, since its offsets have 32 bits. After a loss, sequence numbers and
/// CAS values both go on from this much further.
pub(super) const LEAP: u64 = 1 << 32;

/// The memtables that the manifest's logs hold, newest first; at least one. Damaged logs are first set
/// aside and replaced, on disk and in `manifest`, by logs of their sound records.
pub(super) fn recover(folder: &Folder, manifest: &mut Manifest, now: u64) -> Result<Vec<Arc<Recent>>> {
    let read = |info: &LogInfo| {
        let name = log::file_name(info.file);
        log::read(&folder.path(&name), folder.map_if_present(&name)?.as_deref(), info)
    };
    let mut all = manifest.logs.iter().map(read).collect::<Result<Vec<_>>>()?;
    let incidents = manifest.incidents.len();
    let mut recent = Vec::new();
    for index in 0..all.len() {
        let (info, next) = (manifest.logs[index], manifest.logs.get(index + 1).copied());
        let next_was_synced = all.get(index + 1).zip(next).is_some_and(|(contents, info)| {
            contents.was_synced || contents.flaw.is_some() || info.closed_len > 0
        });
        let contents = &mut all[index];
        let table =
            Memtable::replay(info.first_seq, std::mem::take(&mut contents.ops)).unwrap_or_else(|| {
                contents.lose("its records pass their checksums but make no sense");
                Memtable::new(info.first_seq)
            });
        let ends_early = next.is_some_and(|next| next.first_seq != table.next_seq() && !next.follows_gap);
        // A log is synced before the next one, so if that was never synced either, both lost their tails.
        if ends_early && next_was_synced && !contents.lacks_records {
            contents.lose("it ends before the next log starts");
        }
        let log = match contents.flaw {
            None => Log::resume(folder, &info, contents, table.ops().len())?,
            Some(_) => replace(folder, manifest, index, contents, &table, now)?,
        };
        recent
            .insert(0, Arc::new(Recent { table: RwLock::new(table), log: log.into(), partitions: 0.into() }));
        if contents.lacks_records && next.is_none() {
            let table = Memtable::new(info.first_seq + LEAP);
            let (log, info) = Log::write_whole(folder, &manifest.catalog, table.first_seq(), &[])?;
            manifest.logs.push(LogInfo { follows_gap: true, ..info });
            recent.insert(
                0,
                Arc::new(Recent { table: RwLock::new(table), log: log.into(), partitions: 0.into() }),
            );
        } else if ends_early && !contents.lacks_records {
            break;
        }
    }
    if manifest.incidents.len() > incidents {
        manifest.write(folder)?;
    }
    if recent.is_empty() {
        recent.push(Recent::new(Memtable::new(manifest.sealed_seq + 1)));
    }
    Ok(recent)
}

/// Sets a damaged log aside, and writes another with `table`, which is what it still holds.
fn replace(
    folder: &Folder,
    manifest: &mut Manifest,
    index: usize,
    contents: &Contents,
    table: &Memtable,
    now: u64,
) -> Result<Log> {
    let old = manifest.logs[index];
    let name = log::file_name(old.file);
    folder.set_aside(&name)?;
    let (log, info) = Log::write_whole(folder, &manifest.catalog, table.first_seq(), table.ops())?;
    manifest.logs[index] = LogInfo { follows_gap: old.follows_gap, ..info };
    let (mut loss, mut gap) = (Loss::Nothing, None);
    if contents.lacks_records {
        let after_seq = table.next_seq() - 1;
        let (resumes_at, last_known) = match manifest.logs.get_mut(index + 1) {
            Some(next) if next.follows_gap => (next.first_seq, after_seq),
            Some(next) => {
                next.follows_gap = true;
                (next.first_seq, next.first_seq - 1)
            }
            None => (old.first_seq + LEAP, manifest.closed_seq),
        };
        loss = Loss::Changes { after_seq, at_least: last_known.saturating_sub(after_seq) };
        // Checkpoints are left out: an older one only makes its follower see some changes again.
        gap = Some(Gap { resumes_at, collections: 1..=manifest.catalog.last_id() });
        manifest.sealed_cas =
            manifest.sealed_cas.max(table.last_cas()).max(now.min(i64::MAX as u64)).saturating_add(LEAP);
    }
    let damage = Damage::new(name, contents.flaw.clone().unwrap_or_default(), loss);
    manifest.incidents.push(Incident { damage, gap });
    Ok(log)
}
