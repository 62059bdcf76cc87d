//! Finds which of a file's hours the store can do without, by reading the file back and comparing every reading.

use std::collections::BTreeMap;

use super::decode::Stored;
use super::files::{self, Hours};
use super::held::{self, Bucket};
use super::readings::Readings;
use super::run::Run;
use super::state::Reach;
use super::{Reason, Result};
use crate::lake::Error;
use crate::series::{Forwarding, hours};

/// Why an hour has to stay, and the key of a bucket that shows it.
pub type Objection = Option<(Reason, String)>;

/// Any objection to each of a file's hours that is to be verified. `others` are what the series' other archives have.
pub fn verify(
    run: &Run<'_>,
    file: &Hours,
    forwarding: Option<&Forwarding>,
    others: &[Reach],
) -> Result<BTreeMap<i64, Objection>> {
    let mut buckets = run.held.buckets(file)?;
    buckets.retain(|(_, hour), bucket| run.is_to_be_verified(*hour) && !bucket.parts.is_empty());
    let mut objections = BTreeMap::<i64, Objection>::new();
    let mut judge = |device: &[u8], hour, archived: &Readings, bucket: Bucket| -> Result<()> {
        let items = run.held.items(&bucket)?;
        let local = items.iter().filter_map(hours::readings).flatten();
        let is_archived = local.eq(archived.iter().map(|(_, json)| json))
            || held::readings_of(&items, hour).without(archived).next().is_none();
        let is_plain = |item| str::from_utf8(device).is_ok_and(|device| hours::is_plain(item, device, hour));
        let objection = objections.entry(hour).or_default();
        for item in &items {
            let reason = if !is_plain(item) {
                Reason::MoreThanReadings
            } else if !is_archived {
                Reason::NotInArchive
            } else if forwarding.is_some_and(|it| !it.has_forwarded(item.key(), item.meta())) {
                Reason::Unforwarded
            } else if others.iter().any(|other| !other.has(hour, item.meta().seq)) {
                Reason::OtherArchive
            } else {
                continue;
            };
            if objection.as_ref().is_none_or(|(first, _)| first.is_wait() && !reason.is_wait()) {
                *objection = Some((reason, String::from_utf8_lossy(item.key()).into()));
            }
        }
        Ok(())
    };
    let path = files::path_of(&run.gateway, file);
    let entry =
        run.location.head(&path)?.ok_or_else(|| Error::NotFound { url: run.location.url_of(&path) })?;
    Stored::open(run.location, &entry)?.buckets(None, |device, hour, archived| {
        match buckets.remove(&(device.into(), hour)) {
            Some(bucket) => judge(device.as_bytes(), hour, archived, bucket),
            None => Ok(()),
        }
    })?;
    buckets
        .into_iter()
        .try_for_each(|((device, hour), bucket)| judge(&device, hour, &Readings::default(), bucket))?;
    Ok(objections)
}
