//! Figures that are known from production, or from arithmetic.

use std::time::Duration;

use settee::lab::Fleet;
use settee::lab::bench::{Bench, Budget, Codec, HealthChecks, Model, Network, Workload};
use settee::limits::MAX_VALUE_BYTES;

use crate::{fleet, run};

/// Makes few writes at full size, which is slow in a debug build.
fn thrifty() -> Bench {
    Bench { budget: Budget { replaced_bytes: 1, ..Budget::default() }, ..Bench::default() }
}

fn without_health_checks(bench: Bench) -> Bench {
    Bench { health: HealthChecks { every: Duration::ZERO, ..bench.health }, ..bench }
}

#[test]
fn sixty_days_make_1_3_mb_and_only_replace_has_conflicts() {
    let models = [Model::Replace, Model::Append, Model::HOURLY];
    let [replace, append, hourly] = run(&thrifty(), models, &Workload::of_fleet(fleet(1, 0, 60.0)).unwrap());
    for single in [&replace, &append] {
        assert!((1_320_000..1_330_000).contains(&single.largest_item_bytes), "{single:?}");
        assert_eq!(single.read_24h_bytes, single.largest_item_bytes);
        assert_eq!((single.readings, single.items, single.limit_day), (5760, 1, Some(950)));
        assert!(single.is_scaled("limit_day"));
    }
    assert_eq!(replace.item_bytes, append.item_bytes);
    assert!(replace.cas_conflicts > 20 && replace.network_bytes > 1000 * append.network_bytes);
    assert_eq!((append.cas_conflicts, hourly.cas_conflicts), (0, 0));
    assert_eq!((hourly.items, hourly.fleet_week_items, hourly.limit_day), (1 + 1440, 168, None));
    assert_eq!(hourly.read_24h_bytes, 24 * hourly.largest_item_bytes);
}

#[test]
fn a_reading_a_minute_meets_the_limit_on_day_64() {
    let workload = Workload::of_fleet(fleet(1, 1, 64.0)).unwrap();
    for single in run(&without_health_checks(thrifty()), [Model::Replace, Model::Append], &workload) {
        assert_eq!((single.limit_day, single.limit_device.as_deref()), (Some(64), Some("SN-000000")));
        assert!(!single.is_scaled("limit_day"));
        assert!((0..230).contains(&(MAX_VALUE_BYTES as u64 - single.largest_item_bytes)));
        assert_eq!(single.read_24h_bytes, single.largest_item_bytes);
        assert_eq!((single.readings, single.rejected), (91_179, 64 * 1440 - 91_179));
    }
}

#[test]
fn a_chatty_unit_has_small_buckets_and_its_limit_is_foreseen() {
    let models = [Model::Append, Model::HOURLY, Model::HourlyRollups];
    let [append, hourly, rollups] = run(&thrifty(), models, &Workload::of_fleet(fleet(1, 1, 2.0)).unwrap());
    assert_eq!((append.limit_day, append.rejected), (Some(64), 0));
    assert!((13_800..14_000).contains(&hourly.largest_item_bytes));
    assert_eq!(rollups.item_bytes - rollups.rollup_item_bytes, hourly.item_bytes);
    assert_eq!((rollups.items - hourly.items, rollups.fleet_week_items, hourly.fleet_week_items), (2, 2, 48));
}

#[test]
fn a_full_bucket_continues_and_refuses_nothing() {
    let large = Fleet { sample_bytes: Some(3_000_000), ..fleet(1, 1, 8.0 / 1440.0) };
    let [append, hourly] =
        run(&thrifty(), [Model::Append, Model::HOURLY], &Workload::of_fleet(large).unwrap());
    assert_eq!((append.readings, append.rejected), (6, 2));
    assert_eq!((hourly.readings, hourly.rejected, hourly.items, hourly.limit_day), (8, 0, 3, Some(1)));
}

#[test]
fn conflicts_follow_the_seed_and_the_network() {
    let workload = Workload::of_fleet(fleet(6, 0, 1.0)).unwrap();
    let conflicts = |bench: Bench| {
        let [replace] = run(&bench, [Model::Replace], &workload);
        assert_eq!(replace.readings, 6 * 96);
        (replace.cas_conflicts, replace.network_bytes)
    };
    let usual = conflicts(thrifty());
    assert_eq!(usual, conflicts(thrifty()));
    assert_ne!(usual, conflicts(Bench { seed: 2, ..thrifty() }));
    let with = |network| conflicts(Bench { network, ..thrifty() }).0;
    assert!(with(Network { blip_rate: 0.0, ..Network::default() }) < usual.0);
    assert!(with(Network { round_trip: Duration::from_secs(1), ..Network::default() }) > 5 * usual.0);
    assert_eq!(conflicts(without_health_checks(thrifty())).0, 0);
}

#[test]
fn compression_puts_the_limit_off_and_helps_small_items_less() {
    let bench = Bench { codecs: vec![Codec::Snappy, Codec::Zstd], ..Bench::default() };
    let [append, hourly] =
        run(&bench, [Model::Append, Model::HOURLY], &Workload::of_fleet(fleet(1, 0, 3.0)).unwrap());
    let [snappy, zstd] = append.compressed[..] else { panic!() };
    assert!(zstd.item_bytes < snappy.item_bytes && 2 * snappy.item_bytes < append.item_bytes);
    assert!(append.limit_day < snappy.limit_day && snappy.limit_day < zstd.limit_day);
    let small = hourly.compressed[0];
    assert!(small.amplification / hourly.amplification > snappy.amplification / append.amplification);
    assert_eq!(small.limit_day, None);
}
