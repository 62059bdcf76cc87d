//! A shape: JSON text with a NUL byte in place of each scalar.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::json::{nesting, string_end};

/// Stands for a scalar in a template. JSON text cannot contain it.
pub(super) const SLOT: u8 = 0;
/// How many bytes of a literal are copied or compared in one step.
pub(super) const LITERAL_HEAD: usize = 32;

/// Names a place in a JSON value, by a hash of the keys and indexes that lead to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field(u64);

impl Field {
    const ROOT: Self = Self(0);

    /// The place reached by following `keys`, spelled as they are between the quotes in the text.
    pub fn at<'a>(keys: impl IntoIterator<Item = &'a str>) -> Self {
        keys.into_iter().fold(Self::ROOT, |field, key| field.key(key.as_bytes()))
    }

    fn key(self, key: &[u8]) -> Self {
        Self(xxh3_64_with_seed(key, self.0))
    }

    fn index(self, index: u64) -> Self {
        Self(xxh3_64_with_seed(&index.to_le_bytes(), !self.0))
    }
}

/// The text between two slots.
#[derive(Clone, Copy)]
pub(super) struct Literal {
    /// Its first bytes, padded with zeros.
    pub head: [u8; LITERAL_HEAD],
    pub start: u32,
    pub len: u32,
}

pub(crate) struct Shape {
    template: Box<[u8]>,
    pub(super) literals: Box<[Literal]>,
    /// For each slot, its place; no two are the same.
    pub fields: Box<[Field]>,
    /// The slot of the top-level `ts`, by which an array's elements are ordered.
    pub time_slot: Option<usize>,
    pub nesting: usize,
    /// How much white space the text starts and ends with.
    pub margins: [usize; 2],
    pub hash: u64,
}

impl Shape {
    pub fn new(template: &[u8]) -> Self {
        let mut start = 0;
        let literals = template
            .split(|&byte| byte == SLOT)
            .map(|text| {
                let mut literal = Literal { head: [0; LITERAL_HEAD], start, len: text.len() as u32 };
                let head = text.len().min(LITERAL_HEAD);
                literal.head[..head].copy_from_slice(&text[..head]);
                start += literal.len + 1;
                literal
            })
            .collect::<Box<[_]>>();
        let mut fields = fields_of(template);
        // Only a damaged template, with a slot inside a key, makes the counts differ.
        fields.resize(literals.len() - 1, Field::ROOT);
        let mut seen = HashSet::with_hasher(foldhash::fast::RandomState::default());
        for (slot, field) in (0..).zip(&mut fields) {
            while !seen.insert(*field) {
                *field = field.index(slot);
            }
        }
        let time = Field::at(["ts"]);
        let time_slot = fields.iter().position(|&field| field == time);
        Self {
            template: template.into(),
            literals,
            fields: fields.into(),
            time_slot,
            nesting: nesting(template),
            margins: [template.trim_ascii_start(), template.trim_ascii_end()]
                .map(|rest| (template.len() - rest.len()) * usize::from(!rest.is_empty())),
            hash: xxh3_64(template),
        }
    }

    /// The shape that is nothing but one slot.
    pub fn unsplit() -> &'static Arc<Self> {
        static UNSPLIT: LazyLock<Arc<Shape>> = LazyLock::new(|| Arc::new(Shape::new(&[SLOT])));
        &UNSPLIT
    }

    pub fn template(&self) -> &[u8] {
        &self.template
    }

    pub fn slots(&self) -> usize {
        self.fields.len()
    }

    /// Roughly the heap that the shape takes.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.template.len() + size_of_val(&*self.literals) + size_of_val(&*self.fields)
    }

    #[inline]
    pub fn same_as(self: &Arc<Self>, other: &Arc<Self>) -> bool {
        Arc::ptr_eq(self, other) || self.template == other.template
    }

    #[inline]
    pub(super) fn slot_of(&self, field: Field) -> Option<usize> {
        self.fields.iter().position(|&other| other == field)
    }

    #[inline]
    pub(super) fn literal_text(&self, literal: &Literal) -> &[u8] {
        &self.template[literal.start as usize..][..literal.len as usize]
    }
}

fn fields_of(template: &[u8]) -> Vec<Field> {
    let mut fields = Vec::new();
    // Each open container, with the index of its current element if it is an array.
    let mut open: Vec<(Field, Option<u64>)> = Vec::new();
    let mut current = Field::ROOT;
    let mut at = 0;
    while let Some(&byte) = template.get(at) {
        match byte {
            SLOT => fields.push(current),
            b'{' => open.push((current, None)),
            b'[' => {
                open.push((current, Some(0)));
                current = current.index(0);
            }
            b'}' | b']' => drop(open.pop()),
            b',' => {
                if let Some((array, Some(index))) = open.last_mut() {
                    *index += 1;
                    current = array.index(*index);
                }
            }
            b'"' => {
                let (Some(end), Some((object, _))) = (string_end(template, at), open.last()) else { break };
                current = object.key(&template[at + 1..end - 1]);
                at = end - 1;
            }
            _ => {}
        }
        at += 1;
    }
    fields
}
