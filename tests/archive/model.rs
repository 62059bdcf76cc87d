//! Seeded histories of several gateways, against a map of what each should have.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use settee::lake::archive::{ArchiveError, ArchiveOptions};
use settee::{Error, Timestamp};

use crate::support::{Gateway, Lake, key, time};

const DEVICES: [&str; 5] = ["a", "a1", "a-1", "é \"q\"", "a::20200101"];
const NAMES: [&str; 14] = [
    "v", "V", "v__text", "w", "serial", "day", "_form", "", "a.b", "$d", r"\u0076", r#"\"$s"#, r"\ud800",
    "TS",
];
const VALUES: [&str; 34] = [
    "0",
    "-0",
    "-0.0",
    "1",
    "1.0",
    "1.50",
    "-2.25",
    "0.001",
    "1e3",
    "1E+400",
    "5e-324",
    "0.30000000000000004",
    "9007199254740993",
    "123456789012345678901234567890",
    "0.10000000000000000000",
    "100000000000000.5",
    "null",
    "true",
    "false",
    r#""""#,
    r#""a""#,
    r#""a1""#,
    r#""\u0061""#,
    r#""é\n\"\\""#,
    r#""\/""#,
    r#""\ud800""#,
    r#""$n1""#,
    r#""2026-12-01T00:00:00.50Z""#,
    "[]",
    "{ }",
    "[1, 2.50,null]",
    r#"{"x":{"y":["$j",1e2]}}"#,
    r#"{"ts":"2020-01-01T00:00:00Z"}"#,
    r#"[{"a":true},{"a":"é"}]"#,
];

/// A reading whose `id` no other has.
fn random_reading(random: &mut Rng, ts: &str, id: u32) -> String {
    let mut fields = vec![format!(r#""ts":"{ts}""#), format!(r#""id":{id}"#)];
    for _ in 0..random.usize(..5) {
        let value = match random.u8(..4) {
            0 => format!("{:.*}", random.usize(..7), (random.f64() - 0.5) * 10f64.powi(random.i32(-3..16))),
            1 => format!("{:?}", f64::from_bits(random.u64(..) >> 2) * 0.5),
            _ => VALUES[random.usize(..VALUES.len())].into(),
        };
        let space = [""; 7].into_iter().chain([" ", "\n"]).nth(random.usize(..9)).unwrap();
        let field = format!(r#"{space}"{}":{space}{value}{space}"#, NAMES[random.usize(..NAMES.len())]);
        fields.insert(random.usize(..=fields.len()), field);
    }
    format!("{{{}}}", fields.join(","))
}

fn random_time(random: &mut Rng, hour: i64) -> String {
    let digits = |random: &mut Rng| {
        String::from_iter((0..random.usize(1..=9)).map(|_| ['0', '0', '7'][random.usize(..3)]))
    };
    let fraction = if random.bool() { format!(".{}", digits(random)) } else { String::new() };
    format!("{}:{:02}:00{fraction}Z", time(hour).strftime("%Y-%m-%dT%H"), 29 * random.u8(..3))
}

#[derive(Clone)]
struct Stored {
    ts: String,
    id: u32,
    json: String,
}

struct Site {
    gateway: Gateway,
    now: i64,
    /// By device and hour, in order of arrival.
    truth: BTreeMap<(&'static str, i64), Vec<Stored>>,
    /// The ids that the archive had after the last whole run, and has still unless they were corrected.
    archived: BTreeSet<u32>,
    evicted_before: i64,
}

impl Site {
    fn closed_ids(&self) -> BTreeSet<u32> {
        let closed = self.truth.iter().filter(|((_, hour), _)| *hour < self.now);
        closed.flat_map(|(_, readings)| readings).map(|reading| reading.id).collect()
    }

    fn check_reads(&self, random: &mut Rng) {
        let from = time(random.i64(-1..self.now)) + jiff::SignedDuration::from_mins(random.i64(0..60));
        let to = from + jiff::SignedDuration::from_mins(random.i64(0..1800));
        for device in DEVICES {
            let own = self
                .truth
                .iter()
                .filter(|((owner, _), _)| *owner == device)
                .flat_map(|(_, readings)| readings);
            let mut own =
                Vec::from_iter(own.map(|it| (it.ts.parse::<Timestamp>().unwrap(), it.json.clone())));
            own.sort_by_key(|(time, _)| *time);
            assert_eq!(self.gateway.read(device), Vec::from_iter(own.iter().map(|(_, json)| json.clone())));
            let within = own.into_iter().filter(|(time, _)| (from..to).contains(time)).map(|(_, json)| json);
            assert_eq!(self.gateway.try_read(device, from..to).unwrap(), Vec::from_iter(within));
        }
    }
}

fn history(seed: u64) {
    let (random, lake) = (&mut Rng::with_seed(seed), Lake::new());
    let site = |now| Site {
        gateway: Gateway::at(now),
        now,
        truth: BTreeMap::new(),
        archived: BTreeSet::new(),
        evicted_before: i64::MIN,
    };
    let (mut sites, mut ids) = ([site(20), site(30)], 0..);
    // For each corrected reading, its first id.
    let mut origins = BTreeMap::new();
    for _ in 0..60 {
        let site = &mut sites[random.usize(..2)];
        let some_bucket = random.choice(site.truth.keys()).copied();
        match (random.u8(..12), some_bucket) {
            (0..=3, _) => {
                for _ in 0..random.usize(1..12) {
                    let age = if random.bool() { random.i64(0..3) } else { random.i64(0..=site.now) };
                    let (device, hour) = (DEVICES[random.usize(..DEVICES.len())], site.now - age);
                    let (ts, id) = (random_time(random, hour), ids.next().unwrap());
                    let json = random_reading(random, &ts, id);
                    site.gateway.series.append(device, &json).unwrap();
                    site.truth.entry((device, hour)).or_default().push(Stored { ts, id, json });
                }
            }
            (4, Some(bucket)) => {
                let again = site.truth[&bucket].iter().filter(|_| random.bool());
                site.gateway.series.append_all(again.map(|reading| (bucket.0, &reading.json))).unwrap();
            }
            (5, Some((device, hour))) if hour >= site.evicted_before => {
                let readings = site.truth.get_mut(&(device, hour)).unwrap();
                let (at, id) = (random.usize(..readings.len()), ids.next().unwrap());
                let old = &mut readings[at];
                origins.insert(id, *origins.get(&old.id).unwrap_or(&old.id));
                (old.id, old.json) = (id, random_reading(random, &old.ts, id));
                site.gateway.put(device, hour, &Vec::from_iter(readings.iter().map(|it| it.json.clone())));
            }
            (5, Some((device, hour))) => match site.gateway.readings().get(key(device, hour)) {
                Ok(item) => {
                    let bucket = String::from_utf8(item.value.into()).unwrap();
                    assert!(site.truth[&(device, hour)].iter().all(|reading| bucket.contains(&reading.json)));
                }
                Err(error) => assert!(matches!(error, Error::Archived { .. }), "{error}"),
            },
            (6, _) => site.gateway.series.finish().unwrap(),
            (7, _) => {
                let hours = random.u64(1..9);
                site.gateway.pass(hours);
                site.now += hours as i64;
            }
            (step, _) => {
                let evict_before = (step >= 10).then(|| site.now - random.i64(0..20));
                let files_left = AtomicUsize::new(if random.bool() { usize::MAX } else { random.usize(..4) });
                let progress =
                    |_, _| match files_left
                        .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1))
                    {
                        Ok(_) => ControlFlow::Continue(()),
                        Err(_) => ControlFlow::Break(()),
                    };
                let options = ArchiveOptions {
                    evict_before: evict_before.map(time),
                    progress: Some(&progress),
                    ..ArchiveOptions::default()
                };
                let result = site.gateway.run(&lake, &options);
                let found = lake.ids();
                match result {
                    Ok(summary) => {
                        assert!(summary.kept.is_empty() && summary.left_out == 0, "{summary:?}");
                        site.archived = site.closed_ids();
                        assert!(site.archived.iter().all(|id| found.contains(id)), "a gap");
                        site.evicted_before = site.evicted_before.max(evict_before.unwrap_or(i64::MIN));
                        site.check_reads(random);
                    }
                    Err(error) => assert!(matches!(error, ArchiveError::Stopped), "{error}"),
                }
                let origin = |id: &u32| *origins.get(id).unwrap_or(id);
                let distinct = BTreeSet::from_iter(found.iter().map(origin));
                assert_eq!(distinct.len(), found.len(), "a repeat");
                assert!(
                    sites.iter().flat_map(|site| &site.archived).all(|id| distinct.contains(&origin(id))),
                    "a gap"
                );
            }
        }
    }
    let mut all = BTreeSet::new();
    for site in &mut sites {
        site.gateway.pass(1);
        site.now += 1;
        site.gateway.evict(&lake, site.now);
        assert_eq!(site.gateway.archive(&lake).files, 0);
        site.check_reads(random);
        all.extend(site.closed_ids());
    }
    assert_eq!(lake.ids(), Vec::from_iter(all));
}

/// `SETTEE_SEEDS` asks for more.
#[test]
fn no_history_leaves_a_gap_or_a_repeat_and_every_reading_comes_back() {
    for seed in 0..std::env::var("SETTEE_SEEDS").map_or(8, |count| count.parse().unwrap()) {
        println!("seed {seed}");
        history(seed);
    }
}
