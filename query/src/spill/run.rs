//! Rows in a temporary file. Each is a key and some values, and they are written and read a page at a time.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::encoding::{self, Encoder, read_bytes, write_bytes};
use crate::context::Context;
use crate::counters::Count;
use crate::{Error, Result, Text, Value, code};

/// A file with no name, which is gone once it is dropped or the process ends.
pub(super) struct SpillFile<'a> {
    context: &'a Context<'a>,
    file: Mutex<File>,
    length: AtomicU64,
}

impl<'a> SpillFile<'a> {
    /// The system's temporary folder is often memory itself, so it serves only if the store's cannot be written.
    pub fn new(context: &'a Context<'a>) -> Result<Arc<Self>> {
        let file = tempfile::tempfile_in(context.store().dir()).or_else(|error| match error.kind() {
            io::ErrorKind::StorageFull => Err(error),
            _ => tempfile::tempfile(),
        });
        Ok(Arc::new(Self { context, file: Mutex::new(file.map_err(failed)?), length: AtomicU64::new(0) }))
    }

    fn append(&self, bytes: &[u8]) -> Result<Range<u64>> {
        let (context, count) = (self.context, bytes.len() as u64);
        let start = self.length.fetch_add(count, Ordering::Relaxed);
        let limit = context.request.spill_limit;
        if context.facts.budget.disk_used.fetch_add(count, Ordering::Relaxed) + count > limit {
            let (disk, memory) = (limit >> 20, context.request.memory_limit >> 20);
            return Err(Error::new(
                code::SPILL_QUOTA,
                format!(
                    "the statement needs more than {disk} MiB of temporary files, besides {memory} MiB of memory"
                ),
            ));
        }
        context.counters.add(Count::BytesSpilled, bytes.len());
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(start)).and_then(|_| file.write_all(bytes)).map_err(failed)?;
        Ok(start..start + count)
    }

    fn read(&self, place: &Range<u64>, page: &mut Vec<u8>) -> Result<()> {
        page.resize((place.end - place.start) as usize, 0);
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(place.start)).and_then(|_| file.read_exact(page)).map_err(failed)
    }
}

impl Drop for SpillFile<'_> {
    fn drop(&mut self) {
        self.context.facts.budget.disk_used.fetch_sub(*self.length.get_mut(), Ordering::Relaxed);
    }
}

fn failed(error: io::Error) -> Error {
    let message = format!("the statement outgrew its memory quota, and its temporary file failed: {error}");
    Error::new(code::SPILL, message)
}

fn damaged() -> Error {
    failed(io::ErrorKind::InvalidData.into())
}

/// Rows in the order in which they were written.
pub(super) struct Run<'a> {
    file: Arc<SpillFile<'a>>,
    /// Each holds whole rows.
    pages: Vec<Range<u64>>,
    names: Vec<Text>,
}

impl<'a> Run<'a> {
    pub fn largest_page(&self) -> usize {
        self.pages.iter().map(|page| (page.end - page.start) as usize).max().unwrap_or(0)
    }

    /// Reads from just before a page's first row.
    pub fn reader(&self, pages: Range<usize>) -> Reader<'_, 'a> {
        let pages = self.pages[pages.start..pages.end.min(self.pages.len())].iter();
        Reader { run: self, pages, page: Vec::new(), key: 0..0, values: 0..0 }
    }
}

pub(super) struct Writer<'a> {
    run: Run<'a>,
    page_bytes: usize,
    encoder: Encoder,
    page: Vec<u8>,
    values: Vec<u8>,
}

impl<'a> Writer<'a> {
    pub fn new(file: Arc<SpillFile<'a>>, page_bytes: usize) -> Self {
        let (encoder, page, values) = Default::default();
        Self { run: Run { file, pages: Vec::new(), names: Vec::new() }, page_bytes, encoder, page, values }
    }

    /// Whether the next row will be the first of a page.
    pub fn starts_page(&self) -> bool {
        self.page.is_empty()
    }

    pub fn write(&mut self, key: &[u8], values: &[Value]) -> Result<()> {
        self.values.clear();
        values.iter().for_each(|value| self.encoder.write(value, &mut self.values));
        write_bytes(key, &mut self.page);
        write_bytes(&self.values, &mut self.page);
        if self.page.len() >= self.page_bytes { self.end_page() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Run<'a>> {
        if !self.page.is_empty() {
            self.end_page()?;
        }
        Ok(Run { names: self.encoder.names, ..self.run })
    }

    fn end_page(&mut self) -> Result<()> {
        self.run.file.context.facts.budget.check_time()?;
        self.run.pages.push(self.run.file.append(&self.page)?);
        self.page.clear();
        Ok(())
    }
}

pub(super) struct Reader<'r, 'a> {
    run: &'r Run<'a>,
    pages: std::slice::Iter<'r, Range<u64>>,
    page: Vec<u8>,
    /// The parts of the row in hand.
    key: Range<usize>,
    values: Range<usize>,
}

impl Reader<'_, '_> {
    /// Moves to the next row, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        if self.values.end == self.page.len() {
            let Some(place) = self.pages.next() else { return Ok(false) };
            self.run.file.context.facts.budget.check_time()?;
            self.run.file.read(place, &mut self.page)?;
            self.values = 0..0;
        }
        let mut rest = &self.page[self.values.end..];
        let mut part = || -> Result<_> {
            let length = read_bytes(&mut rest).ok_or_else(damaged)?.len();
            let end = self.page.len() - rest.len();
            Ok(end - length..end)
        };
        (self.key, self.values) = (part()?, part()?);
        Ok(true)
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.page[self.key.clone()]
    }

    pub fn values(&self, row: &mut Vec<Value>) -> Result<()> {
        let mut rest = &self.page[self.values.clone()];
        row.clear();
        while !rest.is_empty() {
            row.push(encoding::read(&mut rest, &self.run.names).ok_or_else(damaged)?);
        }
        Ok(())
    }
}
