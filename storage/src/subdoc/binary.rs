//! Bytes in an xattr, which Couchbase keeps as a JSON string of a set form.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;

use super::PathError;

const OPENING: &str = "\"cb-content-base64-encoded:";

pub(super) fn encode(bytes: &[u8]) -> String {
    let mut json = OPENING.to_owned();
    BASE64_STANDARD.encode_string(bytes, &mut json);
    json + "\""
}

pub(super) fn decode(json: &[u8]) -> Result<Bytes, PathError> {
    let encoded = json.strip_prefix(OPENING.as_bytes()).and_then(|rest| rest.strip_suffix(b"\""));
    encoded
        .and_then(|encoded| BASE64_STANDARD.decode(encoded).ok())
        .map(Bytes::from)
        .ok_or(PathError::NotBinary)
}
