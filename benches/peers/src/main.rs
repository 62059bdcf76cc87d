//! Measures Settee beside other stores, in one run, and prints a Markdown table.

mod bench;
mod kernel;
mod report;
mod stores;
mod workload;
mod works;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use clap::builder::PossibleValuesParser;
use settee::lab::{Fleet, FleetStyle};

use crate::bench::Bench;
use crate::stores::Contender;
use crate::works::queries::{self, Queries};
use crate::works::{Work, varied};

/// Measures Settee beside other stores, in one run, and prints a Markdown table.
#[derive(Parser)]
#[command(name = "benches/peers/run")]
pub struct Args {
    /// JSON Lines with `ts` in RFC 3339 UTC and `serial` or `deviceId` [default: a generated fleet]
    #[arg(long, value_name = "FILE")]
    fleet: Option<PathBuf>,
    /// Generate nested, irregular readings
    #[arg(long)]
    irregular: bool,
    /// Days to generate; `heap`, `archive` and `scale` also generate ten times as many
    #[arg(long, default_value_t = Fleet::default().days)]
    days: f64,
    /// Days to generate for `migrate`
    #[arg(long, value_name = "DAYS", default_value_t = 60.0)]
    migrate_days: f64,
    /// Items with random keys for `scale`
    #[arg(long, value_name = "N", default_value_t = 17_000_000, value_parser = clap::value_parser!(u64).range(20_000..))]
    items: u64,
    /// Measure only these works [default: all but queries, migrate, archive, external, scale and varied]
    #[arg(long, value_name = "WORK", value_delimiter = ',')]
    only: Vec<Work>,
    /// Of `queries`, measure only these [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = PossibleValuesParser::new(queries::names()))]
    query: Vec<String>,
    /// Of `varied`, measure only these [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = PossibleValuesParser::new(varied::names()))]
    case: Vec<String>,
    /// Where `queries` keeps its data between runs; delete it to start afresh
    #[arg(long, value_name = "DIR", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/target/query-data"))]
    query_data: PathBuf,
    /// Measure only these peers; `settee` alone means none [default: all]
    #[arg(long, value_name = "PEER", value_delimiter = ',')]
    peers: Vec<Contender>,
    /// Times to repeat each timing; the table holds the median
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    repeats: u64,
    /// Seconds after which a peer that no target names stops appending
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    patience: u64,
    /// Where stores and generated fleets go; it must be on a real disk [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// The `settee` program to measure [default: a release build of this checkout]
    #[arg(long, value_name = "PROGRAM")]
    settee: Option<PathBuf>,
    /// A Python interpreter that can import duckdb, pyarrow and couchbase
    #[arg(long, value_name = "PROGRAM", env = "PEERS_PYTHON", default_value = "python3")]
    python: PathBuf,
    /// SeaweedFS, which is the S3 server for `archive`
    #[arg(long, value_name = "PROGRAM", env = "PEERS_WEED", default_value = "weed")]
    weed: PathBuf,
}

impl Args {
    fn generated_fleet(&self) -> Fleet {
        let style = if self.irregular { FleetStyle::Irregular } else { FleetStyle::Regular };
        Fleet { days: self.days, style, ..Fleet::default() }
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    let works = if args.only.is_empty() { Work::usual() } else { args.only.clone() };
    if works.contains(&Work::Queries) {
        measure_queries(&args)?;
    }
    if works == [Work::Queries] {
        return Ok(());
    }
    let bench = Bench::new(args)?;
    let mut rows = Vec::new();
    // A work that fails does not cost the figures taken before it.
    let outcome =
        works.iter().try_for_each(|work| work.measure(&bench).map(|measured| rows.extend(measured)));
    println!("{}\n\n{}", bench.describe()?, report::table(&rows));
    outcome
}

fn measure_queries(args: &Args) -> Result<()> {
    let (mut queries, mut rows) = (Queries::new(args)?, Vec::new());
    let heading = queries.describe()?;
    let is_wanted = |name: &&str| args.query.is_empty() || args.query.iter().any(|wanted| wanted == name);
    let mut names = queries::names().into_iter().filter(is_wanted);
    let outcome = names.try_for_each(|name| queries.measure(name).map(|measured| rows.extend(measured)));
    println!("{heading}\n\n{}", report::table(&rows));
    outcome
}
