//! A file's columns as a tree, with what Parquet says of them that Arrow's types leave out.

use std::ops::Range;

use arrow_schema::{DataType, Field, FieldRef};
use parquet::basic::{ConvertedType, LogicalType};
use parquet::schema::types::ColumnDescriptor;

use crate::query::external::Wanted;

/// What a column's text or bytes stand for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::lake) enum Meaning {
    #[default]
    Plain,
    Json,
    Uuid,
}

impl Meaning {
    pub fn of(column: &ColumnDescriptor) -> Self {
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Json), _) | (_, ConvertedType::JSON) => Self::Json,
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            _ => Self::Plain,
        }
    }
}

/// A column, or a group of them.
pub(in crate::lake) struct Node {
    pub field: FieldRef,
    pub meaning: Meaning,
    /// The numbers of the columns that hold it.
    pub leaves: Range<usize>,
    pub children: Vec<Node>,
}

impl Node {
    /// The tree of a whole row. `meaning` is given each column's number and field.
    pub fn root(fields: &arrow_schema::Fields, meaning: &dyn Fn(usize, &Field) -> Meaning) -> Self {
        Self::new(&Field::new("", DataType::Struct(fields.clone()), false).into(), 0, meaning)
    }

    fn new(field: &FieldRef, first: usize, meaning: &dyn Fn(usize, &Field) -> Meaning) -> Self {
        let (field, mut end) = (field.clone(), first);
        let inner = match field.data_type() {
            DataType::Struct(fields) => fields,
            DataType::List(inner) | DataType::LargeList(inner) | DataType::Map(inner, _) => {
                std::slice::from_ref(inner)
            }
            _ => {
                return Self {
                    meaning: meaning(first, &field),
                    field,
                    leaves: first..first + 1,
                    children: Vec::new(),
                };
            }
        };
        let child = |inner| Some(Self::new(inner, end, meaning)).inspect(|child| end = child.leaves.end);
        let children = inner.iter().filter_map(child).collect();
        Self { field, meaning: Meaning::Plain, leaves: first..end, children }
    }

    pub fn name(&self) -> &str {
        self.field.name()
    }

    pub fn is_struct(&self) -> bool {
        matches!(self.field.data_type(), DataType::Struct(_))
    }

    /// Of children with one name, the last counts.
    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().rfind(|child| child.name() == name)
    }

    /// Adds the columns that hold what is wanted of this, which is at `path`.
    pub fn add_leaves<'a>(&'a self, wanted: &Wanted, path: &mut Vec<&'a str>, leaves: &mut Vec<usize>) {
        if !self.is_struct() {
            return leaves.extend(self.leaves.clone());
        }
        let before = leaves.len();
        for child in &self.children {
            path.push(child.name());
            if wanted.uses(path) {
                child.add_leaves(wanted, path, leaves);
            }
            path.pop();
        }
        // Only a column within a group says where the group is null.
        if let Some(first) = self.children.first().filter(|_| leaves.len() == before && !path.is_empty()) {
            leaves.extend(first.leaves.clone());
        }
    }
}
