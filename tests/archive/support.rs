//! Gateways with clocks of their own, and a reader that knows nothing of Settee.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::RangeBounds;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use settee::lake::archive::{Archive, ArchiveError, ArchiveOptions, History, Summary};
use settee::lake::{Location, S3Settings};
use settee::{Collection, ManualClock, Options, Series, Store, Timestamp};
use tempfile::TempDir;

pub const SCOPE: &str = "default._default";
/// 2026-12-01T00:00:00Z, from which the tests count hours.
const START: i64 = 1_796_083_200;

pub struct Gateway {
    pub series: Series,
    pub store: Store,
    pub clock: Arc<ManualClock>,
    _folder: TempDir,
}

impl Gateway {
    /// With its clock at the start of an hour.
    pub fn at(hour: i64) -> Self {
        Self::open(TempDir::new().unwrap(), Duration::from_secs(time(hour).as_second() as u64))
    }

    fn open(folder: TempDir, now: Duration) -> Self {
        let clock = Arc::new(ManualClock::at(now));
        let durability = settee::Durability::Never;
        let options = Options { clock: clock.clone(), durability, ..Options::default() };
        let store = Store::open_with(folder.path(), options).unwrap();
        Self { series: Series::open(&store, SCOPE).unwrap(), store, clock, _folder: folder }
    }

    /// As if its card had been copied.
    pub fn copy(&self) -> Self {
        let folder = TempDir::new().unwrap();
        self.store.backup(folder.path()).unwrap();
        Self::open(folder, Duration::from_nanos(self.store.now()))
    }

    pub fn pass(&self, hours: u64) {
        self.clock.advance(Duration::from_secs(hours * 3600));
    }

    pub fn readings(&self) -> Collection {
        self.store.collection(&format!("{SCOPE}.readings")).unwrap()
    }

    /// Appends readings that have an `id`, each at some minute of an hour.
    pub fn add(&self, device: &str, hour: i64, ids: impl IntoIterator<Item = u32>) {
        self.series.append_all(ids.into_iter().map(|id| (device, reading(hour, id)))).unwrap();
    }

    /// Writes a whole bucket, as an application would.
    pub fn put(&self, device: &str, hour: i64, readings: &[String]) {
        let (serial, start) = (serde_json::to_string(device).unwrap(), time(hour));
        let body =
            format!(r#"{{"serial":{serial},"bucketStart":"{start}","readings":[{}]}}"#, readings.join(","));
        self.readings().upsert(key(device, hour), body).unwrap();
    }

    pub fn run(&self, lake: &Lake, options: &ArchiveOptions) -> Result<Summary, ArchiveError> {
        Archive::open(&self.series, lake.location())?.run(options)
    }

    pub fn archive(&self, lake: &Lake) -> Summary {
        self.run(lake, &ArchiveOptions::default()).unwrap()
    }

    pub fn evict(&self, lake: &Lake, before: i64) -> Summary {
        self.run(lake, &ArchiveOptions { evict_before: Some(time(before)), ..ArchiveOptions::default() })
            .unwrap()
    }

    /// From the store and its archives.
    pub fn try_read(
        &self,
        device: &str,
        times: impl RangeBounds<Timestamp>,
    ) -> Result<Vec<String>, ArchiveError> {
        let mut series = Series::existing(&self.store, SCOPE)?;
        series.freeze_local()?;
        let history = History::fetch(&series, Some(&[device.into()]), times, Ok(S3Settings::default()))?;
        let mut all = Vec::new();
        history.read(device, |json| -> Result<(), ArchiveError> {
            all.push(String::from_utf8(json.into()).unwrap());
            Ok(())
        })?;
        Ok(all)
    }

    pub fn read(&self, device: &str) -> Vec<String> {
        self.try_read(device, ..).unwrap()
    }
}

pub fn time(hour: i64) -> Timestamp {
    Timestamp::from_second(START + hour * 3600).unwrap()
}

pub fn key(device: &str, hour: i64) -> String {
    format!("reading::{device}::{}", time(hour).strftime("%Y%m%d%H"))
}

/// Those whose ids differ by 60 are of one instant.
pub fn reading(hour: i64, id: u32) -> String {
    format!(r#"{{"ts":"{}:{:02}:00Z","id":{id}}}"#, time(hour).strftime("%Y-%m-%dT%H"), id % 60)
}

pub struct Lake(pub TempDir);

impl Lake {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn location(&self) -> Location {
        Location::parse(self.path().to_str().unwrap()).unwrap()
    }

    /// What `**/*.parquet` matches.
    pub fn files(&self) -> Vec<PathBuf> {
        let all = walkdir::WalkDir::new(self.path()).sort_by_file_name().into_iter();
        all.map(|entry| entry.unwrap().into_path())
            .filter(|path| path.extension() == Some("parquet".as_ref()))
            .collect()
    }

    /// Each row's fields that are not null. Asserts that a name, in whatever case, has one type throughout.
    pub fn rows(&self) -> Vec<BTreeMap<String, Field>> {
        let (mut rows, mut types) = (Vec::new(), BTreeMap::new());
        for path in self.files() {
            let file = SerializedFileReader::new(File::open(&path).unwrap()).unwrap();
            for column in file.metadata().file_metadata().schema_descr().columns() {
                // The time's unit may differ.
                let logical = column.logical_type_ref().filter(|_| column.name() != "ts").cloned();
                let kind = (column.name().to_owned(), column.physical_type(), logical);
                assert_eq!(*types.entry(column.name().to_lowercase()).or_insert(kind.clone()), kind);
            }
            for row in file.get_row_iter(None).unwrap() {
                let fields = row.unwrap().into_columns().into_iter();
                rows.push(fields.filter(|(_, field)| *field != Field::Null).collect());
            }
        }
        rows
    }

    /// The rows' `id`s, in order.
    pub fn ids(&self) -> Vec<u32> {
        let id = |row: BTreeMap<_, _>| {
            if let Field::Double(id) = row["id"] { id as u32 } else { panic!("{row:?}") }
        };
        let mut ids = Vec::from_iter(self.rows().into_iter().map(id));
        ids.sort_unstable();
        ids
    }
}
