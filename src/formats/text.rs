//! An input's bytes, decompressed and decoded, with a way to look ahead.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::stop::{Blocks, Stop};

use super::bounds::{NotBlank, unpack};

/// A stream is read in blocks as large as a pipe's buffer, and this many may wait.
const BLOCK_BYTES: usize = 64 << 10;
const WAITING_BLOCKS: usize = 32;

/// A source of bytes that can move between threads.
pub type Reader = Box<dyn Read + Send>;

enum Source {
    File(Reader),
    /// A thread does the blocking reads, so that a quiet stream can be told from a busy one.
    Stream(Receiver<io::Result<Vec<u8>>>, Weak<Blocks>),
    Ended,
}

/// The text of one input. A read error ends it, and is kept for [`Text::take_fault`].
pub(crate) struct Text {
    source: Source,
    ahead: Vec<u8>,
    consumed: usize,
    fault: Option<io::Error>,
}

impl Text {
    fn new(source: Source) -> Self {
        Self { source, ahead: Vec::new(), consumed: 0, fault: None }
    }

    pub fn from_file(bytes: Reader) -> io::Result<Self> {
        Ok(Self::new(Source::File(decode(bytes)?)))
    }

    pub fn from_stream(open: impl FnOnce() -> io::Result<Reader> + Send + 'static) -> io::Result<Self> {
        let (blocks, receiver) = mpsc::sync_channel(WAITING_BLOCKS);
        let blocks = Arc::new(blocks);
        let sender = Arc::downgrade(&blocks);
        std::thread::Builder::new().name("settee-input".into()).spawn(move || {
            if let Err(fault) = open().and_then(decode).and_then(|text| pump(text, &blocks)) {
                // Nobody is left to tell if the receiver has gone.
                blocks.send(Err(fault)).ok();
            }
        })?;
        Ok(Self::new(Source::Stream(receiver, sender)))
    }

    /// A copy of the text that has been looked at. A row that is still arriving is left out.
    pub(super) fn replay(&self) -> Self {
        let fault = (!self.is_complete()).then(|| io::ErrorKind::WouldBlock.into());
        Self { ahead: self.ahead().to_vec(), fault, ..Self::new(Source::Ended) }
    }

    /// Lets `stop` cut short a wait on a quiet stream.
    pub(super) fn wake_on(&self, stop: &Stop) {
        if let Source::Stream(_, sender) = &self.source {
            stop.watch(sender.clone());
        }
    }

    pub(super) fn is_stream(&self) -> bool {
        matches!(self.source, Source::Stream(..))
    }

    /// Whether nothing follows [`Text::ahead`].
    pub(super) fn has_ended(&self) -> bool {
        matches!(self.source, Source::Ended)
    }

    /// Whether the text has ended, and not through a fault.
    pub(super) fn is_complete(&self) -> bool {
        self.has_ended() && self.fault.is_none()
    }

    pub(super) fn take_fault(&mut self) -> Option<io::Error> {
        self.fault.take()
    }

    pub(super) fn ahead(&self) -> &[u8] {
        &self.ahead[self.consumed..]
    }

    /// Adds a block to [`Text::ahead`]. False at the end, or if a stream stays quiet for `patience`.
    pub(super) fn look_further(&mut self, patience: Duration) -> bool {
        let block = match &mut self.source {
            Source::Ended => return false,
            Source::File(file) => read_block(file),
            Source::Stream(blocks, _) => match blocks.recv_timeout(patience) {
                Ok(Err(fault)) if fault.kind() == io::ErrorKind::Interrupted => return false,
                Ok(block) => block,
                Err(RecvTimeoutError::Timeout) => return false,
                Err(RecvTimeoutError::Disconnected) => Ok(Vec::new()),
            },
        };
        match block {
            Ok(block) if block.is_empty() => self.end(None),
            Ok(block) if self.ahead().is_empty() => (self.ahead, self.consumed) = (block, 0),
            Ok(block) => self.ahead.extend_from_slice(&block),
            Err(fault) => self.end(Some(fault)),
        }
        !self.has_ended()
    }

    /// Fills the start of `buffer`. Zero at the end, or if a stream stays quiet for `patience`.
    pub(super) fn read(&mut self, buffer: &mut [u8], patience: Duration) -> usize {
        if self.ahead().is_empty() {
            if let Source::File(file) = &mut self.source {
                match read_uninterrupted(file, buffer) {
                    Ok(0) => self.end(None),
                    Ok(len) => return len,
                    Err(fault) => self.end(Some(fault)),
                }
            }
            self.look_further(patience);
        }
        let len = self.ahead().len().min(buffer.len());
        buffer[..len].copy_from_slice(&self.ahead()[..len]);
        self.consumed += len;
        len
    }

    /// Ends the text here, without reading the rest.
    pub(super) fn abandon(&mut self, fault: io::Error) {
        self.consumed = self.ahead.len();
        self.end(Some(fault));
    }

    fn end(&mut self, fault: Option<io::Error>) {
        (self.source, self.fault) = (Source::Ended, fault);
    }
}

fn decode(mut bytes: Reader) -> io::Result<Reader> {
    let mut magic = Vec::new();
    bytes.by_ref().take(4).read_to_end(&mut magic)?;
    let bytes = Box::new(Cursor::new(magic.clone()).chain(bytes));
    let bytes: Reader = match magic[..] {
        [0x1f, 0x8b, ..] => unpack(bytes, |bytes| Ok(flate2::bufread::MultiGzDecoder::new(bytes)))?,
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            unpack(bytes, zstd::Decoder::with_buffer)?
        }
        _ => bytes,
    };
    // UTF-8 passes through unchecked, so that a bad byte rejects its row instead of becoming U+FFFD.
    Ok(Box::new(NotBlank::new(
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes),
    )))
}

/// Sends `text` on in blocks, until it ends or nobody receives them.
pub fn pump(mut text: Reader, blocks: &Blocks) -> io::Result<()> {
    loop {
        let block = read_block(&mut text)?;
        if block.is_empty() || blocks.send(Ok(block)).is_err() {
            return Ok(());
        }
    }
}

fn read_block(text: &mut Reader) -> io::Result<Vec<u8>> {
    let mut block = vec![0; BLOCK_BYTES];
    let len = read_uninterrupted(text, &mut block)?;
    block.truncate(len);
    Ok(block)
}

fn read_uninterrupted(text: &mut Reader, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match text.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
