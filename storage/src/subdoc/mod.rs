//! Reading and changing parts of a JSON document, on its bytes.
//!
//! Nothing here builds a tree or touches the store. `path` parses a path, `scan` steps over JSON text
//! and `locate` joins the two. `edit` turns one change into one splice, and `body` gathers the
//! splices of a call, on an `outline` where it can. `lookup` and `mutate` run a whole call, after `step`
//! has checked its specs.

mod binary;
mod body;
mod document;
mod edit;
mod error;
mod locate;
mod lookup;
mod macros;
mod mutate;
mod outline;
mod path;
mod scan;
mod spec;
mod step;

pub(crate) use body::BodyChange;
pub(crate) use document::Document;
pub use error::PathError;
pub use lookup::LookupResult;
pub(crate) use lookup::Lookups;
pub(crate) use mutate::Mutations;
pub(crate) use outline::{Outline, Outlines};
pub use path::Path;
pub(crate) use scan::first_member;
pub use scan::{elements, members};
pub use spec::{LookupSpec, MutateSpec};

pub use crate::json::{container_end, scan_string};
