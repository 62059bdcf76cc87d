//! Hourly buckets and device documents, in every state that a store can hold them in.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use settee_query::Scope;
use settee_storage::{
    Collection, CollectionSettings, ExpireOptions, Expiry, ManualClock, MutateOptions, MutateSpec, Options,
    Partitioning, Store, WriteOptions,
};

pub const DEVICES: u32 = 8;
pub const DAYS: u32 = 3;

pub fn scope() -> Scope {
    Scope { bucket: "default".into(), scope: "_default".into() }
}

pub struct Data {
    pub store: Store,
    pub random: Rng,
    clock: Arc<ManualClock>,
    readings: Collection,
    devices: Collection,
    /// One value in this many is of an odd kind. Some stores have none, so that every short cut is taken.
    oddity: u32,
}

impl Data {
    pub fn new(seed: u64) -> Self {
        Self::prepared(seed, |_, _| {})
    }

    /// Calls `prepare` while the collections are empty.
    pub fn prepared(seed: u64, prepare: impl FnOnce(&Store, &mut Rng)) -> Self {
        let clock = Arc::new(ManualClock::at(Duration::from_secs(1_796_400_000)));
        let store = Store::temp_with(Options {
            clock: clock.clone(),
            background_threads: false,
            ..Options::default()
        })
        .unwrap();
        let partitioning = if seed % 4 == 3 { Partitioning::None } else { Partitioning::Day };
        let settings = CollectionSettings { partitioning, ..CollectionSettings::default() };
        let readings = store.ensure_collection_with("default._default.readings", settings).unwrap();
        let devices = store.ensure_collection("default._default.devices").unwrap();
        let oddity = [u32::MAX, 300, 12][seed as usize % 3];
        let mut data = Self { store, random: Rng::with_seed(seed), clock, readings, devices, oddity };
        prepare(&data.store, &mut data.random);
        (0..450).for_each(|_| data.put_bucket());
        for device in 1..DEVICES {
            let body = format!(
                r#"{{"serial":"d{}","site":"s{}","floor":{device}}}"#,
                device.min(DEVICES - 2 + seed as u32 % 2),
                device % 3
            );
            data.devices.upsert(format!("device::d{device}"), body).unwrap();
        }
        data
    }

    /// Many writes, and then perhaps something that changes the store's layers.
    pub fn change(&mut self) {
        if self.random.u8(..4) > 0 {
            self.store.flush().unwrap();
        }
        (0..self.random.usize(..80)).for_each(|_| self.write());
        match self.random.u8(..8) {
            0..=2 => self.store.flush().unwrap(),
            3 => self.store.compact().unwrap(),
            4 => {
                let prefix = format!("reading::d{}", self.random.u32(..DEVICES));
                self.readings
                    .expire_with(
                        Duration::from_secs(40),
                        ExpireOptions { prefix: prefix.as_bytes(), only_unset: false },
                    )
                    .unwrap();
            }
            _ => {}
        }
    }

    pub fn change_a_little(&mut self) {
        (0..self.random.usize(..12).saturating_sub(6)).for_each(|_| self.write());
        self.clock.advance(Duration::from_secs(1));
    }

    fn is_odd(&mut self) -> bool {
        self.random.u32(..self.oddity) == 0
    }

    /// A bucket's key, device and hour.
    fn place(&mut self) -> (String, u32, String) {
        let (device, day, hour) =
            (self.random.u32(..DEVICES), self.random.u32(1..=DAYS), self.random.u32(..24));
        (
            format!("reading::d{device}::202612{day:02}{hour:02}"),
            device,
            format!("2026-12-{day:02}T{hour:02}"),
        )
    }

    fn write(&mut self) {
        let (key, device, hour) = self.place();
        let keeping = MutateOptions { preserve_expiry: true, ..MutateOptions::default() };
        // The item may be gone, or not of the form that the change needs.
        let _ = match self.random.u8(..10) {
            0..=3 => {
                let append = MutateSpec::array_append("readings", self.reading(device, &hour));
                self.readings.mutate_in_with(key, &[append], keeping).map(drop)
            }
            4 => {
                let correction = MutateSpec::upsert("readings[0].t", self.temperature());
                self.readings.mutate_in(key, &[correction]).map(drop)
            }
            5 => self.readings.remove(key).map(drop),
            6 => self.readings.touch(key, Duration::from_secs(self.random.u64(1..90))).map(drop),
            _ => return self.put_bucket(),
        };
    }

    fn put_bucket(&mut self) {
        let (key, device, hour) = self.place();
        let readings: Vec<_> = (0..self.random.usize(1..6)).map(|_| self.reading(device, &hour)).collect();
        let (array, level) = (format!("[{}]", readings.join(",")), self.random.i32(-3..4));
        let start = format!(
            r#"{{"serial":"d{device}","start":"{hour}:00:00Z","at":{{"level":{level}}},"tags":["a","t{level}"]"#
        );
        let body = match if self.is_odd() { self.random.u8(..8) } else { 8 } {
            0 => format!("{start}}}"),
            1 => format!(r#"{start},"readings":[]}}"#),
            2 => format!(r#"{start},"readings":{}}}"#, readings[0]),
            3 => format!(r#"{start},"readings":[{}],"longer":[{array},{array}]}}"#, readings[0]),
            4 => format!(r#"{{ "readings" : {array} , "serial" : "\u0064{device}", "serial": 0, "at": 7 }}"#),
            5 => array,
            6 => format!(r#"{start},"readings":[1,2,3,4,5,6,7,8,"nine",null]}}"#),
            7 => "not JSON".into(),
            _ => format!(r#"{start},"readings":{array}}}"#),
        };
        let expiry = if self.random.u8(..12) == 0 {
            Duration::from_secs(self.random.u64(1..150)).into()
        } else {
            Expiry::Never
        };
        self.readings.upsert_with(key, body, WriteOptions { expiry, ..WriteOptions::default() }).unwrap();
    }

    fn temperature(&mut self) -> String {
        if self.is_odd() {
            let odd = [
                "null",
                "\"hot\"",
                "true",
                "1e2",
                "[1]",
                "{\"c\":1}",
                "0.12345678901234567",
                "-0.0",
                "9007199254740993",
                "20",
            ];
            return odd[self.random.usize(..odd.len())].into();
        }
        (f64::from(self.random.i32(-500..4_000)) / 100.0).to_string()
    }

    fn reading(&mut self, device: u32, hour: &str) -> String {
        let (minute, second, millis) = (self.random.u8(..60), self.random.u8(..60), self.random.u16(..1_000));
        let ending = if self.is_odd() {
            ["Z", ".5Z", ".50Z", ".9996Z", ".000000001Z", "+02:00"][self.random.usize(..6)].into()
        } else {
            format!(".{millis:03}Z")
        };
        let axes = if self.is_odd() {
            ["[]", "[7]", "[1,[2],null]", "5", r#""xy""#][self.random.usize(..5)].into()
        } else {
            format!("[{},{},{}]", self.random.i8(..), self.random.i8(-9..9), self.random.f64())
        };
        let volts: Vec<_> = (0..self.random.u8(1..4)).map(|_| self.temperature()).collect();
        let volts = if self.is_odd() {
            ["[]", "[null]", "[2,null]", "null"][self.random.usize(..4)].into()
        } else {
            format!("[{}]", volts.join(","))
        };
        let status = ["ok", "ok", "ok", "low", "fault"][self.random.usize(..5)];
        let fields = [
            format!(r#""ts":"{hour}:{minute:02}:{second:02}{ending}""#),
            format!(r#""t":{}"#, self.temperature()),
            format!(r#""n":{}"#, self.random.i32(-2..6) * 1_000),
            format!(r#""status":"{status}""#),
            format!(r#""gps":{{"site":"s{}"}}"#, device % 3),
            format!(r#""axes":{axes}"#),
            format!(r#""volts":{volts}"#),
        ];
        let kept: Vec<_> = fields.into_iter().filter(|_| !self.is_odd()).collect();
        format!("{{{}}}", kept.join(","))
    }
}
