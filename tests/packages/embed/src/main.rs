//! Stores a file's readings, opens the store again, and prints them.

use std::error::Error;
use std::path::{Path, PathBuf};

use settee::ingest::{IngestOptions, Plan};
use settee::{Series, Store};

fn main() -> Result<(), Box<dyn Error>> {
    let file = PathBuf::from(std::env::args_os().nth(1).ok_or("name a file")?);
    let store = Store::open("store")?;
    let series = Series::open(&store, "default._default")?;
    let plan = Plan::examine([file], &IngestOptions::default(), None)?;
    assert!(plan.run(&series, Path::new("rejected"), |_, _| {})?.is_complete());
    store.close()?;

    let store = Store::open("store")?;
    let series = Series::open(&store, "default._default")?;
    for device in ["SN-001", "SN-002", "SN-003"] {
        for reading in series.read(device, ..)? {
            println!("{}", str::from_utf8(reading?.json())?);
        }
    }
    Ok(store.close()?)
}
