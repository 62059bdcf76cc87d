//! How the whole store stands against its limits, as `settee stats` prints it.

use std::io::Write;

use indicatif::DecimalBytes;
use settee::series::{Bounds, Dropped, ScopeBounds};

use super::arguments::Global;
use super::rows::{self, Form};
use super::text::{counted, printable};
use super::{Context, Result};

const HOUR: u64 = 60 * 60;

pub fn print(bounds: &Bounds, global: &Global, context: &mut Context) -> Result<()> {
    if Form::choose(global, context) != Form::Table {
        return rows::print(global, context, &[bounds]);
    }
    if bounds.disk_limit.is_none() {
        writeln!(context.stdout, "The folder takes {}, and has no limit", DecimalBytes(bounds.disk_used))?;
    }
    Ok(in_words(bounds).iter().try_for_each(|line| writeln!(context.stdout, "{}", printable(line)))?)
}

pub fn in_words(bounds: &Bounds) -> Vec<String> {
    let mut lines = Vec::from_iter(bounds.disk_limit.map(|limit| {
        let state = match (bounds.full, bounds.drop_unforwarded) {
            (true, _) => ". It is full, and new readings are refused",
            (false, true) => ", which may drop unforwarded readings",
            (false, false) => "",
        };
        let [used, limit] = [bounds.disk_used, limit].map(DecimalBytes);
        format!("The folder takes {used} of its limit of {limit}{state}")
    }));
    let rate = bounds.bytes_written_per_day.map(|bytes| format!(", lately {} a day", DecimalBytes(bytes)));
    lines.push(format!("Written: {} in all{}", DecimalBytes(bounds.bytes_written), rate.unwrap_or_default()));
    for ScopeBounds { scope, keep_seconds, dropped, forwarding } in &bounds.scopes {
        lines.extend(keep_seconds.map(|seconds| format!("{scope} keeps readings for {}", span(seconds))));
        lines.extend(losses(dropped).map(|losses| format!("{scope} has dropped {losses}")));
        forwarding.iter().for_each(|status| lines.extend(status.to_string().lines().map(String::from)));
    }
    lines
}

fn span(seconds: u64) -> String {
    let units = [(24 * HOUR, "day"), (HOUR, "hour")];
    let (size, name) = units.into_iter().find(|unit| seconds.is_multiple_of(unit.0)).unwrap_or((1, "second"));
    counted(seconds / size, name)
}

fn losses(dropped: &Dropped) -> Option<String> {
    let lost = match dropped.unforwarded_readings {
        0 => String::new(),
        readings => format!(", with {}", counted(readings, "unforwarded reading")),
    };
    Some(format!("{} from before {}{lost}", counted(dropped.buckets, "bucket"), dropped.until?))
}
