//! Sorts the rows of many blocks by their columns, a term at a time, without building them.

use std::ops::Range;

use rayon::prelude::*;

use super::column::{Column, Unit};
use crate::Result;
use crate::budget::Budget;
use crate::spill::key::{Direction, write_directed};
use crate::spill::order::Keys;

/// From this many tied rows on, other threads help to sort them.
const MANY: usize = 1 << 14;

/// One term's column in one block, and the rows of it that are sorted.
pub(super) type Term<'t> = (&'t Column, &'t [u32]);

/// From the top: a number that tied rows share, the row's rank in the last term, and the row's number.
type Entry = u128;

const CLASS_SHIFT: u32 = u32::BITS + u64::BITS;

/// Rows are numbered through all of the blocks, and those that are tied stay in that order.
pub(super) struct Order(Vec<Entry>);

impl Order {
    pub fn new(count: u32) -> Self {
        Self((0..count).map(Entry::from).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The number of the row at a place.
    #[inline]
    pub fn number(&self, place: usize) -> usize {
        number_of(self.0[place])
    }

    /// What is the same for neighbours only if they are tied.
    #[inline]
    pub fn class(&self, place: usize) -> u32 {
        (self.0[place] >> CLASS_SHIFT) as u32
    }

    /// The places of each run of tied rows.
    pub fn ties(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.chunk_by(are_tied).scan(0, |end, tied| {
            *end += tied.len();
            Some(*end - tied.len()..*end)
        })
    }

    /// Sorts the rows that are still tied by one more term.
    pub fn refine(&mut self, blocks: &[Term], direction: Direction, budget: &Budget) -> Result<()> {
        budget.check_time()?;
        let ranks = match shared_unit(blocks) {
            Some(_) => ranks_in_run(blocks, direction),
            None => ranks_by_value(blocks, &self.tied_rows(), direction, budget)?,
        };
        self.0.par_chunk_by_mut(are_tied).filter(|tied| tied.len() > 1).for_each(|tied| {
            for entry in &mut *tied {
                *entry = Entry::from(ranks[number_of(*entry)]) << u32::BITS | number_of(*entry) as Entry;
            }
            if tied.len() < MANY {
                tied.sort_unstable()
            } else {
                tied.par_sort_unstable()
            }
            for still_tied in tied.chunk_by_mut(|a, b| a >> u32::BITS == b >> u32::BITS) {
                let class = (number_of(still_tied[0]) as Entry) << CLASS_SHIFT;
                still_tied.iter_mut().for_each(|entry| *entry |= class);
            }
        });
        Ok(())
    }

    /// Whether each row, by its number, is tied with another.
    fn tied_rows(&self) -> Vec<bool> {
        let mut is_tied = vec![false; self.len()];
        for tied in self.0.chunk_by(are_tied).filter(|tied| tied.len() > 1) {
            tied.iter().for_each(|&entry| is_tied[number_of(entry)] = true);
        }
        is_tied
    }
}

#[inline]
fn number_of(entry: Entry) -> usize {
    entry as u32 as usize
}

#[inline]
fn are_tied(a: &Entry, b: &Entry) -> bool {
    a >> CLASS_SHIFT == b >> CLASS_SHIFT
}

/// Some if every value is in a run of one unit, so that the stored numbers compare from block to block.
fn shared_unit(blocks: &[Term]) -> Option<Unit> {
    let mut units = blocks.iter().map(|(column, _)| {
        let domain = &column.domain;
        domain.run.filter(|run| domain.is_ordered && run.count == domain.len()).map(|run| run.unit)
    });
    let first = units.next()??;
    units.all(|unit| unit == Some(first)).then_some(first)
}

fn ranks_in_run(blocks: &[Term], direction: Direction) -> Vec<u64> {
    let flip = if direction.descending { i64::MAX } else { i64::MIN };
    let mut ranks = Vec::with_capacity(blocks.iter().map(|(_, rows)| rows.len()).sum());
    for (column, rows) in blocks {
        let Some(run) = column.domain.run else { continue };
        ranks.extend(rows.iter().map(|&row| (run.at(column.code(row)) ^ flip) as u64));
    }
    ranks
}

/// Sorts each block's different values together. Only the rows that are `wanted` get a rank.
fn ranks_by_value(
    blocks: &[Term],
    wanted: &[bool],
    direction: Direction,
    budget: &Budget,
) -> Result<Vec<u64>> {
    let mut rest = wanted;
    let wanted =
        Vec::from_iter(blocks.iter().map(|(_, rows)| rest.split_off(..rows.len()).unwrap_or_default()));
    let keyed = blocks.par_iter().zip(wanted).map(|(&term, wanted)| keys_of(term, wanted, direction));
    let (mut keys, mut ranks) = (Keys::default(), Vec::new());
    for (own, numbers) in keyed.collect::<Vec<_>>() {
        ranks.extend(numbers.into_iter().map(|number| u64::from(number) + keys.len() as u64));
        keys.append(own);
    }
    let (mut of_keys, mut last, mut rank) = (vec![0_u32; keys.len()], &[][..], 0);
    for number in keys.order(budget)? {
        rank += u32::from(std::mem::replace(&mut last, keys.get(number)) != last);
        of_keys[number] = rank;
    }
    ranks.iter_mut().for_each(|rank| *rank = of_keys.get(*rank as usize).map_or(0, |&rank| rank.into()));
    Ok(ranks)
}

/// The keys of a block's wanted values, and which of those each row has.
fn keys_of((column, rows): Term, wanted: &[bool], direction: Direction) -> (Keys, Vec<u32>) {
    let (mut keys, mut key, domain) = (Keys::default(), Vec::new(), &column.domain);
    let mut add = |code: u64| {
        key.clear();
        write_directed(&domain.value(code), direction, &mut key);
        keys.push(&key);
        keys.len() as u32 - 1
    };
    let wanted_codes = rows.iter().zip(wanted).map(|(&row, is_wanted)| is_wanted.then(|| column.code(row)));
    let numbers = if domain.len() <= 1_024 + 8 * rows.len() as u64 {
        // In the order of the codes, values are read in turn and are as a rule sorted already.
        let mut table = vec![None; domain.len() as usize];
        wanted_codes.clone().flatten().for_each(|code| table[code as usize] = Some(0));
        for (code, number) in (0..).zip(&mut table).filter(|(_, number)| number.is_some()) {
            *number = Some(add(code));
        }
        wanted_codes.map(|code| code.and_then(|code| table[code as usize]).unwrap_or(0)).collect()
    } else {
        wanted_codes.map(|code| code.map_or(0, &mut add)).collect()
    };
    (keys, numbers)
}
