//! Decoded payloads that wait to be stored together.

use jiff::Timestamp;

use super::Intake;
use super::rejects::Rejects;
use crate::formats::BadRow;
use crate::formats::message::Sink;
use crate::series::Prepared;

/// The buffers are let go once they have held more than this.
const KEPT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Batch {
    pub(super) readings: Prepared,
    pub(super) rejects: Rejects,
    /// The sender of each reading, as the caller numbers them.
    senders: Vec<usize>,
    /// The text of the readings.
    bytes: usize,
}

/// Takes one payload into a batch, and notes what it held.
pub(crate) struct Filling<'a> {
    pub(super) batch: &'a mut Batch,
    intake: &'a Intake,
    sender: usize,
    /// The topic or path that it came by.
    origin: &'a str,
    /// Whether it was sent some time ago, so that records without a time of their own are of no use.
    pub is_stale: bool,
    pub readings: u64,
    /// The records that have no time of their own.
    pub timeless: u64,
    pub first_problem: Option<BadRow>,
}

impl Batch {
    pub fn fill<'a>(&'a mut self, intake: &'a Intake, sender: usize, origin: &'a str) -> Filling<'a> {
        let (is_stale, readings, timeless, first_problem) = Default::default();
        Filling { batch: self, intake, sender, origin, is_stale, readings, timeless, first_problem }
    }

    pub fn is_empty(&self) -> bool {
        self.readings.is_empty() && self.rejects.count == 0
    }

    /// Roughly its memory.
    pub fn bytes(&self) -> usize {
        self.bytes + self.rejects.bytes
    }

    pub fn clear(&mut self) {
        if self.bytes() > KEPT_BYTES {
            *self = Self::default();
        }
        self.readings.clear();
        self.rejects = Rejects::default();
        self.senders.clear();
        self.bytes = 0;
    }

    pub fn sender_of(&self, index: usize) -> usize {
        self.senders[index]
    }

    /// Takes out all the readings of these senders, which are in order.
    pub fn withdraw(&mut self, senders: &[usize]) {
        self.retain(|_, sender| senders.binary_search(&sender).is_err());
    }

    /// The readings that are for the bucket with this key.
    pub(super) fn indexes_in(&self, key: &str) -> Vec<usize> {
        let Some((device, hour)) = key.strip_prefix("reading::").and_then(|rest| rest.rsplit_once("::"))
        else {
            return Vec::new();
        };
        let is_in =
            |own: &str, time: Timestamp| own == device && time.strftime("%Y%m%d%H").to_string() == hour;
        let readings = self.readings.readings().enumerate();
        readings.filter(|(_, (device, time, _))| is_in(device, *time)).map(|(index, _)| index).collect()
    }

    /// Moves the readings at these indexes, which are in order, to the bad rows.
    pub(super) fn set_aside(&mut self, indexes: &[usize], reason: &str) {
        let readings = self.readings.readings().enumerate();
        for (_, (device, _, json)) in readings.filter(|(index, _)| indexes.binary_search(index).is_ok()) {
            self.rejects.add(device, 1, json, reason);
        }
        self.retain(|index, _| indexes.binary_search(&index).is_err());
    }

    fn retain(&mut self, keep: impl Fn(usize, usize) -> bool) {
        let (old, senders) = (std::mem::take(&mut self.readings), std::mem::take(&mut self.senders));
        for (index, ((device, _, json), sender)) in old.readings().zip(senders).enumerate() {
            // It was taken once, so it is taken again.
            if keep(index, sender) && self.readings.push(device, json).is_ok() {
                self.senders.push(sender);
            }
        }
    }
}

impl Filling<'_> {
    #[inline]
    fn count(&mut self, json: &[u8]) {
        self.batch.senders.push(self.sender);
        self.batch.bytes += json.len();
        self.readings += 1;
    }
}

impl Sink for Filling<'_> {
    #[inline]
    fn reading(&mut self, device: &str, json: &[u8]) -> Result<(), BadRow> {
        self.batch.readings.push(device, json).map_err(|cause| BadRow::new(cause.to_string()))?;
        self.count(json);
        Ok(())
    }

    #[inline]
    fn verbatim(&mut self, device_path: &str, json: &[u8]) -> bool {
        self.batch.readings.push_verbatim(device_path, json).then(|| self.count(json)).is_some()
    }

    fn reject(&mut self, line: u64, text: &[u8], reason: BadRow) {
        self.batch.rejects.add(self.origin, line, text, &reason);
        self.first_problem.get_or_insert(reason);
    }

    fn arrival(&mut self) -> Option<Timestamp> {
        self.timeless += 1;
        (!self.is_stale).then(|| self.intake.arrival())
    }

    fn now(&self) -> Timestamp {
        self.intake.now()
    }

    fn is_stopped(&self) -> bool {
        false
    }
}
