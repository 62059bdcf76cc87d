//! Running the specs of a `mutate_in`. The result is a description of the new version: a spec that
//! fails leaves nothing to undo.

use bytes::Bytes;

use super::body::Body;
use super::edit::Request;
use super::locate::find;
use super::macros::{Macro, Upcoming};
use super::path::Component;
use super::spec::{Change, Edit};
use super::step::{PathUse, Step, XATTR_KEY};
use super::{BodyChange, Document, MutateSpec, Outline, PathError, binary, members};
use crate::item::Traits;
use crate::limits::{MAX_DEPTH, check_size};
use crate::{Cas, Error, Result, Xattrs, xattrs};

/// Mutation specs that make a valid call.
pub(crate) struct Mutations<'a> {
    specs: &'a [MutateSpec],
    steps: Vec<Step<'a>>,
    /// The macro of each spec that has one, with the spec's index.
    macros: Vec<(usize, Macro<'a>)>,
    /// Whether every spec creates parents, as in a call that may create the document.
    create_parents: bool,
}

/// What the specs made of a document.
pub(crate) struct Mutated<'a> {
    pub body: BodyChange<'a>,
    pub size: usize,
    pub traits: Traits,
    /// For each spec, its new value if it is a counter.
    pub counters: Vec<Option<i64>>,
    pub outline: Option<Outline>,
}

impl<'a> Mutations<'a> {
    pub fn new(specs: &'a [MutateSpec], create_parents: bool) -> Result<Self> {
        let paths = specs.iter().map(|spec| {
            let path_use = match spec.op {
                Change::Edit(edit) if edit.names_array() => PathUse::Optional,
                Change::Edit(_) | Change::BodyFromXattr => PathUse::Required,
                Change::SetBody | Change::DeleteDocument => PathUse::Unused,
            };
            (spec.path.as_str(), spec.xattr, path_use)
        });
        let mut call = Self { specs, steps: Step::parse_all(paths)?, macros: Vec::new(), create_parents };
        for (spec, step) in specs.iter().zip(&call.steps) {
            if let Some(name) = step.xattr.filter(|name| xattrs::is_virtual(name)) {
                return Err(Error::ReadOnlyXattr(name.to_owned()));
            }
            if spec.binary && (!spec.xattr || spec.expand_macros) {
                return Err(Error::MisplacedBinary);
            }
            if spec.expand_macros {
                if spec.op == Change::Edit(Edit::AddUnique) {
                    return Err(Error::InvalidArgument("add-unique takes no macro"));
                }
                if !spec.xattr {
                    return Err(Error::MacroOutsideXattr);
                }
                call.macros.push((step.index, Macro::parse(&spec.value)?));
            }
            // No item can hold such a value, so it is refused before it is parsed.
            check_size(spec.value.len(), &Xattrs::default())?;
        }
        if call.deletes_document() && call.body_specs().count() > 1 {
            return Err(Error::DeleteNotAlone);
        }
        Ok(call)
    }

    pub fn deletes_document(&self) -> bool {
        self.specs.iter().any(|spec| spec.op == Change::DeleteDocument)
    }

    pub fn names_body(&self) -> bool {
        self.body_specs().next().is_some()
    }

    /// The body that a new document starts with, so that the first path into it makes sense.
    pub fn empty_body(&self) -> Bytes {
        let first = self.body_specs().next().and_then(|(_, step)| step.path.as_ref().ok());
        let is_array = first.is_some_and(|path| !matches!(path.0.first(), Some(Component::Key(_))));
        Bytes::from_static(if is_array { b"[]" } else { b"{}" })
    }

    /// Runs the specs on `document`, or on `new_body` in place of its body. `stamp` is the CAS and
    /// sequence number that the new version will get.
    pub fn run(
        &self,
        document: &Document,
        outline: Option<Outline>,
        new_body: Option<Bytes>,
        stamp: (Cas, u64),
    ) -> Result<Mutated<'a>> {
        let mut body = Body::of(document, outline);
        let mut counters = vec![None; self.specs.len()];
        let mut upcoming = Upcoming { cas: stamp.0, seq: stamp.1, value_crc32c: 0 };
        let (mut xattrs, body_from_xattr) = self.run_on_xattrs(document, upcoming, &mut counters)?;
        if let Some(text) = body_from_xattr.or(new_body) {
            body.replace(text);
        }
        for (spec, step) in self.body_specs() {
            match spec.op {
                Change::Edit(edit) => {
                    counters[step.index] =
                        body.edit(step, edit, &spec.value, self.create_parents || spec.create_parents)?
                }
                // Deleting has no value, and so empties the body.
                _ => body.replace(Bytes::copy_from_slice(&spec.value)),
            }
        }
        // The xattr specs come first, but this macro is about the body that the others leave.
        if self.macros.iter().any(|&(_, used)| used == Macro::ValueCrc32c) {
            upcoming.value_crc32c = crc32c::crc32c(&body.text()?);
            xattrs = self.run_on_xattrs(document, upcoming, &mut counters)?.0;
        }
        let traits = Traits {
            content: body.content,
            flags: document.meta.flags(),
            xattrs,
            array_end: body.array_end.take(),
        };
        Ok(Mutated {
            size: body.size,
            traits,
            counters,
            outline: body.outline.take(),
            body: body.into_change()?,
        })
    }

    /// Gives the new xattrs, and the new body if a spec takes that from them.
    fn run_on_xattrs(
        &self,
        document: &Document,
        upcoming: Upcoming,
        counters: &mut [Option<i64>],
    ) -> Result<(Xattrs, Option<Bytes>)> {
        let mut xattrs = document.meta.xattrs().clone();
        let mut body = None;
        for (spec, step) in self.specs.iter().zip(&self.steps) {
            let Some(name) = step.xattr else { break };
            let Change::Edit(edit) = spec.op else {
                body = Some(read_xattr(&xattrs, name, step, spec.binary).map_err(step.blame())?);
                continue;
            };
            let encoded = spec.binary.then(|| binary::encode(&spec.value));
            let expansion = self.expansion(step, document, upcoming)?.or(encoded);
            let value = expansion.as_ref().map_or(spec.value.as_slice(), |text| text.as_bytes());
            counters[step.index] =
                edit_xattr(&mut xattrs, name, step, edit, value, self.create_parents || spec.create_parents)
                    .map_err(step.blame())?;
        }
        Ok((xattrs, body))
    }

    fn expansion(&self, step: &Step, document: &Document, upcoming: Upcoming) -> Result<Option<String>> {
        let Some((_, used)) = self.macros.iter().find(|&&(index, _)| index == step.index) else {
            return Ok(None);
        };
        used.expand(document, upcoming)?.ok_or(PathError::UnknownVirtualMacro).map(Some).map_err(step.blame())
    }

    fn body_specs(&self) -> impl Iterator<Item = (&'a MutateSpec, &Step<'a>)> {
        self.specs.iter().zip(&self.steps).filter(|(spec, _)| !spec.xattr)
    }
}

fn read_xattr(xattrs: &Xattrs, name: &str, step: &Step, is_binary: bool) -> Result<Bytes, PathError> {
    let path = step.inner_path()?;
    let value = xattrs.get(name).ok_or(PathError::NotFound)?;
    let value = &value[find(value, path, MAX_DEPTH)?];
    if is_binary { binary::decode(value) } else { Ok(Bytes::copy_from_slice(value)) }
}

/// Edits the xattr as the only member of an object, so that creating and removing it are ordinary edits.
fn edit_xattr(
    xattrs: &mut Xattrs,
    name: &str,
    step: &Step,
    edit: Edit,
    value: &[u8],
    create_parents: bool,
) -> Result<Option<i64>, PathError> {
    let mut object = match xattrs.get(name) {
        Some(stored) => [b"{\"", XATTR_KEY.as_bytes(), b"\":", stored, b"}"].concat(),
        None => b"{}".to_vec(),
    };
    let outcome = Request { edit, path: &step.path()?.0, value, create_parents }.run(&object)?;
    object.splice(outcome.splice.range, outcome.splice.text);
    match members(&object).next() {
        Some((_, value)) => xattrs.set(name, &object[value]),
        None => xattrs.remove(name),
    }
    Ok(outcome.counter)
}
