//! The protocol's status codes, the error map that describes them, and which one each error is.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use crate::{Error, PathError};

macro_rules! statuses {
    ($($variant:ident = $code:literal, $name:literal, [$($attribute:literal),*], $meaning:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Status { $($variant = $code,)* }

        const DESCRIPTIONS: &[(Status, &str, &[&str], &str)] =
            &[$((Status::$variant, $name, &[$($attribute),*], $meaning),)*];
    };
}

statuses! {
    Success = 0x00, "SUCCESS", ["success"], "Done";
    NotFound = 0x01, "KEY_ENOENT", ["item-only"], "No item has that key";
    Exists = 0x02, "KEY_EEXISTS", ["item-only"], "The key is taken, or the CAS does not match";
    TooBig = 0x03, "E2BIG", ["item-only", "invalid-input"], "The value is too large";
    Invalid = 0x04, "EINVAL", ["invalid-input"], "The request is malformed";
    NotStored = 0x05, "NOT_STORED", ["item-only"], "There is no item to add to";
    NotACounter = 0x06, "DELTA_BADVAL", ["item-only", "invalid-input"], "The value is not a counter";
    NoBucket = 0x08, "NO_BUCKET", ["conn-state-invalidated"], "No bucket has been selected";
    Locked = 0x09, "LOCKED", ["item-locked", "item-only", "retry-now"], "The item is locked";
    NotLocked = 0x0e, "NOT_LOCKED", ["item-only"], "The item is not locked";
    AuthError = 0x20, "AUTH_ERROR", ["auth"], "The name or the password is wrong";
    AuthContinue = 0x21, "AUTH_CONTINUE", ["special-handling"], "The login needs another step";
    NoAccess = 0x24, "EACCESS", ["auth"], "The user's roles do not allow this";
    UnknownFrameInfo = 0x80, "UNKNOWN_FRAME_INFO", ["support"], "The request has a framing extra that is not served";
    UnknownCommand = 0x81, "UNKNOWN_COMMAND", ["support"], "The command is not served";
    NotSupported = 0x83, "NOT_SUPPORTED", ["support"], "That use of the command is not served";
    Internal = 0x84, "EINTERNAL", ["internal"], "The store failed";
    Busy = 0x85, "EBUSY", ["temp", "retry-later"], "Too many scans are open";
    Temporary = 0x86, "ETMPFAIL", ["temp", "retry-now"], "Try again";
    InvalidXattr = 0x87, "XATTR_EINVAL", ["invalid-input"], "The xattr's name is not valid";
    UnknownCollection = 0x88, "UNKNOWN_COLLECTION", ["invalid-input", "item-only"], "There is no such collection";
    UnknownScope = 0x8c, "UNKNOWN_SCOPE", ["invalid-input", "item-only"], "There is no such scope";
    InvalidDurability = 0xa0, "DURABILITY_INVALID_LEVEL", ["invalid-input"], "There is no such durability level";
    ScanMore = 0xa6, "RANGE_SCAN_MORE", ["success"], "The scan has more";
    ScanComplete = 0xa7, "RANGE_SCAN_COMPLETE", ["success"], "The scan has ended";
    WrongVbucketUuid = 0xa8, "VBUUID_NOT_EQUAL", ["invalid-input"], "The mutation token is of another bucket";
    PathNotFound = 0xc0, "SUBDOC_PATH_ENOENT", ["subdoc", "item-only"], "The path does not exist";
    PathMismatch = 0xc1, "SUBDOC_PATH_MISMATCH", ["subdoc", "item-only"], "Another type of value is at the path";
    PathInvalid = 0xc2, "SUBDOC_PATH_EINVAL", ["subdoc", "invalid-input"], "The path is not valid";
    PathTooDeep = 0xc3, "SUBDOC_PATH_E2BIG", ["subdoc", "invalid-input"], "The path has too many components";
    DocumentTooDeep = 0xc4, "SUBDOC_DOC_E2DEEP", ["subdoc", "item-only"], "The document is nested too deeply";
    CannotInsert = 0xc5, "SUBDOC_VALUE_CANTINSERT", ["subdoc", "invalid-input"], "The value cannot be stored there";
    NotJson = 0xc6, "SUBDOC_DOC_NOTJSON", ["subdoc", "item-only"], "The document is not JSON";
    NumberTooLarge = 0xc7, "SUBDOC_NUM_ERANGE", ["subdoc", "item-only"], "The stored number is too large";
    InvalidDelta = 0xc8, "SUBDOC_DELTA_EINVAL", ["subdoc", "invalid-input"], "The delta is 0 or not an integer";
    PathExists = 0xc9, "SUBDOC_PATH_EEXISTS", ["subdoc", "item-only"], "The path already exists";
    ValueTooDeep = 0xca, "SUBDOC_VALUE_ETOODEEP", ["subdoc", "invalid-input"], "The value is nested too deeply";
    InvalidCombination = 0xcb, "SUBDOC_INVALID_COMBO", ["subdoc", "invalid-input"], "The specs cannot go together";
    PathFailed = 0xcc, "SUBDOC_MULTI_PATH_FAILURE", ["subdoc", "special-handling"], "A spec failed";
    SuccessDeleted = 0xcd, "SUBDOC_SUCCESS_DELETED", ["subdoc", "item-deleted", "success"], "Done, on a tombstone";
    InvalidFlags = 0xce, "SUBDOC_XATTR_INVALID_FLAG_COMBO", ["subdoc", "invalid-input"], "The flags cannot go together";
    UnknownMacro = 0xd0, "SUBDOC_XATTR_UNKNOWN_MACRO", ["subdoc", "invalid-input"], "There is no such macro";
    UnknownVirtualXattr = 0xd1, "SUBDOC_XATTR_UNKNOWN_VATTR", ["subdoc", "invalid-input"], "There is no such virtual xattr";
    ReadOnlyXattr = 0xd2, "SUBDOC_XATTR_CANT_MODIFY_VATTR", ["subdoc", "invalid-input"], "Virtual xattrs are read-only";
    PathFailedDeleted = 0xd3, "SUBDOC_MULTI_PATH_FAILURE_DELETED", ["subdoc", "item-deleted", "special-handling"], "A spec failed, on a tombstone";
    XattrOrder = 0xd4, "SUBDOC_INVALID_XATTR_ORDER", ["subdoc", "invalid-input"], "Xattr specs must come first";
    UnknownVirtualMacro = 0xd5, "SUBDOC_XATTR_UNKNOWN_VATTR_MACRO", ["subdoc", "invalid-input"], "$document has no such field";
    NotDeleted = 0xd6, "SUBDOC_CAN_ONLY_REVIVE_DELETED_DOCUMENTS", ["subdoc", "item-only"], "Only a tombstone can be revived";
    TombstoneWithValue = 0xd7, "SUBDOC_DELETED_DOCUMENT_CANT_HAVE_VALUE", ["subdoc", "item-only"], "A tombstone cannot have a value";
    NotBinary = 0xd8, "SUBDOC_FIELD_NOT_BINARY_VALUE", ["subdoc", "item-only"], "The value was not stored as binary";
}

/// The answer to `GET_ERROR_MAP`.
pub fn error_map(version: u16) -> Value {
    let entry = |&(status, name, attrs, desc): &(Status, &str, &[&str], &str)| {
        (format!("{:x}", status as u16), json!({"name": name, "desc": desc, "attrs": attrs}))
    };
    json!({"version": version, "revision": 1, "errors": Map::from_iter(DESCRIPTIONS.iter().map(entry))})
}

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

/// Why a request was not carried out.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: Status,
    /// Empty if the status says it all.
    pub reason: Cow<'static, str>,
}

impl Status {
    pub fn because(self, reason: impl Into<Cow<'static, str>>) -> Refusal {
        Refusal { status: self, reason: reason.into() }
    }
}

/// Refuses a malformed request unless `holds`.
#[inline]
pub fn require(holds: bool, rule: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Status::Invalid.because(rule)) }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match &error {
            // These are everyday answers, so they cost no text.
            Error::NotFound => return Status::NotFound.because(""),
            Error::Exists | Error::CasMismatch => return Status::Exists.because(""),
            Error::Locked => return Status::Locked.because(""),
            Error::ValueTooLarge { .. } | Error::SystemXattrsTooLarge { .. } => Status::TooBig,
            Error::KeyLength { .. }
            | Error::PathTooLong { .. }
            | Error::ExpiryTooLate
            | Error::InvalidArgument(_) => Status::Invalid,
            Error::NotStored => Status::NotStored,
            Error::NotACounter => Status::NotACounter,
            Error::NotLocked => Status::NotLocked,
            Error::InvalidXattrName { .. } => Status::InvalidXattr,
            Error::CollectionDropped | Error::CollectionNotFound(_) => Status::UnknownCollection,
            Error::PathCount { .. } | Error::DeleteNotAlone => Status::InvalidCombination,
            Error::Path { cause, .. } => (*cause).into(),
            Error::MacroOutsideXattr | Error::MisplacedBinary => Status::InvalidFlags,
            Error::UnknownMacro(_) => Status::UnknownMacro,
            Error::ReadOnlyXattr(_) => Status::ReadOnlyXattr,
            Error::XattrOrder => Status::XattrOrder,
            Error::NotDeleted => Status::NotDeleted,
            Error::TombstoneWithValue => Status::TombstoneWithValue,
            Error::Closed => Status::Temporary,
            _ => Status::Internal,
        };
        status.because(error.to_string())
    }
}

impl From<PathError> for Status {
    fn from(error: PathError) -> Self {
        match error {
            PathError::NotFound => Self::PathNotFound,
            PathError::Mismatch => Self::PathMismatch,
            PathError::Invalid(_) => Self::PathInvalid,
            PathError::TooDeep => Self::PathTooDeep,
            PathError::DocumentTooDeep => Self::DocumentTooDeep,
            PathError::CannotInsert(_) => Self::CannotInsert,
            PathError::NotJson => Self::NotJson,
            PathError::NumberTooLarge => Self::NumberTooLarge,
            PathError::ZeroDelta => Self::InvalidDelta,
            PathError::Exists => Self::PathExists,
            PathError::ValueTooDeep => Self::ValueTooDeep,
            PathError::UnknownVirtualXattr => Self::UnknownVirtualXattr,
            PathError::UnknownVirtualMacro => Self::UnknownVirtualMacro,
            PathError::NotBinary => Self::NotBinary,
            _ => Self::Internal,
        }
    }
}
