use serde_json::{Value, json};

use crate::support::{EXAMPLE, Scratch};

const SMALL: &str = "--units 3 --chatty 1 --days 0.125";

fn models(scratch: &Scratch, flags: &str) -> Vec<Value> {
    serde_json::from_value(scratch.run(&format!("bench --json {flags}")).ok().row()["models"].take()).unwrap()
}

#[test]
fn a_small_run_is_measured_in_full_and_leaves_nothing_behind() {
    let (scratch, temporary) = (Scratch::new(), Scratch::new());
    let child = scratch.command(&format!("bench --json {SMALL}")).env("TMPDIR", temporary.path("")).spawn();
    let findings = crate::support::Ran::wait(child.unwrap()).ok().row();
    assert!(scratch.is_empty() && temporary.is_empty());
    assert_eq!((&findings["sync"], &findings["round_trip_ms"]), (&json!("1s"), &json!(2.0)));
    let models = findings["models"].as_array().unwrap();
    assert!(
        models
            .iter()
            .map(|model| &model["name"])
            .eq(["replace", "append", "hourly", "hourly-rollups"].iter())
    );
    for model in models {
        assert_eq!((&model["readings"], &model["reading_bytes"]), (&json!(204), &json!(204 * 230)));
        let figures = "item_bytes amplification health_item_bytes network_bytes disk_bytes_written \
                       disk_amplification largest_item_bytes items cas_conflicts rejected read_24h_bytes fleet_week_items";
        for name in figures.split(' ') {
            assert!(model[name].is_number() && model["basis"][name] == "measured", "{name} in {model}");
        }
        assert!(
            model["latency_ms"]["p50"].as_f64() >= Some(2.0) && model["engine_latency_us"]["p99"].is_number()
        );
    }
}

#[test]
fn five_thousand_appends_of_ten_bytes_come_to_125_mb() {
    let flags = "--models append --units 1 --interval 432s --days 25 --sample-bytes 10 --health off";
    let append = &models(&Scratch::new(), flags)[0];
    assert_eq!((&append["readings"], &append["reading_bytes"]), (&json!(5000), &json!(50_000)));
    assert!((125_000_000..126_000_000).contains(&append["item_bytes"].as_u64().unwrap()), "{append}");
    assert_eq!(
        (&append["health_item_bytes"], &append["basis"]["item_bytes"]),
        (&json!(0), &json!("measured"))
    );
}

#[test]
fn replaying_the_generated_fleet_gives_the_same_figures() {
    let scratch = Scratch::new();
    scratch.write("fleet.jsonl", scratch.run(&format!("generate {SMALL} --sample-bytes 230")).ok().stdout);
    let spans = "--models hourly --span 15m,1h,1d";
    let (made, replayed) = (
        models(&scratch, &format!("{SMALL} {spans}")),
        models(&scratch, &format!("--from fleet.jsonl {spans}")),
    );
    assert!(made.iter().map(|model| &model["name"]).eq(["hourly", "buckets-15m", "buckets-1d"].iter()));
    assert!(made.iter().map(|model| &model["items"]).eq([3 + 9, 3 + 36, 3 + 3].iter()));
    for (made, replayed) in made.iter().zip(&replayed) {
        for name in
            ["readings", "reading_bytes", "item_bytes", "largest_item_bytes", "items", "read_24h_bytes"]
        {
            assert_eq!(made[name], replayed[name], "{name}");
        }
    }
}

#[test]
fn a_replay_reads_what_ingest_reads() {
    let scratch = Scratch::new();
    let replayed = scratch.run_words(&["bench", "--json", "--from", EXAMPLE]).ok().row();
    assert!(scratch.is_empty());
    let stored = scratch.run_words(&["ingest", EXAMPLE]).ok().row();
    assert_eq!(
        (&replayed["models"][0]["readings"], &replayed["units"]),
        (&stored["readings"], &stored["devices"])
    );

    let rows = "at;who;v\n02.01.2024 10:00;a;1,5\n02.01.2024 10:00;a;1,5\nsoon;a;2\n02.01.1970 10:00;a;3\n";
    let partly = scratch.feed("bench --json --from - --device who --time at --time-format dmy", rows);
    let partly = partly.ends(1, "Left out 1 bad row");
    assert!(partly.stderr.contains("1 duplicate") && partly.row()["models"][2]["readings"] == 2);
}

#[test]
fn the_table_verdict_and_report_keep_a_users_text_as_text() {
    let scratch = Scratch::new();
    let reading = |minute| json!({"serial": "<b>\"\u{1b}[2J", "ts": format!("2026-12-01T00:0{minute}:00Z"), "x": "x".repeat(4_000_000)});
    scratch.write("<i>.jsonl", String::from_iter((0..6).map(|minute| format!("{}\n", reading(minute)))));
    let printed = scratch
        .run("bench --from <i>.jsonl --models append,hourly --span 1m,1h --health off --report page.html")
        .ok();
    for part in
        ["buckets-1m", "What Couchbase would write", "--sync 1s", "Verdict. Use hourly buckets", "\\u001b[2J"]
    {
        assert!(printed.text().contains(part), "{part} in {}", printed.text());
    }
    let page = std::fs::read_to_string(scratch.path("page.html")).unwrap();
    assert!(page.contains("&lt;b&gt;") && page.contains("&lt;i&gt;.jsonl"));
    assert_eq!(page.matches(r#"role="img""#).count(), 3);
    for part in ["<b>", "<i>", "<script", "src=", "href=", "url(", "NaN", "inf"] {
        assert!(!page.contains(part), "{part}");
    }
}

#[test]
fn silly_values_are_refused_at_once() {
    let scratch = Scratch::new();
    scratch.write("empty.csv", "");
    for (flags, status, message) in [
        ("--models fast", 2, "hourly-rollups"),
        ("--span 0m", 2, "whole number of minutes"),
        ("--span 90s", 2, "whole number of minutes"),
        ("--compress gzip", 2, "snappy"),
        ("--health 1ms", 2, "from 1s"),
        ("--blip-rate 2", 2, "from 0 to 1"),
        ("--bandwidth 0", 2, "from 0.001"),
        ("--sample-bytes 20000000", 2, "a day; the limit"),
        ("--from empty.csv --days 3", 2, "cannot be used with"),
        ("--tz UTC", 2, "--from"),
        ("--from empty.csv --report ./empty.csv", 2, "would overwrite"),
        ("--report nowhere/page.html", 1, "cannot write"),
        ("--from absent.csv", 1, "absent.csv"),
        ("--from empty.csv", 1, "no readings"),
        ("--days 1e-9", 1, "no readings"),
    ] {
        assert!(scratch.run(&format!("bench {flags}")).ends(status, message).stdout.is_empty());
    }
}
