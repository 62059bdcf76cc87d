//! Parquet among the inputs, which is read as the JSON Lines that its rows make.

use std::io::{self, Cursor, Read};
use std::path::Path;

use crate::formats::{ByteCount, Reader};

/// The magic number and the first byte of a header. A table's first column may well be named PAR1.
const START: &[u8] = b"PAR1\x15";

/// Whether the bytes are Parquet, and all of them again. This waits for no more than tells.
pub(super) fn sniff(mut bytes: Reader) -> io::Result<(bool, Reader)> {
    let mut start = Vec::new();
    while start.len() < START.len() && START.starts_with(&start) {
        if bytes.by_ref().take(1).read_to_end(&mut start)? == 0 {
            break;
        }
    }
    Ok((start == START, Box::new(Cursor::new(start).chain(bytes))))
}

/// A stream as it is, unless it is Parquet. That has its footer last, so it waits in a temporary file.
pub(crate) fn of_stream(bytes: Reader) -> io::Result<Reader> {
    let (is_parquet, mut bytes) = sniff(bytes)?;
    if !is_parquet {
        return Ok(bytes);
    }
    let mut file = tempfile::Builder::new().prefix("settee-input-").tempfile()?;
    io::copy(&mut bytes, &mut file)?;
    Ok(Box::new(Spooled { lines: lines(file.path(), ByteCount::default())?, _file: file }))
}

struct Spooled {
    lines: Reader,
    _file: tempfile::NamedTempFile,
}

impl Read for Spooled {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.lines.read(buffer)
    }
}

#[cfg(not(feature = "lake"))]
pub(super) fn lines(_: &Path, _: ByteCount) -> io::Result<Reader> {
    Err(io::Error::other("this build cannot read Parquet: it lacks the lake feature"))
}

#[cfg(feature = "lake")]
pub(super) fn lines(path: &Path, count: ByteCount) -> io::Result<Reader> {
    use crate::lake::{Error, JsonLines};

    struct Counted(JsonLines, ByteCount);

    impl Read for Counted {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let before = self.0.bytes_read();
            let read = self.0.read(buffer);
            self.1.add(self.0.bytes_read() - before);
            read
        }
    }

    Ok(Box::new(Counted(JsonLines::open(path).map_err(Error::without_url)?, count)))
}
