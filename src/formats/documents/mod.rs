//! Whole documents in files, as `cbimport` reads them and `cbexport` writes them.

#[cfg(feature = "lake")]
mod external;
mod list;
mod table;
mod write;

use std::io;
use std::ops::Range;
use std::time::Duration;

use memchr::{memchr, memchr_iter};

use self::list::List;
pub use self::table::CsvOptions;
use self::table::Table;
pub(crate) use self::write::DocumentWriter;
use super::chunks::cr_to_lf;
use super::examine::has_cr_line_ends;
use super::{BadRow, Reader, Text};

/// The longest text of one document: well above the largest value, to leave room for ignored fields.
pub const MAX_DOCUMENT_TEXT_BYTES: usize = 32 << 20;
/// A fuzzer's inputs are short, and must cross the ends of reads too.
const READ_BYTES: usize = if cfg!(fuzzing) { 64 } else { 256 << 10 };

/// How a JSON file holds its documents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonLayout {
    /// One on each line.
    Lines,
    /// As the elements of an array.
    List,
}

/// What kind of file documents come from.
#[derive(Clone, Copy, Debug)]
pub enum DocumentFormat {
    /// JSON.
    Json(JsonLayout),
    /// A table whose first row names the fields.
    Csv(CsvOptions),
}

/// One document of a file, or text that stands where one should.
pub(crate) struct Record<'a> {
    pub line: u64,
    /// As it is in the file.
    pub text: &'a [u8],
    /// Not yet validated.
    pub json: Result<&'a [u8], BadRow>,
}

/// What the start of the unread text holds.
enum Step {
    Record {
        range: Range<usize>,
        problem: Option<&'static str>,
    },
    Gap(usize),
    /// Not enough to tell.
    Open,
}

/// A record's line, its place in the buffer, and what is wrong with its outline.
type Framed = (u64, Range<usize>, Option<&'static str>);

enum Syntax {
    Lines,
    List(List),
    Table(Table),
    /// A table's rows as they are written.
    #[cfg(feature = "lake")]
    Rows(Table),
    /// Objects that may each take several lines.
    #[cfg(feature = "lake")]
    Objects,
}

/// Reads documents one by one, from text that may be compressed or in UTF-16.
pub(crate) struct DocumentReader {
    text: Text,
    syntax: Syntax,
    has_cr_line_ends: bool,
    buffer: Vec<u8>,
    /// Where the unread part of the buffer starts, and the number of its first line.
    at: usize,
    line: u64,
}

impl DocumentReader {
    /// Reads as far as the first document, so that a file of another kind is refused at once.
    pub fn open(bytes: Reader, format: DocumentFormat) -> io::Result<Self> {
        let syntax = match format {
            DocumentFormat::Json(JsonLayout::Lines) => Syntax::Lines,
            DocumentFormat::Json(JsonLayout::List) => Syntax::List(List::default()),
            DocumentFormat::Csv(options) => Syntax::Table(Table::new(options)),
        };
        let mut reader = Self::start(bytes, syntax)?;
        match format {
            DocumentFormat::Json(JsonLayout::Lines) => {
                check_first_line(&reader.buffer).map_err(io::Error::other)?
            }
            DocumentFormat::Json(JsonLayout::List) => {
                list::check_start(&reader.buffer).map_err(io::Error::other)?
            }
            DocumentFormat::Csv(_) => reader.read_header()?,
        }
        Ok(reader)
    }

    fn start(bytes: Reader, syntax: Syntax) -> io::Result<Self> {
        let text = Text::from_file(bytes)?;
        let mut reader = Self { text, syntax, has_cr_line_ends: false, buffer: Vec::new(), at: 0, line: 1 };
        reader.read_more()?;
        if reader.buffer.iter().take(1024).filter(|&&byte| byte == 0).count() > 2 {
            return Err(io::Error::other(
                "this is not text in UTF-8 (or UTF-16 with a byte-order mark); \
                 unpack an archive first, and save a workbook as CSV",
            ));
        }
        reader.has_cr_line_ends = !reader.buffer.contains(&b'\n') && has_cr_line_ends(&reader.buffer);
        if reader.has_cr_line_ends {
            cr_to_lf(&mut reader.buffer);
        }
        Ok(reader)
    }

    /// A table's header as it is written, and the names in it. `None` for JSON, or an empty file.
    pub fn header(&self) -> Option<(&[u8], &[String])> {
        if let Syntax::Table(table) = &self.syntax { table.header() } else { None }
    }

    /// `None` at the end. After an error, the rest cannot be read.
    pub fn next(&mut self) -> io::Result<Option<Record<'_>>> {
        let Some((line, range, problem)) = self.next_frame()? else { return Ok(None) };
        let text = &self.buffer[range];
        let json = match (problem, &mut self.syntax) {
            (Some(problem), _) => Err(BadRow::new(problem)),
            (None, Syntax::Table(table)) => table.document(text),
            (None, _) => Ok(text),
        };
        Ok(Some(Record { line, text, json }))
    }

    fn read_header(&mut self) -> io::Result<()> {
        if let (Some((line, range, problem)), Syntax::Table(table)) = (self.next_frame()?, &mut self.syntax) {
            let read = match problem {
                Some(problem) => Err(BadRow::new(problem)),
                None => table.read_header(&self.buffer[range]),
            };
            read.map_err(|cause| io::Error::other(format!("the header in line {line}: {cause}")))?;
        }
        Ok(())
    }

    fn next_frame(&mut self) -> io::Result<Option<Framed>> {
        loop {
            let (rest, start, line) = (&self.buffer[self.at..], self.at, self.line);
            let is_last = self.text.is_complete();
            let fault = |cause: &str| io::Error::other(format!("line {line}: {cause}"));
            let step = match &mut self.syntax {
                Syntax::Lines => next_line(rest, is_last),
                Syntax::List(list) => list.step(rest, is_last).map_err(fault)?,
                Syntax::Table(table) => table.step(rest, is_last),
                #[cfg(feature = "lake")]
                Syntax::Rows(table) => table.step(rest, is_last),
                #[cfg(feature = "lake")]
                Syntax::Objects => external::next_object(rest, is_last),
            };
            match step {
                Step::Record { range, problem } => {
                    self.skip(range.end);
                    return Ok(Some((line, start + range.start..start + range.end, problem)));
                }
                Step::Gap(len) => self.skip(len),
                Step::Open if is_last => return Ok(None),
                Step::Open if rest.len() > MAX_DOCUMENT_TEXT_BYTES => {
                    let limit = MAX_DOCUMENT_TEXT_BYTES >> 20;
                    return Err(fault(&format!("a document has no end within the limit of {limit} MiB")));
                }
                Step::Open => self.read_more()?,
            }
        }
    }

    fn skip(&mut self, len: usize) {
        self.line += match &self.buffer[self.at..][..len] {
            [byte] => u64::from(*byte == b'\n'),
            text => memchr_iter(b'\n', text).count() as u64,
        };
        self.at += len;
    }

    /// At least doubles the unread text, so that a long document is scanned only a few times.
    fn read_more(&mut self) -> io::Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.at));
        let kept = self.buffer.len();
        self.buffer.resize((kept + kept.max(READ_BYTES)).min(MAX_DOCUMENT_TEXT_BYTES + 1), 0);
        let mut len = kept;
        while len < self.buffer.len() && !self.text.has_ended() {
            len += self.text.read(&mut self.buffer[len..], Duration::MAX);
        }
        self.buffer.truncate(len);
        if self.has_cr_line_ends {
            cr_to_lf(&mut self.buffer[kept..]);
        }
        // The documents that came before a fault are given first.
        if len == kept { self.text.take_fault().map_or(Ok(()), Err) } else { Ok(()) }
    }
}

/// The length of the white space at the start, or of a byte-order mark where files were joined.
fn blank_len(text: &[u8]) -> usize {
    text.len() - text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii_start().len()
}

/// Single lines of an array or of a spread-out object could pass for documents.
fn check_first_line(text: &[u8]) -> Result<(), &'static str> {
    let text = &text[blank_len(text)..];
    match memchr(b'\n', text).map(|end| text[..end].trim_ascii_end()) {
        Some(b"[" | [b'[', .., b',' | b'{']) => Err("this is an array over several lines; use --format list"),
        Some(b"{") => Err("a document takes several lines; put each on one, as `jq -c .` does"),
        _ => Ok(()),
    }
}

fn next_line(text: &[u8], is_last: bool) -> Step {
    if let len @ 1.. = blank_len(text) {
        return Step::Gap(len);
    }
    match memchr(b'\n', text).or(is_last.then_some(text.len())) {
        Some(end @ 1..) => Step::Record { range: 0..text[..end].trim_ascii_end().len(), problem: None },
        _ => Step::Open,
    }
}
