//! The documents of `daily`.
//!
//! An hour's figures are those of its *ended* readings, which have expired or been evicted, plus those of its live
//! ones. The live ones are summed afresh whenever their hour changes, so corrections cannot make a sum drift.

use std::collections::BTreeMap;
use std::io::Write as _;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use settee_query::{Sum, Value};
use settee_storage::subdoc::elements;
use settee_storage::{Item, MutateSpec, Point};

use super::day::{Action, Day, Hours, Write};
use crate::series::bucket;

pub(super) const PREFIX: &str = "daily::";
const XATTR: &str = "_series";
/// With up to this many hours changed, only they are written.
const FEW_HOURS: usize = 6;

/// Which of a document's figures are those of ended readings. It has this once any has ended.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Ended {
    /// Whatever had ended by then is counted. It makes a catch-up safe to repeat after a crash.
    by: Point,
    /// The hours that have nothing else.
    hours: Hours,
    /// The ended part of each hour that has live readings too, as the text of an element of `hours`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    mixed: BTreeMap<usize, String>,
}

/// What one day's buckets add up to, for each hour and field.
pub(super) struct Sums {
    fields: usize,
    /// The live ones, and then those that have newly ended.
    cells: Vec<Sum>,
}

impl Sums {
    pub fn new(fields: usize) -> Self {
        Self { fields, cells: vec![Sum::default(); 2 * 24 * fields] }
    }

    pub fn of(&mut self, hour: usize, has_ended: bool) -> &mut [Sum] {
        &mut self.cells[(usize::from(has_ended) * 24 + hour) * self.fields..][..self.fields]
    }
}

/// The fields' names, and each as JSON.
pub(crate) struct Fields<'a>(&'a [String], Vec<String>);

impl<'a> Fields<'a> {
    pub fn new(names: &'a [String]) -> Self {
        Self(names, names.iter().map(|name| serde_json::Value::from(&**name).to_string()).collect())
    }

    /// An element of `hours`.
    pub fn print(&self, hour: usize, sums: &[Sum]) -> Vec<u8> {
        let mut out = Vec::with_capacity(32 + 64 * sums.len());
        out.extend_from_slice(br#"{"hour":"#);
        out.extend_from_slice(itoa::Buffer::new().format(hour).as_bytes());
        for (start, is_count) in [(r#","sum":{"#, false), (r#"},"count":{"#, true)] {
            out.extend_from_slice(start.as_bytes());
            for (index, (name, sum)) in self.1.iter().zip(sums).enumerate() {
                out.extend((index > 0).then_some(b','));
                out.extend_from_slice(name.as_bytes());
                out.push(b':');
                if is_count { sum.count.into() } else { sum.total() }.write_json(&mut out);
            }
        }
        out.extend_from_slice(b"}}");
        out
    }

    /// What an element lacks counts as nothing.
    fn read(&self, element: &[u8]) -> Vec<Sum> {
        let element = Value::from_json(element).unwrap_or_default();
        let sum = |name: &String| {
            let count = element.field("count").field(name).as_i64().and_then(|it| u64::try_from(it).ok());
            count.map(|count| Sum::resume(element.field("sum").field(name), count)).unwrap_or_default()
        };
        self.0.iter().map(sum).collect()
    }

    fn nothing(&self) -> Vec<Sum> {
        vec![Sum::default(); self.0.len()]
    }
}

pub(super) fn key(day: &Day) -> Vec<u8> {
    [PREFIX.as_bytes(), &day.device, b"::", day.start.day_digits()].concat()
}

/// A day's document as it is stored, if it is.
pub(super) struct Daily {
    item: Option<Item>,
    /// Where the 24 elements of `hours` are. Empty if someone has deleted it or changed its shape.
    elements: Vec<std::ops::Range<usize>>,
    ended: Ended,
}

impl Daily {
    pub fn new(item: Option<Item>) -> Self {
        let array = item.as_ref().and_then(|item| {
            let is_json = item.meta.datatype() == settee_storage::Datatype::Json;
            let array = is_json.then(|| bucket::field(&item.value, "hours"))??;
            let each =
                elements(&item.value[array.clone()]).map(|at| array.start + at.start..array.start + at.end);
            Some(Vec::from_iter(each)).filter(|all| all.len() == 24)
        });
        let ended = item.as_ref().filter(|_| array.is_some()).and_then(|item| item.meta.xattrs().get(XATTR));
        let ended = ended.and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default();
        Self { item, elements: array.unwrap_or_default(), ended }
    }

    pub fn exists(&self) -> bool {
        !self.elements.is_empty()
    }

    /// Whatever had ended by then is already in it.
    pub fn counted(&self) -> Point {
        self.ended.by
    }

    fn element(&self, hour: usize) -> Option<&[u8]> {
        Some(&self.item.as_ref()?.value[self.elements.get(hour)?.clone()])
    }

    /// The write that gives `hours` these sums, as they are at `now`.
    pub fn update(
        &self,
        day: &Day,
        fields: &Fields,
        hours: Hours,
        sums: &mut Sums,
        now: Point,
    ) -> Option<Write> {
        let (mut ended, mut changed, mut is_empty) = (self.ended.clone(), Vec::new(), true);
        let any = |sums: &[Sum]| sums.iter().any(|sum| sum.count > 0);
        let add =
            |all: &mut [Sum], more: &[Sum]| all.iter_mut().zip(more).for_each(|(all, more)| all.merge(more));
        for hour in hours.iter() {
            let mixed = ended.mixed.remove(&hour);
            let before =
                if ended.hours.has(hour) { self.element(hour) } else { mixed.as_deref().map(str::as_bytes) };
            let mut all = before.map_or_else(|| fields.nothing(), |element| fields.read(element));
            if any(sums.of(hour, true)) {
                add(&mut all, sums.of(hour, true));
                ended.by = now;
            }
            let live = sums.of(hour, false);
            ended.hours.set(hour, any(&all) && !any(live));
            if any(&all) && any(live) {
                ended.mixed.insert(hour, String::from_utf8_lossy(&fields.print(hour, &all)).into());
            }
            add(&mut all, live);
            is_empty &= !any(&all);
            changed.push((hour, fields.print(hour, &all)));
        }
        changed.retain(|(hour, element)| self.element(*hour) != Some(element));
        let mut others =
            Hours::ALL.iter().filter(|&hour| !hours.has(hour)).filter_map(|hour| self.element(hour));
        if is_empty && others.all(|element| !any(&fields.read(element))) {
            return self.exists().then(|| self.write(key(day), Action::Remove));
        }
        let note = self.note(&ended);
        if self.exists() && changed.len() <= FEW_HOURS {
            let specs =
                changed.iter().map(|(hour, element)| MutateSpec::replace(format!("hours[{hour}]"), element));
            let specs = Vec::from_iter(note.into_iter().chain(specs));
            return (!specs.is_empty()).then(|| self.write(key(day), Action::Mutate(specs)));
        }
        let body = match &self.item {
            Some(item) if self.exists() => self.spliced(&item.value, changed),
            _ => new_body(&day.serial(), day.date, changed),
        };
        Some(self.write(key(day), whole(body, note)))
    }

    /// The write that leaves it with just these fields, of which new ones have nothing yet.
    pub fn with_fields(&self, fields: &Fields) -> Option<Write> {
        let item = self.item.as_ref().filter(|_| self.exists())?;
        let mut is_empty = true;
        let mut reprint = |hour, element: &[u8]| {
            let sums = fields.read(element);
            is_empty &= sums.iter().all(|sum| sum.count == 0);
            fields.print(hour, &sums)
        };
        let all = Hours::ALL.iter().filter_map(|hour| Some((hour, reprint(hour, self.element(hour)?))));
        let (body, mut ended) = (self.spliced(&item.value, all.collect()), self.ended.clone());
        for (hour, element) in &mut ended.mixed {
            *element = String::from_utf8_lossy(&reprint(*hour, element.as_bytes())).into();
        }
        if is_empty {
            return Some(self.write(item.key.to_vec(), Action::Remove));
        }
        (body != item.value).then(|| self.write(item.key.to_vec(), whole(body, self.note(&ended))))
    }

    /// Sets the xattr, unless it needs no change.
    fn note(&self, ended: &Ended) -> Option<MutateSpec> {
        let has_stale =
            !self.exists() && self.item.as_ref().is_some_and(|it| it.meta.xattrs().get(XATTR).is_some());
        let json = || serde_json::to_vec(ended).unwrap_or_default();
        (*ended != self.ended || has_stale).then(|| MutateSpec::upsert(XATTR, json()).xattr())
    }

    /// The body with other elements, which come in order. Fields that someone has added stay.
    fn spliced(&self, body: &[u8], changed: Vec<(usize, Vec<u8>)>) -> Vec<u8> {
        let (mut out, mut copied) = (Vec::with_capacity(body.len() + 256), 0);
        for (hour, element) in changed {
            out.extend_from_slice(&body[copied..self.elements[hour].start]);
            out.extend_from_slice(&element);
            copied = self.elements[hour].end;
        }
        out.extend_from_slice(&body[copied..]);
        out
    }

    fn write(&self, key: Vec<u8>, action: Action) -> Write {
        Write { key, over: self.item.as_ref().map(|item| item.meta.cas), action }
    }
}

/// A document with these 24 elements. `serial` is JSON.
pub(crate) fn new_body(
    serial: &str,
    date: Date,
    hours: impl IntoIterator<Item = (usize, Vec<u8>)>,
) -> Vec<u8> {
    let mut out = Vec::with_capacity(2048);
    // Writing to memory cannot fail.
    let _ = write!(out, r#"{{"serial":{serial},"day":"{date}","hours":["#);
    for (hour, element) in hours {
        out.extend((hour > 0).then_some(b','));
        out.extend_from_slice(&element);
    }
    out.extend_from_slice(b"]}");
    out
}

fn whole(body: Vec<u8>, note: Option<MutateSpec>) -> Action {
    match note {
        Some(note) => Action::Mutate(vec![note, MutateSpec::set_body(body)]),
        None => Action::Store(body),
    }
}
