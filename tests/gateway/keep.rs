//! The time for which a scope keeps its hours.

use settee::Timestamp;
use settee::series::Hold;

use crate::site::*;

/// With readings in each of the first `hours`, and the clock at their end.
fn filled(mut site: Site, hours: u64) -> Site {
    for hour in 0..hours {
        site.add(hour, 10).unwrap();
        site.clock.advance(HOUR);
    }
    site
}

#[test]
fn old_hours_go_as_time_passes_and_after_a_restart() {
    let site = filled(Site::new(), 30);
    assert_eq!(site.store.set_keep(SCOPE, Some(HOUR * 4)).unwrap(), 26 * 4);
    assert_eq!(site.hours(), [26, 27, 28, 29]);
    let site = site.reopen();
    site.clock.advance(HOUR * 2 - HOUR / 60);
    site.store.apply_retention().unwrap();
    assert_eq!(site.hours(), [27, 28, 29]);
    let dropped = site.series.dropped().unwrap();
    assert_eq!((dropped.buckets, dropped.unforwarded_readings), (27 * 4, 0));
    assert_eq!(dropped.until.unwrap().to_string(), "2026-12-02T03:00:00Z");

    site.store.set_keep(SCOPE, None).unwrap();
    site.clock.advance(HOUR * 100);
    site.store.apply_retention().unwrap();
    assert_eq!(site.hours(), [27, 28, 29]);
    assert!(site.store.check().unwrap().damage.is_empty());
}

#[test]
fn an_hour_stays_until_all_of_it_is_forwarded() {
    let mut site = filled(Site::forwarded(), 6);
    assert_eq!(site.store.set_keep(SCOPE, Some(HOUR)).unwrap(), 0);
    site.forward();
    site.add(2, 10).unwrap();
    site.store.apply_retention().unwrap();
    assert_eq!((site.hours(), stored(&site.store).len()), (vec![2, 5], 12));

    // A late reading for an hour that has gone starts a new bucket, which waits like any other.
    site.add(0, 10).unwrap();
    let site = site.reopen();
    site.store.compact().unwrap();
    site.store.apply_retention().unwrap();
    assert_eq!((site.hours(), stored(&site.store).len()), (vec![0, 2, 5], 16));
    assert_eq!(site.bounds().forwarded().next().unwrap().backlog_buckets, 8);
    site.forward();
    site.store.apply_retention().unwrap();
    assert_eq!(site.hours(), [5]);
    assert_eq!(site.bounds().forwarded().next().unwrap().backlog_buckets, 0);
}

#[test]
fn a_hold_keeps_what_it_has_not_released() {
    let site = filled(Site::new(), 6);
    site.series.hold("archive", Some(Hold::default())).unwrap();
    assert_eq!(site.store.set_keep(SCOPE, Some(HOUR)).unwrap(), 0);
    let before = Some("2026-12-01T02:00:00Z".parse::<Timestamp>().unwrap());
    let except = vec!["reading::a::2026120100".into()];
    site.series.hold("archive", Some(Hold { seq: site.store.seq(), before, except })).unwrap();
    site.store.apply_retention().unwrap();
    assert_eq!((site.hours(), stored(&site.store).len()), (vec![0, 2, 3, 4, 5], 17));
    site.series.hold("archive", None).unwrap();
    site.store.apply_retention().unwrap();
    assert_eq!(site.hours(), [5]);
}

#[test]
fn what_is_derived_outlives_the_hours_and_indexes_follow_them() {
    let site = Site::new();
    let derive = |derived: &mut settee::series::Derived| {
        (derived.rollups, derived.anomaly) = (vec!["n".into()], Some("n < 3".into()));
    };
    site.store.change_derived(SCOPE, derive).unwrap();
    site.store.query("CREATE INDEX by_serial ON default._default.readings(serial)").unwrap();
    let site = filled(site, 30);
    let indexed = "SELECT RAW COUNT(*) FROM @readings WHERE serial = 'a'";
    assert_eq!(site.ask(indexed), "30");
    site.store.set_keep(SCOPE, Some(HOUR * 3)).unwrap();
    assert_eq!(site.ask(indexed), "3");
    assert_eq!(site.ask("SELECT RAW COUNT(*) FROM @readings b UNNEST b.readings r"), "12");
    site.clock.advance(HOUR * 3);
    site.store.apply_retention().unwrap();
    let site = site.reopen();
    assert_eq!((site.hours(), site.ask(indexed)), (vec![], "0".into()));
    let sum = (0..site.next).sum::<u64>().to_string();
    assert_eq!(site.ask("SELECT RAW SUM(h.`sum`.n) FROM @daily d UNNEST d.hours h"), sum);
    assert_eq!(site.ask("SELECT RAW COUNT(*) FROM @anomalies"), "3");
    assert_eq!(site.ask("SELECT RAW COUNT(*) FROM @devices WHERE lastSeen > '2026-12-02T05'"), "4");
}

#[test]
fn a_clock_that_leaps_ahead_and_comes_back_drops_nothing() {
    for leap in [HOUR * 24 * 20, HOUR * 24 * 365 * 10] {
        let site = filled(Site::new(), 6);
        site.store.set_keep(SCOPE, Some(HOUR * 48)).unwrap();
        site.clock.set(START + leap);
        site.store.apply_retention().unwrap();
        let site = site.reopen();
        site.clock.advance(HOUR / 2);
        site.store.apply_retention().unwrap();
        site.clock.set(START + HOUR * 7);
        site.store.apply_retention().unwrap();
        assert_eq!(site.hours().len(), 6);
    }
}

#[test]
fn a_long_time_switched_off_counts_once_the_clock_has_run_on() {
    let site = filled(Site::new(), 6);
    site.store.set_keep(SCOPE, Some(HOUR * 48)).unwrap();
    site.clock.set(START + HOUR * 24 * 20);
    let site = site.reopen();
    for _ in 0..25 {
        site.store.apply_retention().unwrap();
        site.clock.advance(HOUR);
    }
    assert_eq!(site.hours(), [0; 0]);
}

#[test]
fn other_items_in_the_collection_stay() {
    let site = filled(Site::new(), 3);
    let others = ["note", "reading::a::2026133199", "other::a::2026120100"];
    others.iter().for_each(|key| _ = site.readings().upsert(key, "{}").unwrap());
    assert_eq!(site.store.set_keep(SCOPE, Some(HOUR)).unwrap(), 8);
    assert!(others.iter().all(|key| site.readings().exists(key).unwrap()));
}
