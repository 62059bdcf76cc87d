//! Finds a scope's devices, and measures how often each really reports.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use itertools::Itertools;
use jiff::Timestamp;
use parking_lot::Mutex;
use settee_storage::subdoc::members;
use settee_storage::{CollectionId, Error, KeyRange, Store};

use super::recent::end_of;
use super::{Device, Field, Roster};
use crate::series::key::{BUCKET_PREFIX, BucketKey, DEVICE_PREFIX, Hour};
use crate::series::{DEVICES, Reading, Result, Series, SeriesError, bucket};

/// An interval is the median of the gaps between a device's last instants: at least and at most so many.
const FEWEST_INSTANTS: usize = 5;
const MOST_INSTANTS: usize = 10;
/// Those are looked for among so many readings, since a device may send several for one instant.
const MOST_READINGS: usize = 128;
const SAMPLED_DEVICES: usize = 32;
const SAMPLED_READINGS: usize = 4;
const DEVICES_A_THREAD: usize = 2048;
const MAX_LABEL_CHARACTERS: usize = 100;

/// Makes [`Roster`]s, and remembers each scope's last so that only the devices that have reported are measured again.
#[derive(Default)]
pub struct Surveyor(Mutex<HashMap<CollectionId, Arc<Mutex<Option<Survey>>>>>);

struct Survey {
    roster: Arc<Roster>,
    restores: u64,
    seq: u64,
    made: Instant,
}

impl Surveyor {
    /// The roster of `bucket.scope`, as it is now or was at most `max_age` ago.
    pub fn roster(&self, store: &Store, scope: &str, max_age: Duration) -> Result<Arc<Roster>> {
        let readings = Series::existing(store, scope)?.readings.id();
        let slot = {
            let (mut slots, catalog) = (self.0.lock(), store.catalog());
            slots.retain(|id, _| catalog.collection(*id).is_ok());
            slots.entry(readings).or_default().clone()
        };
        // Callers that come together wait for one survey.
        let mut slot = slot.lock();
        let (restores, seq, made) = (store.restores(), store.seq(), Instant::now());
        let earlier = slot.as_ref().filter(|survey| survey.restores == restores);
        if let Some(survey) = earlier.filter(|survey| survey.made.elapsed() < max_age) {
            return Ok(survey.roster.clone());
        }
        let earlier = earlier.map(|survey| (&*survey.roster, survey.seq == seq));
        let roster = Arc::new(Series::held(store, scope)?.survey(earlier)?);
        *slot = Some(Survey { roster: roster.clone(), restores, seq, made });
        Ok(roster)
    }
}

impl Series {
    /// `earlier` is the last roster, and whether nothing has been written since.
    fn survey(&self, earlier: Option<(&Roster, bool)>) -> Result<Roster> {
        let mut devices = self.registered()?;
        // Buckets that only an application writes have no follower to register their devices.
        if self.readings.follower(DEVICES)?.checkpoint()?.is_none() {
            devices = self.with_unregistered(devices)?;
        }
        let measure = |devices: &mut [Device]| {
            devices.iter_mut().try_for_each(|device| {
                let known = earlier.and_then(|(roster, is_unchanged)| {
                    let old = roster.device(&device.serial)?;
                    (old.last_seen == device.last_seen && (old.is_settled || is_unchanged)).then_some(old)
                });
                (device.interval, device.is_settled) = match known {
                    Some(old) => (old.interval, old.is_settled),
                    None => self.measure(device)?,
                };
                Ok::<_, SeriesError>(())
            })
        };
        let threads = thread::available_parallelism().map_or(1, usize::from);
        let share = devices.len().div_ceil(threads).max(DEVICES_A_THREAD);
        thread::scope(|scope| {
            let mut shares = devices.chunks_mut(share);
            let own = shares.next();
            let others = Vec::from_iter(shares.map(|share| scope.spawn(move || measure(share))));
            own.map_or(Ok(()), measure)?;
            others
                .into_iter()
                .try_for_each(|other| other.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause)))
        })?;
        let mut sample = Vec::new();
        for device in devices.iter().step_by(devices.len() / SAMPLED_DEVICES + 1) {
            let until = device.last_seen.unwrap_or(Timestamp::MAX);
            sample.extend(unless_foreign(self.latest(&device.serial, until, SAMPLED_READINGS))?);
        }
        let usual_interval = median(devices.iter().filter_map(|device| device.interval).collect());
        Ok(Roster { devices, usual_interval, fields: Field::all_in(&sample) })
    }

    /// The devices that have a document, in order.
    fn registered(&self) -> Result<Vec<Device>> {
        let registry = match self.readings.store().collection(&format!("{}.{DEVICES}", self.scope)) {
            Err(Error::CollectionNotFound(_)) => return Ok(Vec::new()),
            found => found?,
        };
        let (mut items, mut devices) = (registry.scan(KeyRange::prefix(DEVICE_PREFIX))?, Vec::new());
        while let Some(item) = items.next_shared()? {
            if let Ok(serial) = str::from_utf8(&item.key()[DEVICE_PREFIX.len()..]) {
                devices.push(described(serial, item.value()));
            }
        }
        Ok(devices)
    }

    /// Adds the devices that only have buckets, and has each be seen no earlier than its newest reading.
    fn with_unregistered(&self, registered: Vec<Device>) -> Result<Vec<Device>> {
        let mut last_hours = Vec::<(Vec<u8>, Hour)>::new();
        let mut keys = self.held_keys(KeyRange::prefix(BUCKET_PREFIX))?;
        while let Some(key) = keys.next_key()? {
            let Some(BucketKey { device, hour, .. }) = BucketKey::parse(key) else { continue };
            match last_hours.last_mut().filter(|(last, _)| last == device) {
                Some((_, last)) => *last = hour,
                None => last_hours.push((device.into(), hour)),
            }
        }
        let mut devices = BTreeMap::from_iter(registered.into_iter().map(|it| (it.serial.clone(), it)));
        for (serial, hour) in last_hours {
            let Ok(serial) = String::from_utf8(serial) else { continue };
            let newest = unless_foreign(self.latest(&serial, end_of(hour), 1))?.first().map(Reading::time);
            let device = devices.entry(serial.clone()).or_insert(Device { serial, ..Device::default() });
            device.last_seen = device.last_seen.max(newest);
        }
        Ok(devices.into_values().collect())
    }

    /// A device's interval, and whether there were enough readings to settle it.
    fn measure(&self, device: &Device) -> Result<(Option<f64>, bool)> {
        let (mut instants, mut is_settled) = (Vec::new(), false);
        let is_enough = |found: &VecDeque<Reading>| {
            instants = found.iter().map(Reading::time).dedup().take(MOST_INSTANTS).collect();
            is_settled = instants.len() >= FEWEST_INSTANTS || found.len() == MOST_READINGS;
            is_settled
        };
        let until = device.last_seen.unwrap_or(Timestamp::MAX);
        unless_foreign(self.look_back(&device.serial, until, MOST_READINGS, is_enough))?;
        let gaps = instants.windows(2).map(|pair| pair[0].duration_since(pair[1]).as_secs_f64());
        Ok((median(gaps.collect()), is_settled))
    }
}

/// One item that has a bucket's key and is something else must not hide the whole fleet.
fn unless_foreign(readings: Result<Vec<Reading>>) -> Result<Vec<Reading>> {
    match readings {
        Err(SeriesError::NotABucket(_)) => Ok(Vec::new()),
        other => other,
    }
}

fn described(serial: &str, document: &[u8]) -> Device {
    let mut device = Device {
        serial: serial.into(),
        last_seen: bucket::time_in(document, "lastSeen"),
        ..Device::default()
    };
    for (name, at) in members(document) {
        let json = &document[at];
        match name {
            b"site" => device.site = label(json),
            b"firmware" => device.firmware = label(json),
            b"reportIntervalSec" => {
                device.declared_interval = serde_json::from_slice(json).ok().filter(|seconds| *seconds > 0.0);
            }
            _ => {}
        }
    }
    device
}

/// The start of a string, or of a number as it is spelled.
fn label(json: &[u8]) -> Option<String> {
    let text = match json.first()? {
        b'"' => serde_json::from_slice(json).ok()?,
        b'-' | b'0'..=b'9' => String::from_utf8(json.into()).ok()?,
        _ => return None,
    };
    Some(text.chars().take(MAX_LABEL_CHARACTERS).collect())
}

/// Of two in the middle, the greater.
fn median(mut numbers: Vec<f64>) -> Option<f64> {
    let middle = numbers.len() / 2;
    (!numbers.is_empty()).then(|| *numbers.select_nth_unstable_by(middle, f64::total_cmp).1)
}
