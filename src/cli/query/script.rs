//! The text of some statements, and errors that point into it.

use std::io::Read;

use console::measure_text_width;
use encoding_rs_io::DecodeReaderBytesBuilder;
use settee::query::syntax::Piece;
use settee::query::{Error, Place};

use crate::cli::text::printable;
use crate::cli::{Failure, Messages, Result};

const MAX_BYTES: u64 = 256 << 20;
/// How much of a long line is shown on each side of an error.
const SURROUNDINGS: usize = 50;

pub struct Script {
    /// Its file's, if it was read.
    pub name: Option<String>,
    pub text: String,
}

impl Script {
    /// Reads UTF-8, or UTF-16 that starts with a byte order mark.
    pub fn read(name: String, input: impl Read) -> Result<Self> {
        let mut input = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(input)
            .take(MAX_BYTES + 1);
        let mut bytes = Vec::new();
        input.read_to_end(&mut bytes).map_err(|cause| Failure::about(&name, cause))?;
        if input.limit() == 0 {
            return Err(Failure::about(
                name,
                format_args!("a script may have at most {} MiB", MAX_BYTES >> 20),
            ));
        }
        match String::from_utf8(bytes) {
            Ok(text) => Ok(Self { name: Some(name), text }),
            Err(error) => {
                let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                let line = 1 + memchr::memchr_iter(b'\n', good).count();
                Err(Failure::about(
                    format_args!("{name}, line {line}"),
                    "this is not UTF-8; save the file as UTF-8",
                ))
            }
        }
    }

    /// Prints an error of one of its statements, with the line and a caret if the error has a place.
    pub fn report(&self, piece: &Piece, error: &Error, stderr: &Messages) {
        let place = error.place().map(|Place { line, column }| Place {
            line: piece.place.line + line.saturating_sub(1),
            column: if line == 1 { piece.place.column + column - 1 } else { column },
        });
        let line = place.unwrap_or(piece.place).line;
        let origin = match &self.name {
            Some(name) => format!("{name}, line {line}: "),
            None if self.text.trim().contains('\n') => format!("line {line}: "),
            None => String::new(),
        };
        stderr.say(format_args!("error: {origin}{} [{}]", error.message(), error.code()));
        let Some(Place { line, column }) = place else { return };
        let mut lines = self.text.lines().flat_map(|line| line.split('\r'));
        let Some(text) = lines.nth((line as usize).saturating_sub(1)) else { return };
        let column = (column as usize).saturating_sub(1);
        let part = |start: usize, end: usize| {
            let part: String = text.chars().take(end).skip(start).collect();
            printable(&part.replace('\t', " ")).into_owned()
        };
        let cut = |is_cut| if is_cut { "…" } else { "" };
        let before =
            format!("{}{}", cut(column > SURROUNDINGS), part(column.saturating_sub(SURROUNDINGS), column));
        let (after, more) =
            (part(column, column + SURROUNDINGS), text.chars().nth(column + SURROUNDINGS).is_some());
        stderr.say(format_args!("  {before}{after}{}", cut(more)));
        stderr.say(format_args!("  {}^", " ".repeat(measure_text_width(&before))));
    }
}
