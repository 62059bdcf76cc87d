//! Holding more rows than fit in memory.
//!
//! Everything rests on one stable sort, [`Sorter`], which writes sorted runs to unnamed files once its share of the
//! budget is used up, and merges them when it is read. Groups, windows, [`Sieve`] and [`Lookup`] all hand it their rows.

mod encoding;
pub(crate) mod key;
mod lookup;
pub(crate) mod order;
mod run;
mod sieve;
mod sorter;
#[cfg(test)]
mod tests;

pub(crate) use lookup::{Lookup, LookupBuilder};
pub(crate) use sieve::{Rule, Sieve};
pub(crate) use sorter::Sorter;
