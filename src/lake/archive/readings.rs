//! One bucket's readings as text, for comparing the store's with the archive's.

use foldhash::HashMap;
use jiff::Timestamp;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Readings {
    text: Vec<u8>,
    /// Each one's time, and where it ends.
    ends: Vec<(Timestamp, usize)>,
}

pub type Reading<'a> = (Timestamp, &'a [u8]);

impl Readings {
    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn push(&mut self, (time, json): Reading<'_>) {
        self.push_with(time, |text| text.extend_from_slice(json));
    }

    /// Adds the reading that `write` appends.
    pub fn push_with<T>(&mut self, time: Timestamp, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let written = write(&mut self.text);
        self.ends.push((time, self.text.len()));
        written
    }

    pub fn iter(&self) -> impl Iterator<Item = Reading<'_>> {
        self.ends
            .iter()
            .scan(0, |start, &(time, end)| Some((time, &self.text[std::mem::replace(start, end)..end])))
    }

    /// In time order; those of one instant stay in the order that they have.
    pub fn sorted(self) -> Self {
        if self.ends.is_sorted_by_key(|(time, _)| time) {
            return self;
        }
        let mut all = Vec::from_iter(self.iter());
        all.sort_by_key(|(time, _)| *time);
        all.into_iter().collect()
    }

    /// Each reading, and whether `other` has it too. One that is here twice has to be there twice.
    pub fn against<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (Reading<'a>, bool)> {
        let mut counts = HashMap::<&[u8], usize>::default();
        other.iter().for_each(|(_, json)| *counts.entry(json).or_default() += 1);
        self.iter().map(move |reading| {
            let left = counts.get_mut(reading.1).filter(|left| **left > 0);
            (reading, left.map(|left| *left -= 1).is_some())
        })
    }

    /// Those that `other` does not have.
    pub fn without<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Reading<'a>> {
        self.against(other).filter(|(_, is_shared)| !is_shared).map(|(reading, _)| reading)
    }

    /// These, and those of `later` that are not among them.
    pub fn union(&self, later: &Self) -> Self {
        Self::from_iter(self.iter().chain(later.without(self))).sorted()
    }
}

impl<'a> FromIterator<Reading<'a>> for Readings {
    fn from_iter<I: IntoIterator<Item = Reading<'a>>>(readings: I) -> Self {
        let mut all = Self::default();
        readings.into_iter().for_each(|reading| all.push(reading));
        all
    }
}
