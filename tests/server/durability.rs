//! When a write is acknowledged, seen on a disk that counts its syncs and can fail.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use settee::fs::{FileSystem, OsFileSystem, WritableFile};
use settee::server::{Config, Server};
use settee::{Bytes, Durability, Options, Owner, Store};
use tempfile::TempDir;

use crate::support::*;

#[derive(Default)]
struct Meter {
    syncs: AtomicUsize,
    is_dirty: AtomicBool,
    writes_fail: AtomicBool,
    syncs_fail: AtomicBool,
}

struct Disk(Arc<Meter>);
struct File(Box<dyn WritableFile>, Arc<Meter>);

fn unless(fails: &AtomicBool) -> io::Result<()> {
    if fails.load(SeqCst) { Err(io::Error::other("the card is worn out")) } else { Ok(()) }
}

impl WritableFile for File {
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        unless(&self.1.writes_fail)?;
        self.1.is_dirty.store(true, SeqCst);
        self.0.write_at(bytes, offset)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.0.allocate(len)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.0.truncate(len)
    }

    fn sync(&self) -> io::Result<()> {
        unless(&self.1.syncs_fail)?;
        self.1.syncs.fetch_add(1, SeqCst);
        self.1.is_dirty.store(false, SeqCst);
        Ok(())
    }
}

impl FileSystem for Disk {
    fn create(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        Ok(Box::new(File(OsFileSystem.create(path)?, self.0.clone())))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        Ok(Box::new(File(OsFileSystem.open(path)?, self.0.clone())))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        OsFileSystem.create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        OsFileSystem.list(dir)
    }

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        OsFileSystem.map(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        OsFileSystem.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        OsFileSystem.remove(path)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Send + Sync>>> {
        OsFileSystem.try_lock(path)
    }
}

fn serve(durability: Durability) -> (Client, Arc<Meter>, (Server, TempDir)) {
    let (dir, meter) = (TempDir::new().unwrap(), Arc::<Meter>::default());
    let options = Options { durability, file_system: Arc::new(Disk(meter.clone())), ..Options::default() };
    let server =
        Server::start(Store::open_with(dir.path(), options).unwrap(), Config::on_free_ports()).unwrap();
    let mut client = Client::connect(kv_address(&server)).open("Administrator", "password");
    client.ok(set("first", "1"));
    (client, meter, (server, dir))
}

#[test]
fn requests_that_arrive_together_share_one_sync() {
    let (mut client, meter, _server) = serve(Durability::Always);
    let before = meter.syncs.load(SeqCst);
    let replies = client.pipeline((0..32).flat_map(|n| [set(&n.to_string(), "1"), get(&n.to_string())]));
    assert!(replies.iter().all(|reply| reply.status == 0) && !meter.is_dirty.load(SeqCst));
    assert_eq!(meter.syncs.load(SeqCst) - before, 1);
}

#[test]
fn persist_levels_sync_a_store_that_would_wait() {
    let (mut client, meter, (server, _dir)) = serve(Durability::Interval(Duration::from_secs(3600)));
    for (framing, is_synced) in
        [(&[0x11, 1][..], false), (&[0x11, 2], true), (&[], false), (&[0x13, 3, 0, 99], true)]
    {
        client.ok(set("k", "1").framing(framing));
        assert_eq!(!meter.is_dirty.load(SeqCst), is_synced, "{framing:?}");
    }
    let token = client.ok(set("k", "1")).extras;
    client.ok(command(0x91, "", &token[..8]));
    assert!(!meter.is_dirty.load(SeqCst));

    let least = r#"{"durability":"persistToMajority"}"#;
    server
        .store()
        .define("bucket", Owner::Bucket("default".into()), "", |_| Ok::<_, settee::Error>(Some(least.into())))
        .unwrap();
    client.ok(set("k", "1"));
    assert!(!meter.is_dirty.load(SeqCst));
}

#[test]
fn a_failing_disk_acknowledges_nothing_and_writes_resume() {
    let (mut client, meter, _server) = serve(Durability::Always);
    for (fault, key) in [(&meter.writes_fail, "unwritten"), (&meter.syncs_fail, "unsynced")] {
        fault.store(true, SeqCst);
        let replies =
            client.pipeline([get("first"), set(key, "1"), item(0x0e, key).value("2"), command(0x0a, "", "")]);
        assert_eq!(Vec::from_iter(replies.iter().map(|reply| reply.status)), [0, 0x84, 0x84, 0]);
        assert!(replies[1].text().contains("the card is worn out"));
        fault.store(false, SeqCst);
        client.ok(set("after", "1"));
    }
    client.expect(0x01, get("unwritten"));
}
