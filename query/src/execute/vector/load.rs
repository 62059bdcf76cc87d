//! Turns a block's stored cells into a column whose codes are in the order of their values, unless those are many arrays.

use std::sync::Arc;

use foldhash::HashMap;
use settee_storage::columns::{Block, Cells, Class, Find, Kind, Level, Weigh};

use super::arrays::Arrays;
use super::column::{Codes, Column, Domain, Run, Unit, with_codes};
use super::ranks::{Spelling, per_second};
use crate::functions::operators::element;
use crate::spill::order::{are_tied, head, row_of};
use crate::value::sortable::ascending;
use crate::value::{EXACT, MAX_DEPTH, Needs};
use crate::{Result, Text, Value};

/// A column whose listed values take more than this holds whole documents, or nearly, and is no gain.
const MAX_LISTED_BYTES: usize = 16 << 20;

/// A block's column, unless it does not suit vectors.
pub(super) struct Loaded(pub Option<Column>, usize);

impl Weigh for Loaded {
    fn bytes(&self) -> usize {
        self.1
    }
}

impl Loaded {
    fn of(column: Option<Column>) -> Self {
        match column.as_ref().and_then(bytes) {
            Some(bytes) => Self(column, bytes),
            None => Self(None, 0),
        }
    }
}

/// A column's size, unless it lists too much.
pub(super) fn bytes(column: &Column) -> Option<usize> {
    let mut room = MAX_LISTED_BYTES;
    Some(code_bytes(column, &mut room)? + MAX_LISTED_BYTES - room)
}

/// The size of a column's codes, if its listed values can be taken out of `room`.
fn code_bytes(column: &Column, room: &mut usize) -> Option<usize> {
    let Domain { low, high, spelled, arrays, .. } = &*column.domain;
    low.iter().chain(high).chain(spelled).try_for_each(|value| value.measure(room, MAX_DEPTH))?;
    let inner = match arrays {
        Some(arrays) => size_of_val(&arrays.starts[..]) + code_bytes(&arrays.items, room)?,
        None => 0,
    };
    Some(inner + with_codes!(column, |codes| size_of_val(&codes[..])))
}

/// Where in each row a column's values are: at a path of fields, and perhaps at an index in that.
pub(super) struct Place<'p> {
    path: &'p [Text],
    index: Option<i64>,
    needs: Needs,
}

impl<'p> Place<'p> {
    pub fn new(path: &'p [Text], index: Option<i64>) -> Self {
        Self { path, index, needs: path.iter().rev().cloned().fold(Needs::ALL, Needs::in_field) }
    }

    fn in_json(&self, json: &[u8]) -> Result<Value> {
        let row = Value::from_valid_json(json, &self.needs)?;
        let found = self.path.iter().fold(&row, |value, name| value.field(name));
        Ok(self.index.map_or_else(|| found.clone(), |index| element(found, &index.into())))
    }

    /// What a shape has there. Its scalars are their slots' numbers.
    pub fn in_shape(&self, shape: &[u8]) -> Result<Value> {
        let mut json = Vec::with_capacity(2 * shape.len());
        for (slot, text) in shape.split(|&byte| byte == 0).enumerate() {
            if let Some(before) = slot.checked_sub(1) {
                json.extend_from_slice(itoa::Buffer::new().format(before).as_bytes());
            }
            json.extend_from_slice(text);
        }
        self.in_json(&json)
    }

    pub fn find(&self, shape: &[u8]) -> Find {
        match self.in_shape(shape) {
            // A row that is one cell may be any text.
            _ if shape == [0] && (!self.path.is_empty() || self.index.is_some()) => Find::Row,
            Ok(Value::Missing) => Find::Absent,
            Ok(Value::Int(slot)) => Find::Slot(slot as usize),
            Ok(Value::Array(slots)) if slots.iter().all(|slot| matches!(slot, Value::Int(_))) => {
                let first = slots.first().and_then(Value::as_i64).unwrap_or(0);
                Find::Array { first: first as usize, count: slots.len() }
            }
            _ => Find::Row,
        }
    }
}

pub(super) fn column(block: &Block, level: Level, place: &Place) -> Result<Loaded> {
    let cells = block.cells(level, &|shape| place.find(shape))?;
    Ok(Loaded::of(Builder::new(&cells, place).map(Builder::finish)))
}

pub(super) fn keys(block: &Block) -> Result<Loaded> {
    let mut keys = Vec::new();
    block.keys(|key| keys.push(crate::document::id(key)))?;
    let codes = Codes::collect(keys.len() as u64, 0..keys.len() as u64);
    // Keys that are not UTF-8 may lose their order as text.
    Ok(Loaded::of(Some(Column::new(
        codes,
        Domain { is_ordered: keys.is_sorted_by(|a, b| a < b), ..Domain::listed(keys) },
    ))))
}

/// The column of some whole numbers.
pub(super) fn counts(counts: impl Iterator<Item = u32> + Clone) -> Column {
    let count = u64::from(counts.clone().max().unwrap_or(0)) + 1;
    let run = Some(Run { unit: Unit::Decimal(0), first: 0, step: 1, count });
    Column::new(
        Codes::collect(count, counts.map(u64::from)),
        Domain { run, is_ordered: true, ..Domain::default() },
    )
}

struct Builder<'a> {
    cells: &'a Cells,
    /// The values that are not in a run, in any order.
    listed: Vec<Value>,
    /// Where in those each of the cells' texts is, if it is used: as a cell's own, and as a row's.
    texts: Vec<[Option<u32>; 2]>,
    /// Each kind that there is, with the least and greatest of its values.
    kinds: Vec<(Kind, i64, i64)>,
    arrays: Option<Arrays>,
}

impl<'a> Builder<'a> {
    /// None if a value is too deep, which the row path will say if it matters.
    fn new(cells: &'a Cells, place: &Place) -> Option<Self> {
        let texts = vec![[None, None]; cells.texts.len()];
        let mut builder = Self { cells, listed: Vec::new(), texts, kinds: Vec::new(), arrays: None };
        if let Some(items) = &cells.items {
            let lengths = stretches(cells).filter(|(kind, _)| kind.class() == Class::Array);
            let lengths = lengths.flat_map(|(_, lengths)| lengths).map(|&length| length as u32);
            builder.arrays = Some(Arrays::new(lengths, Builder::new(items, place)?.finish()));
        }
        for (kind, values) in stretches(cells) {
            let (least, most) = values
                .iter()
                .fold((i64::MAX, i64::MIN), |(least, most), &value| (least.min(value), most.max(value)));
            match builder.kinds.iter_mut().find(|(other, ..)| *other == kind) {
                Some((_, own_least, own_most)) => {
                    (*own_least, *own_most) = (least.min(*own_least), most.max(*own_most))
                }
                None => builder.kinds.push((kind, least, most)),
            }
            let (Class::Text | Class::Row, is_row) = (kind.class(), kind.class() == Class::Row) else {
                continue;
            };
            for &number in values {
                if let slot @ None = &mut builder.texts[number as usize][usize::from(is_row)] {
                    let text = cells.texts.get(number as u32);
                    *slot = Some(builder.listed.len() as u32);
                    builder.listed.push(match is_row {
                        // What is not JSON belongs to a document that is never read by column.
                        _ if !settee_storage::is_json(text) => Value::Missing,
                        true => place.in_json(text).ok()?,
                        false => Value::from_valid_json(text, &Needs::ALL).ok()?,
                    });
                }
            }
        }
        Some(builder)
    }

    fn finish(mut self) -> Column {
        let has_absent = self.kinds.iter().any(|(kind, ..)| kind.class() == Class::Absent);
        self.listed.extend(has_absent.then_some(Value::Missing));
        // Arrays that repeat are listed like any other value, so that each is worked on once. So are a few
        // among numbers or times, which would otherwise lose their run.
        let has_scalars = self.kinds.iter().any(|(kind, ..)| is_scalar(*kind));
        let repeats = self.arrays.as_ref().and_then(|arrays| {
            let rows = if has_scalars { self.cells.values.len() } else { arrays.len() };
            arrays.list_repeats(rows, &mut self.listed)
        });
        let arrays = self.arrays.take().filter(|_| repeats.is_none()).map(Arc::new);
        let (mut repeats, mut next_array) = (repeats.into_iter().flatten(), 0..);
        let run = self.run().filter(|_| arrays.is_none()).filter(|run| {
            let ends = [run.first, run.at(run.count - 1)].map(|end| run.unit.value(end));
            self.listed.iter().all(|value| *value < ends[0] || *value > ends[1])
        });
        let mut scalars = if run.is_none() { self.list_scalars() } else { Vec::new() }.into_iter();
        let (mut listed, places) = in_order(self.listed);
        let high = run
            .map(|run| run.unit.value(run.first))
            .map_or(listed.len(), |first| listed.partition_point(|value| *value < first));
        let code_of = |number: u32| {
            let place = places[number as usize];
            u64::from(place) + run.filter(|_| place as usize >= high).map_or(0, |run| run.count)
        };
        let texts =
            Vec::from_iter(self.texts.iter().map(|both| both.map(|number| number.map_or(0, code_of))));
        let mut codes = Vec::with_capacity(self.cells.values.len());
        for (kind, values) in stretches(self.cells) {
            let values = values.iter();
            match (kind.class(), run) {
                (Class::Absent, _) => codes.extend(values.map(|_| 0)),
                (class @ (Class::Text | Class::Row), _) => codes
                    .extend(values.map(|&number| texts[number as usize][usize::from(class == Class::Row)])),
                (Class::Array, _) if arrays.is_some() => {
                    codes.extend(next_array.by_ref().take(values.len()).map(|index| high as u64 + index))
                }
                (Class::Array, _) => codes.extend(repeats.by_ref().take(values.len()).map(code_of)),
                (_, None) => codes.extend(scalars.by_ref().take(values.len()).map(code_of)),
                (Class::Time { places, least_places }, Some(Run { unit: Unit::Ranked(most), first, .. })) => {
                    let rank = |&count| Spelling::of(count, places).trimmed::<1>(least_places).rank(most);
                    codes.extend(values.map(|count| high as u64 + (rank(count) - first) as u64));
                }
                (_, Some(run)) => {
                    let factor = factor(kind, run.unit);
                    let offsets = values.map(|value| (value * factor - run.first) as u64);
                    match run.step {
                        1 => codes.extend(offsets.map(|offset| high as u64 + offset)),
                        step => codes.extend(offsets.map(|offset| high as u64 + offset / step as u64)),
                    }
                }
            }
        }
        let high = listed.split_off(high);
        let few_times = run.filter(|run| run.unit.per_second().is_some() && run.count <= 256);
        let spelled = few_times
            .iter()
            .flat_map(|run| (0..run.count).map(|index| run.unit.value(run.at(index))))
            .collect();
        let is_ordered = arrays.is_none();
        let domain = Domain { low: listed, run, arrays, high, spelled, is_ordered, floats: Vec::new() };
        Column::new(Codes::collect(domain.len(), codes.into_iter()), domain)
    }

    /// Lists the decimals and times, and returns where in the list each cell's is.
    fn list_scalars(&mut self) -> Vec<u32> {
        let (mut known, mut numbers) = (HashMap::default(), Vec::new());
        for (kind, values) in stretches(self.cells).filter(|(kind, _)| is_scalar(*kind)) {
            numbers.extend(values.iter().map(|&value| {
                *known.entry((kind, value)).or_insert_with(|| {
                    let parsed = kind.spell(value, |json| Value::from_valid_json(json, &Needs::ALL));
                    self.listed.push(parsed.unwrap_or_default());
                    self.listed.len() as u32 - 1
                })
            }));
        }
        numbers
    }

    /// Evenly spaced values that include every decimal or time, if they are all of one sort.
    fn run(&self) -> Option<Run> {
        let scalars = || self.kinds.iter().filter(|(kind, ..)| is_scalar(*kind));
        let unit_of = |kind: Kind| match kind.class() {
            Class::Decimal(scale) => Some(Unit::Decimal(scale)),
            Class::Time { places, least_places } if least_places == places => Some(Unit::Time(places)),
            Class::Time { places, .. } => Some(Unit::Ranked(places)),
            _ => None,
        };
        let mut units = scalars().map(|(kind, ..)| unit_of(*kind));
        let unit = units.next()??;
        let unit = units.try_fold(unit, |unit, other| match (unit, other?) {
            (Unit::Decimal(a), Unit::Decimal(b)) => Some(Unit::Decimal(a.max(b))),
            (Unit::Time(a), Unit::Time(b)) if a == b => Some(unit),
            (Unit::Time(a) | Unit::Ranked(a), Unit::Time(b) | Unit::Ranked(b)) => {
                Some(Unit::Ranked(a.max(b)))
            }
            _ => None,
        })?;
        if let Unit::Ranked(most) = unit {
            return self.run_of_ranks(most);
        }
        let ends = scalars()
            .flat_map(|&(kind, least, most)| [least, most].map(|end| end.checked_mul(factor(kind, unit))));
        let ends: Vec<_> = ends.collect::<Option<_>>()?;
        let (first, last) = (*ends.iter().min()?, *ends.iter().max()?);
        // With more digits, two decimals may be one float. Whole numbers are exact if they are spelled as such.
        if matches!(unit, Unit::Decimal(1..)) && first.unsigned_abs().max(last.unsigned_abs()) >= EXACT {
            return None;
        }
        let spread = last.checked_sub(first).filter(|spread| *spread < 1 << 62)? as u64;
        let mut step = spread;
        for (kind, values) in stretches(self.cells).filter(|(kind, _)| is_scalar(*kind)) {
            let factor = factor(kind, unit);
            for value in values.iter().take_while(|_| spread > 0xff) {
                step = gcd((value * factor - first) as u64, step);
                if step == 1 {
                    break;
                }
            }
        }
        let step = if spread > 0xff { step } else { 1 };
        Some(Run { unit, first, step: step as i64, count: spread / step + 1 })
    }

    /// Every spelling of the seconds from the first time's to the last's.
    fn run_of_ranks(&self, most: u8) -> Option<Run> {
        let seconds = self.kinds.iter().flat_map(|&(kind, first, last)| match kind.class() {
            Class::Time { places, .. } => [first, last].map(|count| Some(Spelling::of(count, places).second)),
            _ => [None; 2],
        });
        let first = seconds.clone().flatten().min()?.checked_mul(per_second(most))?;
        let end = (seconds.flatten().max()? + 1).checked_mul(per_second(most))?;
        let count = end.checked_sub(first).filter(|count| *count < 1 << 62)? as u64;
        Some(Run { unit: Unit::Ranked(most), first, step: 1, count })
    }
}

/// The different values in order, and the place among those of each that was given.
fn in_order(mut values: Vec<Value>) -> (Vec<Value>, Vec<u32>) {
    // Most comparisons are settled by the start of a sort key.
    let mut key = Vec::new();
    let mut entries = Vec::from_iter((0..).zip(&values).map(|(number, value)| {
        key.clear();
        ascending(value, &mut key);
        head(&key) | number
    }));
    entries.sort_unstable();
    let (mut sorted, mut places) = (Vec::new(), vec![0; values.len()]);
    for tied in entries.chunk_by_mut(are_tied) {
        tied.sort_unstable_by(|&a, &b| values[row_of(a)].cmp(&values[row_of(b)]));
        for (index, number) in tied.iter().copied().map(row_of).enumerate() {
            if index == 0 || sorted.last() != Some(&values[number]) {
                sorted.push(std::mem::take(&mut values[number]));
            }
            places[number] = sorted.len() as u32 - 1;
        }
    }
    sorted.shrink_to_fit();
    (sorted, places)
}

/// The cells, as stretches of one kind.
fn stretches(cells: &Cells) -> impl Iterator<Item = (Kind, &[i64])> {
    let mut rest = &cells.values[..];
    cells
        .kinds
        .chunk_by(|a, b| a == b)
        .map(move |kinds| (kinds[0], rest.split_off(..kinds.len()).unwrap_or_default()))
}

fn is_scalar(kind: Kind) -> bool {
    matches!(kind.class(), Class::Decimal(_) | Class::Time { .. })
}

/// What a cell's value is multiplied by to be in `unit`.
fn factor(kind: Kind, unit: Unit) -> i64 {
    match (kind.class(), unit) {
        (Class::Decimal(own), Unit::Decimal(scale)) => 10_i64.pow(scale - own),
        _ => 1,
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
