//! From one document a device to buckets: what moves, what stays, and what a document keeps.

use std::ops::ControlFlow;
use std::time::Duration;

use settee::series::{MigrateOptions, Migrated, Migration};
use settee::{Collection, CollectionSettings, Expiry, MaxTtl, MutateOptions, MutateSpec, WriteOptions};

use crate::support::{BUCKET, Fixture, SCOPE, at, reading};

pub const KEY: &str = "device::d";

pub fn source(fixture: &Fixture) -> Collection {
    fixture.store.ensure_collection(&format!("{SCOPE}.old")).unwrap()
}

pub fn migrate_with(source: &Collection, options: MigrateOptions) -> Migrated {
    Migration::new(options).unwrap().run(source, SCOPE, |_, _| ControlFlow::Continue(())).unwrap()
}

pub fn migrate(source: &Collection) -> Migrated {
    migrate_with(source, MigrateOptions::default())
}

pub fn text(source: &Collection, key: &str) -> String {
    String::from_utf8(source.get(key).unwrap().value.into()).unwrap()
}

pub fn holding(elements: &[impl AsRef<str>]) -> String {
    let elements = Vec::from_iter(elements.iter().map(AsRef::as_ref));
    format!(r#"{{"site":"a","readings":[{}]}}"#, elements.join(","))
}

#[test]
fn a_document_keeps_all_but_its_array_byte_for_byte() {
    let one = reading(1, 1);
    let cases = [
        (r#"{"readings":[@]}"#, "{}"),
        (r#" { "readings" : [ @ ] , "a": 1.50 } "#, r#" { "a": 1.50 } "#),
        (r#"{"a":"\u00e9[","readings":[@],"z":[1e3 ,"]"]}"#, r#"{"a":"\u00e9[","z":[1e3 ,"]"]}"#),
        (
            "{\n  \"a\": {\"readings\": []},\n  \"readings\": [\n    @\n  ]\n}\n",
            "{\n  \"a\": {\"readings\": []}\n}\n",
        ),
    ];
    for ((before, after), is_sealed) in cases.into_iter().flat_map(|case| [(case, false), (case, true)]) {
        let fixture = Fixture::new();
        let old = source(&fixture);
        let options =
            WriteOptions { flags: 7, expiry: Expiry::After(Duration::from_secs(99)), ..Default::default() };
        old.upsert_with(KEY, before.replace('@', &one), options).unwrap();
        let xattrs = ["mine", "_system"].map(|name| [MutateSpec::upsert(name, "[1]").xattr()]);
        for specs in xattrs {
            old.mutate_in_with(KEY, &specs, MutateOptions { preserve_expiry: true, ..Default::default() })
                .unwrap();
        }
        if is_sealed {
            fixture.store.flush().unwrap();
        }
        let was = old.get(KEY).unwrap().meta;
        fixture.clock.advance(Duration::from_secs(5));

        let migrated = migrate(&old);
        assert_eq!((migrated.documents, migrated.readings, migrated.expiring), (1, 1, 1));
        assert_eq!(text(&old, KEY), after);
        let is = old.get(KEY).unwrap().meta;
        assert_eq!((is.flags(), is.expiry, is.xattrs()), (7, was.expiry, was.xattrs()));
        assert_eq!(fixture.read("d", ..), [&*one]);
        assert_eq!(fixture.collection("readings").get(BUCKET).unwrap().meta.expiry, 0);

        let again = migrate(&old);
        assert_eq!((again.documents, again.without_array, again.is_complete()), (0, 1, true));
        assert_eq!(old.get(KEY).unwrap().meta.cas, is.cas);
    }
}

#[test]
fn what_cannot_be_dated_stays_however_often_it_is_tried() {
    let fixture = Fixture::new();
    let old = source(&fixture);
    let deep = format!(r#"{{"ts":"2026-12-01T08:00:00Z","v":{}{}}}"#, "[".repeat(40), "]".repeat(40));
    let bad = [
        "7",
        "null",
        "[{}]",
        "{}",
        r#"{"ts":"soon","installed":"2020-01-01T00:00:00Z"}"#,
        r#"{"ts":null}"#,
        &deep,
    ];
    let good = [reading(2, 1), reading(1, 2)];
    old.upsert(KEY, holding(&[&bad[..2], &[&*good[0]], &bad[2..], &[&*good[1]]].concat())).unwrap();
    for readings in [2, 0] {
        let migrated = migrate(&old);
        assert_eq!((migrated.readings, migrated.left, migrated.is_complete()), (readings, 7, false));
        assert_eq!(migrated.leftovers[0].reason, "it is not a JSON object");
        assert_eq!(text(&old, KEY), holding(&bad));
        assert_eq!(fixture.read("d", ..), [&*good[1], &good[0]]);
    }
}

#[test]
fn documents_of_other_kinds_are_reported_and_untouched() {
    let fixture = Fixture::new();
    let (old, fine) = (source(&fixture), holding(&[reading(1, 1)]));
    let long = format!("device::{}", "x".repeat(217));
    let items = [
        ("device::", &*fine),
        ("device::binary", &fine[..fine.len() - 1]),
        ("device::list", "[1]"),
        ("device::none", r#"{"readings":null}"#),
        ("device::text", r#"{"readings":"many"}"#),
        (&long, &fine),
        ("unit::1", &fine),
    ];
    let versions = items.map(|(key, value)| old.upsert(key, value).unwrap().cas);
    let migrated = migrate(&old);
    assert_eq!(
        (migrated.readings, migrated.skipped, migrated.without_array, migrated.other_keys),
        (0, 4, 2, 1)
    );
    let reasons = Vec::from_iter(migrated.leftovers.iter().map(|leftover| &*leftover.reason));
    assert_eq!(reasons[..3], ["the device name is empty", "it is not JSON", "\"readings\" is not an array"]);
    assert_eq!(items.map(|(key, _)| old.get(key).unwrap().meta.cas), versions);

    assert_eq!(
        migrate_with(&old, MigrateOptions { prefix: "unit::".into(), ..Default::default() }).readings,
        1
    );
    assert_eq!(fixture.read("1", ..), [reading(1, 1)]);
}

#[test]
fn repeats_are_stored_once_and_a_dry_run_foresees_it() {
    let fixture = Fixture::new();
    let old = source(&fixture);
    fixture.add(&[reading(3, 3), reading(9, 9)]);
    let elements = [reading(1, 1), reading(1, 1), reading(1, 2), reading(3, 3), "0".into(), reading(1, 1)];
    old.upsert(KEY, holding(&elements)).unwrap();
    let before = fixture.store.snapshot().unwrap().seq();
    let foreseen = migrate_with(&old, MigrateOptions { dry_run: true, ..Default::default() });
    assert_eq!(fixture.store.snapshot().unwrap().seq(), before);
    assert_eq!((foreseen.readings, foreseen.duplicates, foreseen.left), (2, 3, 1));
    assert_eq!(migrate(&old), foreseen);
    assert_eq!(fixture.read("d", ..), [reading(1, 1), reading(1, 2), reading(3, 3), reading(9, 9)]);
}

#[test]
fn times_are_read_as_an_ingest_reads_them() {
    let moved = |elements: &[&str], options: MigrateOptions| {
        let fixture = Fixture::new();
        let old = source(&fixture);
        old.upsert(KEY, format!(r#"{{"log":{{"all":[{}]}}}}"#, elements.join(" , "))).unwrap();
        let migrated = migrate_with(&old, MigrateOptions { array: "log.all".into(), ..options });
        assert_eq!(text(&old, KEY) == r#"{"log":{}}"#, migrated.is_complete());
        (fixture.read("d", ..), migrated)
    };
    let (readings, _) =
        moved(&["{\n \"ts\": \"2026-12-01T08:00:00Z\"\n}", r#"{"ts": 1796112001}"#], Default::default());
    assert_eq!(
        readings,
        [&at("2026-12-01T08:00:00Z"), r#"{"ts": "2026-12-01T08:00:01Z","tsRaw":1796112001}"#]
    );

    let (readings, migrated) = moved(&[r#"{"timestamp":"2026-12-01T09:00:00+01:00"}"#], Default::default());
    assert_eq!(readings, [r#"{"ts":"2026-12-01T08:00:00Z","timestamp":"2026-12-01T09:00:00+01:00"}"#]);
    assert_eq!(Vec::from_iter(migrated.time_fields), ["timestamp"]);

    let unclear = [r#"{"at":"01/02/2026 09:00"}"#];
    let (readings, migrated) = moved(&unclear, Default::default());
    assert!(
        readings.is_empty() && migrated.leftovers[0].reason.contains("--time-format dmy"),
        "{migrated:?}"
    );
    let in_berlin = MigrateOptions { zone: Some("Europe/Berlin".into()), ..Default::default() };
    let (readings, _) =
        moved(&unclear, MigrateOptions { time_format: Some("dmy".into()), ..in_berlin.clone() });
    assert_eq!(readings, [r#"{"ts":"2026-02-01T08:00:00Z","at":"01/02/2026 09:00"}"#]);

    // The clocks go back, and two readings have the same text.
    let night = ["01:40", "02:10", "02:40", "02:10", "02:40", "03:10"]
        .map(|it| format!(r#"{{"t":"2026-10-25 {it}"}}"#));
    let (readings, _) = moved(&night.each_ref().map(String::as_str), in_berlin);
    let clocks = Vec::from_iter(readings.iter().map(|json| &json[18..23]));
    assert_eq!(clocks, ["23:40", "00:10", "00:40", "01:10", "01:40", "02:10"]);

    let both = [r#"{"ts":"2026-12-01T08:00:00Z","taken":1796000000}"#];
    let (readings, _) = moved(&both, MigrateOptions { time: Some("taken".into()), ..Default::default() });
    assert!(readings[0].starts_with(r#"{"ts":"2026-11-30T00:53:20Z""#), "{readings:?}");
}

#[test]
fn a_document_in_devices_keeps_its_fields_and_is_followed_afterwards() {
    for padding in [0, 70_000] {
        let fixture = Fixture::new();
        let devices = fixture.collection("devices");
        let own =
            format!(r#"{{"lastSeen":"2026-11-01T00:00:00Z","firmware":"1","x":"{}""#, "x".repeat(padding));
        devices
            .upsert(KEY, format!(r#"{own},"log":[{{"ts":"2026-12-01T08:00:00Z","firmware":"0"}}]}}"#))
            .unwrap();
        let migrated = migrate_with(&devices, MigrateOptions { array: "log".into(), ..Default::default() });
        assert_eq!(migrated.readings, 1);
        let fixture = fixture.reopen();
        assert_eq!(text(&fixture.collection("devices"), KEY), format!("{own}}}"));
        fixture.add(&[r#"{"ts":"2026-12-01T09:00:00Z","firmware":"2"}"#]);
        assert_eq!(fixture.device("d")["firmware"], "2");
    }
}

#[test]
fn buckets_in_the_source_are_not_taken_for_documents() {
    let fixture = Fixture::new();
    let readings = fixture.collection("readings");
    fixture.add(&[reading(1, 1)]);
    readings.upsert("d", holding(&[reading(2, 2)])).unwrap();
    let migrated = migrate_with(&readings, MigrateOptions { prefix: String::new(), ..Default::default() });
    assert_eq!((migrated.documents, migrated.readings), (1, 1));
    assert_eq!(fixture.read("d", ..), [reading(1, 1), reading(2, 2)]);
}

#[test]
fn a_bucket_that_refuses_readings_leaves_their_document_whole() {
    let fixture = Fixture::new();
    let (old, document) = (source(&fixture), holding(&[reading(1, 1)]));
    fixture.collection("readings").upsert(BUCKET, "not a bucket").unwrap();
    old.upsert(KEY, &document).unwrap();
    old.upsert("device::e", &document).unwrap();
    let migrated = migrate(&old);
    assert_eq!((migrated.documents, migrated.skipped), (1, 1));
    assert!(migrated.leftovers[0].reason.contains(BUCKET));
    assert_eq!(text(&old, KEY), document);
}

#[test]
fn buckets_take_their_collections_max_ttl() {
    let fixture = Fixture::new();
    let (old, readings) = (source(&fixture), fixture.collection("readings"));
    let settings = CollectionSettings { max_ttl: MaxTtl::Seconds(60), ..readings.info().unwrap().settings };
    readings.set(settings).unwrap();
    old.upsert(KEY, holding(&[reading(1, 1)])).unwrap();
    let migrated = migrate_with(&old, MigrateOptions { keep_array: true, ..Default::default() });
    assert_eq!(migrated.max_ttl, Some(Duration::from_secs(60)));
    assert_eq!(readings.get(BUCKET).unwrap().meta.expiry, 1_796_126_460);
    assert_eq!(text(&old, KEY), holding(&[""]));
}
