//! Three lines: a time, a `--time-format` and a `--tz`. The last two may be empty.

#![no_main]

use settee::Timestamp;
use settee::formats::{IngestOptions, TypedTimes, with_utc_ts};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(input) = str::from_utf8(input) else { return };
    let mut lines = input.split('\n').map(|line| (!line.is_empty()).then(|| line.to_owned()));
    let [Some(time), time_format, zone] = [(); 3].map(|()| lines.next().flatten()) else { return };
    if let Ok(typed) = TypedTimes::new(zone.as_deref().unwrap_or("UTC"), Timestamp::UNIX_EPOCH) {
        _ = typed.read(&time);
    }
    let json = serde_json::json!({"ts": time, "v": 1}).to_string();
    assert!(with_utc_ts(json.as_bytes()).iter().all(|stamped| settee::is_json(stamped)));

    let options = IngestOptions { time_format, zone, ..IngestOptions::default() };
    let decoded = settee_fuzz::ingest("times.json", json.as_bytes(), &options);
    for (_, instant, reading) in decoded.unwrap_or_default().readings {
        let reading: serde_json::Value = serde_json::from_slice(&reading).unwrap();
        assert_eq!(reading["ts"].as_str().unwrap().parse::<Timestamp>().unwrap(), instant);
    }
});
