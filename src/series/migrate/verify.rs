//! The second step: the buckets are read back.

use foldhash::HashSet;
use jiff::Timestamp;

use super::copy::Copied;
use crate::series::known::fingerprint;
use crate::series::{Result, Series};

/// How many different readings of a document are not in their buckets, byte for byte.
pub(super) fn missing(series: Option<&Series>, copied: &Copied) -> Result<u64> {
    let mut expected = &copied.stored[..];
    // Only a document that is out of order, or shares its buckets, needs a set.
    let mut wanted: Option<HashSet<u128>> = None;
    if let Some((series, (first, last))) = series.zip(copied.span) {
        let mut readings = series.read(&copied.device, Timestamp::from(first)..=Timestamp::from(last))?;
        while let Some(found) = readings.next_json()?.map(fingerprint) {
            match expected {
                [next, rest @ ..] if wanted.is_none() && *next == found => expected = rest,
                _ => {
                    _ = wanted.get_or_insert_with(|| unmatched(&copied.stored, expected.len())).remove(&found)
                }
            }
        }
    }
    Ok(wanted.unwrap_or_else(|| unmatched(&copied.stored, expected.len())).len() as u64)
}

/// The last `count` fingerprints, but for repeats of the ones before them.
fn unmatched(all: &[u128], count: usize) -> HashSet<u128> {
    let (matched, rest) = all.split_at(all.len() - count);
    let mut rest: HashSet<u128> = rest.iter().copied().collect();
    if !rest.is_empty() {
        matched.iter().for_each(|fingerprint| _ = rest.remove(fingerprint));
    }
    rest
}
