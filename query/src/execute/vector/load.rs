//! Turns a block's stored cells into a column whose codes are in the order of their values.

use foldhash::HashMap;
use settee_storage::columns::{Block, Cells, Class, Find, Kind, Level, Weigh};

use super::column::{Codes, Column, Domain, Run, Unit, with_codes};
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
        let mut room = MAX_LISTED_BYTES;
        let fits = |column: &Column| {
            column
                .domain
                .low
                .iter()
                .chain(&column.domain.high)
                .chain(&column.domain.spelled)
                .all(|value| value.measure(&mut room, MAX_DEPTH).is_some())
        };
        let column = column.filter(fits);
        let bytes = column.as_ref().map_or(0, |column| {
            MAX_LISTED_BYTES - room + with_codes!(column, |codes| size_of_val(&codes[..]))
        });
        Self(column, bytes)
    }
}

/// What a shape has at a path. Its scalars are their slots' numbers.
pub(super) fn in_shape(shape: &[u8], path: &[Text]) -> Result<Value> {
    let mut json = Vec::with_capacity(2 * shape.len());
    for (slot, text) in shape.split(|&byte| byte == 0).enumerate() {
        if let Some(before) = slot.checked_sub(1) {
            json.extend_from_slice(itoa::Buffer::new().format(before).as_bytes());
        }
        json.extend_from_slice(text);
    }
    at_path(&json, path)
}

fn at_path(json: &[u8], path: &[Text]) -> Result<Value> {
    let needs = path.iter().rev().cloned().fold(Needs::ALL, Needs::in_field);
    Ok(path.iter().fold(&Value::from_valid_json(json, &needs)?, |value, name| value.field(name)).clone())
}

pub(super) fn find(shape: &[u8], path: &[Text]) -> Find {
    match in_shape(shape, path) {
        // A row that is one cell may be any text.
        _ if shape == [0] && !path.is_empty() => Find::Row,
        Ok(Value::Missing) => Find::Absent,
        Ok(Value::Int(slot)) => Find::Slot(slot as usize),
        _ => Find::Row,
    }
}

pub(super) fn column(block: &Block, level: Level, path: &[Text]) -> Result<Loaded> {
    let cells = block.cells(level, &|shape| find(shape, path))?;
    Ok(Loaded::of(Builder::new(&cells, path).and_then(Builder::finish)))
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
    /// The value of each of the cells' texts that is used: as a cell's own, and as a row's.
    texts: Vec<[Option<Value>; 2]>,
    /// Each kind that there is, with the least and greatest of its values.
    kinds: Vec<(Kind, i64, i64)>,
}

impl<'a> Builder<'a> {
    /// None if a value is too deep, which the row path will say if it matters.
    fn new(cells: &'a Cells, path: &[Text]) -> Option<Self> {
        let mut builder = Self { cells, texts: vec![[None, None]; cells.texts.len()], kinds: Vec::new() };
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
                    let text = &cells.texts[number as usize];
                    // What is not JSON belongs to a document that is never read by column.
                    *slot = Some(if settee_storage::is_json(text) {
                        at_path(text, if is_row { path } else { &[] }).ok()?
                    } else {
                        Value::Missing
                    });
                }
            }
        }
        Some(builder)
    }

    fn finish(self) -> Option<Column> {
        let has_absent = self.kinds.iter().any(|(kind, ..)| kind.class() == Class::Absent);
        let mut listed: Vec<_> = self
            .texts
            .iter()
            .flatten()
            .flatten()
            .cloned()
            .chain(has_absent.then_some(Value::Missing))
            .collect();
        let run = self.run().filter(|run| {
            let ends = [run.first, run.at(run.count - 1)].map(|end| run.unit.value(end));
            listed.iter().all(|value| *value < ends[0] || *value > ends[1])
        });
        let mut scalars = HashMap::default();
        for (kind, values) in stretches(self.cells).filter(|(kind, _)| run.is_none() && is_scalar(*kind)) {
            for &value in values {
                scalars
                    .entry((kind, value))
                    .or_insert_with(|| kind.spell(value, |json| at_path(json, &[])).unwrap_or_default());
            }
        }
        listed.extend(scalars.values().cloned());
        listed.sort_unstable();
        listed.dedup();

        let high = run
            .map(|run| run.unit.value(run.first))
            .map_or(listed.len(), |first| listed.partition_point(|value| *value < first));
        let code_of = |value: &Value| {
            let index = listed.partition_point(|other| other < value);
            index as u64 + run.filter(|_| index >= high).map_or(0, |run| run.count)
        };
        let texts: Vec<_> = self
            .texts
            .iter()
            .map(|both| both.each_ref().map(|value| value.as_ref().map_or(0, code_of)))
            .collect();
        let scalars: HashMap<_, _> = scalars.iter().map(|(cell, value)| (*cell, code_of(value))).collect();
        let mut codes = Vec::with_capacity(self.cells.values.len());
        for (kind, values) in stretches(self.cells) {
            let values = values.iter();
            match (kind.class(), run) {
                (Class::Absent, _) => codes.extend(values.map(|_| 0)),
                (class @ (Class::Text | Class::Row), _) => codes
                    .extend(values.map(|&number| texts[number as usize][usize::from(class == Class::Row)])),
                (_, None) => codes.extend(values.map(|&value| scalars[&(kind, value)])),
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
        let few_times = run.filter(|run| run.unit.places().is_some() && run.count <= 256);
        let spelled = few_times
            .iter()
            .flat_map(|run| (0..run.count).map(|index| run.unit.value(run.at(index))))
            .collect();
        let domain = Domain { low: listed, run, high, spelled, is_ordered: true, floats: Vec::new() };
        Some(Column::new(Codes::collect(domain.len(), codes.into_iter()), domain))
    }

    /// Evenly spaced values that include every decimal or time, if they are all of one sort.
    fn run(&self) -> Option<Run> {
        let scalars = || self.kinds.iter().filter(|(kind, ..)| is_scalar(*kind));
        let unit_of = |kind: Kind| match kind.class() {
            Class::Decimal(scale) => Some(Unit::Decimal(scale)),
            Class::Time { is_padded: true, .. } => Some(Unit::Time(kind)),
            _ => None,
        };
        let mut units = scalars().map(|(kind, ..)| unit_of(*kind));
        let unit = units.next()??;
        let unit = units.try_fold(unit, |unit, other| match (unit, other?) {
            (Unit::Decimal(a), Unit::Decimal(b)) => Some(Unit::Decimal(a.max(b))),
            _ => None,
        })?;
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
