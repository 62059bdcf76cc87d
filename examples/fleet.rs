//! Settee as a library: readings in, readings out, and a device's document changed in place.
//!
//! Run it with `cargo run --example fleet`.

use std::error::Error;
use std::time::Duration;

use settee::{LookupSpec, MutateSpec, Series, Store, Timestamp};

fn main() -> Result<(), Box<dyn Error>> {
    // `Store::open("settee-data")` would keep the data.
    let store = Store::temp()?;
    let series = Series::open(&store, "default._default")?;

    // A reading is any JSON object with its time in `ts`. A batch is stored whole or not at all.
    let start: Timestamp = "2026-12-01T08:00:00Z".parse()?;
    let readings = (0..8).map(|step| {
        let time = start + Duration::from_secs(15 * 60) * step;
        ("pump-1", format!(r#"{{"ts":"{time}","temperature":21.{step},"site":"north"}}"#))
    });
    println!("Stored {} readings", series.append_all(readings)?.readings);

    let nine: Timestamp = "2026-12-01T09:00:00Z".parse()?;
    for reading in series.read("pump-1", nine..)? {
        println!("{}", str::from_utf8(reading?.json())?);
    }

    // Each hour is an ordinary item.
    let buckets = store.collection("default._default.readings")?;
    let found =
        buckets.lookup_in("reading::pump-1::2026120108", &[LookupSpec::get("readings[-1].temperature")])?;
    println!("The last temperature before nine was {}", str::from_utf8(&found.values[0].clone()?)?);

    // So is each device.
    let devices = store.collection("default._default.devices")?;
    devices.mutate_in("device::pump-1", &[MutateSpec::counter("restarts", 1)])?;
    println!("{}", str::from_utf8(&devices.get("device::pump-1")?.value)?);

    Ok(store.close()?)
}
