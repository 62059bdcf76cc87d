use std::collections::HashSet;

use serde_json::Value;

use super::*;

fn small(style: FleetStyle) -> Fleet {
    Fleet { units: 30, chatty: 2, days: 1.0, seed: 7, style, ..Fleet::default() }
}

#[test]
fn readings_are_json_that_names_its_device_and_arrives_minute_by_minute() {
    for (style, device_field) in [(FleetStyle::Regular, "serial"), (FleetStyle::Irregular, "deviceId")] {
        let mut minutes = Vec::new();
        for reading in small(style).readings() {
            let json: Value = serde_json::from_str(&reading.json).unwrap();
            assert_eq!(json[device_field], reading.device);
            let ts: Timestamp = json["ts"].as_str().unwrap().parse().unwrap();
            minutes.push(ts.duration_since(Fleet::START).as_mins());
        }
        assert_eq!(minutes.len(), 2 * 1440 + 28 * 96);
        assert!(minutes.is_sorted());
        assert_eq!((minutes.first(), minutes.last()), (Some(&0), Some(&1439)));
    }
}

#[test]
fn the_seed_settles_the_bytes() {
    let bytes = |seed| {
        let mut out = Vec::new();
        Fleet { seed, ..small(FleetStyle::Irregular) }.write_to(&mut out).unwrap();
        out
    };
    assert!(bytes(1) == bytes(1));
    assert!(bytes(1) != bytes(2));
}

#[test]
fn only_the_irregular_style_varies_its_fields() {
    let field_sets = |style| {
        let objects = small(style).readings().map(|r| serde_json::from_str::<Value>(&r.json).unwrap());
        let fields = objects.map(|json| json.as_object().unwrap().keys().cloned().collect());
        fields.collect::<HashSet<Vec<String>>>().len()
    };
    assert_eq!(field_sets(FleetStyle::Regular), 1);
    assert!(field_sets(FleetStyle::Irregular) > 6);
}

#[test]
fn every_size_is_met_exactly_and_keeps_what_fits() {
    for bytes in (Fleet::MIN_SAMPLE_BYTES..260).chain([5000]) {
        let fleet = Fleet { units: 3, days: 0.01, sample_bytes: Some(bytes), ..Fleet::default() };
        for reading in fleet.readings() {
            assert_eq!(reading.json.len(), bytes, "{}", reading.json);
            let json: Value = serde_json::from_str(&reading.json).unwrap();
            let time = json["ts"].as_str().map(|ts| ts.parse().unwrap());
            assert_eq!(time, (bytes >= Fleet::MIN_DATED_BYTES).then_some(reading.time));
            assert_eq!(json["serial"] == reading.device, bytes >= Fleet::MIN_NAMED_BYTES);
        }
    }
}

#[test]
fn units_keep_their_intervals() {
    for seconds in [1, 7, 90, 3600] {
        let interval = Duration::from_secs(seconds);
        let fleet = Fleet { units: 3, chatty: 1, interval, days: 0.1, ..Fleet::default() };
        for unit in fleet.roster() {
            let expected = if unit.number == 0 { seconds.min(60) } else { seconds };
            let whole = Vec::from_iter(fleet.readings().filter(|reading| reading.unit == unit.number));
            for readings in [whole, fleet.unit_readings(unit.number).collect()] {
                assert_eq!(readings.len() as u64, unit.readings);
                assert!(unit.readings.abs_diff(8640 / expected) <= 1);
                for pair in readings.windows(2) {
                    let gap = pair[1].time.duration_since(pair[0].time).as_secs_f64();
                    assert!(gap > 0.0 && (gap - expected as f64).abs() < 4.0, "{gap} s for {expected} s");
                }
            }
        }
        assert_eq!(fleet.unit_readings(3).count(), 0);
    }
}

#[test]
fn unit_by_unit_gives_the_same_readings() {
    for style in [FleetStyle::Regular, FleetStyle::Irregular] {
        let fleet = small(style);
        let mut expected = Vec::from_iter(fleet.readings());
        expected.sort_by_key(|reading| reading.unit);
        assert!(fleet.by_unit_in_groups(1000, u64::MAX).flat_map(|(_, readings)| readings).eq(expected));
    }
}

#[test]
fn a_monolith_is_the_small_document_and_its_readings() {
    let unit = &small(FleetStyle::Regular).roster()[0];
    let mut monolith: Value = serde_json::from_str(&unit.monolith(Fleet::START, ["{}", "1"])).unwrap();
    assert_eq!(monolith.as_object_mut().unwrap().remove("readings"), Some(serde_json::json!([{}, 1])));
    assert_eq!(monolith, serde_json::from_str::<Value>(&unit.document(Fleet::START)).unwrap());
    assert_eq!(monolith["lastSeen"], "2026-12-01T00:00:00.000Z");
}
