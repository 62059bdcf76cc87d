//! Cuts an input into chunks of whole rows, which can be decoded side by side.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use memchr::{memchr, memchr_iter};

use super::MAX_RECORD_BYTES;
use super::error::BadRow;
use super::rows::Rows;
use super::stop::Stop;
use super::syntax::{Layout, Syntax};
use super::text::Text;

/// Small enough to stay in a core's cache from the read to the decoding.
const FILE_CHUNK_BYTES: usize = 256 << 10;
/// Each chunk of a stream costs a sync, so a busy stream gets larger ones.
const STREAM_CHUNK_BYTES: usize = 1 << 20;
/// A tiny row grows manyfold as a reading or a reject, so bytes alone do not bound a batch.
const MAX_CHUNK_LINES: usize = 16 << 10;
/// A line that has not ended after this many bytes is taken to be endless.
const MAX_SKIPPED_BYTES: u64 = 64 << 20;
/// How much of an overlong row is kept with its rejection.
const EXCERPT_BYTES: usize = 1 << 10;

/// Some whole rows of an input. Reused, to keep its buffer.
#[derive(Default)]
pub(crate) struct Chunk {
    buffer: Vec<u8>,
    len: usize,
    position: u64,
    lines: u64,
    content: Content,
}

#[derive(Default)]
enum Content {
    #[default]
    Nothing,
    Rows(Arc<Syntax>),
    /// The start of one line that cannot be decoded.
    Refused(BadRow),
}

impl Chunk {
    pub fn text(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    /// Where the chunk starts in the input's text.
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn line_count(&self) -> u64 {
        self.lines
    }

    pub fn lines_in(&self, range: Range<usize>) -> u64 {
        count_lines(&self.buffer[range])
    }

    pub fn decode(&self, rows: &mut impl Rows) {
        match &self.content {
            Content::Nothing => {}
            Content::Rows(syntax) => syntax.decode(self.text(), self.position, rows),
            Content::Refused(reason) => rows.reject(0..self.len, reason.clone()),
        }
    }
}

/// Reads an input chunk by chunk.
pub(crate) struct Chunker {
    text: Text,
    stop: Stop,
    syntax: Arc<Syntax>,
    has_cr_line_ends: bool,
    chunk_bytes: usize,
    /// What followed the last chunk's last whole row.
    carry: Vec<u8>,
    position: u64,
}

impl Chunker {
    pub fn new(text: Text, layout: &Layout, stop: Stop) -> Self {
        text.wake_on(&stop);
        Self {
            stop,
            chunk_bytes: if text.is_stream() { STREAM_CHUNK_BYTES } else { FILE_CHUNK_BYTES },
            text,
            syntax: Arc::clone(&layout.syntax),
            has_cr_line_ends: layout.has_cr_line_ends,
            carry: Vec::new(),
            position: 0,
        }
    }

    #[cfg(fuzzing)]
    pub fn with_chunk_bytes(self, chunk_bytes: usize) -> Self {
        Self { chunk_bytes, ..self }
    }

    /// Fills `chunk`; false at the end of the input. A stream gives the rows that have arrived, and
    /// waits only if there are none and its `stop` has not been raised.
    pub fn next(&mut self, chunk: &mut Chunk) -> bool {
        std::mem::take(&mut chunk.content);
        chunk.position = self.position;
        chunk.len = self.carry.len();
        let mut wanted = self.chunk_bytes.max(chunk.len);
        grow(&mut chunk.buffer, wanted);
        chunk.buffer[..chunk.len].copy_from_slice(&self.carry);
        let mut patience = Duration::ZERO;
        loop {
            let added = self.fill(&mut chunk.buffer[chunk.len..wanted], patience);
            chunk.len += added;
            let has_ended = self.text.has_ended() && self.text.ahead().is_empty();
            let is_last = has_ended && self.text.is_complete();
            let (cut, lines) = self.whole_rows(chunk.text(), is_last);
            chunk.lines = lines.max(u64::from(cut == 0));
            if cut > 0 {
                self.cut_at(chunk, cut);
                chunk.content = Content::Rows(Arc::clone(&self.syntax));
            } else if chunk.len > MAX_RECORD_BYTES {
                self.skip_line(chunk);
            } else if has_ended && !chunk.text().trim_ascii().is_empty() {
                self.cut_at(chunk, chunk.len);
                chunk.content = Content::Refused(BadRow::new("the input breaks off in this row"));
            } else if has_ended || self.stop.is_raised() {
                return false;
            } else {
                if chunk.len == wanted {
                    wanted = (wanted * 2).min(MAX_RECORD_BYTES + 1);
                    grow(&mut chunk.buffer, wanted);
                }
                patience = Duration::MAX;
                continue;
            }
            return true;
        }
    }

    /// Why the input ended early, once [`Chunker::next`] has returned false.
    pub fn take_fault(&mut self) -> Option<io::Error> {
        self.text.take_fault()
    }

    /// The length of the rows that make the next chunk, and their number of lines.
    fn whole_rows(&mut self, text: &[u8], is_last: bool) -> (usize, u64) {
        let cut = Syntax::cut(&mut self.syntax, text, self.position, is_last);
        let lines = count_lines(&text[..cut]);
        if lines > MAX_CHUNK_LINES as u64
            && let Some(end) = memchr_iter(b'\n', text).nth(MAX_CHUNK_LINES)
            && let shorter @ 1.. = Syntax::cut(&mut self.syntax, &text[..=end], self.position, false)
        {
            return (shorter, count_lines(&text[..shorter]));
        }
        (cut, lines)
    }

    fn fill(&mut self, buffer: &mut [u8], mut patience: Duration) -> usize {
        let mut len = 0;
        while len < buffer.len() {
            match self.text.read(&mut buffer[len..], std::mem::take(&mut patience)) {
                0 => break,
                added => len += added,
            }
        }
        if self.has_cr_line_ends {
            cr_to_lf(&mut buffer[..len]);
        }
        len
    }

    fn cut_at(&mut self, chunk: &mut Chunk, cut: usize) {
        self.carry.clear();
        self.carry.extend_from_slice(&chunk.text()[cut..]);
        self.position += cut as u64;
        chunk.len = cut;
    }

    /// Refuses the row that fills `chunk`, and moves past the end of its first line.
    fn skip_line(&mut self, chunk: &mut Chunk) {
        let mut len = 0;
        let mut kept = 0;
        loop {
            if let Some(end) = memchr(b'\n', &chunk.text()[kept..]) {
                self.cut_at(chunk, kept + end + 1);
                len += end as u64;
                break;
            }
            len += (chunk.len - kept) as u64;
            if len > MAX_SKIPPED_BYTES {
                let limit = MAX_SKIPPED_BYTES >> 20;
                self.text.abandon(io::Error::other(format!("a line has no end within {limit} MiB")));
            }
            kept = EXCERPT_BYTES;
            self.position += (chunk.len - kept) as u64;
            chunk.len = kept + self.fill(&mut chunk.buffer[kept..], Duration::MAX);
            if chunk.len == kept {
                self.cut_at(chunk, kept);
                break;
            }
        }
        chunk.len = chunk.len.min(EXCERPT_BYTES);
        let reason = format!("{}; skipped {len} bytes, to the end of the line", BadRow::too_long());
        chunk.content = Content::Refused(BadRow::new(reason));
    }
}

fn count_lines(text: &[u8]) -> u64 {
    memchr_iter(b'\n', text).count() as u64
}

fn grow(buffer: &mut Vec<u8>, len: usize) {
    if buffer.len() < len {
        buffer.resize(len, 0);
    }
}

pub(super) fn cr_to_lf(text: &mut [u8]) {
    text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
}
