//! Reading a collection a column at a time.
//!
//! [`Snapshot::blocks`] divides a collection's items into [`Block`]s, which threads can read side by side. Each
//! live item is in exactly one block or among the few *loose* keys. A block gives the cells that its documents
//! have at one place, or that the elements of their arrays have. Unsealed writes are in blocks too.

mod block;
mod cache;
mod cells;
pub(crate) mod census;
mod texts;

use std::sync::Arc;

pub use block::{Block, ItemReader, Layout, Outline, Summary};
pub use cache::Weigh;
pub(crate) use cache::{ColumnCache, Memos};
pub use cells::{Cells, Class, Find, Kind, Level};
pub use texts::Texts;

pub use crate::cpu::prefetch;
use crate::segment::Segment;
pub use crate::segment::Zone;
use crate::{Collection, Result, Snapshot};

/// Enough pages that a block's fixed costs are small, and few enough that its columns stay in a core's cache.
const PAGES_PER_BLOCK: usize = 512;
/// Large documents make large pages, of which a block has fewer.
const BYTES_PER_BLOCK: u64 = 2 << 20;

/// A collection's items at one moment.
#[derive(Default)]
pub struct Blocks<'a> {
    /// The blocks.
    pub blocks: Vec<Block<'a>>,
    /// Keys that are in no block. Some may not be of live items.
    pub loose: Vec<Arc<[u8]>>,
    /// How many segments the blocks come from.
    pub segments_read: usize,
    /// How many were left out.
    pub segments_skipped: usize,
}

impl Snapshot {
    /// Whether a collection has about this many items or more. A large one counts as several, and deleted and
    /// replaced ones may count.
    pub fn has_about(&self, collection: &Collection, items: usize) -> Result<bool> {
        Ok(self.view.has_at_least(self.id_of(collection)?, items))
    }

    /// The layout that most of a collection's documents seem to have, unless none of them is sealed yet.
    pub fn usual_layout(&self, collection: &Collection) -> Result<Option<Layout>> {
        let segments = self.view.partitions(self.id_of(collection)?).flat_map(|(_, segments)| segments);
        let Some(largest) = segments.max_by_key(|segment| segment.info.entries) else { return Ok(None) };
        let middle = largest.pages()? / 2;
        Ok(Block::new(&self.view, largest.clone(), middle..middle + 1, None).outline()?.usual_layout())
    }

    /// A collection's items, as blocks. `is_wanted` is shown the segments that some items are wholly stored in, and
    /// those items are left out if it returns false.
    pub fn blocks(
        &self,
        collection: &Collection,
        mut is_wanted: impl FnMut(&[Summary]) -> Result<bool>,
    ) -> Result<Blocks<'_>> {
        let view = &self.view;
        let (mut all, mut skipped) = (Blocks::default(), 0);
        let parts = view.census(self.id_of(collection)?, &mut |segments: &[Arc<Segment>]| {
            let wanted =
                is_wanted(&segments.iter().map(|segment| Summary::new(view, segment)).collect::<Vec<_>>())?;
            skipped += if wanted { 0 } else { segments.len() };
            Ok(wanted)
        })?;
        for part in parts {
            all.loose.extend(part.loose);
            for (segment, hidden) in part.segments {
                all.segments_read += 1;
                let pages = segment.pages()?;
                let by_bytes = segment.info.len.div_ceil(BYTES_PER_BLOCK) as usize;
                let size = pages.div_ceil(pages.div_ceil(PAGES_PER_BLOCK).max(by_bytes));
                let block =
                    |first| Block::new(view, segment.clone(), first..pages.min(first + size), hidden.clone());
                all.blocks.extend((0..pages).step_by(size).map(block));
            }
        }
        Ok(Blocks { segments_skipped: skipped, ..all })
    }
}
