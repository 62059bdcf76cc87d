use std::collections::BTreeMap;
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};
use settee::lab::Demo;
use settee::series::Forwarding;
use settee::server::Server;
use settee::{Archived, MutateSpec, Series, Timestamp};

use crate::support::{admin, serve};

const SCOPE: &str = "default._default";

/// Twenty readings, `every` so many minutes, of which the last came `ago` minutes ago.
fn report(server: &Server, device: &str, every: i64, ago: i64) {
    let (series, now) = (Series::open(&server.store(), SCOPE).unwrap(), server.store().time());
    let time = |step: i64| now - SignedDuration::from_mins(ago + every * step);
    series
        .append_all((0..20).map(|step| (device, json!({"ts": time(step), "t": step}).to_string())))
        .unwrap();
}

fn serials(server: &Server, fields: &str) -> Value {
    let fleet = admin(server).get(&format!("/settee/fleet?{fields}")).json();
    fleet["devices"].as_array().unwrap().iter().map(|device| device["serial"].clone()).collect()
}

#[test]
fn devices_are_judged_by_how_they_really_report() {
    let server = serve();
    for (device, every, ago) in [
        ("a", 15, 1),
        ("b", 15, 20),
        ("boastful", 15, 1),
        ("fast", 1, 0),
        ("gone", 15, 50),
        ("slow", 600, 900),
    ] {
        report(&server, device, every, ago);
    }
    let client = admin(&server);
    assert_eq!(serials(&server, "state=chatty"), json!(["fast"]));
    let declared = [MutateSpec::upsert("reportIntervalSec", "3600"), MutateSpec::upsert("site", r#""Oslo""#)];
    server
        .store()
        .collection("default._default.devices")
        .unwrap()
        .mutate_in("device::boastful", &declared)
        .unwrap();

    let fleet = client.get("/settee/fleet").json();
    assert_eq!(fleet["counts"], json!({"devices": 6, "chatty": 2, "silent": 1}));
    assert_eq!((&fleet["usual_interval"], &fleet["devices"][3]["interval"]), (&json!(900.0), &json!(60.0)));
    assert_eq!(serials(&server, "state=chatty"), json!(["boastful", "fast"]));
    assert_eq!(serials(&server, "state=silent"), json!(["gone"]));
    assert_eq!(serials(&server, "search=OSL"), json!(["boastful"]));
    assert_eq!(serials(&server, "sort=interval&descending=true&limit=2"), json!(["slow", "a"]));
    assert_eq!(serials(&server, "sort=last_seen&offset=1&limit=2"), json!(["gone", "b"]));
    assert_eq!(serials(&server, "offset=60"), json!([]));

    report(&server, "gone", 2, 0);
    assert_eq!(serials(&server, "state=chatty"), json!(["boastful", "fast", "gone"]));
    server.store().advance_clock(Duration::from_secs(3600)).unwrap();
    assert_eq!(serials(&server, "state=silent"), json!(["a", "b", "boastful", "fast", "gone"]));
    client.get("/settee/fleet/device?device=none").is(404, "no device none");
    client.get("/settee/fleet?scope=default").is(400, "BUCKET.SCOPE");
}

#[test]
fn buckets_that_an_application_wrote_make_a_fleet_too() {
    let server = serve();
    let readings = server.store().ensure_collection("default._default.readings").unwrap();
    let bucket = json!({"readings": [
        {"ts": "2026-12-01T08:00:00Z", "motor": {"axis speed": [1, 2]}, "note": "x"},
        {"ts": "2026-12-01T08:10:00Z", "select": 5, "a`b": 6},
    ]});
    readings.upsert("reading::a::b::2026120108", bucket.to_string()).unwrap();
    readings.upsert("reading::odd::2026120108", "no bucket").unwrap();
    let client = admin(&server);
    assert_eq!(serials(&server, ""), json!(["a::b", "odd"]));
    let device = client.get("/settee/fleet/device?device=a::b").json();
    assert_eq!(device["device"]["interval"], 600.0);
    assert_eq!([&device["first"], &device["last"]], ["2026-12-01T08:00:00Z", "2026-12-01T08:10:00Z"]);

    let plot = |field: &str| {
        let field = String::from_iter(field.bytes().map(|byte| format!("%{byte:02x}")));
        let times = "from=2026-12-01T00:00:00Z&to=2026-12-02T00:00:00Z";
        client.get(&format!("/settee/fleet/plot?device=a::b&{times}&field={field}"))
    };
    let maxima = Value::from_iter(device["fields"].as_array().unwrap().iter().map(|field| {
        (field["name"].as_str().unwrap(), plot(field["path"].as_str().unwrap()).json()["max"].take())
    }));
    assert_eq!(
        maxima,
        json!({"motor.axis speed[0]": [1], "motor.axis speed[1]": [2], "select": [5], "a`b": [6]})
    );
    assert_eq!(plot("note").json()["count"], json!([]));
    for field in ["1 + 1", "(SELECT RAW 1)[0]", "t[(SELECT RAW 1)[0]]", "a b", ""] {
        plot(field).is(400, "field");
    }
}

#[test]
fn a_plot_has_the_count_and_the_extremes_of_each_slice() {
    let (server, mut rng) = (serve(), fastrand::Rng::with_seed(10));
    let start = 1_796_083_200_000_i64;
    let time = |millis: i64| Timestamp::from_millisecond(start + millis).unwrap();
    let points = Vec::from_iter((0..1500).map(|_| (rng.i64(0..400_000_000), rng.i64(-1000..1000))));
    let readings = points.iter().map(|&(at, t)| ("a", json!({"ts": time(at), "t": t}).to_string()));
    Series::open(&server.store(), SCOPE).unwrap().append_all(readings).unwrap();
    let client = admin(&server);
    for round in 0..24 {
        if round == 12 {
            server.store().compact().unwrap();
        }
        let ends = [(); 2].map(|()| points[rng.usize(..points.len())].0 + rng.i64(-1..=1));
        let (from, to, columns) = (ends[0].min(ends[1]), ends[0].max(ends[1]), rng.i64(1..300));
        let mut slices = BTreeMap::<_, Vec<_>>::new();
        for &(at, t) in points.iter().filter(|(at, _)| (from..=to).contains(at)) {
            slices.entry(((at - from) * columns / (to - from).max(1)).min(columns - 1)).or_default().push(t);
        }
        let fields = format!("from={}&to={}&columns={columns}", time(from), time(to));
        let plot = client.get(&format!("/settee/fleet/plot?device=a&field=t&{fields}")).json();
        assert_eq!(plot["count"], Value::from_iter(slices.values().map(Vec::len)), "{fields}");
        assert_eq!(plot["min"], Value::from_iter(slices.values().map(|it| it.iter().min().copied())));
        assert_eq!(plot["max"], Value::from_iter(slices.values().map(|it| it.iter().max().copied())));
        for (values, mean) in slices.values().zip(plot["mean"].as_array().unwrap()) {
            assert!(
                (values.iter().sum::<i64>() as f64 / values.len() as f64 - mean.as_f64().unwrap()).abs()
                    < 1e-6
            );
        }
    }
}

#[test]
fn archived_hours_are_named_and_the_rest_is_shown() {
    let server = serve();
    let (store, client) = (server.store(), admin(&server));
    let series = Series::open(&store, SCOPE).unwrap();
    series
        .append_all(["01", "05"].map(|hour| ("a", format!(r#"{{"ts":"2026-12-01T{hour}:00:00Z","t":1}}"#))))
        .unwrap();
    series.evict(.."2026-12-01T03:00:00Z".parse::<Timestamp>().unwrap(), |_, _| true).unwrap();
    let collection = store.collection("default._default.readings").unwrap().id();
    let archived = Archived {
        collection,
        location: "s3://lake".into(),
        key_prefix: "reading::".into(),
        hours: vec![498_913..=498_914],
        has_odd_names: false,
        start_field: "bucketStart".into(),
        element_time: None,
    };
    store.change_archives(collection, |all| all.push(archived)).unwrap();
    let [fleet, device, items] =
        ["fleet", "fleet/device?device=a", "items?collection=default._default.readings"]
            .map(|path| client.get(&format!("/settee/{path}")).json());
    for reply in [&fleet, &device, &items] {
        assert_eq!(reply["archived"], json!({"until": "2026-12-01T03:00:00Z", "locations": ["s3://lake"]}));
    }
    assert_eq!(device["first"], "2026-12-01T05:00:00Z");
    assert_eq!(items["items"].as_array().unwrap().len(), 1);
    client
        .get("/settee/item?collection=default._default.readings&key=reading::a::2026120101")
        .is(410, "s3://lake");
}

#[test]
fn the_store_s_summary_has_the_backlog() {
    let server = serve();
    let series = Series::open(&server.store(), SCOPE).unwrap();
    series.append_all(["a", "b"].map(|device| (device, r#"{"ts":"2026-12-01T08:00:00Z"}"#))).unwrap();
    let scopes = || admin(&server).get("/settee/store").json()["bounds"]["scopes"].take();
    assert_eq!(scopes(), json!([]));
    Forwarding::start(&server.store().collection("default._default.readings").unwrap(), "couchbase://up/a.b")
        .unwrap();
    assert_eq!(scopes()[0]["forwarding"]["backlog_buckets"], 2);
}

#[test]
fn the_demo_has_something_for_each_page() {
    let server = serve();
    let _demo = Demo::start(&server.store(), SCOPE, |cause| panic!("{cause}")).unwrap();
    let client = admin(&server);
    let fleet = client.get("/settee/fleet").json();
    assert_eq!((&fleet["counts"]["chatty"], &fleet["counts"]["silent"]), (&json!(3), &json!(4)));
    for collection in ["anomalies", "daily", "monoliths"] {
        assert_eq!(
            client.query(&format!("SELECT RAW COUNT(*) > 0 FROM default._default.{collection}")).rows(),
            json!([true])
        );
    }
}
