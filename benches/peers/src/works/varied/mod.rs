//! Work that is unlike the reference fleet: other files, other traffic, and statements that write.

mod fields;
mod files;
pub mod inputs;
mod mixes;
mod statements;
mod traffic;

use anyhow::Result;

use self::inputs::INPUTS;
use self::mixes::MIXES;
use crate::bench::Bench;
use crate::report::{Row, Target};
use crate::stores::Contender;

const FIELDS: &str = "fields";
const STATEMENTS: &str = "statements";

/// What `--case` takes.
pub fn names() -> Vec<&'static str> {
    let (inputs, mixes) = (INPUTS.iter().map(|input| input.name), MIXES.iter().map(|mix| mix.name));
    inputs.chain(mixes).chain([FIELDS, STATEMENTS]).collect()
}

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let is_wanted = |name| bench.args.case.is_empty() || bench.args.case.iter().any(|wanted| wanted == name);
    let mut rows = Vec::new();
    for input in INPUTS.iter().filter(|input| is_wanted(input.name)) {
        rows.extend(files::measure(bench, input)?);
    }
    for mix in MIXES.iter().filter(|mix| is_wanted(mix.name)) {
        rows.extend(traffic::measure(bench, mix)?);
    }
    if is_wanted(FIELDS) {
        rows.extend(fields::measure(bench)?);
    }
    if is_wanted(STATEMENTS) {
        rows.extend(statements::measure(bench)?);
    }
    Ok(rows)
}

/// A row of Settee's and DuckDB's milliseconds.
fn beside(bench: &Bench, label: String, mut seconds: impl FnMut(Contender) -> Result<f64>) -> Result<Row> {
    let figures = bench.medians(&label, &[Contender::Settee, Contender::Duckdb], |side, _| {
        Ok((seconds(side)? * 1e3).into())
    })?;
    Ok(Row::new(label, figures, Target::Time(1.0, Contender::Duckdb)))
}
