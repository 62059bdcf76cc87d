//! A map from devices' names, for the loops that look one up for every reading.

use foldhash::HashMap;

/// Up to this long, a name fits one number with its length.
const MAX_SHORT: usize = 15;

/// A device's name, which is UTF-8.
#[derive(Clone, Copy)]
pub(super) struct Name<'a> {
    pub bytes: &'a [u8],
    /// The name and its length, if they fit; otherwise 0.
    short: u128,
}

impl<'a> Name<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let len = bytes.len();
        // Two loads that overlap cover any length without a loop.
        let short = match (bytes.first_chunk(), bytes.last_chunk()) {
            _ if len > MAX_SHORT => return Self { bytes, short: 0 },
            (Some(&first), Some(&last)) => {
                u128::from(u64::from_le_bytes(first)) | u128::from(u64::from_le_bytes(last) >> 8) << 64
            }
            _ => bytes.iter().fold(0, |all, &byte| all << 8 | u64::from(byte)).into(),
        };
        Self { bytes, short: short | (len as u128) << 120 }
    }
}

/// Short names are keys by value, so finding one follows no pointer and calls nothing.
pub(super) struct DeviceMap<V> {
    short: HashMap<u128, V>,
    long: HashMap<Box<[u8]>, V>,
}

impl<V> Default for DeviceMap<V> {
    fn default() -> Self {
        Self { short: HashMap::default(), long: HashMap::default() }
    }
}

impl<V> DeviceMap<V> {
    pub fn len(&self) -> usize {
        self.short.len() + self.long.len()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, name: Name<'_>) -> Option<&mut V> {
        if name.short == 0 { self.long.get_mut(name.bytes) } else { self.short.get_mut(&name.short) }
    }

    pub fn insert(&mut self, name: Name<'_>, value: V) {
        if name.short == 0 {
            self.long.insert(name.bytes.into(), value)
        } else {
            self.short.insert(name.short, value)
        };
    }

    pub fn remove(&mut self, name: Name<'_>) {
        if name.short == 0 {
            self.long.remove(name.bytes)
        } else {
            self.short.remove(&name.short)
        };
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.short.values().chain(self.long.values())
    }

    /// Gives `merge` each of `other`'s values, with this map's for the same name.
    pub fn merge(&mut self, other: Self, merge: impl Fn(&mut V, V))
    where
        V: Default,
    {
        other.short.into_iter().for_each(|(name, value)| merge(self.short.entry(name).or_default(), value));
        other.long.into_iter().for_each(|(name, value)| merge(self.long.entry(name).or_default(), value));
    }
}
