//! One change of one document, made through the same rules as every other write.

use bytes::Bytes;
use settee_storage::{Collection, MutateOptions, MutateSpec, Transaction};

use crate::document::Version;
use crate::{Error, Result, Text, Value, code};

/// The flags by which the SDKs know JSON, and plain bytes.
const JSON_FLAGS: u32 = 0x0200_0000;
const BINARY_FLAGS: u32 = 0x0300_0000;

#[derive(Clone)]
pub(crate) struct Write {
    pub key: Text,
    /// None to delete the document.
    pub body: Option<Bytes>,
    /// The xattrs to set, or with no value to remove.
    pub xattrs: Vec<(Text, Option<Vec<u8>>)>,
    pub options: MutateOptions,
}

impl Write {
    pub fn body_of(value: &Value) -> Bytes {
        if let Value::Binary(bytes) = value { Bytes::clone(bytes) } else { value.to_json().into() }
    }

    pub fn flags_of(value: &Value) -> u32 {
        if matches!(value, Value::Binary(_)) { BINARY_FLAGS } else { JSON_FLAGS }
    }

    pub fn size(&self) -> usize {
        let xattrs = self.xattrs.iter().flat_map(|(_, value)| value).map(Vec::len);
        size_of::<Self>() + self.key.len() + self.body.as_ref().map_or(0, Bytes::len) + xattrs.sum::<usize>()
    }

    /// Makes the write, or changes nothing. Returns the new version if that is asked for and there is one.
    pub fn apply(
        &self,
        transaction: &mut Transaction,
        collection: &Collection,
        returning: bool,
    ) -> Result<Option<Version>> {
        let mut specs = Vec::with_capacity(self.xattrs.len() + 1);
        for (name, value) in &self.xattrs {
            if name.contains(['.', '[']) {
                return Err(Error::new(
                    code::BAD_OPTIONS,
                    format!("{name:?} is not an xattr name: it has a . or a ["),
                ));
            }
            let set = |value| MutateSpec::upsert(name.as_str(), value);
            specs.push(value.as_ref().map_or_else(|| MutateSpec::remove(name.as_str()), set).xattr());
        }
        specs.push(self.body.as_ref().map_or_else(MutateSpec::delete_document, MutateSpec::set_body));
        let key = self.key.as_bytes();
        transaction.mutate_in(collection, key, &specs, self.options).map_err(|cause| self.failure(cause))?;
        Ok(if returning { transaction.get(collection, key)?.map(Version::from) } else { None })
    }

    pub fn failure(&self, cause: settee_storage::Error) -> Error {
        use settee_storage::Error::{CasMismatch, Exists, NotFound};
        let (reason, message) = match cause {
            Exists => (code::KEY_EXISTS, format!("Duplicate Key: {}", self.key)),
            NotFound => (code::KEY_NOT_FOUND, format!("Key not found: {}", self.key)),
            CasMismatch => (
                code::CAS_MISMATCH,
                format!("CAS mismatch: {} has changed since the statement read it", self.key),
            ),
            other => (code::MUTATION, format!("{}: {other}", self.key)),
        };
        let details = [("code", reason.into()), ("message", message.as_str().into())];
        Error::new(code::MUTATION, format!("DML Error: {message}")).because(Value::object(details))
    }
}
