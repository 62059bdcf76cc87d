//! The ledger of each key pattern. However many keys come, the patterns are few.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::shape::{self, ANY, Openings};
use crate::Keyspace;
use crate::lab::ledger::{Growth, Ledger};

/// Keys of any further pattern share one group.
const MAX_PATTERNS: usize = 256;
/// More words than this in one place are taken for ids, such as people's names. A key's first part has more leeway.
const MAX_WORDS: usize = 12;
const MAX_FIRST_WORDS: usize = 48;
/// A word that so many items share is no id.
const ESTABLISHED_ITEMS: usize = 16;
/// Comes between a collection's name and a pattern.
const JOINT: u8 = b'\n';

#[derive(Default)]
pub struct Group {
    pub ledger: Ledger,
    pub is_sampled: bool,
    /// The quickest growth, and the nearest to the limit, from before the store was last restored.
    pub earlier: [Option<Growth>; 2],
}

#[derive(Default)]
pub struct Groups {
    /// By the collection's name, `JOINT` and the pattern.
    by_name: HashMap<Vec<u8>, Group>,
    others: Option<Group>,
    openings: Openings,
    name: Vec<u8>,
}

impl Groups {
    /// The group of a key.
    pub fn of(&mut self, Keyspace { bucket, scope, collection }: &Keyspace, key: &[u8]) -> &mut Group {
        self.name.clear();
        for (part, end) in [(bucket, b'.'), (scope, b'.'), (collection, JOINT)] {
            self.name.extend_from_slice(part.as_bytes());
            self.name.push(end);
        }
        let start = self.name.len();
        shape::push_pattern(key, &self.openings, &mut self.name);
        if !self.by_name.contains_key(&self.name) && self.by_name.len() < MAX_PATTERNS {
            self.by_name.insert(self.name.clone(), Group::default());
            while self.open_crowded_place(start) {
                self.name.truncate(start);
                shape::push_pattern(key, &self.openings, &mut self.name);
            }
        }
        self.by_name.get_mut(&self.name).unwrap_or_else(|| self.others.get_or_insert_default())
    }

    /// Each group, with its collection and its pattern.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8], &Group)> {
        let named = self.by_name.iter().map(|(name, group)| {
            let (collection, pattern) = split(name);
            (&collection[..collection.len() - 1], pattern, group)
        });
        named.chain(self.others.iter().map(|group| (ANY, ANY, group)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Group> {
        self.by_name.values_mut().chain(&mut self.others)
    }

    /// Merges the patterns that differ from the one in hand in a place that has too many words, if one has.
    fn open_crowded_place(&mut self, start: usize) -> bool {
        let crowded = shape::parts(&self.name[start..]).find_map(|(at, ..)| {
            let before = &self.name[..start + at];
            let (mut established, mut words) = (BTreeSet::new(), BTreeSet::new());
            for (name, group) in &self.by_name {
                let Some((_, word, _)) = name.strip_prefix(before).and_then(|rest| shape::parts(rest).next())
                else {
                    continue;
                };
                let is_established = group.ledger.growths().nth(ESTABLISHED_ITEMS - 1).is_some();
                if is_established { &mut established } else { &mut words }.insert(word.to_vec());
            }
            let most = if at == 0 { MAX_FIRST_WORDS } else { MAX_WORDS };
            let is_crowded =
                words.difference(&established).count() > most && !self.openings.contains_key(before);
            is_crowded.then(|| (before.to_vec(), Vec::from_iter(established)))
        });
        let Some((before, kept)) = crowded else { return false };
        self.openings.insert(before, kept);
        for (old_name, group) in std::mem::take(&mut self.by_name) {
            let (collection, pattern) = split(&old_name);
            let mut name = collection.to_vec();
            shape::push_pattern(pattern, &self.openings, &mut name);
            self.by_name.entry(name).or_default().absorb(group);
        }
        self.openings.retain(|before, _| self.by_name.keys().any(|name| name.starts_with(before)));
        true
    }
}

/// The collection's name with the joint, and the pattern.
fn split(name: &[u8]) -> (&[u8], &[u8]) {
    name.split_at(memchr::memchr(JOINT, name).map_or(0, |at| at + 1))
}

impl Group {
    fn absorb(&mut self, other: Self) {
        self.ledger.absorb(other.ledger);
        self.is_sampled |= other.is_sampled;
        let both = || self.earlier.into_iter().chain(other.earlier).flatten();
        self.earlier = [quickest(both()), nearest(self.earlier[1].into_iter().chain(other.earlier[1]))];
    }

    /// The item that grows the quickest, and the one that will meet the limit first.
    pub fn extremes(&self) -> [Option<Growth>; 2] {
        let growing = || self.ledger.growths().filter(|growth| growth.bytes_a_day().is_some());
        let life = |growth: &Growth| growth.latest.0.saturating_sub(growth.first.0);
        // Time buckets grow only for a while. Where most items have stopped, so will those of a like age.
        let last_write = growing().map(|growth| growth.latest.0).max().unwrap_or_default();
        let stopped = || growing().filter(|growth| last_write - growth.latest.0 > life(growth));
        let most_stop = stopped().count() * 2 > growing().count();
        let usual_life = stopped().map(|growth| life(&growth)).max().filter(|_| most_stop);
        let endless = growing().filter(|growth| usual_life.is_none_or(|usual| life(growth) > 2 * usual));
        [quickest(growing().chain(self.earlier[0])), nearest(endless.chain(self.earlier[1]))]
    }
}

fn quickest(growths: impl Iterator<Item = Growth>) -> Option<Growth> {
    let paced = growths.filter_map(|growth| Some((growth.bytes_a_day()?, growth)));
    paced.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, growth)| growth)
}

fn nearest(growths: impl Iterator<Item = Growth>) -> Option<Growth> {
    let dated = growths.filter_map(|growth| Some((growth.days_until_limit()?, growth)));
    dated.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, growth)| growth)
}
