//! Compares Settee's rows with DuckDB's.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use settee::query::Value;

/// How far two numbers may be apart, as a share of the larger one or of 1.
const TOLERANCE: f64 = 1e-9;

/// DuckDB's rows.
#[derive(Deserialize)]
pub struct Answer {
    names: Vec<String>,
    rows: Vec<Vec<serde_json::Value>>,
}

impl Answer {
    /// Fails unless `ours` are the same rows. If they have no order, their first columns must tell them apart.
    pub fn check(&self, ours: &[Value], is_ordered: bool) -> Result<()> {
        let counts = (ours.len(), self.rows.len());
        ensure!(counts.0 == counts.1, "Settee has {} rows, and DuckDB {}", counts.0, counts.1);
        ensure!(!ours.is_empty(), "there are no rows to compare");
        let cells = |row: &Value| self.names.iter().map(|name| comparable(row.field(name))).collect();
        let mut ours: Vec<Vec<Value>> = ours.iter().map(cells).collect();
        let cells = |row: &Vec<_>| row.iter().map(|cell| comparable(&scalar(cell))).collect();
        let mut theirs: Vec<Vec<Value>> = self.rows.iter().map(cells).collect();
        if !is_ordered {
            ours.sort_unstable();
            theirs.sort_unstable();
        }
        for (ours, theirs) in ours.iter().zip(&theirs) {
            let is_same = ours.iter().zip(theirs).all(|(a, b)| are_close(a, b));
            ensure!(is_same, "for {:?}, Settee has {ours:?} and DuckDB {theirs:?}", self.names);
        }
        Ok(())
    }
}

fn scalar(cell: &serde_json::Value) -> Value {
    let number = || cell.as_f64().map(Value::Float);
    (cell.as_str().map(Value::from).or_else(number).or(cell.as_bool().map(Value::Bool)))
        .unwrap_or(Value::Null)
}

/// SQL has no MISSING, and times are spelled in one way.
fn comparable(cell: &Value) -> Value {
    match cell.as_str().filter(|text| text.ends_with('Z')).map(str::parse::<Timestamp>) {
        Some(Ok(time)) => format!("{time:.3}").into(),
        _ => cell.clone().max(Value::Null),
    }
}

fn are_close(a: &Value, b: &Value) -> bool {
    match (a.as_f64(), b.as_f64()) {
        (Some(a), Some(b)) => (a - b).abs() <= TOLERANCE * a.abs().max(b.abs()).max(1.0),
        _ => a == b,
    }
}
