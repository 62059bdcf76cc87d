//! Writes one segment from versions given in key order.

use std::sync::Arc;

use super::bloom::BloomWriter;
use super::page_writer::PageWriter;
use super::schema::Schema;
use super::{Label, Output, Segment, SegmentInfo, array_split};
use crate::catalog::{Catalog, CollectionId};
use crate::codec::{common_prefix_len, same_bytes};
use crate::item::{Content, Traits};
use crate::partition::Partition;
use crate::row::{Row, Rows};
use crate::version::{Form, Head, RowSink};
use crate::{Cas, Meta, Partitioning, Result};

/// In a smaller segment, zones would take much of the room and save little time.
const MIN_ZONED_ENTRIES: u64 = 64;

pub(crate) struct SegmentWriter<'a, 'folder> {
    output: &'a mut Output<'folder>,
    info: SegmentInfo,
    partitioning: Partitioning,
    schema: Schema,
    page: PageWriter,
    last_key: Vec<u8>,
    /// How much of `last_key` names its series.
    series_len: usize,
    index: Vec<u8>,
    separators: Vec<u8>,
    bloom: BloomWriter,
    splitter: Rows,
}

impl<'a, 'folder> SegmentWriter<'a, 'folder> {
    pub fn new(
        output: &'a mut Output<'folder>,
        collection: CollectionId,
        partitioning: Partitioning,
        partition: Partition,
        most_entries: usize,
    ) -> Result<Self> {
        let file = output.start_segment(most_entries)?;
        let info = SegmentInfo {
            collection,
            partition,
            file,
            offset: output.position(),
            len: 0,
            entries: 0,
            last_seq: 0,
            tombstones: 0,
            expiries: Default::default(),
            rules_seq: 0,
            lasting: 0,
            removals: Default::default(),
            span: (u64::MAX, 0),
        };
        Ok(Self {
            output,
            info,
            partitioning,
            schema: Schema::default(),
            page: PageWriter::default(),
            last_key: Vec::new(),
            series_len: 0,
            index: Vec::new(),
            separators: Vec::new(),
            bloom: BloomWriter::new(most_entries),
            splitter: Rows::default(),
        })
    }

    /// Starts a version, whose rows are then given through [`RowSink`].
    pub fn begin(&mut self, key: &[u8], head: &Head) -> Result<()> {
        let series = &self.last_key[..self.series_len];
        let same_series =
            !series.is_empty() && key.get(..series.len()).is_some_and(|start| same_bytes(start, series));
        if !same_series {
            self.series_len = self.partitioning.series(key).len();
        }
        let new_series = !same_series && self.series_len > 0;
        if !self.page.is_empty() && self.page.is_full(new_series) {
            // The shortest key that is after all of this page and not after any of the next.
            let separator = common_prefix_len(&self.last_key, key) + 1;
            self.end_page(key.get(..separator).unwrap_or(key))?;
        }
        self.page.begin(key, head, new_series);
        self.last_key.clear();
        self.last_key.extend_from_slice(key);
        self.bloom.add(key);
        self.info.entries += 1;
        self.info.last_seq = self.info.last_seq.max(head.meta.seq);
        self.info.span = (self.info.span.0.min(head.meta.seq), self.info.last_seq);
        self.info.tombstones += u64::from(head.meta.removal().is_some());
        self.info.expiries.add(head.meta.expiry);
        match head.meta.removed_at() {
            Some(second) => self.info.removals.add(second),
            None => self.info.lasting += 1,
        }
        Ok(())
    }

    /// Adds a version that is at hand as text: a whole value, split here if it is JSON, or a delta.
    pub fn add_text(&mut self, key: &[u8], mut head: Head, text: &[u8]) -> Result<()> {
        if head.form == Form::Whole {
            head.meta.resolve_content(text);
        }
        if head.form != Form::Whole || head.meta.traits.content != Content::Json {
            self.begin(key, &head)?;
            Row::with_unsplit(text, |row| self.envelope(row));
            return Ok(());
        }
        let Some((array_end, array)) = array_split::choose(text, head.meta.traits.array_end.as_ref()) else {
            self.begin(key, &head)?;
            self.split(text, PageWriter::envelope);
            return Ok(());
        };
        let traits = Arc::new(Traits { array_end: Some(array_end), ..Traits::clone(&head.meta.traits) });
        self.begin(key, &Head { meta: Meta { traits, ..head.meta }, form: Form::Array, base: Cas(0) })?;
        self.split(&[&text[..=array.start], &text[array.end - 1..]].concat(), PageWriter::envelope);
        array_split::pieces(&text[array]).for_each(|element| self.split(element, PageWriter::element));
        Ok(())
    }

    fn split(&mut self, json: &[u8], add: impl FnOnce(&mut PageWriter, Row<'_>, &mut Schema)) {
        self.splitter.clear();
        match self.splitter.push(json) {
            Some(row) => add(&mut self.page, row, &mut self.schema),
            None => Row::with_unsplit(json, |row| add(&mut self.page, row, &mut self.schema)),
        }
    }

    fn end_page(&mut self, separator: &[u8]) -> Result<()> {
        self.page.finish(&mut self.output.buffer).map_err(|cause| self.output.error(cause))?;
        self.separators.extend_from_slice(separator);
        for end in [self.output.position() - self.info.offset, self.separators.len() as u64] {
            self.index.extend_from_slice(&end.to_le_bytes()[..super::INDEX_NUMBER_LEN]);
        }
        self.output.write_if_full()
    }

    /// Writes what follows the pages. A segment that was given nothing is not written. `inputs` are
    /// the segments that it replaces.
    pub fn finish(mut self, catalog: &Catalog, inputs: &[Arc<Segment>]) -> Result<Option<SegmentInfo>> {
        if self.page.is_empty() {
            return Ok(None);
        }
        self.end_page(&[])?;
        let bloom = self.bloom.finish(self.info.entries as usize);
        let mut zones = Vec::new();
        if self.info.entries >= MIN_ZONED_ENTRIES {
            self.page.encode_zones(self.schema.column_count(), &mut zones);
        }
        let schema = self.schema.encode(&zones).map_err(|cause| self.output.error(cause))?;
        if let Some((first, last)) = inputs.first().zip(inputs.last()) {
            self.info.span = (first.info.span.0, last.info.span.1);
        }
        let collection = catalog.collection(self.info.collection).ok().cloned();
        let label = Label {
            info: self.info.clone(),
            collection,
            schema: &schema,
            at: self.output.position() as usize,
        };
        let footer_len =
            self.index.len() + self.separators.len() + bloom.len() + schema.len() + super::TRAILER_LEN;
        self.output.buffer.extend_from_slice(&label.encode(footer_len));
        let index_start = (self.output.position() - self.info.offset) as usize;
        let pages = self.index.len() / super::INDEX_ENTRY_LEN;
        let lens = [index_start, pages, self.separators.len(), bloom.len(), schema.len()];
        let lens = lens.map(|len| (len as u64).to_le_bytes());
        let mut checksum = crc32fast::Hasher::new();
        for part in [&self.index, &self.separators, &bloom, &schema, lens.as_flattened()] {
            checksum.update(part);
            for piece in part.chunks(1 << 20) {
                self.output.buffer.extend_from_slice(piece);
                self.output.write_if_full()?;
            }
        }
        self.output.buffer.extend_from_slice(&checksum.finalize().to_le_bytes());
        self.info.len = self.output.position() - self.info.offset;
        Ok(Some(self.info))
    }
}

impl RowSink for SegmentWriter<'_, '_> {
    fn envelope(&mut self, row: Row<'_>) {
        self.page.envelope(row, &mut self.schema);
    }

    #[inline]
    fn element(&mut self, row: Row<'_>) {
        self.page.element(row, &mut self.schema);
    }
}
