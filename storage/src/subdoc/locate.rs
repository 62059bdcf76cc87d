//! Following a path through JSON text. `levels` is how deeply the text that is crossed may nest.

use std::ops::Range;

use super::PathError;
use super::path::Component;
use super::scan::{Child, Cursor, skip_space, value_end};

/// Where a path leads.
pub(super) enum Place<'a> {
    Found(Child<'a>),
    Missing(Gap<'a>),
}

/// The deepest array or object on a path that leads nowhere.
pub(super) struct Gap<'a> {
    /// The components from the first that was not found.
    pub missing: &'a [Component],
    /// The position of its closing bracket.
    pub close: usize,
    /// How many children it has.
    pub count: usize,
}

/// Of two members with one name, this finds the first.
pub(super) fn locate<'a>(
    json: &'a [u8],
    path: &'a [Component],
    levels: usize,
) -> Result<Place<'a>, PathError> {
    let root = skip_space(json, 0);
    let mut current = Child { key: &[], start: root, value: root, previous_end: None };
    for (depth, component) in path.iter().enumerate() {
        let bracket = if matches!(component, Component::Key(_)) { b'{' } else { b'[' };
        let mut cursor = Cursor::open(json, current.value, bracket, levels.saturating_sub(depth))?;
        match choose(&mut cursor, component)? {
            Some(child) => current = child,
            None => {
                let gap = Gap { missing: &path[depth..], close: cursor.close(), count: cursor.count };
                return Ok(Place::Missing(gap));
            }
        }
    }
    Ok(Place::Found(current))
}

/// The range of the value at `path`.
pub(super) fn find(json: &[u8], path: &[Component], levels: usize) -> Result<Range<usize>, PathError> {
    match locate(json, path, levels)? {
        Place::Found(child) => {
            Ok(child.value..value_end(json, child.value, levels.saturating_sub(path.len()))?)
        }
        Place::Missing(_) => Err(PathError::NotFound),
    }
}

fn choose<'a>(cursor: &mut Cursor<'a>, component: &Component) -> Result<Option<Child<'a>>, PathError> {
    let mut last = None;
    while let Some(child) = cursor.next_child()? {
        match component {
            Component::Key(key) if key.as_bytes() == child.key => return Ok(Some(child)),
            Component::Index(index) if *index == cursor.count => return Ok(Some(child)),
            Component::Last => last = Some(child),
            _ => {}
        }
        cursor.skip_value()?;
    }
    Ok(last)
}
