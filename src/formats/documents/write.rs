//! Documents as JSON Lines or one JSON array.

use std::io::{self, Write};

use memchr::memchr2;

use super::JsonLayout;

pub(crate) struct DocumentWriter<W> {
    output: W,
    layout: JsonLayout,
    is_empty: bool,
}

impl<W: Write> DocumentWriter<W> {
    pub fn new(output: W, layout: JsonLayout) -> Self {
        Self { output, layout, is_empty: true }
    }

    /// Writes valid JSON as it is, less any line ends if it must fit a line.
    pub fn write(&mut self, mut json: &[u8]) -> io::Result<()> {
        if self.layout == JsonLayout::List {
            self.output.write_all(if std::mem::take(&mut self.is_empty) { b"[\n" } else { b",\n" })?;
            return self.output.write_all(json);
        }
        while let Some(line_end) = memchr2(b'\n', b'\r', json) {
            self.output.write_all(&json[..line_end])?;
            json = &json[line_end + 1..];
        }
        self.output.write_all(json)?;
        self.output.write_all(b"\n")
    }

    pub fn finish(mut self) -> io::Result<W> {
        if self.layout == JsonLayout::List {
            self.output.write_all(if self.is_empty { b"[]\n" } else { b"\n]\n" })?;
        }
        self.output.flush().map(|()| self.output)
    }
}
