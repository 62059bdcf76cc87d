//! What a scope derives, and how that is kept.

use serde::{Deserialize, Serialize};
use settee_query::{Expression, Expressions};
use settee_storage::{Collection, CollectionId, Error, Point, Store};

use super::{FOLLOWER, collection};
use crate::series::{READINGS, Result, SeriesError};

/// The most fields that one scope may roll up.
pub const MAX_ROLLUP_FIELDS: usize = 256;
const MAX_FIELD_BYTES: usize = 256;
const MAX_CONDITION_BYTES: usize = 16 << 10;

/// What a scope derives from its readings. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Derived {
    /// The fields of which `daily` has hourly sums and counts, as SQL++ paths such as `motor.rpm`.
    pub rollups: Vec<String>,
    /// The SQL++ condition by which a reading gets a copy in `anomalies`.
    pub anomaly: Option<String>,
}

impl Derived {
    /// The name under which `daily` has a field's sums and counts: its path, with no backticks.
    pub fn rollup_name(field: &str) -> Result<String> {
        let path = parse("roll up", field, MAX_FIELD_BYTES)?.path();
        path.ok_or_else(|| {
            refusal("roll up", field, "it is not a path; put a name like `wind-speed` in backticks")
        })
    }

    /// Fails if a field or the condition cannot be used.
    pub fn validate(&self) -> Result<()> {
        self.parse().map(drop)
    }

    /// Also leaves out the fields that are named twice.
    pub(super) fn check(&mut self, store: &Store) -> Result<()> {
        let mut names = foldhash::HashSet::default();
        self.rollups.retain(|field| Self::rollup_name(field).map_or(true, |name| names.insert(name)));
        Rules::compile(store, self).map(drop)
    }

    /// The fields' names, and the fields followed by the condition.
    fn parse(&self) -> Result<(Vec<String>, Vec<Expression>)> {
        if let Some(field) = self.rollups.get(MAX_ROLLUP_FIELDS) {
            return Err(refusal(
                "roll up",
                field,
                format!("a scope has at most {MAX_ROLLUP_FIELDS} rollups"),
            ));
        }
        let names = self.rollups.iter().map(|field| Self::rollup_name(field)).collect::<Result<_>>()?;
        let fields = self.rollups.iter().map(|field| parse("roll up", field, MAX_FIELD_BYTES));
        let condition = self.anomaly.iter().map(|text| parse(FIND, text, MAX_CONDITION_BYTES));
        Ok((names, fields.chain(condition).collect::<Result<_>>()?))
    }
}

const FIND: &str = "find anomalies by";

fn parse(action: &'static str, text: &str, most_bytes: usize) -> Result<Expression> {
    if text.len() > most_bytes {
        return Err(refusal(action, text, format!("it is longer than {most_bytes} bytes")));
    }
    Expression::parse(text).map_err(|cause| refusal(action, text, cause))
}

fn refusal(action: &'static str, text: &str, cause: impl ToString) -> SeriesError {
    SeriesError::Setting { action, text: text.chars().take(200).collect(), cause: cause.to_string() }
}

/// The settings, ready for use on readings.
pub(super) struct Rules {
    /// The rollups' names. Each one's expression has its index, and the condition comes after them.
    pub fields: Vec<String>,
    pub expressions: Expressions,
    /// Whether the condition must see a reading with its device's name added.
    pub reads_serial: bool,
}

impl Rules {
    pub fn compile(store: &Store, derived: &Derived) -> Result<Self> {
        let (fields, all) = derived.parse()?;
        let expressions = Expressions::compile(store, &all)
            .map_err(|cause| refusal(FIND, derived.anomaly.as_deref().unwrap_or_default(), cause))?;
        let reads_serial =
            all.get(fields.len()).is_some_and(|it| it.reads("serial") || it.reads("serialRaw"));
        Ok(Self { fields, expressions, reads_serial })
    }
}

/// The settings as the catalog has them, in the follower's note.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Saved {
    pub derived: Derived,
    pub daily: Option<CollectionId>,
    pub anomalies: Option<CollectionId>,
    /// When they were made. Readings that had expired by then are not for them to count.
    pub since: Point,
}

impl Saved {
    /// A setting whose collection has been dropped is gone with it.
    pub fn of(readings: &Collection) -> Option<Self> {
        let catalog = readings.store().catalog();
        let (_, note) = catalog.keepers(readings.id()).find(|(name, _)| *name == FOLLOWER)?;
        let mut saved: Self = serde_json::from_str(note).unwrap_or_default();
        if saved.daily.take_if(|id| catalog.collection(*id).is_err()).is_some() {
            saved.derived.rollups.clear();
        }
        if saved.anomalies.take_if(|id| catalog.collection(*id).is_err()).is_some() {
            saved.derived.anomaly = None;
        }
        Some(saved)
    }

    /// Each collection of readings that has any.
    pub fn all(store: &Store) -> impl Iterator<Item = (Collection, Self)> {
        let catalog = store.catalog();
        let named = catalog.collections().iter().filter(|info| info.name.collection == READINGS);
        let readings = Vec::from_iter(named.map(|info| store.collection_of(info)));
        readings.into_iter().filter_map(|readings| Self::of(&readings).map(|saved| (readings, saved)))
    }

    pub fn save(&self, readings: &Collection) -> Result<(), Error> {
        let note = serde_json::to_string(self).map_err(|_| Error::InvalidArgument("unprintable settings"))?;
        readings.follower(FOLLOWER)?.keep_values(Some(&note))
    }

    pub fn targets(&self, store: &Store) -> impl Iterator<Item = Collection> {
        [self.daily, self.anomalies].into_iter().filter_map(|id| collection(store, id?))
    }
}
