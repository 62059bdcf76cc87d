//! `settee series`.

use std::io::Write;

use serde_json::json;
use settee::lab::Fleet;

use crate::support::Scratch;

#[test]
fn it_shows_sets_and_removes() {
    let scratch = Scratch::new();
    scratch.run("series").ends(1, "settee ingest");
    scratch.run("series --anomaly ts>NOW_STR()").ends(2, "may change");
    scratch.run("series --rollup a+b").ends(2, "not a path");
    assert!(scratch.is_empty());

    scratch.run("series --rollup v").ok();
    let readings = (0..4).map(|v| format!(r#"{{"serial":"a","ts":"2026-12-01T08:00:00Z","v":{v},"w":0.1}}"#));
    scratch.feed("ingest", Vec::from_iter(readings).join("\n")).ok();
    scratch.run("series --rollup w v --anomaly v>2").ok();
    let shown =
        json!({"scope": "default._default", "rollups": ["v", "w"], "anomaly": "v>2", "keep_seconds": null});
    assert_eq!(scratch.run("series").ok().row(), shown);
    let sums = || scratch.run("lookup daily daily::a::20261201 hours[8].sum").ok().row()["value"].take();
    assert_eq!(sums(), json!({"v": 6, "w": 0.4}));
    let stats = scratch.run("stats").ok().rows();
    let shares =
        stats.iter().filter_map(|row| Some((row["collection"].as_str()?, row["write_share"].as_f64()?)));
    assert_eq!(Vec::from_iter(shares), [("default._default.anomalies", 0.25)]);

    scratch.run("series --no-rollup x").ends(1, "not rolled up");
    assert_eq!(scratch.run("series --no-rollup v --no-anomaly").ok().row()["rollups"], json!(["w"]));
    assert_eq!(sums(), json!({"w": 0.4}));
    scratch.run("series --no-rollup").ok();
    scratch.run("keys daily").ends(1, "daily");
    scratch.run("keys anomalies").ends(1, "anomalies");
}

#[test]
fn what_is_derived_agrees_with_the_readings_after_each_kill() {
    let (scratch, mut input) = (Scratch::new(), Vec::new());
    Fleet { units: 4, chatty: 1, days: 1.0, ..Fleet::default() }.write_to(&mut input).unwrap();
    let query = |statement: &str| scratch.run_words(&["query", statement]).ok().row();
    scratch.run("series --rollup temperature --anomaly temperature>20").ok();
    for quarters in 1..=3 {
        let mut child = scratch.spawn("ingest");
        let mut feed = |part: &[u8]| child.stdin.as_mut().unwrap().write_all(part).unwrap();
        let (first, second) =
            input[..input.len() * quarters / 3].split_at(input.len() * (2 * quarters - 1) / 6);
        feed(first);
        // The ingest catches up for this, and is killed with more to count.
        while scratch.run("keys daily").ok().text().is_empty() {}
        feed(second);
        child.kill().unwrap();
        child.wait().unwrap();
        let raw = "SELECT RAW [SUM(r.temperature), COUNT(r.temperature), COUNTN(CASE WHEN r.temperature > 20 THEN 1 END)]
            FROM readings b UNNEST b.readings r";
        let derived = "SELECT RAW [SUM(h.sum.temperature), IFNULL(SUM(h.count.temperature), 0),
            (SELECT RAW COUNT(*) FROM anomalies)[0]] FROM daily d UNNEST d.hours h";
        assert_eq!(query(derived), query(raw));
    }
    assert_ne!(query("SELECT RAW COUNT(*) FROM anomalies"), 0);
}
