//! What compressing each item by itself would save.

use std::fmt;

use serde::Serialize;
use settee_storage::subdoc::elements;

use super::device::Device;
use super::steps::array_start;
use super::target::{Action, Reply, Space, Target};
use super::{BenchError, Result};

/// How many of a trial's items are compressed, and at how many of the sizes that each has had.
const ITEMS: usize = 24;
const SIZES: usize = 6;
/// No further item is taken after so many bytes.
const ENOUGH_BYTES: f64 = 32e6;

/// A way to compress an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    /// What Couchbase and its SDKs use.
    Snappy,
    /// Zstandard at its default level, as an application might use it.
    Zstd,
}

/// Sizes after compression, as shares of those before.
#[derive(Clone, Copy)]
pub struct Shrinkage {
    /// Over all versions of all items.
    pub all: f64,
    pub largest: f64,
}

impl Codec {
    /// What does not shrink is kept as it is.
    fn size_of(self, text: &[u8]) -> Result<f64> {
        let compressed = match self {
            Self::Snappy => snap::raw::Encoder::new().compress_vec(text).map_err(std::io::Error::from),
            Self::Zstd => zstd::bulk::compress(text, zstd::DEFAULT_COMPRESSION_LEVEL),
        };
        Ok(compressed.map_err(BenchError::Compression)?.len().min(text.len()) as f64)
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Snappy => "Snappy",
            Self::Zstd => "zstd",
        })
    }
}

/// An item of readings only grows at its end, so its earlier versions are prefixes of its last.
pub fn measure(codecs: &[Codec], devices: &[Device], target: &mut dyn Target) -> Result<Vec<Shrinkage>> {
    let mut shrinkage = vec![Shrinkage { all: 1.0, largest: 1.0 }; codecs.len()];
    if codecs.is_empty() {
        return Ok(shrinkage);
    }
    let items = devices.iter().flat_map(|device| &device.items);
    let mut items = Vec::from_iter(items.filter(|held| held.address.space != Space::Daily));
    items.sort_by_key(|held| std::cmp::Reverse(held.size));
    let (mut before, mut after) = (0.0, vec![0.0; codecs.len()]);
    let step = items.len().div_ceil(ITEMS).max(1);
    for (place, held) in items.iter().step_by(step).enumerate() {
        let (Reply::Found(document, _), _) = target.call(&held.address.call(Action::Get))? else { continue };
        let (text, bracket) = (&document.text, array_start(&document.text).saturating_sub(1));
        let ends = Vec::from_iter(elements(&text[bracket..]).map(|element| bracket + element.end));
        let sizes = ends.len().min(SIZES);
        // Each size stands for the mutations around it.
        let weight = ends.len() as f64 / sizes as f64;
        for version in (0..sizes).map(|size| &text[..ends[(2 * size + 1) * ends.len() / (2 * sizes)]]) {
            before += weight * version.len() as f64;
            for (codec, after) in codecs.iter().zip(&mut after) {
                *after += weight * codec.size_of(version)?;
            }
        }
        for (index, codec) in codecs.iter().enumerate() {
            shrinkage[index].all = after[index] / before;
            if place == 0 {
                shrinkage[index].largest = codec.size_of(text)? / text.len() as f64;
            }
        }
        if (place + 1) as f64 * text.len() as f64 > ENOUGH_BYTES {
            break;
        }
    }
    Ok(shrinkage)
}
