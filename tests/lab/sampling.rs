//! Scaled figures against those of the same workload run in full.

use std::ops::ControlFlow;
use std::time::Duration;

use settee::ingest::{IngestOptions, Input, Plan};
use settee::lab::Fleet;
use settee::lab::bench::{Basis, Bench, Budget, Figures, Model, Network, Recording, Workload};

use crate::{fleet, run};

const ALL: [Model; 4] = [Model::Replace, Model::Append, Model::HOURLY, Model::HourlyRollups];
const SUMS: [&str; 12] = [
    "readings",
    "reading_bytes",
    "item_bytes",
    "amplification",
    "health_item_bytes",
    "network_bytes",
    "largest_item_bytes",
    "items",
    "rejected",
    "limit_day",
    "read_24h_bytes",
    "fleet_week_items",
];

/// Each model in full, and within the budget.
fn both<const N: usize>(bench: Bench, models: [Model; N], workload: &Workload) -> Vec<(Figures, Figures)> {
    let full = run(&Bench { budget: Budget::UNLIMITED, ..bench.clone() }, models, workload);
    for figures in &full {
        assert!(figures.basis.iter().all(|(&name, &basis)| basis == Basis::Measured || name == "limit_day"));
    }
    full.into_iter().zip(run(&bench, models, workload)).collect()
}

fn within(jobs: u64, replaced_bytes: u64) -> Bench {
    Bench { budget: Budget { jobs, replaced_bytes }, ..Bench::default() }
}

#[track_caller]
fn assert_near(full: &Figures, scaled: &Figures, names: &[&str], tolerance: f64) {
    assert!(scaled.is_scaled("item_bytes"));
    let [expected, found] = [full, scaled].map(|figures| serde_json::to_value(figures).unwrap());
    for name in names {
        let [expected, found] =
            [&expected, &found].map(|json| json.get(name).unwrap().as_f64().unwrap_or(0.0));
        assert!(
            (found - expected).abs() <= tolerance * expected,
            "{} {name}: {found}, not {expected}",
            full.model
        );
    }
}

#[test]
fn a_sample_of_units_scales_to_the_fleet() {
    let network = Network { blip_rate: 0.2, ..Network::default() };
    let workload = Workload::of_fleet(fleet(30, 3, 0.25)).unwrap();
    for (full, scaled) in both(Bench { network, ..within(4000, u64::MAX) }, ALL, &workload) {
        assert!(scaled.sample.units <= 12 && scaled.is_scaled("readings"));
        assert_near(&full, &scaled, &SUMS, 0.04);
        assert_near(&full, &scaled, &["cas_conflicts"], 0.3);
        if full.model == Model::Replace {
            assert_near(&full, &scaled, &["disk_bytes_written"], 0.3);
        }
    }
}

#[test]
fn abridged_writes_change_no_count() {
    let workload = Workload::of_fleet(fleet(2, 0, 2.0)).unwrap();
    let (full, scaled) = &both(within(u64::MAX, 10_000_000), [Model::Replace], &workload)[0];
    assert!(scaled.sample.abridged && full.cas_conflicts > 0);
    assert_near(full, scaled, &SUMS, 0.0);
    assert_near(full, scaled, &["cas_conflicts"], 0.0);
    assert_near(full, scaled, &["disk_bytes_written"], 0.15);
}

#[test]
fn a_sample_of_days_scales_to_the_whole_time() {
    let workload = Workload::of_fleet(fleet(1, 0, 10.5)).unwrap();
    for (full, scaled) in both(within(2000, u64::MAX), [Model::HOURLY, Model::HourlyRollups], &workload) {
        assert!(scaled.sample.days <= 3.0);
        // The full week ends at noon, and so has part of an eighth daily document.
        assert_near(&full, &scaled, &SUMS[..11], 0.04);
        assert_near(&full, &scaled, &SUMS[11..], 0.13);
        let end = |figures: &Figures| *figures.curves.all_item_bytes.last().unwrap();
        assert!((end(&scaled) / end(&full) - 1.0).abs() < 0.04);
    }

    let interval = Duration::from_secs(6 * 3600);
    let filling = Fleet { interval, sample_bytes: Some(3_000_000), ..fleet(1, 0, 5.0) };
    let (full, scaled) =
        &both(within(2000, u64::MAX), [Model::Append], &Workload::of_fleet(filling).unwrap())[0];
    assert_eq!((scaled.sample.days, full.rejected), (3.0, 14));
    assert_near(full, scaled, &SUMS, 0.04);
}

#[test]
fn a_sample_of_a_recording_keeps_its_odd_devices() {
    let mut lines = Vec::new();
    fleet(40, 1, 0.25).write_to(&mut lines).unwrap();
    for minute in 0..20 {
        let reading =
            format!(r#"{{"serial":"wide","ts":"2026-12-01T01:{minute:02}:00Z","x":"{}"}}"#, "x".repeat(2000));
        lines.extend(reading.bytes().chain([b'\n']));
    }
    let input = Input::Stream { name: "fleet".into(), reader: Box::new(std::io::Cursor::new(lines)) };
    let recording = Recording::new().unwrap();
    let plan = Plan::examine([input], &IngestOptions::default(), None).unwrap();
    plan.run(&recording.destination(|| ControlFlow::Continue(())), &recording.rejects_folder(), |_, _| {})
        .unwrap();

    let workload = Workload::of_recording(recording).unwrap();
    for (full, scaled) in both(within(2400, u64::MAX), [Model::Append, Model::HOURLY], &workload) {
        assert!(scaled.sample.units < 10);
        assert_eq!((scaled.readings, scaled.limit_day), (39 * 24 + 360 + 20, full.limit_day));
        assert_near(&full, &scaled, &SUMS, 0.05);
    }
}
