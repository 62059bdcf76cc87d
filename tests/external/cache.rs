use std::fs;
use std::path::Path;

use settee::lake::Cache;
use tempfile::TempDir;

fn size(folder: &Path) -> u64 {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn it_stays_within_its_limit_and_keeps_what_is_used_most() {
    let (dir, part) = (TempDir::new().unwrap(), [7; 10_000]);
    let cache = Cache::new(dir.path().into(), 100_000);
    cache.put("often", &part);
    (0..5).for_each(|_| assert_eq!(cache.get("often").unwrap(), &part[..]));
    for number in 0..50 {
        cache.put(&number.to_string(), &part);
        assert!(size(dir.path()) <= 100_000);
    }
    assert!(cache.get("often").is_some() && cache.get("49").is_some() && cache.get("0").is_none());
    cache.put("huge", &[0; 30_000]);
    assert!(cache.get("huge").is_none());
    cache.set_limit(0);
    assert_eq!(size(dir.path()), 0);
}

#[test]
fn a_damaged_part_is_a_miss() {
    let dir = TempDir::new().unwrap();
    let cache = Cache::new(dir.path().into(), 100_000);
    cache.put("key", b"bytes");
    let path = dir.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let whole = fs::read(&path).unwrap();
    for damaged in [&whole[..3], &whole[..whole.len() - 1], &[&whole[..whole.len() - 1], b"?"].concat()] {
        fs::write(&path, damaged).unwrap();
        assert_eq!(cache.get("key"), None);
    }
}
