//! Readers that end an input which would go on and on without giving anything of use.

use std::io::{self, BufReader, Read};

use super::{ByteCount, MAX_DOCUMENT_TEXT_BYTES, Reader};

/// Sensor data shrinks tenfold or so, and a hundredfold if it hardly changes.
const MAX_EXPANSION: u64 = 1000;
/// An archive may give this much whatever its size.
const FREE_BYTES: u64 = 16 << 20;
/// What is read ahead counts as taken, so it must not earn more than is free.
const READ_BYTES: usize = (FREE_BYTES / MAX_EXPANSION) as usize;
/// The longest run of white space. A document that holds one is still read.
const MAX_BLANK_BYTES: usize = MAX_DOCUMENT_TEXT_BYTES;

/// Decompresses `packed`, and fails once that has given too much for what it has taken.
pub(super) fn unpack<R: Read + Send + 'static>(
    packed: Reader,
    decoder: impl FnOnce(BufReader<Reader>) -> io::Result<R>,
) -> io::Result<Reader> {
    let taken = ByteCount::default();
    let decoder = decoder(BufReader::with_capacity(READ_BYTES, taken.watch(packed)))?;
    Ok(Box::new(Unpacked { decoder, taken, given: 0 }))
}

struct Unpacked<R> {
    decoder: R,
    taken: ByteCount,
    given: u64,
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.given > FREE_BYTES && self.given / MAX_EXPANSION > self.taken.get() {
            return Err(io::Error::other(format!(
                "it unpacks to more than the limit of {MAX_EXPANSION} times its size; \
                 if that is right, unpack it first"
            )));
        }
        self.decoder.read(buffer).inspect(|&len| self.given += len as u64)
    }
}

/// Text that fails once it has been blank for too long.
pub(super) struct NotBlank<R> {
    text: R,
    blank_bytes: usize,
}

impl<R> NotBlank<R> {
    pub fn new(text: R) -> Self {
        Self { text, blank_bytes: 0 }
    }
}

impl<R: Read> Read for NotBlank<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.blank_bytes > MAX_BLANK_BYTES {
            let limit = MAX_BLANK_BYTES >> 20;
            return Err(io::Error::other(format!("white space has no end within the limit of {limit} MiB")));
        }
        let len = self.text.read(buffer)?;
        self.blank_bytes = match buffer[..len].trim_ascii_end().len() {
            0 => self.blank_bytes + len,
            end => len - end,
        };
        Ok(len)
    }
}
