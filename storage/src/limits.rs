//! How large a key, a value and a sub-document call may be.

use crate::{Error, Result, Xattrs};

/// The longest key, in any collection but a bucket's default one.
pub const MAX_KEY_BYTES: usize = 246;
/// The longest key in a bucket's default collection.
pub const MAX_DEFAULT_COLLECTION_KEY_BYTES: usize = 250;
/// The most that a value and its user xattrs may come to.
pub const MAX_VALUE_BYTES: usize = 20 << 20;
/// The most that an item's system xattrs may come to.
pub const MAX_SYSTEM_XATTR_BYTES: usize = 1 << 20;
/// The longest name of an xattr.
pub const MAX_XATTR_NAME_BYTES: usize = 15;
/// The most paths in one sub-document call.
pub const MAX_PATHS: usize = 16;
/// The longest sub-document path.
pub const MAX_PATH_BYTES: usize = 1024;
/// The most components in a path, and the deepest nesting that sub-document calls handle.
pub const MAX_DEPTH: usize = 32;

/// Checks what an item would be after a write.
#[inline]
pub(crate) fn check_size(value_bytes: usize, xattrs: &Xattrs) -> Result<()> {
    let size = value_bytes + xattrs.user_size();
    if size > MAX_VALUE_BYTES {
        return Err(Error::ValueTooLarge { size, limit: MAX_VALUE_BYTES });
    }
    let size = xattrs.system_size();
    if size > MAX_SYSTEM_XATTR_BYTES {
        return Err(Error::SystemXattrsTooLarge { size, limit: MAX_SYSTEM_XATTR_BYTES });
    }
    Ok(())
}
