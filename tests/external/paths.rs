use serde_json::json;

use crate::command::Scratch;
use crate::support::Place;

fn sites() -> Place {
    let place = Place::new();
    place.write("d/site=north/year=2025/a.jsonl", r#"{"n": 1, "site": "own"}"#);
    place.write("d/site=north/year=2026/deeper/b.csv", "n\n2\n");
    place.write("d/site=S%2FW/year=2026/c.json", r#"[{"n": 3}]"#);
    place.write("d/site=__HIVE_DEFAULT_PARTITION__/year=2026/d.jsonl", r#"{"n": 4}"#);
    for other in
        ["d/README", "d/site=north/year=2025/_SUCCESS", "d/site=north/year=2025/.a.crc", "d/_temporary/x"]
    {
        place.write(other, "no data");
    }
    place
}

#[test]
fn a_pattern_picks_files_and_gives_fields() {
    let place = sites();
    place.define("ON 'd' PATH 'site={site}/year={year:int}'");
    let all = json!([["north", 2025, 1], ["north", 2026, 2], ["S/W", 2026, 3], [null, 2026, 4]]);
    assert_eq!(place.rows("SELECT RAW [site, year, n] FROM c ORDER BY n"), all);
    let statement = "SELECT RAW n FROM c WHERE site = 'north' AND year > 2025";
    assert_eq!(place.rows(statement), json!([2]));
    assert_eq!(place.counts(statement, ["folders_skipped", "files_read"]), [3, 1]);

    place.define("ON 'd/*/year=2026/{name}.json*'");
    assert_eq!(place.rows("SELECT RAW name FROM c ORDER BY name"), json!(["c", "d"]));
    assert_eq!(place.counts("SELECT * FROM c WHERE name = 'd'", ["files_skipped", "files_read"]), [1, 1]);

    place.define(r#"ON 'd' WITH {"include": ["*.jsonl", "*.csv"], "exclude": "*/year=2025/*"}"#);
    assert_eq!(place.rows("SELECT RAW n FROM c ORDER BY n"), json!([2, 4]));
    place.write("d/later.csv", "n\n5");
    assert_eq!(place.rows("SELECT RAW SUM(n) FROM c"), json!([11]));
}

#[test]
fn mistakes_are_named_when_it_is_created() {
    let place = sites();
    place.write("delta/_delta_log/0.json", "{}");
    for (definition, message) in [
        ("ON 'nowhere'", "nowhere: there is no such file or folder"),
        ("ON 'd'", "README: its name does not tell its format"),
        ("ON 'd' PATH 'day={day}'", "no file fits PATH"),
        ("ON 'd' PATH 'site={site:int}'", "is no INT"),
        ("ON 'd' PATH 'site={site'", "a brace has no partner"),
        ("ON 'd' PATH '{a}/{a}'", "{a} twice"),
        ("ON 'd/**/*.csv'", "without **"),
        ("ON 'delta'", "Delta Lake"),
        ("ON 'gs://bucket/d'", "s3://BUCKET/PREFIX"),
        (r#"ON 'd' WITH {"format": "orc"}"#, "the format is one of"),
        (r#"ON 'd' WITH {"fromat": "csv"}"#, "unknown field `fromat`"),
        (r#"ON 'd' WITH {"format": "iceberg"}"#, "this is no Iceberg table"),
        (r#"ON 'd' WITH {"header": false}"#, "declare the fields"),
        (r#"(n INT) ON 'd' WITH {"format": "parquet"}"#, "are for CSV"),
    ] {
        place.fails(&format!("CREATE EXTERNAL COLLECTION c {definition}"), message);
    }
    assert_eq!(place.rows("SELECT * FROM system:external_collections"), json!([]));
}

#[test]
fn keys_are_neither_kept_nor_quoted() {
    let place = sites();
    for definition in [r#"ON 'd' WITH {"secretAccessKey": "hunter2"}"#, "ON 's3://id:hunter2@bucket/d'"] {
        let error = place.run(&format!("CREATE EXTERNAL COLLECTION c {definition}")).unwrap_err().to_string();
        assert!(error.contains("AWS_SECRET_ACCESS_KEY") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_folder_that_has_gone_is_not_an_empty_collection() {
    let place = Place::new();
    std::fs::create_dir(place.path("d")).unwrap();
    place.define("ON 'd' PATH 'day={day}'");
    assert_eq!(place.rows("SELECT RAW COUNT(*) FROM c"), json!([0]));
    std::fs::remove_dir(place.path("d")).unwrap();
    place.fails("SELECT RAW COUNT(*) FROM c", "there is no such file or folder");
}

#[test]
fn the_definition_outlasts_the_command_and_its_working_folder() {
    let (home, elsewhere) = (Scratch::new(), Scratch::new());
    home.write("a.csv", "n\n7\n");
    home.run_words(&["query", "CREATE EXTERNAL COLLECTION c ON 'a.csv'"]).ok();
    let data = home.path("settee-data");
    let ask = |statement| elsewhere.run_words(&["--data", data.to_str().unwrap(), "query", statement]);
    assert_eq!(ask("SELECT RAW n FROM c").ok().row(), 7);
    ask("DROP EXTERNAL COLLECTION c").ok();
    ask("SELECT RAW n FROM c").ends(1, "c");
    assert!(home.path("a.csv").exists());
}

#[test]
fn one_statement_reads_several_collections_and_a_prepared_one_follows_the_definition() {
    let place = sites();
    place.write("names.csv", "site,name\nnorth,North\n");
    place.define("ON 'd' PATH 'site={site}'");
    place.rows("CREATE EXTERNAL COLLECTION names ON 'names.csv'");
    place.rows("PREPARE p AS SELECT RAW n FROM c WHERE site = 'S/W' UNION ALL SELECT RAW name FROM names");
    assert_eq!(place.rows("EXECUTE p"), json!([3, "North"]));
    assert_eq!(
        place.rows("SELECT RAW [s.name, c.n] FROM c JOIN names s ON c.site = s.site"),
        json!([["North", 1], ["North", 2]])
    );
    place.define("ON 'names.csv'");
    assert_eq!(place.rows("EXECUTE p"), json!(["North"]));
}
