//! Readers for the files of external collections, whose form is found and not given.

use std::io;

use super::list::List;
use super::{CsvOptions, DocumentReader, Step, Syntax, Table, blank_len, check_first_line};
use crate::formats::json::frame::Framing;
use crate::formats::{PlainTable, Reader, TableOptions};

impl DocumentReader {
    /// Reads one document a line, or an array's elements. A first line that is a whole array is one document, unless
    /// the file `is_plain_json`.
    pub fn open_json(bytes: Reader, is_plain_json: bool) -> io::Result<Self> {
        let mut reader = Self::start(bytes, Syntax::Lines)?;
        let lines = check_first_line(&reader.buffer);
        match reader.buffer.get(blank_len(&reader.buffer)) {
            Some(b'[') if is_plain_json || lines.is_err() => reader.syntax = Syntax::List(List::default()),
            _ if lines.is_err() => reader.syntax = Syntax::Objects,
            _ => {}
        }
        Ok(reader)
    }

    /// Gives a table's rows as they are written, for the other result to split. That is `None` if the file is blank.
    pub fn open_table(bytes: Reader, options: &TableOptions) -> io::Result<(Self, Option<PlainTable>)> {
        let mut reader = Self::start(bytes, Syntax::Lines)?;
        let table = PlainTable::examine(&reader.buffer, reader.text.is_complete(), options);
        // What was cut short by a fault is no sample.
        if !matches!(table, Ok(Some(_))) {
            reader.text.take_fault().map_or(Ok(()), Err)?;
        }
        let table = table.map_err(io::Error::other)?;
        if let Some(table) = &table {
            reader.skip(table.data_start);
            reader.syntax = Syntax::Rows(Table::new(CsvOptions {
                separator: Some(table.dialect.delimiter),
                ..Default::default()
            }));
        }
        Ok((reader, table))
    }
}

pub(super) fn next_object(text: &[u8], is_last: bool) -> Step {
    let framing = Framing { in_array: false };
    if let len @ 1.. = framing.skip_gap(text, 0) {
        return Step::Gap(len);
    }
    let frame = framing.next(text, 0, is_last);
    frame.map_or(Step::Open, |frame| Step::Record { range: frame.range, problem: frame.problem })
}
