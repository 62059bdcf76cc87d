//! The cells that rows have at one place, as they are stored.

use super::Texts;
use crate::row::{Printer, Row, tag};

/// Which of a document's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    /// The document itself. If it has an array that was split off, that is empty in it.
    Documents,
    /// The elements of that array.
    Elements,
}

/// Where rows of one shape have what is wanted. A shape is JSON with a NUL byte in place of each scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Find {
    /// Nowhere.
    Absent,
    /// At the NUL with this number.
    Slot(usize),
    /// In an array that has nothing but NULs.
    Array {
        /// The number of the first.
        first: usize,
        /// How many there are.
        count: usize,
    },
    /// The row's whole text is needed.
    Row,
}

/// What a cell's value means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind(u8);

/// See [`Kind::class`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The row has nothing there.
    Absent,
    /// The value is a number's digits, of which this many come after the point.
    Decimal(u32),
    /// A string that spells a time in UTC. The value counts from 1970, in seconds with this many decimal places.
    Time {
        /// The number of places.
        places: u8,
        /// Zeros at the end are left out, down to this many places.
        least_places: u8,
    },
    /// The value is the position in [`Cells::texts`] of the cell's text. That is JSON if the document is.
    Text,
    /// Likewise, but the text is the whole row's.
    Row,
    /// The value is the length of an array, whose scalars are the next of [`Cells::items`].
    Array,
}

impl Kind {
    pub(crate) const ABSENT: Self = Self(0xff);
    const TEXT: Self = Self(0xfe);
    const ROW: Self = Self(0xfd);
    const ARRAY: Self = Self(0xfc);

    /// The kind of a time whose seconds have this many places, which are at most nine and all spelled.
    pub const fn time(places: u8) -> Self {
        Self(tag::TIME + places)
    }

    /// What cells of this kind hold.
    #[inline]
    pub fn class(self) -> Class {
        match self {
            Self::ABSENT => Class::Absent,
            Self::TEXT => Class::Text,
            Self::ROW => Class::Row,
            Self::ARRAY => Class::Array,
            Self(tag) => match tag::time_digits(tag) {
                Some(places) => {
                    Class::Time { places: places as u8, least_places: tag::kept_digits(tag, places as u8) }
                }
                None => Class::Decimal((tag & tag::KIND).into()),
            },
        }
    }

    /// Calls `f` with the JSON text of a decimal or a time of this kind.
    pub fn spell<T>(self, value: i64, f: impl FnOnce(&[u8]) -> T) -> T {
        thread_local!(static PRINTER: std::cell::Cell<Printer> = Default::default());
        let mut printer = PRINTER.take();
        printer.clear();
        printer.cell(self.0, value, &[]);
        let result = f(printer.text());
        PRINTER.set(printer);
        result
    }
}

/// A kind and a value for each row.
#[derive(Default)]
pub struct Cells {
    /// The kinds.
    pub kinds: Vec<Kind>,
    /// The values.
    pub values: Vec<i64>,
    /// Each different text once.
    pub texts: Texts,
    /// The scalars of the arrays, one array after another. None if there is no array.
    pub items: Option<Box<Cells>>,
    /// Whether a page could not be read without its dictionary.
    pub(crate) needs_texts: bool,
    printer: Printer,
}

impl Cells {
    pub(crate) fn push_absent(&mut self, count: usize) {
        self.kinds.extend(std::iter::repeat_n(Kind::ABSENT, count));
        self.values.extend(std::iter::repeat_n(0, count));
    }

    /// Adds cells whose text values are spans of `texts`.
    #[inline]
    pub(crate) fn push_all(&mut self, tags: &[u8], values: &[i64], texts: &[u8]) {
        let is_plain = |tag: u8| tag & tag::KIND < tag::STRING;
        if tags.iter().fold(true, |all, &tag| all & is_plain(tag)) {
            self.kinds.extend(tags.iter().map(|&tag| Kind(tag)));
            self.values.extend_from_slice(values);
            return;
        }
        let mut last = None;
        for (&tag, &value) in tags.iter().zip(values) {
            let (kind, stored) = match last {
                _ if is_plain(tag) => (Kind(tag), value),
                Some((cell, number)) if cell == (tag, value) => (Kind::TEXT, number),
                _ => (
                    Kind::TEXT,
                    last.insert(((tag, value), self.number(|printer| printer.cell(tag, value, texts)))).1,
                ),
            };
            self.kinds.push(kind);
            self.values.push(stored);
        }
    }

    /// Adds `count` arrays that are `len` long, with their scalars.
    pub(crate) fn push_arrays(
        &mut self,
        count: usize,
        len: usize,
        tags: &[u8],
        values: &[i64],
        texts: &[u8],
    ) {
        self.kinds.extend(std::iter::repeat_n(Kind::ARRAY, count));
        self.values.extend(std::iter::repeat_n(len as i64, count));
        self.items.get_or_insert_default().push_all(tags, values, texts);
    }

    /// Takes back the cells after the first `len`.
    pub(crate) fn truncate(&mut self, len: usize) {
        let taken = self.kinds.drain(len..).zip(self.values.drain(len..));
        let items: i64 = taken.filter(|(kind, _)| *kind == Kind::ARRAY).map(|(_, count)| count).sum();
        if let Some(all) = &mut self.items {
            all.truncate(all.values.len() - items as usize);
        }
    }

    pub(crate) fn push_row(&mut self, row: Row<'_>) {
        let number = self.number(|printer| printer.row(row));
        self.kinds.push(Kind::ROW);
        self.values.push(number);
    }

    fn number(&mut self, print: impl FnOnce(&mut Printer)) -> i64 {
        self.printer.clear();
        print(&mut self.printer);
        self.texts.add(self.printer.text()).into()
    }
}
