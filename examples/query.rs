//! SQL++ from the library: a plain statement, and one with parameters and a query context.
//!
//! Run it with `cargo run --example query`.

use std::error::Error;
use std::time::Duration;

use settee::query::{Request, Scope};
use settee::{Series, Store};

fn main() -> Result<(), Box<dyn Error>> {
    let store = Store::temp()?;
    let series = Series::open(&store, "plant._default")?;
    series.append("pump-1", br#"{"ts":"2026-12-01T08:15:00Z","temperature":21.5}"#)?;
    series.append("pump-1", br#"{"ts":"2026-12-01T09:15:00Z","temperature":104}"#)?;
    series.append("pump-2", br#"{"ts":"2026-12-01T08:20:00Z","temperature":19}"#)?;

    for row in store.query("SELECT COUNT(*) AS hours FROM plant._default.readings")? {
        println!("{row}");
    }

    // Values go in as parameters, so they are never read as SQL++.
    let request = Request {
        scope: Some(Scope { bucket: "plant".into(), scope: "_default".into() }),
        named: [("limit".into(), 100.into())].into(),
        timeout: Some(Duration::from_secs(5)),
        ..Request::new(
            "SELECT b.serial, r.ts FROM readings b UNNEST b.readings r WHERE r.temperature > $limit",
        )
    };
    for row in store.query_with(&request)? {
        println!("{} was too hot at {}", row.field("serial"), row.field("ts"));
    }
    Ok(())
}
