//! One of the archive's files as the JSON Lines that were stored, for `ingest`.

use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use settee_storage::push_string;
use settee_storage::subdoc::members;

use super::columns::DEVICE;
use super::decode::Stored;
use super::files::FOOTER_KEY;
use crate::lake::{Entry, Error, Location, ParquetFile, Result};

const BLOCK_BYTES: usize = 256 << 10;

/// Some lines, and their number.
type Block = (Vec<u8>, u64);

/// Gives some lines at a time. Its thread ends when it is dropped.
pub(in crate::lake) struct StoredLines(Receiver<Result<Block>>);

impl StoredLines {
    /// `None` if it is some other Parquet file.
    pub fn of(file: &ParquetFile, location: &Location, entry: &Entry) -> Result<Option<Self>> {
        if file.note(FOOTER_KEY).is_none() {
            return Ok(None);
        }
        let (stored, url) = (Stored::open(location, entry)?, location.url_of(&entry.path));
        let (sender, blocks) = sync_channel(2);
        let decode = move || {
            let mut block = Block::default();
            let done = stored.buckets(None, |device, _, readings| {
                readings.iter().for_each(|(_, json)| push_line(&mut block, device, json));
                if block.0.len() >= BLOCK_BYTES {
                    sender.send(Ok(std::mem::take(&mut block))).map_err(|it| Error::io("the reader", it))?;
                }
                Ok::<_, Error>(())
            });
            sender.send(done.map(|()| block)).ok();
        };
        thread::Builder::new().name("settee-input".into()).spawn(decode).map_err(|it| Error::io(url, it))?;
        Ok(Some(Self(blocks)))
    }

    pub fn block(&mut self) -> Result<Option<Block>> {
        self.0.recv().ok().transpose()
    }
}

/// The file's name would stand for the device of a reading that names none.
fn push_line((lines, count): &mut Block, device: &str, json: &[u8]) {
    let mut json = json.trim_ascii();
    if !members(json).any(|(name, _)| name == DEVICE.as_bytes()) {
        lines.extend_from_slice(format!("{{\"{DEVICE}\":").as_bytes());
        push_string(lines, device);
        lines.push(b',');
        json = json.strip_prefix(b"{").unwrap_or(json);
    }
    lines.extend(json.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
    lines.push(b'\n');
    *count += 1;
}
