//! `settee stats` and `settee compact`.

use clap::Args;
use indicatif::{DecimalBytes, HumanCount};
use serde::Serialize;
use settee::series::{AnomalyShare, Bounds, Dropped, ForwardStatus};
use settee::{CollectionStats, Stats};

use super::arguments::Global;
use super::rows::{self, Form};
use super::{Context, Result, Status, bounds, progress};

#[derive(Args)]
#[command(after_help = "Examples:
  settee stats
  settee stats --store --json")]
pub struct StatsOptions {
    /// Show only the whole store: its disk limit, bytes written a day, backlog and last error
    #[arg(long)]
    store: bool,
}

#[derive(Serialize)]
struct Figures<'a> {
    collection: String,
    items: u64,
    expiring: u64,
    tombstones: u64,
    value_bytes: u64,
    largest_key: Option<String>,
    largest_bytes: Option<u32>,
    segments: u64,
    segment_bytes: u64,
    /// For `anomalies`: the writes that it adds for each reading.
    #[serde(skip_serializing_if = "Option::is_none")]
    write_share: Option<f64>,
    /// These two are for `readings`.
    #[serde(skip_serializing_if = "Option::is_none")]
    dropped: Option<Dropped>,
    #[serde(skip_serializing_if = "Option::is_none")]
    forwarding: Option<&'a ForwardStatus>,
}

impl<'a> Figures<'a> {
    fn of(stats: &CollectionStats, share: Option<AnomalyShare>, bounds: &'a Bounds) -> Self {
        let collection = stats.name.to_string();
        let scope = bounds.scopes.iter().find(|it| collection.strip_suffix(".readings") == Some(&it.scope));
        let CollectionStats { items, expiring, tombstones, value_bytes, segments, segment_bytes, .. } =
            *stats;
        Self {
            collection,
            items,
            expiring,
            tombstones,
            value_bytes,
            largest_key: stats.largest.as_ref().map(|(key, _)| String::from_utf8_lossy(key).into_owned()),
            largest_bytes: stats.largest.as_ref().map(|&(_, size)| size),
            segments,
            segment_bytes,
            write_share: share.map(AnomalyShare::ratio),
            dropped: scope.map(|scope| scope.dropped),
            forwarding: scope.and_then(|scope| scope.forwarding.as_ref()),
        }
    }
}

/// The main figures, rounded, to fit a terminal.
#[derive(Serialize)]
struct Overview {
    collection: String,
    items: String,
    expiring: String,
    values: String,
    largest: String,
    segments: String,
}

impl Overview {
    fn of(stats: &CollectionStats) -> Self {
        let size = |bytes| DecimalBytes(bytes).to_string();
        Self {
            collection: stats.name.to_string(),
            items: HumanCount(stats.items).to_string(),
            expiring: HumanCount(stats.expiring).to_string(),
            values: size(stats.value_bytes),
            largest: stats.largest.as_ref().map(|&(_, bytes)| size(bytes.into())).unwrap_or_default(),
            segments: size(stats.segment_bytes),
        }
    }
}

pub fn stats(options: &StatsOptions, global: &Global, context: &mut Context) -> Result<Status> {
    let store = context.store.open()?;
    let bounds = Bounds::of(&store)?;
    if options.store {
        return bounds::print(&bounds, global, context).map(|()| Status::Done);
    }
    let Stats { collections, segment_bytes, log_bytes, .. } = store.stats()?;
    let shares = collections.iter().map(|CollectionStats { name, .. }| match &*name.collection {
        "anomalies" => store.anomaly_share(&format!("{}.{}", name.bucket, name.scope)),
        _ => Ok(None),
    });
    let shares = collections.iter().zip(shares.collect::<Result<Vec<_>, _>>()?);
    if Form::choose(global, context) == Form::Table {
        rows::print(global, context, &Vec::from_iter(collections.iter().map(Overview::of)))?;
        let [total, segments, log] = [segment_bytes + log_bytes, segment_bytes, log_bytes].map(DecimalBytes);
        context.stderr.say(format_args!("{total} on disk: {segments} of segments and {log} of log"));
        for (name, share) in shares.filter_map(|(stats, share)| Some((&stats.name, share?))) {
            let [anomalies, readings] = [share.anomalies, share.readings].map(HumanCount);
            let percent = share.ratio() * 100.0;
            context.stderr.say(format_args!(
                "{name} adds {percent:.3}% to the writes: {anomalies} for {readings} readings"
            ));
        }
        bounds::in_words(&bounds).iter().for_each(|line| context.stderr.say(line));
    } else {
        let figures = shares.map(|(stats, share)| Figures::of(stats, share, &bounds));
        rows::print(global, context, &Vec::from_iter(figures))?;
    }
    Ok(Status::Done)
}

#[derive(Serialize)]
struct Compacted {
    bytes_before: u64,
    bytes_after: u64,
}

pub fn compact(global: &Global, context: &mut Context) -> Result<Status> {
    let store = context.store.open()?;
    let spinner = progress::spinner(&context.stderr, "Compacting");
    let bytes_before = store.disk_bytes();
    store.compact()?;
    let bytes_after = store.disk_bytes();
    drop(spinner);
    if Form::choose(global, context) == Form::Table {
        let [before, after] = [bytes_before, bytes_after].map(DecimalBytes);
        context.stderr.say(format_args!("Compacted {before} to {after}"));
    } else {
        rows::print(global, context, &[Compacted { bytes_before, bytes_after }])?;
    }
    Ok(Status::Done)
}
