//! Files of readings. Each has `serial`, `ts` and `temperature`.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use settee::lab::Fleet;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    JsonLines,
    Csv,
    LineProtocol,
}

#[derive(Clone, Copy)]
pub struct Input {
    pub name: &'static str,
    pub readings: usize,
    format: Format,
    devices: usize,
    interval: SignedDuration,
    /// Numbers in each reading, beside `temperature`.
    channels: usize,
    is_shuffled: bool,
}

const USUAL: Input = Input {
    name: "",
    readings: 2_000_000,
    format: Format::JsonLines,
    devices: 1000,
    interval: SignedDuration::from_mins(1),
    channels: 5,
    is_shuffled: false,
};

pub const LINE_PROTOCOL: Input = Input { name: "line-protocol", format: Format::LineProtocol, ..USUAL };

pub const INPUTS: [Input; 7] = [
    Input { name: "tiny", readings: 20, devices: 2, format: Format::Csv, ..USUAL },
    Input { name: "csv", format: Format::Csv, ..USUAL },
    Input { name: "wide-csv", readings: 100_000, devices: 20, channels: 300, format: Format::Csv, ..USUAL },
    LINE_PROTOCOL,
    Input { name: "kilohertz", devices: 1, interval: SignedDuration::from_millis(1), ..USUAL },
    Input { name: "many-devices", devices: 200_000, interval: SignedDuration::from_mins(30), ..USUAL },
    Input { name: "shuffled", is_shuffled: true, ..USUAL },
];

impl Input {
    pub fn with_readings(self, readings: usize) -> Self {
        Self { readings, ..self }
    }

    /// The same readings in a format that DuckDB reads.
    pub fn for_duckdb(self) -> Self {
        Self { format: if self.format == Format::LineProtocol { Format::Csv } else { self.format }, ..self }
    }

    /// Writes the file into `dir`, unless it is there, and syncs it so that its write-back falls in no timing.
    pub fn write(&self, dir: &Path) -> Result<PathBuf> {
        let extension = match self.format {
            Format::JsonLines => "jsonl",
            Format::Csv => "csv",
            Format::LineProtocol => "lp",
        };
        let path = dir.join(format!("{}.{extension}", self.readings));
        if path.exists() {
            return Ok(path);
        }
        let names: Vec<_> = (0..=self.channels)
            .map(|channel| if channel == 0 { "temperature".into() } else { format!("channel{channel}") })
            .collect();
        let mut out = BufWriter::new(File::create(&path)?);
        if self.format == Format::Csv {
            writeln!(out, "ts,serial,{}", names.join(","))?;
        }
        self.lines(&names)?.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        out.into_inner()?.sync_all()?;
        Ok(path)
    }

    /// Each number wanders, in hundredths.
    fn lines(&self, names: &[String]) -> Result<Vec<String>> {
        let mut rng = Rng::with_seed(1);
        let mut levels: Vec<_> = (0..self.devices * names.len()).map(|_| rng.u32(1000..9000)).collect();
        let mut lines = Vec::with_capacity(self.readings);
        for number in 0..self.readings {
            let device = number % self.devices;
            let levels = &mut levels[device * names.len()..][..names.len()];
            levels.iter_mut().for_each(|level| *level = level.saturating_add_signed(rng.i32(-20..=20)));
            let time = Fleet::START + self.interval * (number / self.devices) as i32;
            lines.push(self.line(device, time, names, levels)?);
        }
        if self.is_shuffled {
            rng.shuffle(&mut lines);
        }
        Ok(lines)
    }

    fn line(&self, device: usize, time: Timestamp, names: &[String], levels: &[u32]) -> Result<String> {
        let mut line = match self.format {
            Format::JsonLines => format!(r#"{{"ts":"{time:.3}","serial":"unit-{device}""#),
            Format::Csv => format!("{time:.3},unit-{device}"),
            Format::LineProtocol => format!("plant,serial=unit-{device}"),
        };
        for (at, (name, level)) in names.iter().zip(levels).enumerate() {
            match self.format {
                Format::JsonLines => write!(line, r#","{name}":"#)?,
                Format::Csv => line.push(','),
                Format::LineProtocol => write!(line, "{}{name}=", if at == 0 { ' ' } else { ',' })?,
            }
            write!(line, "{}.{:02}", level / 100, level % 100)?;
        }
        match self.format {
            Format::JsonLines => line.push('}'),
            Format::Csv => {}
            Format::LineProtocol => write!(line, " {}", time.as_nanosecond())?,
        }
        Ok(line)
    }
}
