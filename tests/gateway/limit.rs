//! The limit on the folder's size. Each append here checks the folder against it.

use settee::series::Hold;

use crate::site::*;

const NOISE: usize = 2000;

fn limited(site: Site, drops_unforwarded: bool) -> Site {
    site.store.set_max_disk(Some(LIMIT), drops_unforwarded).unwrap();
    site
}

/// Adds an hour at a time until the store refuses, and returns the hour that it refused.
fn fill(site: &mut Site, from: u64) -> u64 {
    let refused = (from..from + 1000).find_map(|hour| Some((hour, site.add(hour, NOISE).err()?)));
    let (hour, error) = refused.expect("the store never filled");
    assert!(error.is_disk_limit() && error.to_string().contains("--max-disk"), "{error}");
    hour
}

#[test]
fn the_oldest_forwarded_hours_make_room() {
    let mut site = limited(Site::forwarded(), false);
    for hour in 0..400 {
        site.add(hour, NOISE).unwrap();
        site.forward();
        site = if hour % 150 == 149 { site.reopen() } else { site };
    }
    let (hours, dropped) = (site.hours(), site.series.dropped().unwrap());
    assert_eq!(hours, Vec::from_iter(hours[0]..400));
    assert_eq!((dropped.buckets, dropped.unforwarded_buckets), (hours[0] * 4, 0));
    assert!(site.bounds().disk_used > LIMIT / 3, "too much went: {} hours are left", hours.len());
    assert!(site.store.check().unwrap().damage.is_empty());
}

#[test]
fn a_store_with_only_unforwarded_hours_refuses_until_they_are_forwarded() {
    let mut site = limited(Site::forwarded(), false);
    let refused = fill(&mut site, 0);
    assert!(site.bounds().full && site.bounds().disk_used > LIMIT / 2, "{:?}", site.bounds());
    // Neither a restart nor compaction lifts the limit, or needs room beyond it.
    let mut site = site.reopen();
    site.store.compact().unwrap();
    let refused = fill(&mut site, refused);
    assert_eq!(site.hours(), Vec::from_iter(0..refused));
    assert_eq!(site.bounds().forwarded().next().unwrap().backlog_buckets, refused * 4);
    assert_eq!(site.ask("SELECT RAW COUNT(*) FROM @devices"), "4");

    site.forward();
    site.add(refused, NOISE).unwrap();
    assert!(!site.bounds().full);
    // All that was forwarded gives way before it refuses again.
    let next = fill(&mut site, refused + 1);
    assert_eq!(site.hours(), Vec::from_iter(refused..next));
    assert_eq!(site.series.dropped().unwrap().unforwarded_readings, 0);
}

#[test]
fn readings_with_no_copy_anywhere_stay_until_an_archive_has_them() {
    let mut site = limited(Site::new(), false);
    let refused = fill(&mut site, 0);
    assert_eq!(site.hours().len() as u64, refused);
    site.series.hold("archive", Some(Hold { seq: site.store.seq(), ..Hold::default() })).unwrap();
    site.add(refused, NOISE).unwrap();
}

#[test]
fn unforwarded_readings_go_only_if_allowed_and_are_counted() {
    let mut site = limited(Site::forwarded(), true);
    for hour in 0..300 {
        site.add(hour, NOISE).unwrap();
        if hour == 19 {
            site.forward();
        }
    }
    let mut site = site.reopen();
    let (hours, dropped) = (site.hours(), site.series.dropped().unwrap());
    assert_eq!(hours, Vec::from_iter(hours[0]..300));
    assert_eq!(dropped.unforwarded_readings, (hours[0] - 20) * 4);
    assert_eq!(site.bounds().forwarded().next().unwrap().backlog_buckets, hours.len() as u64 * 4);

    site.store.set_max_disk(Some(LIMIT), false).unwrap();
    fill(&mut site, 300);
    assert_eq!(site.series.dropped().unwrap(), dropped);
}

#[test]
fn a_limit_can_be_set_below_what_is_stored_and_lifted() {
    let mut site = Site::forwarded();
    (0..400).for_each(|hour| site.add(hour, NOISE).unwrap());
    let site = limited(site, false).reopen();
    assert!(site.bounds().full && site.hours().len() == 400);
    assert!(site.series.append("a", reading("a", 400, 9999, 0)).unwrap_err().is_disk_limit());
    site.forward();
    site.store.apply_retention().unwrap();
    let mut site = site.reopen();
    let refused = fill(&mut site, 400);
    site.store.set_max_disk(None, false).unwrap();
    site.add(refused, NOISE).unwrap();
}

#[test]
fn one_hour_that_keeps_growing_gives_way_once_it_is_forwarded() {
    let mut site = limited(Site::forwarded(), false);
    for _ in 0..300 {
        site.add(0, NOISE).unwrap();
        site.forward();
    }
    assert_eq!(stored(&site.store).last_key_value(), Some((&1199, &0)));
}

#[test]
fn replaced_and_deleted_items_give_their_room_back() {
    let site = limited(Site::new(), false);
    let items = site.store.ensure_collection("a.b.c").unwrap();
    let put = |key: u64, number| items.upsert(key.to_string(), reading("a", 0, number, 8000));
    for number in 0..400 {
        put(number % 20, number).unwrap();
        site.store.apply_retention().unwrap();
    }
    let end = (20..1000).find(|&key| put(key, key).is_err_and(|error| error.is_disk_limit())).unwrap();
    (0..end).for_each(|key| _ = items.remove(key.to_string()).unwrap());
    site.store.apply_retention().unwrap();
    (0..end / 2).for_each(|key| _ = put(key, key).unwrap());
}

#[test]
fn the_bytes_written_have_a_rate_and_last_across_restarts() {
    let mut site = Site::new();
    assert_eq!(site.bounds().bytes_written_per_day, None);
    for hour in 0..12 {
        site.add(hour, 10 * NOISE).unwrap();
        site.clock.advance(HOUR);
    }
    let before = site.bounds();
    assert!(before.bytes_written > 480 * NOISE as u64);
    let rate = before.bytes_written_per_day.unwrap() as f64;
    assert!((rate / (2 * before.bytes_written) as f64 - 1.0).abs() < 0.1, "{before:?}");
    let after = site.reopen().bounds().bytes_written;
    assert!((before.bytes_written..before.bytes_written * 2).contains(&after), "{before:?}, then {after}");
}
