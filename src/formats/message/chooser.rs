//! Chooses one record's device and time fields.
//!
//! The choice is a file's, made among the few fields whose names and values qualify. It depends only on those
//! names and on the kinds of their values, so it is made once for each such combination.

use std::ops::Range;

use foldhash::HashMap;

use crate::formats::error::{BadRow, FormatError};
use crate::formats::fields::{self, DEVICE_NAMES, Field, HOUR_NAMES, Rank, position_in, time_rank, words};
use crate::formats::options::{Device, Settings};
use crate::formats::time::{TimeFormat, without_midnight};

/// With this many bytes of names or of choices remembered, they are all forgotten.
const MAX_REMEMBERED_BYTES: usize = 256 << 10;
const ENTRY_BYTES: usize = 96;
const MAX_CANDIDATES: usize = 32;
/// A name with one of these words is the time of something other than the reading.
const OTHER_EVENTS: [&str; 24] = [
    "boot",
    "booted",
    "reboot",
    "restart",
    "start",
    "started",
    "startup",
    "up",
    "on",
    "run",
    "sync",
    "build",
    "install",
    "installed",
    "calibration",
    "calibrated",
    "next",
    "expires",
    "expiry",
    "reset",
    "sunrise",
    "sunset",
    "total",
    "firmware",
];

/// What a field's name allows it to be.
#[derive(Clone, Copy, Default)]
struct Role {
    is_time: bool,
    /// If no field holds a time, text in this one is a time that cannot be read.
    is_surely_time: bool,
    is_device: bool,
    is_plain_id: bool,
    may_name_a_kind: bool,
}

struct Candidate {
    name: Range<usize>,
    value: Range<usize>,
    role: Role,
}

/// Indexes of the candidates.
#[derive(Clone)]
pub(super) struct Choice {
    pub device: Option<usize>,
    /// The time, or the date and the time of day.
    pub time: Result<Option<(usize, Option<usize>)>, BadRow>,
}

pub(in crate::formats) struct Chooser {
    /// The names that the options give, in lower case and without punctuation.
    named_time: Option<String>,
    named_device: Option<String>,
    format: TimeFormat,
    roles: HashMap<Box<str>, Role>,
    choices: HashMap<Box<[u8]>, Choice>,
    remembered_bytes: usize,
    candidates: Vec<Candidate>,
    texts: String,
    /// The candidates' names, and the kinds of their values.
    signature: Vec<u8>,
    unreadable_time: Option<BadRow>,
}

pub(super) fn is_number(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| text.parse::<f64>().is_ok())
}

impl Chooser {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            named_time: settings.time.as_ref().map(|names| words(names).concat()),
            named_device: match &settings.device {
                Some(Device::Field(name)) => Some(words(name).concat()),
                _ => None,
            },
            format: settings.time_format.clone(),
            roles: HashMap::default(),
            choices: HashMap::default(),
            remembered_bytes: 0,
            candidates: Vec::new(),
            texts: String::new(),
            signature: Vec::new(),
            unreadable_time: None,
        }
    }

    /// Starts a record.
    pub fn start(&mut self) {
        self.candidates.clear();
        self.texts.clear();
        self.signature.clear();
        self.unreadable_time = None;
    }

    /// Shows it one of the record's fields. Few are asked for their text.
    #[inline]
    pub fn offer<T: AsRef<str>>(&mut self, name: &str, text: impl FnOnce() -> Option<T>) {
        let role = self.roles.get(name).copied().unwrap_or_else(|| self.learn(name));
        if (role.is_time || role.is_device)
            && self.candidates.len() < MAX_CANDIDATES
            && let Some(text) = text()
        {
            self.consider(name, text.as_ref(), role);
        }
    }

    fn consider(&mut self, name: &str, text: &str, mut role: Role) {
        let trimmed = text.trim_ascii();
        let kind = role.is_time.then(|| self.format.kind_of(trimmed.as_bytes())).flatten();
        if kind.is_none() && role.is_surely_time && !trimmed.is_empty() && !is_number(trimmed.as_bytes()) {
            self.unreadable_time =
                self.unreadable_time.take().or(self.format.is_local(trimmed.as_bytes()).err());
        }
        role.is_time &= kind.is_some() || self.named_time.is_some();
        role.is_device &= self.named_device.is_some()
            || !(fields::is_fraction(trimmed) || role.is_plain_id && fields::is_generated(trimmed));
        if trimmed.is_empty() || !(role.is_time || role.is_device) {
            return;
        }
        let mut keep = |text: &str| {
            self.texts.push_str(text);
            self.texts.len() - text.len()..self.texts.len()
        };
        let (name_at, value) = (keep(name), keep(if role.is_time { trimmed } else { text }));
        self.candidates.push(Candidate { name: name_at, value, role });
        let is_midnight = kind.is_some() && without_midnight(trimmed.as_bytes()).len() < trimmed.len();
        let traits = [role.is_time, role.is_device, is_midnight, role.is_time && trimmed.contains(':')];
        self.signature.extend_from_slice(name.as_bytes());
        // No name has this byte, since names are UTF-8.
        self.signature.push(0xff);
        self.signature
            .push(traits.iter().fold(kind.map_or(0, |it| it as u8 + 1), |all, &it| all << 1 | it as u8));
    }

    #[cold]
    fn learn(&mut self, name: &str) -> Role {
        let (words, rank) = (words(name), time_rank(name));
        let plain = words.concat();
        let is_of_other_event = words.iter().any(|word| OTHER_EVENTS.contains(&word.as_str()));
        let is_time = match &self.named_time {
            Some(names) => names.starts_with(&plain) || names.ends_with(&plain),
            None => (rank != Rank::Other || position_in(HOUR_NAMES, name).is_some()) && !is_of_other_event,
        };
        let role = Role {
            is_time,
            is_surely_time: is_time && matches!(rank, Rank::Usual(_)) && plain != "t" && !name.contains('.'),
            is_device: match &self.named_device {
                Some(named) => *named == plain,
                None => position_in(DEVICE_NAMES, name).is_some() && name != "_id",
            },
            is_plain_id: fields::is_plain_id(name),
            may_name_a_kind: self.named_device.is_none()
                && (fields::is_plain_id(name) || position_in(&["sensor", "sensorname"], name).is_some()),
        };
        self.make_room(name.len());
        self.roles.insert(name.into(), role);
        role
    }

    fn make_room(&mut self, bytes: usize) {
        if self.remembered_bytes > MAX_REMEMBERED_BYTES {
            (self.roles, self.choices, self.remembered_bytes) = Default::default();
        }
        self.remembered_bytes += bytes + ENTRY_BYTES;
    }

    /// Ends a record.
    pub(super) fn choose(&mut self, settings: &Settings) -> Choice {
        let mut choice = self.choices.get(&self.signature[..]).cloned().unwrap_or_else(|| {
            let choice = self.choose_afresh(settings);
            self.make_room(self.signature.len());
            self.choices.insert(self.signature[..].into(), choice.clone());
            choice
        });
        if let (Ok(None), Some(problem)) = (&choice.time, self.unreadable_time.take()) {
            choice.time = Err(problem);
        }
        choice
    }

    fn choose_afresh(&self, settings: &Settings) -> Choice {
        let those = |qualify: fn(Role) -> bool| -> (Vec<usize>, Vec<Field>) {
            let qualified = self.candidates.iter().enumerate().filter(|(_, it)| qualify(it.role));
            let field =
                |at: usize, name: &str| Field { name: name.into(), values: vec![self.value(at).into()] };
            qualified.map(|(at, it)| (at, field(at, &self.texts[it.name.clone()]))).unzip()
        };
        let (devices, fields) = those(|role| role.is_device);
        let device = fields::choose_device(&fields, settings, "").ok();
        let (times, fields) = those(|role| role.is_time);
        Choice {
            device: device.and_then(|device| Some(devices[*device.field()?])),
            time: match fields::choose_time(&fields, settings) {
                Ok(chosen) => Ok(chosen.first().map(|&at| (times[at], chosen.get(1).map(|&at| times[at])))),
                Err(FormatError::Ambiguous(problem)) => Err(problem),
                Err(_) => Ok(None),
            },
        }
    }

    pub(super) fn value(&self, candidate: usize) -> &str {
        &self.texts[self.candidates[candidate].value.clone()]
    }

    /// Whether the field may hold a model of sensor, which many devices share.
    pub(super) fn may_name_a_kind(&self, candidate: usize) -> bool {
        self.candidates[candidate].role.may_name_a_kind
    }
}
