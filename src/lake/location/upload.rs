//! A file that is being written, and appears only once it is whole.

use std::io::{self, Write};
use std::mem::take;

use bytes::Bytes;
use object_store::{MultipartUpload, ObjectStoreExt};
use tokio::task::JoinHandle;

use super::bucket::Bucket;
use super::folder::Draft;
use super::runtime::{runtime, wait};
use crate::lake::{Error, Result};

/// A smaller file goes in one request. S3 takes 10,000 parts, which makes 156 GiB.
const PART_BYTES: usize = 16 << 20;

/// A file that is being written. Unless it is finished, nothing comes of it.
pub struct Upload {
    target: Target,
    url: String,
    written: u64,
    /// What was written after a failure would leave a gap.
    failure: Option<Error>,
}

pub(super) enum Target {
    File(Draft),
    Object(Parts),
}

impl Upload {
    pub(super) fn new(target: Target, url: String) -> Self {
        Self { target, url, written: 0, failure: None }
    }

    /// Puts the file in its place, durably, and returns its size.
    pub fn finish(self) -> Result<u64> {
        self.failure.map_or(Ok(()), Err)?;
        match self.target {
            Target::File(draft) => draft.publish(true).map(drop),
            Target::Object(mut parts) => parts.finish(),
        }
        .map(|()| self.written)
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let taken = match &mut self.target {
            Target::File(draft) => {
                draft.file.write_all(bytes).map(|()| bytes.len()).map_err(|cause| Error::io(&self.url, cause))
            }
            Target::Object(parts) => parts.write(bytes),
        };
        let taken = taken.inspect_err(|error| self.failure = Some(error.clone()))?;
        self.written += taken as u64;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// One part is sent while the next is filled.
pub(super) struct Parts {
    bucket: Bucket,
    path: String,
    filling: Vec<u8>,
    sending: Option<JoinHandle<object_store::Result<()>>>,
    upload: Option<Box<dyn MultipartUpload>>,
}

impl Parts {
    pub fn new(bucket: Bucket, path: &str) -> Result<Self> {
        bucket.reach(path)?;
        Ok(Self { bucket, path: path.into(), filling: Vec::new(), sending: None, upload: None })
    }

    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        if self.filling.len() == PART_BYTES {
            self.send()?;
        }
        let taken = bytes.len().min(PART_BYTES - self.filling.len());
        self.filling.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn send(&mut self) -> Result<()> {
        self.settle()?;
        let upload = match self.upload.take() {
            Some(upload) => upload,
            None => self
                .bucket
                .request(&self.path, |client, key| async move { client.put_multipart(&key).await })?,
        };
        let part = self.upload.insert(upload).put_part(take(&mut self.filling).into());
        self.sending = Some(runtime()?.spawn(part));
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        let Some(sending) = self.sending.take() else { return Ok(()) };
        let sent = wait(sending)?.map_err(|cause| Error::io(self.bucket.url_of(&self.path), cause))?;
        sent.map_err(|error| self.bucket.failure(&self.path, &error))
    }

    fn finish(&mut self) -> Result<()> {
        if self.upload.is_none() {
            return self.bucket.put(&self.path, Bytes::from(take(&mut self.filling)), true).map(drop);
        }
        self.send()?;
        self.settle()?;
        let Some(mut upload) = self.upload.take() else { return Ok(()) };
        self.bucket.request(&self.path, |_, _| async move {
            let completed = upload.complete().await.map(drop);
            if completed.is_err() {
                upload.abort().await.ok();
            }
            completed
        })
    }
}

impl Drop for Parts {
    /// The service would keep the parts, and charge for them. It is not waited for long.
    fn drop(&mut self) {
        self.sending.take().inspect(|sending| sending.abort());
        if let Some(mut upload) = self.upload.take() {
            let patience = std::time::Duration::from_secs(3);
            wait(async move { tokio::time::timeout(patience, upload.abort()).await.ok() }).ok();
        }
    }
}
