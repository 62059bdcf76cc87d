//! The figures as one table, with a column for each model.

use super::figures::{Compressed, Figures, Percentiles};
use super::{Findings, words};

/// What precedes a scaled figure.
const SCALED: &str = "~";

/// One line of the table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// The figure's name, or the heading of the lines that follow.
    pub label: String,
    /// The figure for each model; none for a heading.
    pub cells: Vec<String>,
}

impl Findings {
    /// The table below its line of the models' names.
    pub fn table(&self) -> Vec<Line> {
        let heading = |label: &str| Line { label: label.into(), cells: Vec::new() };
        let line = |label: &str, name: &str, text: &dyn Fn(&Figures) -> String| {
            let cell = |figures: &Figures| {
                format!("{}{}", if figures.is_scaled(name) { SCALED } else { "" }, text(figures))
            };
            Line { label: label.into(), cells: self.models.iter().map(cell).collect() }
        };
        let bytes = |bytes: u64| words::bytes(bytes as f64);
        let times = |factor: f64| format!("{}×", words::number(factor));
        let day = |day: Option<u64>| day.map_or("never".into(), |day| format!("day {}", words::count(day)));
        let time = |all: Option<Percentiles>, one: fn(Percentiles) -> f32, micros: f64| {
            all.map_or("none".into(), |all| words::micros(f64::from(one(all)) * micros))
        };
        let mut lines = vec![
            line("readings stored", "readings", &|it| words::count(it.readings)),
            line("refused at 20 MiB", "rejected", &|it| words::count(it.rejected)),
            line("limit met on", "limit_day", &|it| day(it.limit_day)),
            line("largest item", "largest_item_bytes", &|it| bytes(it.largest_item_bytes)),
            line("a typical device's", "typical_item_bytes", &|it| bytes(it.typical_item_bytes)),
            line("items", "items", &|it| words::count(it.items)),
            line("CAS conflicts", "cas_conflicts", &|it| words::count(it.cas_conflicts)),
            heading("What Couchbase would write"),
            line("item bytes, readings", "item_bytes", &|it| bytes(it.item_bytes)),
            line("amplification", "amplification", &|it| times(it.amplification)),
            line("item bytes, health", "health_item_bytes", &|it| bytes(it.health_item_bytes)),
            heading("Over the network"),
            line("bytes, both writers", "network_bytes", &|it| bytes(it.network_bytes)),
            line("storing a reading, p50", "latency_ms", &|it| time(it.latency_ms, |all| all.p50, 1e3)),
            line("storing a reading, p99", "latency_ms", &|it| time(it.latency_ms, |all| all.p99, 1e3)),
            line("a device's last 24 h", "read_24h_bytes", &|it| bytes(it.read_24h_bytes)),
            line("items for a fleet week", "fleet_week_items", &|it| words::count(it.fleet_week_items)),
        ];
        match self.setting.target {
            Some(_) => lines.push(heading("The cluster itself, and the way there")),
            None => lines.extend([
                heading(&format!("Settee itself, --sync {}", self.setting.sync)),
                line("disk bytes", "disk_bytes_written", &|it| {
                    it.disk_bytes_written.map(bytes).unwrap_or_default()
                }),
                line("disk amplification", "disk_amplification", &|it| {
                    it.disk_amplification.map(times).unwrap_or_default()
                }),
            ]),
        }
        lines.extend([
            line("engine time, p50", "engine_latency_us", &|it| {
                time(it.engine_latency_us, |all| all.p50, 1.0)
            }),
            line("engine time, p99", "engine_latency_us", &|it| {
                time(it.engine_latency_us, |all| all.p99, 1.0)
            }),
        ]);
        for (index, first) in self.models.iter().take(1).flat_map(|first| &first.compressed).enumerate() {
            let line = |label, text: &dyn Fn(Compressed) -> String| {
                line(label, "compressed", &|it| text(it.compressed[index]))
            };
            lines.extend([
                heading(&format!("With {}", first.codec)),
                line("item bytes, readings", &|it| bytes(it.item_bytes)),
                line("amplification", &|it| times(it.amplification)),
                line("largest item", &|it| bytes(it.largest_item_bytes)),
                line("limit met on", &|it| day(it.limit_day)),
            ]);
        }
        lines
    }
}
