//! Splits readings into forms and cells. A stored row is typed already, so its text is seldom made.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use settee_storage::subdoc::members;
use settee_storage::{Row, Rows, Scalar, push_string};

use super::columns::{DEVICE, Field, Kind, TIME};
use super::form::{self, EXACT_DIGITS, Mark, POWERS_OF_TEN, unescaped};
use super::table::{Bucket, Head, Table};
use crate::series::hours;

/// Stands for a cell in a row's template.
const SLOT: u8 = 0;
/// Where fields' names are data, few rows have the same template.
const MAX_PLANS: usize = 1_024;

pub struct Splitter {
    pub table: Table,
    plans: Plans,
    parsed: Rows,
}

#[derive(Default)]
struct Plans {
    all: Vec<Plan>,
    numbers: HashMap<Box<[u8]>, usize>,
    last: usize,
}

/// How the rows of one template are split.
struct Plan {
    template: Box<[u8]>,
    /// The template without white space around it.
    body: Range<usize>,
    members: Vec<Member>,
    /// The last row's, if the members' marks say all of it.
    form: Option<u32>,
    scratch: Vec<u8>,
}

/// A top-level field of a template.
struct Member {
    /// None if an earlier one has the name.
    name: Option<String>,
    is_device: bool,
    is_time: bool,
    is_second_time: bool,
    value: Range<usize>,
    first_slot: usize,
    is_one_slot: bool,
    /// For each kind that it has had, the table's field if there is one.
    fields: [Option<Option<u32>>; 4],
    /// What became of it in the last row.
    outcome: Outcome,
    last_text: Option<u32>,
}

/// With no mark, the value's text is in the form. With no field, it has no cell.
#[derive(Clone, Copy, Default, PartialEq)]
struct Outcome {
    mark: Option<Mark>,
    field: Option<u32>,
}

impl Splitter {
    pub fn new(table: Table) -> Self {
        Self { table, plans: Plans::default(), parsed: Rows::default() }
    }

    /// Adds a reading that is valid JSON.
    pub fn push_json(&mut self, bucket: Bucket, json: &[u8]) {
        self.parsed.clear();
        match self.parsed.push(json) {
            Some(row) => self.plans.split(&mut self.table, bucket, row),
            None => Plan::new(json).split(&mut self.table, bucket, None),
        }
    }

    #[inline]
    pub fn push_row(&mut self, bucket: Bucket, row: Row<'_>) {
        self.plans.split(&mut self.table, bucket, row);
    }
}

impl Plans {
    #[inline]
    fn split(&mut self, table: &mut Table, bucket: Bucket, row: Row<'_>) {
        let template = row.template();
        if self.all.get(self.last).is_none_or(|plan| *plan.template != *template) {
            if !template.trim_ascii_start().starts_with(b"{") {
                let mut json = Vec::new();
                spell(template, Some(row), 0, &mut json);
                return Plan::new(&json).split(table, bucket, None);
            }
            if self.all.len() == MAX_PLANS {
                *self = Self::default();
            }
            self.last = self.numbers.get(template).copied().unwrap_or_else(|| {
                self.all.push(Plan::new(template));
                *self.numbers.entry(template.into()).or_insert(self.all.len() - 1)
            });
        }
        self.all[self.last].split(table, bucket, Some(row));
    }
}

impl Plan {
    /// A reading's own text will do as a template.
    fn new(template: &[u8]) -> Self {
        let sample = Vec::from_iter(template.iter().map(|&byte| if byte == SLOT { b'0' } else { byte }));
        let (mut names, mut slots) = (HashSet::default(), 0);
        let member = |(spelled, value): (&[u8], Range<usize>)| {
            let name = unescaped(spelled).map(String::from).filter(|name| names.insert(name.clone()));
            let first_slot = slots;
            slots += memchr::memchr_iter(SLOT, &template[value.clone()]).count();
            Member {
                is_device: name.as_deref() == Some(DEVICE),
                is_time: name.is_some() && spelled == TIME.as_bytes(),
                is_second_time: name.is_none() && unescaped(spelled).is_some_and(|name| name == TIME),
                name,
                first_slot,
                is_one_slot: template[value.clone()] == [SLOT],
                value,
                fields: [None; 4],
                outcome: Outcome::default(),
                last_text: None,
            }
        };
        let body = template.len() - template.trim_ascii_start().len()..template.trim_ascii_end().len();
        let members = members(&sample).map(member).collect();
        Self { template: template.into(), body, members, form: None, scratch: Vec::new() }
    }

    #[inline]
    fn split(&mut self, table: &mut Table, bucket: Bucket, row: Option<Row<'_>>) {
        let typed_time = row.and_then(|row| row.time());
        let typed_time = typed_time.and_then(|(second, nanos)| Timestamp::new(second, nanos as i32).ok());
        let time = typed_time.unwrap_or_else(|| {
            self.scratch.clear();
            spell(&self.template, row, 0, &mut self.scratch);
            hours::time_of(&self.scratch, bucket.hour.into())
        });
        let (first_cell, mut text_bytes) = (table.cells.len(), 0);
        for member in &mut self.members {
            let scalar = row.filter(|_| member.is_one_slot).map(|row| row.scalar(member.first_slot));
            let outcome = match scalar {
                Some(Scalar::Decimal(number)) if number.digits.unsigned_abs() < EXACT_DIGITS => {
                    let value = number.digits as f64 / POWERS_OF_TEN[usize::from(number.places)];
                    let mark = Mark::Number(form::places_for(number, member.usual_places()));
                    member.add(table, Kind::Number, Some(mark), |_| value.to_bits())
                }
                Some(Scalar::Time(seconds)) if member.is_time && typed_time.is_some() => {
                    Outcome::of(Mark::Time(form::places_for(seconds, member.usual_places())))
                }
                Some(Scalar::String(text)) if !text.contains(&b'\\') && !member.is_time => {
                    text_bytes += text.len();
                    member.add_plain_text(table, bucket, text)
                }
                _ => {
                    self.scratch.clear();
                    spell(&self.template[member.value.clone()], row, member.first_slot, &mut self.scratch);
                    text_bytes += self.scratch.len();
                    member.add_json(table, (bucket, time), &self.scratch)
                }
            };
            if outcome != member.outcome || outcome.mark.is_none() {
                (member.outcome, self.form) = (outcome, None);
            }
        }
        table.oddities.times |= hours::hour_of(time) != i64::from(bucket.hour);
        let form = self.form.unwrap_or_else(|| self.add_form(table, row));
        let text_bytes = (text_bytes + table.forms.get(form).len()) as u32;
        table.heads.push(Head { bucket, time, form, text_bytes, first_cell });
    }

    fn add_form(&mut self, table: &mut Table, row: Option<Row<'_>>) -> u32 {
        let (text, mut at) = (&mut self.scratch, self.body.start);
        text.clear();
        for member in &self.members {
            text.extend_from_slice(&self.template[at..member.value.start]);
            match member.outcome.mark {
                Some(mark) => mark.write(text),
                None => spell(&self.template[member.value.clone()], row, member.first_slot, text),
            }
            at = member.value.end;
        }
        text.extend_from_slice(&self.template[at..self.body.end]);
        // Of two fields with one name a query may take either.
        let is_timed = |member: &Member| matches!(member.outcome.mark, Some(Mark::Time(_)));
        table.oddities.times |=
            !self.members.iter().any(is_timed) || self.members.iter().any(|it| it.is_second_time);
        let form = table.forms.add(text);
        if form as usize == table.form_fields.len() {
            table.form_fields.push(self.members.iter().filter_map(|member| member.outcome.field).collect());
        }
        *self.form.insert(form)
    }
}

impl Outcome {
    fn of(mark: Mark) -> Self {
        Self { mark: Some(mark), field: None }
    }
}

impl Member {
    #[inline]
    fn usual_places(&self) -> u8 {
        if let Some(Mark::Number(places) | Mark::Time(places)) = self.outcome.mark { places } else { 0 }
    }

    /// Adds a cell, if the field has a column of that kind.
    #[inline]
    fn add(
        &mut self,
        table: &mut Table,
        kind: Kind,
        mark: Option<Mark>,
        cell: impl FnOnce(&mut Table) -> u64,
    ) -> Outcome {
        let number = || table.number_of(Field { name: self.name.clone()?, kind });
        let Some(field) = *self.fields[kind as usize].get_or_insert_with(number) else {
            return Outcome::default();
        };
        let cell = cell(table);
        table.cells.push(cell);
        Outcome { mark, field: Some(field) }
    }

    #[inline]
    fn add_plain_text(&mut self, table: &mut Table, bucket: Bucket, text: &[u8]) -> Outcome {
        if self.is_device && table.devices.get(bucket.device) == text {
            return Outcome::of(Mark::Device);
        }
        let mut number = self.last_text.filter(|&last| table.texts.get(last) == text);
        let cell = |table: &mut Table| (*number.get_or_insert_with(|| table.texts.add(text))).into();
        let outcome = self.add(table, Kind::Text, Some(Mark::Text), cell);
        self.last_text = number;
        outcome
    }

    /// Any value. It gets a mark only if that spells it again.
    fn add_json(&mut self, table: &mut Table, (bucket, time): (Bucket, Timestamp), json: &[u8]) -> Outcome {
        let spells = |write: &dyn Fn(&mut Vec<u8>)| {
            let mut spelled = Vec::with_capacity(json.len());
            write(&mut spelled);
            spelled == json
        };
        let fraction = json.iter().skip_while(|&&byte| byte != b'.').skip(1);
        let own_places = fraction.take_while(|byte| byte.is_ascii_digit()).take(u8::MAX.into()).count() as u8;
        let mut places = [self.usual_places(), own_places.min(1), own_places].into_iter();
        match json {
            [b'"', spelled @ .., b'"'] => {
                if self.is_time
                    && let Some(places) = places.find(|&it| spells(&|out| form::write_time(time, it, out)))
                {
                    return Outcome::of(Mark::Time(places));
                }
                match unescaped(spelled) {
                    Some(text) if text.as_bytes() == spelled => self.add_plain_text(table, bucket, spelled),
                    Some(text) => {
                        let mark = spells(&|out| push_string(out, &text)).then_some(Mark::Text);
                        self.add(table, Kind::Text, mark, |table| table.texts.add(text.as_bytes()).into())
                    }
                    None => Outcome::default(),
                }
            }
            [b'[' | b'{', ..] => {
                self.add(table, Kind::Json, Some(Mark::Json), |table| table.texts.add(json).into())
            }
            b"true" | b"false" => {
                self.add(table, Kind::Boolean, Some(Mark::Boolean), |_| (json == b"true").into())
            }
            _ => {
                let number = str::from_utf8(json).ok().and_then(|text| text.parse::<f64>().ok());
                let Some(number) = number.filter(|number| number.is_finite()) else {
                    return Outcome::default();
                };
                let mark =
                    places.find(|&it| spells(&|out| form::write_number(number, it, out))).map(Mark::Number);
                self.add(table, Kind::Number, mark, |_| number.to_bits())
            }
        }
    }
}

/// Adds the text of a part of a template.
fn spell(part: &[u8], row: Option<Row<'_>>, first_slot: usize, out: &mut Vec<u8>) {
    let Some(row) = row else { return out.extend_from_slice(part) };
    let mut literals = part.split(|&byte| byte == SLOT);
    out.extend_from_slice(literals.next().unwrap_or_default());
    for (slot, literal) in (first_slot..).zip(literals) {
        row.spell(slot, out);
        out.extend_from_slice(literal);
    }
}
