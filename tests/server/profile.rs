//! The traffic profile.

use std::sync::Arc;

use settee::limits::MAX_VALUE_BYTES;
use settee::server::profile::{Pattern, Profile};
use settee::{Collection, Commit, Error, MutateOptions, MutateSpec};

use crate::rest::admin;
use crate::support::*;

fn parts(fixture: &Fixture) -> (Collection, Arc<Profile>) {
    let store = fixture.server.store();
    (store.collection("default._default._default").unwrap(), Profile::of(&store).unwrap())
}

fn find(profile: &Profile, pattern: &str) -> Pattern {
    let all = profile.patterns();
    all.iter().find(|it| it.pattern == pattern).unwrap_or_else(|| panic!("no {pattern} in {all:#?}")).clone()
}

#[test]
fn a_growing_document_meets_the_limit_and_hourly_buckets_do_not() {
    let fixture = Fixture::new();
    let (rest, mut client, (_, profile)) = (admin(&fixture.server), fixture.client(), parts(&fixture));
    let reading = format!("\"{}\"", "r".repeat(997));
    for step in 0..20 {
        let readings = vec![&*reading; step + 1].join(",");
        client.ok(set("device::SN-1", format!(r#"{{"readings":[{readings}]}}"#)));
        let bucket = format!("reading::SN-1::20270101{:02}", step / 4);
        client.ok(mutate(&bucket, &[(0xcb, 0x01, "readings", &reading)]).extras(&[0x01]));
        rest.post("/settee/clock", "advance=900").ok();
    }
    client.expect(0x02, set("device::SN-1", "{}").cas(1));
    // The next test's smaller document takes nothing from what this one showed.
    rest.post("/settee/reset", "").ok();
    client.ok(set("device::SN-1", "{}"));

    let (device, buckets) = (find(&profile, "device::*"), find(&profile, "reading::*::*"));
    assert_eq!((device.mutations, device.changed_bytes, device.item_bytes), (21, 20_016, 210_282));
    assert_eq!((device.largest_item_bytes, device.cas_conflicts, device.sampled), (20_014, 1, false));
    assert_eq!(device.growth_bytes_per_day, Some(96_000.0));
    assert_eq!(device.days_until_limit, Some((MAX_VALUE_BYTES - 20_014) as f64 / 96_000.0));
    assert_eq!((buckets.changed_bytes, buckets.item_bytes, buckets.days_until_limit), (20_070, 50_280, None));
    assert_eq!(rest.delete("/settee/profile").json()[0]["pattern"], "device::*");
    rest.get("/settee/profile").is(200, "[]");
}

#[test]
fn writes_that_are_taken_back_count_only_as_refusals() {
    let fixture = Fixture::new();
    let (items, profile) = parts(&fixture);
    items.upsert("order::1", "{}").unwrap();
    let failed = items.store().transact(Commit::Durable, |transaction| {
        transaction.mutate_in(
            &items,
            b"order::1",
            &[MutateSpec::upsert("a", "1")],
            MutateOptions::default(),
        )?;
        let stale = MutateOptions { cas: Some(settee::Cas(1)), ..MutateOptions::default() };
        transaction.mutate_in(&items, b"order::1", &[MutateSpec::upsert("a", "2")], stale)
    });
    assert!(matches!(failed, Err(Error::CasMismatch)));
    assert!(items.append("order::1", vec![0; MAX_VALUE_BYTES]).is_err());
    let orders = find(&profile, "order::*");
    assert_eq!((orders.mutations, orders.changed_bytes, orders.cas_conflicts, orders.rejected), (1, 2, 1, 1));
}

#[test]
fn names_as_ids_merge_and_no_keys_make_too_many_patterns() {
    let fixture = Fixture::new();
    let ((items, profile), mut random) = (parts(&fixture), fastrand::Rng::with_seed(1));
    let mut word = || String::from_iter((0..6).map(|_| random.lowercase()));
    for number in 0..100 {
        for key in [format!("device::{number}"), format!("user::{}::cart", word()), word()] {
            items.upsert(key, "1").unwrap();
        }
    }
    let counts = Vec::from_iter(profile.take().into_iter().map(|it| (it.pattern, it.mutations)));
    assert_eq!(counts, ["*", "device::*", "user::*::cart"].map(|pattern| (pattern.into(), 100)));

    for _ in 0..2000 {
        items
            .upsert(
                String::from_iter(
                    (0..12).map(|_| random.choice(['a', '1', ':', '/', '|', '#', ';']).unwrap()),
                ),
                "1",
            )
            .unwrap();
    }
    let all = profile.patterns();
    assert_eq!((all.len(), all.iter().map(|it| it.mutations).sum::<u64>()), (257, 2000));
}

#[test]
fn a_flood_is_sampled_and_its_figures_stay_close() {
    let fixture = Fixture::new();
    let (items, profile) = parts(&fixture);
    for number in 0..50_000 {
        items.upsert(format!("{}::{}", ["even", "odd"][number % 2], number % 100), [0; 10]).unwrap();
    }
    let odd = find(&profile, "odd::*");
    assert!(odd.sampled && odd.mutations.abs_diff(25_000) < 1000, "{odd:?}");
}
