//! What each model's worker and health check do, a call at a time. Nothing here touches a store.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use settee_storage::MutateSpec;
use settee_storage::subdoc::members;

use super::model::{HOUR, Model};
use super::rollup::Rollup;
use super::target::{Action, Address, Call, Document, Reply, Space};
use super::workload::{DAY, Unit};

const ARRAY: &str = "readings";
const ARRAY_START: &[u8] = br#""readings":["#;
/// How a document with readings ends.
pub const ARRAY_END: &[u8] = b"]}";

/// The position after the opening bracket of a document's readings.
pub fn array_start(document: &[u8]) -> usize {
    memchr::memmem::find(document, ARRAY_START).map_or(0, |start| start + ARRAY_START.len())
}

/// Something that a writer has to get stored.
pub enum Job {
    Reading {
        time: Timestamp,
        json: String,
    },
    /// The fields that a health check sets, with their JSON, in the order that a document has them.
    Health([(&'static str, String); 3]),
}

/// What a writer does about a reply.
pub enum Next {
    Call(Call),
    Done,
    Refused,
}

/// The steps for one device, and what its worker remembers between readings.
pub struct Steps<'a> {
    model: Model,
    unit: &'a Unit,
    /// Where the first bucket starts.
    origin: Timestamp,
    device: Address,
    bucket: Option<Bucket>,
    rollup: Rollup,
}

/// The item that the last reading went to.
struct Bucket {
    start: Timestamp,
    part: u32,
    address: Address,
}

impl Job {
    /// What it has to say. A reading counts with the comma or line end that parts it from the next.
    pub fn changed_bytes(&self) -> usize {
        match self {
            Self::Reading { json, .. } => json.len() + 1,
            Self::Health(fields) => fields.iter().map(|(_, value)| value.len()).sum(),
        }
    }
}

impl<'a> Steps<'a> {
    pub fn new(model: Model, unit: &'a Unit, origin: Timestamp) -> Self {
        let device = Address { space: Space::Devices, key: format!("device::{}", unit.name).into() };
        Self { model, unit, origin, device, bucket: None, rollup: Rollup::default() }
    }

    /// Creates the device's document, before either writer starts.
    pub fn register(&self, time: Timestamp) -> Call {
        self.device.call(Action::Insert(match self.model.span() {
            None => self.unit.traits.monolith(time, [""; 0]),
            Some(_) => self.unit.traits.document(time),
        }))
    }

    pub fn health_check(&self, time: Timestamp, signal_drift: i32) -> Job {
        Job::Health([
            ("lastSeen", format!("\"{time:.3}\"")),
            ("firmware", format!("\"{}\"", self.unit.traits.firmware)),
            ("signalStrength", (self.unit.traits.signal_strength + signal_drift).to_string()),
        ])
    }

    pub fn first(&mut self, job: &Job) -> Call {
        match (self.model, job, self.model.span()) {
            (Model::Replace, ..) => self.device.call(Action::Get),
            (_, Job::Health(fields), _) => {
                let specs = fields.iter().map(|(name, value)| MutateSpec::upsert(*name, value));
                self.device.call(Action::MutateIn(specs.collect()))
            }
            (_, Job::Reading { json, .. }, None) => append(&self.device, json),
            (_, Job::Reading { time, json }, Some(span)) => {
                let seconds = time.duration_since(self.origin).as_secs();
                let start =
                    self.origin + SignedDuration::from_secs(seconds - seconds % span.as_secs() as i64);
                match &self.bucket {
                    Some(bucket) if bucket.start == start => append(&bucket.address, json),
                    _ => self.start_bucket(start, 1, json),
                }
            }
        }
    }

    pub fn after(&mut self, job: &Job, call: &Call, reply: Reply) -> Next {
        match (reply, job) {
            (Reply::Found(old, cas), _) => {
                Next::Call(self.device.call(Action::Replace(edited(&old, job), cas)))
            }
            (Reply::CasMismatch, _) => Next::Call(self.first(job)),
            (Reply::Written(_), Job::Reading { time, json })
                if self.model == Model::HourlyRollups && call.address.space == Space::Readings =>
            {
                Next::Call(self.rollup.add(self.unit, *time, json))
            }
            (Reply::Written(_), _) => Next::Done,
            // A full bucket continues in another item, unless the reading is too large for an empty one.
            (Reply::TooLarge, Job::Reading { json, .. }) => match (self.bucket.take(), &call.action) {
                (Some(full), Action::MutateIn(_)) => {
                    Next::Call(self.start_bucket(full.start, full.part + 1, json))
                }
                _ => Next::Refused,
            },
            (Reply::TooLarge, Job::Health(_)) => Next::Refused,
        }
    }

    fn start_bucket(&mut self, start: Timestamp, part: u32, json: &str) -> Call {
        let is_whole =
            |unit: Duration| self.model.span().is_some_and(|span| span.as_secs() % unit.as_secs() == 0);
        let stamp = start.strftime(match (is_whole(DAY), is_whole(HOUR)) {
            (true, _) => "%Y%m%d",
            (_, true) => "%Y%m%d%H",
            _ => "%Y%m%d%H%M",
        });
        let part_suffix = if part > 1 { format!("::{part}") } else { String::new() };
        let key = format!("reading::{}::{stamp}{part_suffix}", self.unit.name).into();
        let serial = &self.unit.traits.serial;
        let text = format!(r#"{{"serial":"{serial}","bucketStart":"{start}","{ARRAY}":[{json}]}}"#);
        let address = Address { space: Space::Readings, key };
        self.bucket.insert(Bucket { start, part, address }).address.call(Action::Insert(text))
    }
}

fn append(address: &Address, json: &str) -> Call {
    address.call(Action::MutateIn(vec![MutateSpec::array_append(ARRAY, json)]))
}

/// The document as a writer changes its own copy.
fn edited(old: &Document, job: &Job) -> Document {
    let mut text = Vec::with_capacity(old.text.len() + job.changed_bytes());
    match job {
        Job::Reading { json, .. } => {
            let open = &old.text[..old.text.len() - ARRAY_END.len()];
            let comma: &[u8] = if old.omitted == 0 && open.ends_with(b"[") { b"" } else { b"," };
            [open, comma, json.as_bytes(), ARRAY_END].iter().for_each(|part| text.extend_from_slice(part));
        }
        Job::Health(fields) => {
            let (mut members, mut copied) = (members(&old.text), 0);
            for (name, value) in fields {
                if let Some((_, place)) = members.find(|(key, _)| *key == name.as_bytes()) {
                    text.extend_from_slice(&old.text[copied..place.start]);
                    text.extend_from_slice(value.as_bytes());
                    copied = place.end;
                }
            }
            text.extend_from_slice(&old.text[copied..]);
        }
    }
    Document { text: text.into(), omitted: old.omitted }
}
