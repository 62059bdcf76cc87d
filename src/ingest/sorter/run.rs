//! Readings as records whose keys sort as their buckets are stored, in memory or in a file.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;

use crate::series::Time;

const FILE_BUFFER_BYTES: usize = 128 << 10;

/// A record is the lengths of its key and its text, and then those. The key is the day, the device, `::` as
/// in a bucket's key, the hour of the day, and the nanosecond of the hour.
const HEAD_BYTES: usize = 5;
const DAY_BYTES: usize = 4;
const NANOS_BYTES: usize = 6;
const AFTER_DEVICE_BYTES: usize = 3 + NANOS_BYTES;

#[derive(Clone, Copy)]
pub(super) struct Record<'a>(&'a [u8]);

impl<'a> Record<'a> {
    /// How long the record that starts with `head` is.
    fn len_of(head: &[u8]) -> usize {
        HEAD_BYTES + usize::from(head[0]) + u32::from_le_bytes([head[1], head[2], head[3], head[4]]) as usize
    }

    pub fn key(self) -> &'a [u8] {
        &self.0[HEAD_BYTES..][..self.0[0].into()]
    }

    /// The part of the key that the readings of a bucket share.
    pub fn bucket(self) -> &'a [u8] {
        &self.key()[..self.key().len() - NANOS_BYTES]
    }

    pub fn device(self) -> &'a [u8] {
        &self.key()[DAY_BYTES..self.key().len() - AFTER_DEVICE_BYTES]
    }

    pub fn json(self) -> &'a [u8] {
        &self.0[HEAD_BYTES + usize::from(self.0[0])..]
    }
}

#[derive(Default)]
pub(super) struct Records {
    bytes: Vec<u8>,
    /// Sixteen bytes of each one's key, once they are sorted, and its place.
    places: Vec<([u64; 2], Range<u32>)>,
}

impl Records {
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.places.clear();
    }

    pub fn add(&mut self, device: &[u8], time: Time, json: &[u8]) {
        let (start, key_len) = (self.bytes.len() as u32, DAY_BYTES + device.len() + AFTER_DEVICE_BYTES);
        let (day, hour) = (time.hour().div_euclid(24) - i64::from(i32::MIN), time.hour().rem_euclid(24));
        let nanos = time.second.rem_euclid(3600) * 1_000_000_000 + i64::from(time.nanos);
        self.bytes.push(key_len as u8);
        self.bytes.extend_from_slice(&(json.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(&(day as u32).to_be_bytes());
        self.bytes.extend_from_slice(device);
        self.bytes.extend_from_slice(&[b':', b':', hour as u8]);
        self.bytes.extend_from_slice(&nanos.to_be_bytes()[8 - NANOS_BYTES..]);
        self.bytes.extend_from_slice(json);
        self.places.push(([0; 2], start..self.bytes.len() as u32));
    }

    /// Records with one key stay in the order in which they were added.
    pub fn sort(&mut self) {
        let key = |place: &Range<u32>| Record(&self.bytes[place.start as usize..]).key();
        let mut shared = self.places.first().map_or(&[][..], |(_, place)| key(place));
        for (_, place) in &self.places {
            while !key(place).starts_with(shared) {
                shared = &shared[..shared.len() - 1];
            }
        }
        for (summary, place) in &mut self.places {
            let (rest, mut start) = (&key(place)[shared.len()..], [0; 16]);
            start[..rest.len().min(16)].copy_from_slice(&rest[..rest.len().min(16)]);
            let start = u128::from_be_bytes(start);
            *summary = [(start >> 64) as u64, start as u64];
        }
        self.places.sort_unstable_by_key(|([high, low], _)| u128::from(*high) << 64 | u128::from(*low));
        for tied in self.places.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
            tied.sort_unstable_by_key(|(_, place)| (key(place), place.start));
        }
    }

    fn get(&self, index: usize) -> &[u8] {
        let place = &self.places[index].1;
        &self.bytes[place.start as usize..place.end as usize]
    }

    pub fn write_to(&self, file: File) -> io::Result<Run> {
        let mut file = BufWriter::with_capacity(FILE_BUFFER_BYTES, file);
        (0..self.places.len()).try_for_each(|index| file.write_all(self.get(index)))?;
        let mut file = file.into_inner()?;
        file.rewind()?;
        let source = Source::File(BufReader::with_capacity(FILE_BUFFER_BYTES, file));
        Ok(Run { source, left: 0..self.places.len(), record: Vec::new() })
    }
}

/// Sorted records, which are read once.
pub(super) struct Run {
    source: Source,
    left: Range<usize>,
    record: Vec<u8>,
}

enum Source {
    File(BufReader<File>),
    Memory(Records),
}

impl Run {
    /// The records must have been sorted.
    pub fn in_memory(records: Records) -> Self {
        Self { left: 0..records.places.len(), source: Source::Memory(records), record: Vec::new() }
    }

    /// Moves to the next record, if there is one. A run starts before its first.
    pub fn advance(&mut self) -> io::Result<bool> {
        let Some(index) = self.left.next() else { return Ok(false) };
        match &mut self.source {
            Source::Memory(records) => records.get(index).clone_into(&mut self.record),
            Source::File(file) => {
                let mut head = [0; HEAD_BYTES];
                file.read_exact(&mut head)?;
                self.record.resize(Record::len_of(&head), 0);
                self.record[..HEAD_BYTES].copy_from_slice(&head);
                file.read_exact(&mut self.record[HEAD_BYTES..])?;
            }
        }
        Ok(true)
    }

    pub fn record(&self) -> Record<'_> {
        Record(&self.record)
    }
}
