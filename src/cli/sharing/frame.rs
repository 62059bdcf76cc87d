//! What an owner and a guest say to each other: a kind, a little-endian `u32` length, and that many bytes.

use std::ffi::OsString;
use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

use crate::cli::Terminal;

/// Owner and guest must agree on this, since each reads the same arguments. Raise the number when a
/// frame changes; `Welcome` and `Leaving` never do.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (protocol 1)");
/// Room for the largest reading.
const MAX_FRAME_BYTES: usize = settee::limits::MAX_VALUE_BYTES;
/// How much of a stream goes in one frame.
pub const BLOCK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The owner's first frame, with its [`VERSION`].
    Welcome,
    /// In place of that: the store is about to be free.
    Leaving,

    /// A guest's first frame: a [`Request`] as JSON.
    Command,
    /// Some of its standard input; empty at the end.
    Input,
    /// Why the rest of that cannot be read.
    InputFailed,
    /// Its standard output takes no more.
    OutputClosed,
    /// The command has started to read its input.
    WantInput,
    Output,
    Message,
    /// The exit status, as one byte.
    Exit,

    /// An ingest's first frame: the scope.
    Series,
    /// The length of a device's name as one byte, the name, and the reading.
    Reading,
    /// The end of a batch of those.
    Commit,
    /// The answer to `Series` or `Commit`: the number of duplicates, as a little-endian `u64`.
    Stored,
    /// The other answer: why not.
    Refused,

    /// To a remote guest: the name of the next file in the folder that its command fills.
    FileName,
    /// Some of that file, or of the command's output file.
    FileBytes,
    /// The file or the folder is whole.
    FileEnd,
}

impl Kind {
    fn from_byte(byte: u8) -> Option<Self> {
        use Kind::*;
        let commands = [Command, Input, InputFailed, OutputClosed, WantInput, Output, Message, Exit];
        let ingests = [Series, Reading, Commit, Stored, Refused];
        let files = [FileName, FileBytes, FileEnd];
        [Welcome, Leaving]
            .into_iter()
            .chain(commands)
            .chain(ingests)
            .chain(files)
            .find(|&kind| kind as u8 == byte)
    }
}

/// A command, and the circumstances in which it was typed.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub words: Vec<OsString>,
    #[serde(default)]
    pub login: crate::cli::arguments::Login,
    /// The store's folder as the guest spells it, which may have come from its environment.
    pub data: OsString,
    pub working_dir: OsString,
    pub process: u32,
    /// Its `AWS_*` variables, unless the owner is on another machine.
    #[serde(default)]
    pub s3_variables: std::collections::BTreeMap<String, String>,
    pub stdin_is_terminal: bool,
    pub stdout: Option<Terminal>,
    pub stderr: Option<Terminal>,
}

/// Sends `parts` as one frame.
pub fn send(stream: &mut impl Write, kind: Kind, parts: &[&[u8]]) -> io::Result<()> {
    let len = bounded(parts.iter().map(|part| part.len()).sum())?;
    let [a, b, c, d] = (len as u32).to_le_bytes();
    stream.write_all(&[kind as u8, a, b, c, d])?;
    parts.iter().try_for_each(|part| stream.write_all(part))
}

/// Reads the next frame into `payload`. The end of the stream is an error.
pub fn receive(stream: &mut impl Read, payload: &mut Vec<u8>) -> io::Result<Kind> {
    let mut head = [0; 5];
    stream.read_exact(&mut head)?;
    let [kind, len @ ..] = head;
    let kind = Kind::from_byte(kind).ok_or_else(unexpected)?;
    payload.resize(bounded(u32::from_le_bytes(len) as usize)?, 0);
    stream.read_exact(payload).map(|()| kind)
}

pub fn unexpected() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the other process sent a message that makes no sense")
}

fn bounded(len: usize) -> io::Result<usize> {
    let too_long =
        || io::Error::other(format!("a message is longer than the limit of {MAX_FRAME_BYTES} bytes"));
    (len <= MAX_FRAME_BYTES).then_some(len).ok_or_else(too_long)
}
