//! One file's rows, on their way to being its columns.

use foldhash::HashMap;
use jiff::Timestamp;
use settee_storage::columns::Texts;

use super::columns::{Allowance, Field};
use super::files::Oddities;

/// A bucket, whose device is a number among the table's.
#[derive(Clone, Copy)]
pub struct Bucket {
    pub device: u32,
    pub hour: i32,
}

#[derive(Clone, Copy)]
pub struct Head {
    pub bucket: Bucket,
    pub time: Timestamp,
    pub form: u32,
    /// About how long its texts are.
    pub text_bytes: u32,
    pub first_cell: usize,
}

pub struct Table {
    pub heads: Vec<Head>,
    /// A double's bits, 0 or 1, or a number among `texts`.
    pub cells: Vec<u64>,
    pub devices: Texts,
    pub texts: Texts,
    pub forms: Texts,
    /// For each form, which of `fields` its rows' cells are of.
    pub form_fields: Vec<Box<[u32]>>,
    pub fields: Vec<Field>,
    pub oddities: Oddities,
    field_numbers: HashMap<Field, Option<u32>>,
    allowance: Allowance,
}

impl Table {
    pub fn new(allowance: Allowance) -> Self {
        Self {
            heads: Vec::new(),
            cells: Vec::new(),
            devices: Texts::default(),
            texts: Texts::default(),
            forms: Texts::default(),
            form_fields: Vec::new(),
            fields: Vec::new(),
            oddities: Oddities::default(),
            field_numbers: HashMap::default(),
            allowance,
        }
    }

    pub fn bucket(&mut self, device: &str, hour: i64) -> Bucket {
        self.oddities.names |= device.contains(':') && (device.contains("::") || device.ends_with(':'));
        // Hours with a year of four digits fit.
        Bucket { device: self.devices.add(device.as_bytes()), hour: hour as i32 }
    }

    /// A field's place in `fields`, unless it is to have no column.
    pub fn number_of(&mut self, field: Field) -> Option<u32> {
        *self.field_numbers.entry(field).or_insert_with_key(|field| {
            self.allowance.admits(field).then(|| {
                self.fields.push(field.clone());
                self.fields.len() as u32 - 1
            })
        })
    }

    /// By device, hour and time, and otherwise as they came.
    pub fn sort(&mut self) {
        let mut order = Vec::from_iter(0..self.devices.len() as u32);
        order.sort_unstable_by_key(|&device| self.devices.get(device));
        let mut ranks = vec![0; order.len()];
        order.iter().enumerate().for_each(|(rank, &device)| ranks[device as usize] = rank);
        let key = |head: &Head| (ranks[head.bucket.device as usize], head.bucket.hour, head.time);
        if !self.heads.is_sorted_by_key(key) {
            self.heads.sort_by_key(key);
        }
    }
}
