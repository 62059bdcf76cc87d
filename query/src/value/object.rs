//! An object: fields in order of name.

use ecow::EcoVec;

use super::{Text, Value};

/// Up to this many fields, looking at each is quicker than bisecting.
const FEW_FIELDS: usize = 12;

/// An object that is cheap to clone, and is copied when a clone is changed. No field is MISSING.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Object(EcoVec<(Text, Value)>);

impl Object {
    /// An empty object.
    pub const fn new() -> Self {
        Self(EcoVec::new())
    }

    /// The object of fields that are in order, distinct and not MISSING.
    #[inline]
    pub(crate) fn from_sorted(fields: EcoVec<(Text, Value)>) -> Self {
        debug_assert!(
            fields.is_sorted_by(|a, b| a.0 < b.0) && fields.iter().all(|field| !field.1.is_missing())
        );
        Self(fields)
    }

    /// The number of fields.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it has no fields.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The value of a field.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&Value> {
        if self.0.len() <= FEW_FIELDS {
            return self.0.iter().find(|(other, _)| other.as_str() == name).map(|(_, value)| value);
        }
        self.position(name).ok().map(|index| &self.0[index].1)
    }

    /// Sets a field, or with MISSING removes it. Returns what it had.
    pub fn set(&mut self, name: impl AsRef<str> + Into<Text>, value: Value) -> Value {
        match (self.position(name.as_ref()), value) {
            (Ok(index), Value::Missing) => self.0.remove(index).1,
            (Ok(index), value) => std::mem::replace(&mut self.0.make_mut()[index].1, value),
            (Err(_), Value::Missing) => Value::Missing,
            (Err(index), value) => {
                self.0.insert(index, (name.into(), value));
                Value::Missing
            }
        }
    }

    /// The fields, in order of name.
    #[inline]
    pub fn iter(&self) -> std::slice::Iter<'_, (Text, Value)> {
        self.0.iter()
    }

    /// The fields' values, in order of name.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.iter().map(|(_, value)| value)
    }

    pub(super) fn position(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, _)| other.as_str().cmp(name))
    }
}

impl FromIterator<(Text, Value)> for Object {
    fn from_iter<I: IntoIterator<Item = (Text, Value)>>(fields: I) -> Self {
        Self::from(EcoVec::from_iter(fields))
    }
}

impl From<EcoVec<(Text, Value)>> for Object {
    /// Of fields with one name the last counts, and a MISSING one is left out.
    fn from(mut fields: EcoVec<(Text, Value)>) -> Self {
        let all = fields.make_mut();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        for index in 1..all.len() {
            if all[index - 1].0 == all[index].0 {
                all[index - 1].1 = Value::Missing;
            }
        }
        if fields.iter().any(|(_, value)| value.is_missing()) {
            fields.retain(|(_, value)| !value.is_missing());
        }
        Self(fields)
    }
}
