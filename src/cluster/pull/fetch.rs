//! Reads one version of an item whole: its value, flags, expiry and xattrs.

use std::time::Duration;

use couchbase::collection::Collection;
use couchbase::error::{Error as SdkError, ErrorKind};
use couchbase::results::kv_results::{GetResult, LookupInResult};
use couchbase::subdoc::lookup_in_specs::{GetSpecOptions, LookupInSpec};
use settee_storage::Bytes;

use crate::cluster::link::within;

/// How often an item is read before it is taken to change too quickly.
const READS: u32 = 8;
/// How many of those may fail, each having waited four times as long as the one before.
const FAILURES: u32 = 4;

pub(super) enum Fetched {
    Found(Version),
    /// It has been removed since it was listed.
    Gone,
    Unsteady,
}

pub(super) struct Version {
    pub body: GetResult,
    pub expiry: u32,
    pub xattrs: Vec<(String, Bytes)>,
}

impl Fetched {
    pub fn size(&self) -> usize {
        let Self::Found(Version { body, xattrs, .. }) = self else { return 0 };
        body.content_as_raw().0.len() + xattrs.iter().map(|(_, value)| value.len()).sum::<usize>()
    }
}

pub(super) async fn fetch(source: &Collection, key: &str, patience: Duration) -> Result<Fetched, SdkError> {
    let mut failures = 0;
    for _ in 0..READS {
        match within(patience * 4_u32.pow(failures), read(source, key)).await {
            Ok(Some(version)) => return Ok(Fetched::Found(version)),
            Ok(None) => {}
            Err(cause) if *cause.kind() == ErrorKind::DocumentNotFound => return Ok(Fetched::Gone),
            Err(cause) if failures + 1 == FAILURES || *cause.kind() == ErrorKind::AuthenticationFailure => {
                return Err(cause);
            }
            Err(_) => {
                failures += 1;
                tokio::time::sleep(Duration::from_millis(200) * failures).await;
            }
        }
    }
    Ok(Fetched::Unsteady)
}

/// `None` if it changed between the calls.
async fn read(source: &Collection, key: &str) -> Result<Option<Version>, SdkError> {
    let (body, about) =
        tokio::join!(source.get(key, None), xattrs(source, key, &["$document.exptime", "$XTOC"]));
    let (body, about) = (body?, about?);
    let mut version = Version { expiry: about.content_as(0)?, xattrs: Vec::new(), body };
    if about.cas() != version.body.cas() {
        return Ok(None);
    }
    // Older servers take only one xattr in a call.
    for name in about.content_as::<Vec<String>>(1)? {
        let found = xattrs(source, key, &[&name]).await?;
        if found.cas() != about.cas() {
            return Ok(None);
        }
        version.xattrs.push((name, found.content_as_raw(0)?));
    }
    Ok(Some(version))
}

async fn xattrs(source: &Collection, key: &str, paths: &[&str]) -> Result<LookupInResult, SdkError> {
    let specs = paths.iter().map(|path| LookupInSpec::get(*path, GetSpecOptions::new().xattr(true)));
    source.lookup_in(key, &Vec::from_iter(specs), None).await
}
