//! What can go wrong at one path.

use crate::limits::MAX_DEPTH;

/// Why one path of a sub-document call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PathError {
    /// Nothing is at the path (status 0xc0).
    #[error("the path does not exist")]
    NotFound,
    /// The path or the operation takes a value for another type (0xc1).
    #[error("the document has another type of value there")]
    Mismatch,
    /// The path is malformed, or does not suit the operation (0xc2).
    #[error("the path is invalid: {0}")]
    Invalid(&'static str),
    /// The path has too many components (0xc3).
    #[error("the path has more components than the limit of {MAX_DEPTH}")]
    TooDeep,
    /// The way to the path leads over a value that is nested too deeply (0xc4).
    #[error("the document is nested more deeply than the limit of {MAX_DEPTH} levels")]
    DocumentTooDeep,
    /// The new value would not leave valid JSON, or does not suit the operation (0xc5).
    #[error("the value cannot be stored there: {0}")]
    CannotInsert(&'static str),
    /// The body is not JSON (0xc6).
    #[error("the document is not JSON")]
    NotJson,
    /// A counter found a number that 64 signed bits cannot hold (0xc7).
    #[error("the number there does not fit in 64 signed bits")]
    NumberTooLarge,
    /// A counter's delta is 0 (0xc8).
    #[error("a counter's delta must not be 0")]
    ZeroDelta,
    /// An insert found the path taken, or add-unique found the value in the array (0xc9).
    #[error("it already exists")]
    Exists,
    /// The new value would be nested too deeply (0xca).
    #[error("the value would nest the document more deeply than the limit of {MAX_DEPTH} levels")]
    ValueTooDeep,
    /// The path names a virtual xattr that does not exist (0xd1).
    #[error("the virtual xattrs are $document, $XTOC and $vbucket")]
    UnknownVirtualXattr,
    /// A `${$document.…}` macro names a field that does not exist (0xd5).
    #[error("the macro names no field of $document")]
    UnknownVirtualMacro,
    /// A spec asks for a binary value, and another kind is there (0xd8).
    #[error("the value there was not stored as binary")]
    NotBinary,
}
