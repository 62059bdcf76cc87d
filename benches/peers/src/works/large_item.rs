//! Whether an array append costs the size of what is appended, or the size of the item.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::kernel;
use crate::report::{Figure, Row, Target};
use crate::stores::settee::ArrayItem;

const SMALL_BYTES: usize = 1_000;
const LARGE_BYTES: usize = 14_000_000;
const APPENDS: usize = 10_000;

struct Cost {
    first_micros: f64,
    mean_micros: f64,
    mean_bytes: f64,
}

pub fn array_appends(bench: &Bench) -> Result<Vec<Row>> {
    let (mut small, mut large) = (Vec::new(), Vec::new());
    for _ in 0..bench.args.repeats {
        small.push(cost(bench, SMALL_BYTES)?);
        large.push(cost(bench, LARGE_BYTES)?);
    }
    let row = |what: &str, unit: &str, part: fn(&Cost) -> f64, target| {
        let [large, small] =
            [&large, &small].map(|costs| Figure::median(costs.iter().map(|c| part(c).into()).collect()));
        let label = format!("Array append, 14 MB item ÷ 1 KB item, {what} ({large} ÷ {small} {unit})");
        Row::settee_only(label, large.value / small.value, target)
    };
    Ok(vec![
        row("mean time", "µs", |cost| cost.mean_micros, Target::AtMost(2.0)),
        row("mean written", "bytes", |cost| cost.mean_bytes, Target::AtMost(2.0)),
        row("first after opening", "µs", |cost| cost.first_micros, Target::None),
    ])
}

/// Stores an item of about `bytes`, reopens its store and appends to it. The means include the first append.
fn cost(bench: &Bench, bytes: usize) -> Result<Cost> {
    let readings = || bench.workload.readings.iter().map(|reading| reading.json).cycle();
    let mut size = 0;
    let has_room = |json: &&str| {
        let before = size;
        size += json.len() + 1;
        before < bytes
    };
    let mut elements: Vec<&str> = readings().take_while(has_room).collect();
    let dir = bench.folder()?;
    ArrayItem::create(dir.path(), &elements)?;

    // Short elements, so that the small item stays far smaller than the large one.
    let added: Vec<String> = (0..APPENDS).map(|n| format!(r#"{{"n":{n}}}"#)).collect();
    let item = ArrayItem::open(dir.path())?;
    let (written, (first, all)) = kernel::bytes_written(|| {
        let start = Instant::now();
        item.append(&added[0])?;
        let first = start.elapsed();
        added[1..].iter().try_for_each(|json| item.append(json))?;
        let all = start.elapsed();
        item.close()?;
        kernel::sync_folder(dir.path())?;
        Ok((first, all))
    })?;

    elements.extend(added.iter().map(String::as_str));
    ensure!(ArrayItem::open(dir.path())?.holds(&elements)?, "the item does not hold what was appended");
    Ok(Cost {
        first_micros: first.as_secs_f64() * 1e6,
        mean_micros: all.as_secs_f64() * 1e6 / APPENDS as f64,
        mean_bytes: written as f64 / APPENDS as f64,
    })
}
