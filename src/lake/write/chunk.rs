//! Encodes one column of one row group.
//!
//! The pages are laid out here, and not by the `parquet` crate's column writer, for two reasons: texts are numbered
//! already, so none is hashed again; and dictionary codes are whole bytes, in which zstd finds far more to save.

use bytes::Bytes;
use foldhash::HashMap;
use parquet::basic::{Compression, Encoding, Type as Physical, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use settee_storage::columns::Texts;
use zstd::bulk::Compressor;

use super::ZSTD_LEVEL;

/// So that a dictionary's codes fit two bytes.
pub const MAX_ROWS: usize = 1 << 16;
/// Numbers get a dictionary if each is used this often, on average.
const USES_FOR_DICTIONARY: usize = 5;
/// Codes are written as runs if those are this long, on average.
const LONG_RUN: usize = 32;
const MAX_STATISTIC_BYTES: usize = 256;

/// A column's cells in one row group.
#[derive(Clone, Default)]
pub struct Cells {
    /// The bits of a double or an `i64`, 0 or 1, or a number among [`Texts`].
    values: Vec<u64>,
    /// A bit for each row that has one.
    present: Vec<u8>,
}

impl Cells {
    pub fn start(&mut self, rows: usize) {
        self.values.clear();
        self.present.clear();
        self.present.resize(rows.div_ceil(8), 0);
    }

    /// Rows come in order.
    #[inline]
    pub fn set(&mut self, row: usize, value: u64) {
        self.values.push(value);
        self.present[row / 8] |= 1 << (row % 8);
    }
}

pub struct Encoder {
    zstd: Compressor<'static>,
    codes_by_value: HashMap<u64, u16>,
    distinct: Vec<u64>,
    codes: Vec<u16>,
    page: Vec<u8>,
}

impl Encoder {
    pub fn new() -> Result<Self> {
        let mut zstd = Compressor::new(ZSTD_LEVEL)?;
        zstd.include_checksum(true)?;
        let (codes_by_value, distinct, codes, page) = Default::default();
        Ok(Self { zstd, codes_by_value, distinct, codes, page })
    }

    /// The chunk's bytes, and its description. `texts` is what the cells of a column of text are numbers in.
    pub fn chunk(
        &mut self,
        column: ColumnDescPtr,
        cells: &Cells,
        rows: usize,
        texts: &Texts,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        let (physical, values) = (column.physical_type(), &cells.values[..]);
        let has_dictionary = match physical {
            _ if values.is_empty() => false,
            Physical::BOOLEAN => false,
            Physical::BYTE_ARRAY => self.number(values, MAX_ROWS),
            _ => self.number(values, values.len() / USES_FOR_DICTIONARY),
        };
        let mut sink = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut sink);
        let (mut data_offset, mut plain_bytes) = (0, 0);
        if has_dictionary {
            self.page.clear();
            write_plain(physical, &self.distinct, texts, &mut self.page);
            let (buf, num_values) = (self.zstd.compress(&self.page)?.into(), self.distinct.len() as u32);
            let page = Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
            let written = pages.write_page(CompressedPage::new(page, self.page.len()))?;
            (data_offset, plain_bytes) = (written.bytes_written, written.uncompressed_size);
        }

        self.page.clear();
        write_levels(cells, rows, &mut self.page);
        let encoding = if has_dictionary {
            write_codes(&self.codes, self.distinct.len(), &mut self.page);
            Encoding::RLE_DICTIONARY
        } else {
            write_plain(physical, values, texts, &mut self.page);
            Encoding::PLAIN
        };
        let page = Page::DataPage {
            buf: self.zstd.compress(&self.page)?.into(),
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        plain_bytes += pages.write_page(CompressedPage::new(page, self.page.len()))?.uncompressed_size;
        let bytes = Bytes::from(sink.into_inner()?);

        let nulls = (rows - values.len()) as u64;
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
            .set_num_values(rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(plain_bytes as i64)
            .set_dictionary_page_offset(has_dictionary.then_some(0))
            .set_data_page_offset(data_offset as i64)
            .set_statistics(statistics(
                physical,
                if has_dictionary { &self.distinct } else { values },
                nulls,
                texts,
            ))
            .build()?;
        let description = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((bytes, description))
    }

    /// Gives each value a code, unless more than `most` differ.
    fn number(&mut self, values: &[u64], most: usize) -> bool {
        self.codes_by_value.clear();
        self.distinct.clear();
        self.codes.clear();
        let mut last = None;
        for &value in values {
            let code = match last {
                Some((same, code)) if same == value => code,
                _ => *self.codes_by_value.entry(value).or_insert_with(|| {
                    self.distinct.push(value);
                    (self.distinct.len() - 1) as u16
                }),
            };
            if self.distinct.len() > most {
                return false;
            }
            last = Some((value, code));
            self.codes.push(code);
        }
        true
    }
}

fn write_plain(physical: Physical, values: &[u64], texts: &Texts, page: &mut Vec<u8>) {
    match physical {
        Physical::BOOLEAN => {
            let byte = |bits: &[u64]| bits.iter().rev().fold(0, |byte, &bit| byte << 1 | bit as u8);
            page.extend(values.chunks(8).map(byte));
        }
        Physical::BYTE_ARRAY => {
            for text in values.iter().map(|&number| texts.get(number as u32)) {
                page.extend_from_slice(&(text.len() as u32).to_le_bytes());
                page.extend_from_slice(text);
            }
        }
        _ => page.extend(values.iter().flat_map(|value| value.to_le_bytes())),
    }
}

/// Starts a run of Parquet's hybrid encoding: `count` repeats of one value, or `count` packed groups of eight.
fn start_run(count: usize, is_packed: bool, page: &mut Vec<u8>) {
    let mut header = count << 1 | usize::from(is_packed);
    while header >= 0x80 {
        page.push(header as u8 | 0x80);
        header >>= 7;
    }
    page.push(header as u8);
}

/// Which rows have a value.
fn write_levels(cells: &Cells, rows: usize, page: &mut Vec<u8>) {
    let mut levels = Vec::new();
    if cells.values.len() == rows {
        start_run(rows, false, &mut levels);
        levels.push(1);
    } else {
        start_run(cells.present.len(), true, &mut levels);
        levels.extend_from_slice(&cells.present);
    }
    page.extend_from_slice(&(levels.len() as u32).to_le_bytes());
    page.extend_from_slice(&levels);
}

fn write_codes(codes: &[u16], distinct: usize, page: &mut Vec<u8>) {
    let width = if distinct <= 1 << u8::BITS { 1 } else { 2 };
    page.push(8 * width as u8);
    let changes = codes.windows(2).filter(|pair| pair[0] != pair[1]).count();
    if changes * LONG_RUN < codes.len() {
        for run in codes.chunk_by(u16::eq) {
            start_run(run.len(), false, page);
            page.extend_from_slice(&run[0].to_le_bytes()[..width]);
        }
        return;
    }
    start_run(codes.len().div_ceil(8), true, page);
    let end = page.len() + codes.len().next_multiple_of(8) * width;
    match width {
        1 => page.extend(codes.iter().map(|&code| code as u8)),
        _ => page.extend(codes.iter().flat_map(|code| code.to_le_bytes())),
    }
    page.resize(end, 0);
}

fn statistics(physical: Physical, values: &[u64], nulls: u64, texts: &Texts) -> Statistics {
    let (values, nulls) = (values.iter().copied(), Some(nulls));
    match physical {
        Physical::BOOLEAN => {
            let values = values.map(|value| value == 1);
            Statistics::boolean(values.clone().min(), values.max(), None, nulls, false)
        }
        Physical::DOUBLE => {
            let values = values.map(f64::from_bits);
            // The format asks that a zero at either end take in both zeros.
            let least = values.clone().reduce(f64::min).map(|least| if least == 0.0 { -0.0 } else { least });
            let most = values.reduce(f64::max).map(|most| if most == 0.0 { 0.0 } else { most });
            Statistics::double(least, most, None, nulls, false)
        }
        Physical::BYTE_ARRAY => {
            let values = values.map(|number| texts.get(number as u32));
            let ends = values.clone().min().zip(values.max());
            let ends = ends.filter(|(least, most)| least.len().max(most.len()) <= MAX_STATISTIC_BYTES);
            let (least, most) =
                ends.map(|(least, most)| (ByteArray::from(least), ByteArray::from(most))).unzip();
            Statistics::byte_array(least, most, None, nulls, false)
        }
        _ => {
            let values = values.map(u64::cast_signed);
            Statistics::int64(values.clone().min(), values.max(), None, nulls, false)
        }
    }
}
