//! A store beside a folder of files.

use std::fs;
use std::path::PathBuf;

use arrow_array::{ArrayRef, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_json::Value;
use settee::Store;
use settee::query::{self, Request, Scope};
use tempfile::TempDir;

pub struct Place {
    pub store: Store,
    dir: TempDir,
}

impl Place {
    pub fn new() -> Self {
        let store = Store::temp().unwrap();
        store.ensure_collection("default._default.stored").unwrap();
        Self { store, dir: TempDir::new().unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn run(&self, statement: &str) -> query::Result<Value> {
        let scope = Some(Scope { bucket: "default".into(), scope: "_default".into() });
        let request = Request { scope, folder: Some(self.dir.path().into()), ..Request::new(statement) };
        let rows = self.store.query_with(&request)?;
        Ok(serde_json::from_slice(&query::Value::from(rows).to_json()).unwrap())
    }

    #[track_caller]
    pub fn rows(&self, statement: &str) -> Value {
        match self.run(statement) {
            Ok(rows) => rows,
            Err(error) => panic!("{statement}: {error}"),
        }
    }

    #[track_caller]
    pub fn fails(&self, statement: &str, message: &str) {
        let error = self.run(statement).expect_err(statement).to_string();
        assert!(error.contains(message), "{message:?} is not in {error:?}");
    }

    /// Makes `c` this collection, in place of any other.
    #[track_caller]
    pub fn define(&self, definition: &str) {
        self.rows("DROP EXTERNAL COLLECTION c IF EXISTS");
        self.rows(&format!("CREATE EXTERNAL COLLECTION c {definition}"));
    }

    /// Some of the counts of EXPLAIN ANALYZE.
    #[track_caller]
    pub fn counts<const N: usize>(&self, statement: &str, names: [&str; N]) -> [u64; N] {
        let explained = self.rows(&format!("EXPLAIN ANALYZE {statement}"));
        names.map(|name| explained[0]["profile"]["external"][name].as_u64().unwrap())
    }
}

pub fn parquet(columns: Vec<(&str, ArrayRef)>, group_rows: usize) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}
