//! Most rows differ from an earlier one only in their values. Such a row needs no parsing and no
//! look-up of names: the text between its values is compared, and the columns are those of last time.

use std::ops::Range;

use crate::subdoc::Path;

/// Rows of yet other forms are parsed each time.
const MAX_OUTLINES: usize = 16;

/// Where a row's values are, each with its column.
pub type Placed = Vec<(usize, Range<usize>)>;

struct Outline {
    /// The text before each value, and the value's column.
    steps: Vec<(Box<[u8]>, usize)>,
    ending: Box<[u8]>,
}

#[derive(Default)]
pub struct Outlines(Vec<Outline>);

impl Outlines {
    /// Fills `placed`, if the valid JSON `row` has a known outline.
    #[inline]
    pub fn place(&mut self, row: &[u8], placed: &mut Placed) -> bool {
        let found = self.0.iter().position(|outline| outline.place(row, placed).is_some());
        // Rows of one device come together, so the last outline is the likeliest.
        found.inspect(|&index| self.0.swap(0, index)).is_some()
    }

    pub fn learn(&mut self, row: &[u8], placed: &Placed) {
        // Whether an object is one cell depends on what is in it.
        if self.0.len() == MAX_OUTLINES
            || placed.iter().any(|(_, value)| row[value.clone()].starts_with(b"{"))
        {
            return;
        }
        let mut at = 0;
        let step = |(column, value): &(usize, Range<usize>)| {
            (row[std::mem::replace(&mut at, value.end)..value.start].into(), *column)
        };
        let steps = placed.iter().map(step).collect();
        self.0.push(Outline { steps, ending: row[at..].into() });
    }

    pub fn columns_mut(&mut self) -> impl Iterator<Item = &mut usize> {
        self.0.iter_mut().flat_map(|outline| &mut outline.steps).map(|(_, column)| column)
    }
}

impl Outline {
    #[inline]
    fn place(&self, row: &[u8], placed: &mut Placed) -> Option<()> {
        placed.clear();
        let mut at = 0;
        for (before, column) in &self.steps {
            let start = at + before.len();
            at = start + value_len(row[at..].strip_prefix(&**before)?)?;
            placed.push((*column, start..at));
        }
        (row[at..] == *self.ending).then_some(())
    }
}

/// The length of the value that `text` starts with. `None` for an object, or if it starts with none.
#[inline]
fn value_len(text: &[u8]) -> Option<usize> {
    let by_parsing = || Some(Path::parse("").ok()?.find(text).ok()?.end);
    match text.split_first()? {
        (b'"', rest) => {
            let end = memchr::memchr2(b'"', b'\\', rest)?;
            if rest[end] == b'"' { Some(end + 2) } else { by_parsing() }
        }
        (b'[', _) => by_parsing(),
        (b'{' | ..=b' ', _) => None,
        _ => text.iter().position(|byte| matches!(byte, b',' | b'}' | ..=b' ')),
    }
}
