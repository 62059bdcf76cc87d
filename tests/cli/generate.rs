//! `settee generate`.

use std::io::Read;

use crate::support::{Ran, Scratch};

const FLEET: &str = "generate --units 4 --chatty 1 --days 0.25";

#[test]
fn every_form_holds_the_same_readings() {
    for size in ["", "--sample-bytes 150", "--sample-bytes 400"] {
        let scratch = Scratch::new();
        let printed = |form: &str| scratch.run(&format!("{FLEET} {size} {form}")).ok().stdout;
        let (lines, csv, monoliths) = (printed(""), printed("--csv"), printed("--monolith"));
        assert!(scratch.is_empty());
        assert_eq!(scratch.feed("ingest --data lines", lines).ok().row()["readings"], 360 + 3 * 24);
        scratch.feed("ingest --data csv", csv).ok();
        let imported = scratch.feed("import json -d - -f lines -g device::%serial%", monoliths).ok();
        assert_eq!(imported.row()["documents"], 4);
        scratch.run("migrate _default").ok();

        let read = |data: &str| scratch.run(&format!("read --data {data}")).ok();
        assert_eq!(read("settee-data").text(), read("lines").text());
        for field in ["serial", "ts", "temperature", "signalStrength", "lat", "site"] {
            assert_eq!(read("csv").column(field), read("lines").column(field), "{field} {size}");
        }
    }
}

#[test]
fn a_monolith_stops_at_the_item_limit_and_says_so() {
    let scratch = Scratch::new();
    let line = "generate --monolith --units 1 --chatty 0 --interval 6h --days 2 --sample-bytes 4000000";
    let printed = scratch.run(line).ends(0, "1 document reached the limit of 20 MiB, the first on day 2");
    assert!(printed.stderr.contains("the 3 readings"));
    scratch.feed("import json -d - -f lines -g device::%serial%", printed.stdout).ok();
    assert_eq!(scratch.run("migrate _default").ok().row()["readings"], 5);
}

#[test]
fn it_streams_and_ends_quietly_when_its_reader_does() {
    let scratch = Scratch::new();
    let mut child = scratch.spawn("generate --days 30000");
    child.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
    assert_eq!(Ran::wait(child).ok().stderr, "");
}

#[test]
fn impossible_fleets_are_refused() {
    let scratch = Scratch::new();
    let wrong =
        ["--units 0", "--units 2 --chatty 3", "--days 0", "--days NaN", "--interval 0s", "--interval 1500ms"];
    for flags in wrong.into_iter().chain(["--sample-bytes 9", "--monolith --csv"]) {
        assert!(scratch.run(&format!("generate {flags}")).ends(2, "error").stdout.is_empty());
    }
    let tiny = scratch.run(&format!("{FLEET} --sample-bytes 10")).ends(0, "no room for its time");
    assert!(tiny.text().split_inclusive('\n').all(|line| line.len() == 10));
}
