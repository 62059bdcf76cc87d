//! The three sources of batches: changed buckets, changed device documents, and what was refused before.

use foldhash::HashMap;
use settee_storage::limits::MAX_VALUE_BYTES;
use settee_storage::{Bytes, Changes, Cursor, Datatype, Error, SideRows};

use super::batch::{Batch, Job, Route};
use super::items::Items;
use super::{Event, Forwarder, Report};
use crate::cluster::Result;
use crate::series::Refusal;
use crate::series::forwarding::contents::{self, PartKey};
use crate::series::forwarding::ledger::{COPY, FOLLOWER, KNOWN, Kind, Ledger};

/// While there is nothing to send, the checkpoint is saved this often. The backlog's age counts from it.
const HEARTBEAT_SECONDS: u32 = 60;
const KNOWN_SECONDS: u32 = 24 * 60 * 60;

impl Forwarder {
    /// Sends one batch of changed buckets. Returns whether that was all.
    pub(super) async fn send_buckets(&mut self, items: &Items, report: Report<'_>) -> Result<bool> {
        let ledger = self.ledger()?;
        let (mut changes, mut taken) = (ledger.changes(), Vec::new());
        let (mut replaced, mut any_replaced) = (changes.replaced(&ledger.follower)?.fuse(), false);
        let next = || {
            // These stay until the feed's pass ends, which may be many batches from now.
            while let Some(old) = replaced.next().transpose()? {
                any_replaced = true;
                if PartKey::parse(&old.key).is_some()
                    && !self.replaced_done.contains(&(old.key.clone(), old.seq))
                {
                    taken.push((Bytes::copy_from_slice(&old.key), old.seq));
                    let (key, value, before) = (old.key, old.json, ledger.cursor.clone());
                    return Ok(Some(Job { key, value, is_json: true, seq: old.seq, expires: true, before }));
                }
            }
            next_job(&mut changes, |key| PartKey::parse(key).is_some())
        };
        let route = Route { kind: Kind::Bucket, items, ledger: &ledger };
        let batch = self.sender.send(route, Batch::default(), next).await?;
        let is_idle = batch.done == 0 && batch.refused.is_empty();
        let since = ledger.cursor.point().second();
        let is_due = !is_idle
            || ledger.cursor.is_in_pass()
            || changes.point().second().abs_diff(since) >= HEARTBEAT_SECONDS;
        let cursor = batch.failure.as_ref().map_or_else(|| changes.cursor(), |(before, _)| before.clone());
        let is_kept = self.record(route, &batch, is_due.then_some(&cursor), report)?;
        if !any_replaced {
            self.replaced_done.clear();
        } else if is_kept && batch.failure.is_none() {
            self.replaced_done.extend(taken);
            ledger.follower.forget_remains()?;
        }
        batch.end().map(|is_last| is_last && is_kept)
    }

    /// The same for device documents, whose place in the feed is part of the state.
    pub(super) async fn send_devices(&mut self, items: &Items, report: Report<'_>) -> Result<bool> {
        let ledger = self.ledger()?;
        let Some(devices) = self.devices() else { return Ok(true) };
        // This brings them up to date.
        devices.snapshot()?;
        let mut changes = devices.follower(FOLLOWER)?.changes(ledger.state.devices.clone());
        let next = || loop {
            match next_job(&mut changes, contents::is_device_key)? {
                Some(job) if !job.is_json => {}
                job => return Ok(job),
            }
        };
        let route = Route { kind: Kind::Device, items, ledger: &ledger };
        let batch = self.sender.send(route, Batch::default(), next).await?;
        let is_idle = batch.done == 0 && batch.refused.is_empty();
        let cursor = batch.failure.as_ref().map_or_else(|| changes.cursor(), |(before, _)| before.clone());
        let is_kept = self.record(route, &batch, (!is_idle).then_some(&cursor), report)?;
        batch.end().map(|is_last| is_last && is_kept)
    }

    /// Tries one batch of the refused items whose keys are `after` one. Returns the last key, unless that was all.
    pub(super) async fn send_refused(
        &mut self,
        (kind, items): (Kind, &Items),
        after: &[u8],
        report: Report<'_>,
    ) -> Result<Option<Bytes>> {
        let ledger = self.ledger()?;
        let source = if kind == Kind::Bucket { Some(ledger.readings.clone()) } else { self.devices() };
        let (mut keys, mut gone, mut last) = (ledger.refused_keys(kind, after)?, Vec::new(), None);
        let next = || {
            while let Some(key) = keys.next().transpose()? {
                last = Some(key.clone());
                // The rest of its hour may have moved to an archive.
                let stored = match source.as_ref().map(|source| source.snapshot()?.local().get(source, &key))
                {
                    None | Some(Err(Error::NotFound)) => None,
                    Some(item) => Some(item?),
                };
                let is_json = stored.as_ref().is_none_or(|item| item.meta.datatype() == Datatype::Json);
                let copy = if kind == Kind::Bucket { ledger.row(COPY, &key)? } else { None };
                let is_json = is_json || copy.is_some();
                let value = match (copy, stored.map(|item| item.value)) {
                    (Some(copy), Some(stored)) => Some(contents::union(&key, &copy, &stored).into()),
                    (copy, stored) => copy.or(stored),
                };
                let Some(value) = value else {
                    gone.push(key);
                    continue;
                };
                // It has its copy already, if it needs one.
                return Ok(Some(Job {
                    key,
                    value,
                    is_json,
                    seq: u64::MAX,
                    expires: false,
                    before: Cursor::default(),
                }));
            }
            Ok(None)
        };
        let route = Route { kind, items, ledger: &ledger };
        let mut batch = self.sender.send(route, Batch::listing_keys(), next).await?;
        batch.done_keys.iter_mut().for_each(|keys| keys.append(&mut gone));
        self.record(route, &batch, None, report)?;
        batch.end().map(|is_last| last.filter(|_| !is_last))
    }

    /// Writes down what came of a batch, and then moves on to `cursor`. False if another forwarder has done so.
    fn record(
        &mut self,
        route: Route<'_>,
        batch: &Batch,
        cursor: Option<&Cursor>,
        report: Report<'_>,
    ) -> Result<bool> {
        let (kind, mut news) = (route.kind, Vec::new());
        self.tally.add(kind, batch.done, self.sender.readings.take(), route.ledger);
        let recorded = route.ledger.change(|ledger| {
            let (mut state, mut rows) = (ledger.state.clone(), SideRows::default());
            if kind == Kind::Bucket && !batch.refused.is_empty() {
                let is_first = ledger.refused_keys(kind, b"")?.next().is_none();
                let others = if is_first { u64::MAX } else { state.refused_from };
                state.refused_from = batch.refused.iter().map(|(job, _)| job.seq).fold(others, u64::min);
                keep_copies(ledger, batch, &mut rows)?;
            }
            for (job, reason) in &batch.refused {
                if ledger.row(kind.refusals(), &job.key)?.is_none_or(|old| old != reason.as_bytes()) {
                    rows.put(&[kind.refusals(), &job.key], reason.as_bytes(), 0);
                    news.push(Refusal {
                        key: String::from_utf8_lossy(&job.key).into(),
                        reason: reason.clone(),
                    });
                }
            }
            for key in batch.done_keys.iter().flatten() {
                rows.remove(&[kind.refusals(), key]);
                if kind == Kind::Bucket {
                    rows.remove(&[COPY, key]);
                }
            }
            match kind {
                Kind::Bucket => remember_buckets(ledger, batch)?,
                Kind::Device => batch.notes.iter().for_each(|(key, note)| rows.put(&[KNOWN, key], note, 0)),
            }
            state.failing &= batch.failure.is_some();
            if let Some(cursor) = cursor.filter(|_| kind == Kind::Device) {
                state.devices = cursor.clone();
            }
            if rows.bytes() > 0 || state != ledger.state || self.tally.is_due() {
                self.tally.write(ledger, state, rows)?;
            }
            cursor.filter(|_| kind == Kind::Bucket).map_or(Ok(()), |cursor| ledger.save(cursor))
        })?;
        news.iter().for_each(|refusal| report(Event::Refused(refusal)));
        if batch.done > 0 {
            report(Event::Progress(self.tally.sent));
        }
        Ok(recorded.is_some())
    }
}

impl Batch {
    /// Whether it was the last, unless it failed.
    fn end(self) -> Result<bool> {
        self.failure.map_or(Ok(self.is_last), |(_, error)| Err(error))
    }
}

fn next_job(changes: &mut Changes, is_wanted: impl Fn(&[u8]) -> bool) -> Result<Option<Job>> {
    let before = changes.cursor();
    while let Some(change) = changes.next_written()? {
        if is_wanted(change.key) {
            let (key, meta) = (Bytes::copy_from_slice(change.key), change.meta);
            // The item itself would keep its whole page in memory.
            let value = Bytes::copy_from_slice(changes.written_item()?.value());
            let is_json = meta.datatype() == Datatype::Json && value.trim_ascii_start().starts_with(b"{");
            return Ok(Some(Job { key, value, is_json, seq: meta.seq, expires: meta.expiry != 0, before }));
        }
    }
    Ok(None)
}

/// Forgetting costs only a read, so on a full disk this must not keep back the checkpoint, which frees room.
fn remember_buckets(ledger: &Ledger, batch: &Batch) -> Result<(), Error> {
    if batch.notes.is_empty() {
        return Ok(());
    }
    let (mut rows, expiry) = (SideRows::default(), ledger.second().saturating_add(KNOWN_SECONDS));
    batch.notes.iter().for_each(|(key, note)| rows.put(&[KNOWN, key], note, expiry));
    ledger.write(&ledger.state, rows).or_else(|error| if error.is_disk_limit() { Ok(()) } else { Err(error) })
}

/// The checkpoint will pass the refused buckets, after which the store no longer keeps those that expire.
fn keep_copies(ledger: &Ledger, batch: &Batch, rows: &mut SideRows) -> Result<(), Error> {
    let mut copies = HashMap::<&[u8], Vec<u8>>::default();
    for (job, _) in batch.refused.iter().filter(|(job, _)| job.expires && job.is_json) {
        let older = copies
            .remove(&job.key[..])
            .map_or_else(|| ledger.row(COPY, &job.key), |it| Ok(Some(it.into())))?;
        let copy =
            older.map_or_else(|| job.value.to_vec(), |older| contents::union(&job.key, &older, &job.value));
        if copy.len() > MAX_VALUE_BYTES {
            return Err(Error::InvalidArgument(
                "a bucket that upstream refuses has grown too large to keep aside",
            ));
        }
        copies.insert(&job.key, copy);
    }
    copies.iter().for_each(|(key, copy)| rows.put(&[COPY, key], copy, 0));
    Ok(())
}
