//! The parts of a value that a statement uses. Only these are read and built.

use super::Text;

/// A tree of wanted parts. The default wants nothing but a value's type and, if it is an array, its length.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Needs {
    /// Everything from here down.
    pub all: bool,
    /// If the value is an object: these fields, in order of name. They stay listed beside `all`.
    pub fields: Vec<(Text, Needs)>,
    /// If the value is an array: this of each element.
    pub elements: Option<Box<Needs>>,
}

static ALL: Needs = Needs::ALL;

impl Needs {
    pub const ALL: Self = Self { all: true, fields: Vec::new(), elements: None };
    pub const TYPE: Self = Self { all: false, fields: Vec::new(), elements: None };

    /// These needs, of a field of an object.
    pub fn in_field(self, name: Text) -> Self {
        Self { fields: vec![(name, self)], ..Self::TYPE }
    }

    /// These needs, of each element of an array.
    pub fn in_elements(self) -> Self {
        Self { elements: Some(Box::new(self)), ..Self::TYPE }
    }

    #[inline]
    pub fn of_field(&self, name: &str) -> Option<&Self> {
        if self.all {
            Some(&ALL)
        } else {
            self.fields.iter().find(|field| field.0 == name).map(|field| &field.1)
        }
    }

    #[inline]
    pub fn of_elements(&self) -> Option<&Self> {
        if self.all { Some(&ALL) } else { self.elements.as_deref() }
    }

    pub fn add(&mut self, other: Self) {
        self.all |= other.all;
        for (name, needs) in other.fields {
            match self.fields.binary_search_by(|field| field.0.cmp(&name)) {
                Ok(index) => self.fields[index].1.add(needs),
                Err(index) => self.fields.insert(index, (name, needs)),
            }
        }
        if let Some(needs) = other.elements {
            self.elements.get_or_insert_default().add(*needs);
        }
    }

    fn parts(&self) -> impl Iterator<Item = &Self> {
        self.fields.iter().map(|(_, needs)| needs).chain(self.elements.as_deref())
    }

    pub fn depth(&self) -> usize {
        self.parts().map(|needs| needs.depth() + 1).max().unwrap_or(0)
    }

    pub fn size(&self) -> usize {
        self.parts().map(|needs| needs.size() + 1).sum()
    }

    /// The wanted paths, as EXPLAIN shows them.
    pub fn paths(&self, prefix: &str) -> Vec<String> {
        if self.all || *self == Self::TYPE {
            return vec![prefix.into()];
        }
        let fields = self.fields.iter().flat_map(|(name, needs)| needs.paths(&format!("{prefix}.{name}")));
        let elements = self.elements.iter().flat_map(|needs| needs.paths(&format!("{prefix}[*]")));
        fields.chain(elements).collect()
    }
}
