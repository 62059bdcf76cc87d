//! Reading a series whose older hours are in archives.
//!
//! Files go by day and readers by device, so all that is wanted is first fetched into a temporary file. An archive
//! that cannot be read therefore fails the read before it has given anything.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::{Bound, RangeBounds};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::decode::Stored;
use super::files;
use super::readings::Readings;
use super::run::side_by_side;
use super::state::State;
use super::{ArchiveError, Result};
use crate::lake::{self, Location, S3Settings};
use crate::series::{Series, hours};

/// A reading in the temporary file starts with its bucket's hour, its second, its nanosecond and its length.
const HEAD_BYTES: usize = 4 * size_of::<i64>();

/// The readings within some times, from the store and from the archives that it has evicted hours to.
pub struct History<'a> {
    series: &'a Series,
    times: (Bound<Timestamp>, Bound<Timestamp>),
    spool: Mutex<Spool>,
}

#[derive(Default)]
struct Spool {
    file: Option<File>,
    /// By device and then day, where each archive file's readings start and how long they are.
    places: BTreeMap<String, BTreeMap<i64, Vec<(u64, usize)>>>,
}

impl<'a> History<'a> {
    /// Fetches the evicted readings of some `devices`, or of all. The series must be [frozen](Series::freeze_local).
    ///
    /// `settings` matter only for S3. If they name no service, that is the one which the hours were evicted to.
    pub fn fetch(
        series: &'a Series,
        devices: Option<&[String]>,
        times: impl RangeBounds<Timestamp>,
        settings: lake::Result<S3Settings>,
    ) -> Result<Self> {
        let times = (times.start_bound().cloned(), times.end_bound().cloned());
        let history = Self { series, times, spool: Mutex::default() };
        let devices = devices.map(|devices| Vec::from_iter(BTreeSet::from_iter(devices.iter().cloned())));
        for evicted in series.archived(times)? {
            let state = State::of(hours::collection(series))?;
            let endpoint =
                state.archives.get(&evicted.location).and_then(|progress| progress.endpoint.clone());
            let settings =
                || settings.clone().map(|it| S3Settings { endpoint: it.endpoint.or(endpoint), ..it });
            let fetch = || {
                let location = Location::open_with(&evicted.location, settings)?;
                let days = BTreeSet::from_iter(evicted.hours.iter().cloned().flatten().map(files::day_of));
                side_by_side(&Vec::from_iter(days), &|_, _| std::ops::ControlFlow::Continue(()), |&day| {
                    let files = files::list(&location, &state.gateway, day, Some(&evicted))?;
                    let mut wanted =
                        files.iter().filter(|file| file.hours.clone().any(|hour| evicted.has(hour)));
                    wanted.try_for_each(|file| {
                        let stored = Stored::open(&location, &file.entry)?;
                        history.add(&stored, day, devices.as_deref(), |hour| evicted.has(hour))
                    })
                })
            };
            fetch().map_err(|cause| match cause {
                ArchiveError::Lake(cause) => {
                    ArchiveError::Unreadable { location: evicted.location.clone(), cause }
                }
                cause => cause,
            })?;
        }
        Ok(history)
    }

    fn add(
        &self,
        file: &Stored,
        day: i64,
        devices: Option<&[String]>,
        is_wanted: impl Fn(i64) -> bool,
    ) -> Result<()> {
        let (mut owner, mut records) = (String::new(), Vec::new());
        let put = |device: &str, records: &mut Vec<u8>| -> Result<()> {
            if !records.is_empty() {
                let packed = snap::raw::Encoder::new().compress_vec(records).map_err(io::Error::from);
                packed
                    .and_then(|packed| self.spool.lock().add(device, day, &packed))
                    .map_err(ArchiveError::Spool)?;
                records.clear();
            }
            Ok(())
        };
        file.buckets(devices, |device, hour, readings| -> Result<()> {
            if device != owner {
                put(&owner, &mut records)?;
                device.clone_into(&mut owner);
            }
            for (time, json) in readings.iter().filter(|_| is_wanted(hour)) {
                let head = [hour, time.as_second(), time.subsec_nanosecond().into(), json.len() as i64];
                records.extend_from_slice(head.map(i64::to_le_bytes).as_flattened());
                records.extend_from_slice(json);
            }
            Ok(())
        })?;
        put(&owner, &mut records)
    }

    /// The devices whose readings were fetched, in order.
    pub fn fetched_devices(&self) -> Vec<String> {
        self.spool.lock().places.keys().cloned().collect()
    }

    /// Calls `each` with the text of a device's readings, in the order of [`Series::read`].
    pub fn read<E: From<ArchiveError>>(
        &self,
        device: &str,
        mut each: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut local = self.series.read(device, self.times).map_err(ArchiveError::from)?.peekable();
        let mut next_local = |last_hour: i64| {
            let is_due =
                |next: &Result<_, _>| next.as_ref().ok().is_none_or(|it| hours::bucket_hour(it) <= last_hour);
            local.next_if(is_due).transpose().map_err(ArchiveError::from)
        };
        let days = self.spool.lock().places.get(device).cloned().unwrap_or_default();
        for places in days.values() {
            for (hour, archived) in self.load(places).map_err(ArchiveError::Spool)? {
                while let Some(reading) = next_local(hour - 1)? {
                    each(reading.json())?;
                }
                let mut late = Readings::default();
                while let Some(reading) = next_local(hour)? {
                    late.push((reading.time(), reading.json()));
                }
                let all = if late.is_empty() { archived } else { archived.union(&late) };
                all.iter()
                    .filter(|(time, _)| self.times.contains(time))
                    .try_for_each(|(_, json)| each(json))?;
            }
        }
        while let Some(reading) = next_local(i64::MAX)? {
            each(reading.json())?;
        }
        Ok(())
    }

    /// By hour. Where two files have the same reading, it is taken once.
    fn load(&self, places: &[(u64, usize)]) -> io::Result<BTreeMap<i64, Readings>> {
        let mut all = BTreeMap::<i64, Readings>::new();
        for &place in places {
            let packed = self.spool.lock().get(place)?;
            let records = snap::raw::Decoder::new().decompress_vec(&packed)?;
            let (mut rest, mut hours) = (&records[..], BTreeMap::<i64, Readings>::new());
            while let Some(head) = rest.split_off(..HEAD_BYTES) {
                let [hour, second, nanos, len] =
                    std::array::from_fn(|at| i64::from_le_bytes(head.as_chunks().0[at]));
                let time = Timestamp::new(second, nanos as i32).map_err(io::Error::other)?;
                let json = rest.split_off(..len as usize).ok_or(io::ErrorKind::UnexpectedEof)?;
                hours.entry(hour).or_default().push((time, json));
            }
            for (hour, readings) in hours {
                let joined = all.get(&hour).map(|earlier| earlier.union(&readings));
                all.insert(hour, joined.unwrap_or(readings));
            }
        }
        Ok(all)
    }
}

impl Spool {
    fn file(&mut self) -> io::Result<&mut File> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        Ok(self.file.insert(file))
    }

    fn add(&mut self, device: &str, day: i64, bytes: &[u8]) -> io::Result<()> {
        let start = self.file()?.seek(SeekFrom::End(0))?;
        self.file()?.write_all(bytes)?;
        self.places.entry(device.into()).or_default().entry(day).or_default().push((start, bytes.len()));
        Ok(())
    }

    fn get(&mut self, (start, len): (u64, usize)) -> io::Result<Vec<u8>> {
        let (file, mut bytes) = (self.file()?, vec![0; len]);
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut bytes).map(|()| bytes)
    }
}
