//! Columns that follow from another's codes by arithmetic, with no expression worked out.

use std::ops::Range;
use std::sync::Arc;

use super::column::{Codes, Column, Domain, Run, Unit, to_u64, with_codes};
use super::trimmed;

/// Early in 1973, after which every zone is whole quarters of an hour from UTC.
const FIRST_COARSE_NUMBER: i64 = 100_000_000_000;

/// The results of a comparison that is true for some codes of an ordered column.
pub(super) fn comparison(input: &Column, wanted: Range<u64>) -> Column {
    let unknown = input.domain.first_valued();
    let result =
        |code: u64| if code < unknown { code } else { unknown + u64::from(wanted.contains(&code)) } as u8;
    let low =
        input.domain.low[..unknown as usize].iter().cloned().chain([false.into(), true.into()]).collect();
    let codes = with_codes!(input, |codes| codes.iter().map(|&code| result(to_u64(code))).collect());
    Column::new(Codes::U8(codes), Domain { low, is_ordered: true, ..Domain::default() })
}

/// A column of times as Unix milliseconds, if it has nothing else but MISSING and NULL.
pub(super) fn millis(input: &Column) -> Option<Column> {
    let domain = &input.domain;
    let run =
        domain.run.filter(|_| domain.first_valued() == domain.low.len() as u64 && domain.high.is_empty())?;
    let factor = 10_i64.pow(3_u32.checked_sub(run.unit.places()?)?);
    let (codes, run) = match run.unit {
        Unit::Trimmed(places) => unranked(input, run, places),
        _ => (input.codes.clone(), run),
    };
    // The last hours of the year 9999 are past what the date functions take.
    let run = Run { unit: Unit::Decimal(0), first: run.first * factor, step: run.step * factor, ..run };
    let domain = Domain {
        run: Some(run).filter(|run| run.at(run.count - 1) < 250_000_000_000_000),
        spelled: Vec::new(),
        ..Domain::clone(domain)
    };
    domain.run.map(|_| Column { codes, domain: Arc::new(domain) })
}

/// The codes of a column that ends with a run of ranks, for a run of the times themselves.
fn unranked(input: &Column, ranks: Run, places: u8) -> (Arc<Codes>, Run) {
    let (second, start) = (10_i64.pow(places.into()), input.domain.run_codes().start);
    let first = ranks.first - ranks.first.rem_euclid(second);
    let count = ((ranks.at(ranks.count - 1) - first) / second + 1) as u64 * second as u64;
    let recode = |code: u64| match code.checked_sub(start) {
        Some(index) => start + (trimmed::unrank(ranks.at(index), places).0 - first) as u64,
        None => code,
    };
    let codes = with_codes!(input, |codes| Codes::collect(
        start + count,
        codes.iter().map(|&code| recode(to_u64(code)))
    ));
    (Arc::new(codes), Run { first, step: 1, count, ..ranks })
}

/// A column with its times or whole numbers rounded down to multiples of `unit`.
pub(super) fn coarse(input: &Column, unit: i64) -> Option<Column> {
    let (run, old) = (input.domain.run?, input.domain.run_codes());
    let unit = match run.unit {
        Unit::Decimal(0) if run.first >= FIRST_COARSE_NUMBER && run.at(run.count - 1) < 1 << 50 => unit,
        Unit::Time(_) | Unit::Trimmed(_) if unit % 1_000 == 0 && run.first > 0 => {
            (unit / 1_000).checked_mul(10_i64.pow(run.unit.places()?))?
        }
        _ => return None,
    };
    let first = run.first - run.first.rem_euclid(unit);
    let count = ((run.at(run.count - 1) - first) / unit + 1) as u64;
    if count >= run.count {
        return None;
    }
    // Floats divide sooner, and are exact for what is small enough.
    let (is_small, divisor) = (run.at(run.count - 1) - first < 1 << 50, unit as f64);
    let recode = |code: u64| match code {
        _ if code < old.start => code,
        _ if code >= old.end => code - run.count + count,
        _ if is_small => old.start + ((run.at(code - old.start) - first) as f64 / divisor) as i64 as u64,
        _ => old.start + ((run.at(code - old.start) - first) / unit) as u64,
    };
    let rounded = match run.unit {
        // A rank is in its time's second, but the first rank of a second is not that of its start.
        Unit::Trimmed(places) => {
            let second = 10_i64.pow(places.into());
            Run { unit: Unit::SECONDS, first: first / second, step: unit / second, count }
        }
        _ => Run { first, step: unit, count, ..run },
    };
    let domain =
        Domain { run: Some(rounded), is_ordered: false, spelled: Vec::new(), ..Domain::clone(&input.domain) };
    Some(Column::new(
        with_codes!(input, |codes| Codes::collect(
            domain.len(),
            codes.iter().map(|&code| recode(to_u64(code)))
        )),
        domain,
    ))
}
