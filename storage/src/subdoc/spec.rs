//! What a caller asks of one path.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lookup {
    Get,
    Exists,
    Count,
    Body,
}

/// One read in a [`lookup_in`](crate::Collection::lookup_in).
#[derive(Clone, Debug)]
pub struct LookupSpec {
    pub(super) op: Lookup,
    pub(super) path: String,
    pub(super) xattr: bool,
    pub(super) binary: bool,
}

impl LookupSpec {
    /// Gives the value at `path`, byte for byte.
    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Lookup::Get, path)
    }

    /// Gives no bytes if there is a value at `path`, and fails as [`Self::get`] would if not.
    pub fn exists(path: impl Into<String>) -> Self {
        Self::new(Lookup::Exists, path)
    }

    /// Gives the number of elements or members at `path`, in decimal. The empty path is the body.
    pub fn count(path: impl Into<String>) -> Self {
        Self::new(Lookup::Count, path)
    }

    /// Gives the whole body, which need not be JSON.
    pub fn body() -> Self {
        Self::new(Lookup::Body, "")
    }

    /// Makes the path start with the name of an xattr.
    #[must_use]
    pub fn xattr(self) -> Self {
        Self { xattr: true, ..self }
    }

    /// Gives back the bytes that [`MutateSpec::binary`] stored. Needs [`Self::xattr`].
    #[must_use]
    pub fn binary(self) -> Self {
        Self { binary: true, ..self }
    }

    fn new(op: Lookup, path: impl Into<String>) -> Self {
        Self { op, path: path.into(), xattr: false, binary: false }
    }
}

/// A change at a path within JSON text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Edit {
    Insert,
    Upsert,
    Replace,
    Remove,
    Append,
    Prepend,
    ArrayInsert,
    AddUnique,
    Counter(i64),
}

impl Edit {
    /// Whether the path names an array to add to, and so may be empty.
    pub fn names_array(self) -> bool {
        matches!(self, Self::Append | Self::Prepend | Self::AddUnique)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    Edit(Edit),
    SetBody,
    DeleteDocument,
    BodyFromXattr,
}

/// One change in a [`mutate_in`](crate::Collection::mutate_in). Values are JSON text, stored as given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MutateSpec {
    pub(super) op: Change,
    pub(super) path: String,
    pub(super) value: Vec<u8>,
    pub(super) xattr: bool,
    pub(super) create_parents: bool,
    pub(super) expand_macros: bool,
    pub(super) binary: bool,
}

impl MutateSpec {
    /// The path that it changes.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The text that it stores, if any.
    pub fn value(&self) -> &[u8] {
        &self.value
    }

    /// Adds a member that the object does not have.
    pub fn insert(path: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        Self::new(Change::Edit(Edit::Insert), path, value)
    }

    /// Adds or replaces a member of an object.
    pub fn upsert(path: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        Self::new(Change::Edit(Edit::Upsert), path, value)
    }

    /// Replaces a member or element that exists.
    pub fn replace(path: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        Self::new(Change::Edit(Edit::Replace), path, value)
    }

    /// Removes a member or element.
    pub fn remove(path: impl Into<String>) -> Self {
        Self::new(Change::Edit(Edit::Remove), path, [])
    }

    /// Adds one value, or several with commas between, to the end of the array at `path`.
    pub fn array_append(path: impl Into<String>, values: impl AsRef<[u8]>) -> Self {
        Self::new(Change::Edit(Edit::Append), path, values)
    }

    /// Adds one value, or several with commas between, to the start of the array at `path`.
    pub fn array_prepend(path: impl Into<String>, values: impl AsRef<[u8]>) -> Self {
        Self::new(Change::Edit(Edit::Prepend), path, values)
    }

    /// Adds one or more values at the index that ends `path`, which may be the array's length.
    pub fn array_insert(path: impl Into<String>, values: impl AsRef<[u8]>) -> Self {
        Self::new(Change::Edit(Edit::ArrayInsert), path, values)
    }

    /// Appends a string, number, boolean or null, unless the array has an element with the same text.
    pub fn array_add_unique(path: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        Self::new(Change::Edit(Edit::AddUnique), path, value)
    }

    /// Adds `delta` to the integer at `path`. A missing member starts at 0.
    pub fn counter(path: impl Into<String>, delta: i64) -> Self {
        Self::new(Change::Edit(Edit::Counter(delta)), path, [])
    }

    /// Replaces the whole body with any bytes.
    pub fn set_body(value: impl AsRef<[u8]>) -> Self {
        Self::new(Change::SetBody, "", value)
    }

    /// Removes the item, after the changes to xattrs that come before this one.
    pub fn delete_document() -> Self {
        Self::new(Change::DeleteDocument, "", [])
    }

    /// Replaces the whole body with the value at an xattr path.
    pub fn replace_body_with_xattr(path: impl Into<String>) -> Self {
        Self::new(Change::BodyFromXattr, path, []).xattr()
    }

    /// Makes the path start with the name of an xattr.
    #[must_use]
    pub fn xattr(self) -> Self {
        Self { xattr: true, ..self }
    }

    /// Creates the objects on the way to the path, and the array that it names, if they are missing.
    #[must_use]
    pub fn create_parents(self) -> Self {
        Self { create_parents: true, ..self }
    }

    /// Takes the value for a macro, such as `"${Mutation.CAS}"` with its quotes. Needs [`Self::xattr`].
    #[must_use]
    pub fn expand_macros(self) -> Self {
        Self { expand_macros: true, ..self }
    }

    /// Takes the value for any bytes, and not for JSON; or replaces the body with such bytes. Needs
    /// [`Self::xattr`].
    #[must_use]
    pub fn binary(self) -> Self {
        Self { binary: true, ..self }
    }

    fn new(op: Change, path: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        let (path, value) = (path.into(), value.as_ref().to_vec());
        Self { op, path, value, xattr: false, create_parents: false, expand_macros: false, binary: false }
    }
}
