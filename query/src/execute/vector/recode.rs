//! Columns that follow from another's codes by arithmetic, with no expression worked out.

use std::ops::Range;
use std::sync::Arc;

use super::column::{Codes, Column, Domain, Run, Unit, to_u64, with_codes};
use super::ranks::Spelling;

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
    let (codes, run) = match run.unit {
        Unit::Decimal(_) => return None,
        Unit::Time(places @ ..=3) => {
            let factor = 10_i64.pow(3 - u32::from(places));
            (input.codes.clone(), Run { first: run.first * factor, step: run.step * factor, ..run })
        }
        Unit::Time(places) => rounded(input, run, |count| Spelling::of(count, places)),
        Unit::Ranked(most) => rounded(input, run, |rank| Spelling::with_rank(rank, most)),
    };
    let run = Run { unit: Unit::Decimal(0), ..run };
    // The last hours of the year 9999 are past what the date functions take.
    let domain = Domain {
        run: Some(run).filter(|run| run.at(run.count - 1) < 250_000_000_000_000),
        spelled: Vec::new(),
        ..Domain::clone(domain)
    };
    domain.run.map(|_| Column { codes, domain: Arc::new(domain) })
}

/// The codes of a column that ends with a run of times, for a run of the nearest milliseconds.
fn rounded(input: &Column, times: Run, spelling: impl Fn(i64) -> Spelling) -> (Arc<Codes>, Run) {
    let start = input.domain.run_codes().start;
    let [first, last] = [0, times.count - 1].map(|index| spelling(times.at(index)).second * 1_000);
    let count = (last - first) as u64 + 1_001;
    let recode = |code: u64| match code.checked_sub(start).map(|index| spelling(times.at(index))) {
        Some(time) => {
            start
                + (time.second * 1_000 - first) as u64
                + u64::from((time.fraction_at(9) + 500_000) / 1_000_000)
        }
        None => code,
    };
    let codes = with_codes!(input, |codes| Codes::collect(
        start + count,
        codes.iter().map(|&code| recode(to_u64(code)))
    ));
    (Arc::new(codes), Run { first, step: 1, count, ..times })
}

/// A column with its times or whole numbers rounded down to multiples of `unit`.
pub(super) fn coarse(input: &Column, unit: i64) -> Option<Column> {
    let (run, old) = (input.domain.run?, input.domain.run_codes());
    let unit = match run.unit {
        Unit::Decimal(0) if run.first >= FIRST_COARSE_NUMBER && run.at(run.count - 1) < 1 << 50 => unit,
        _ if unit % 1_000 == 0 && run.first > 0 => (unit / 1_000).checked_mul(run.unit.per_second()?)?,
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
    let coarse = match run.unit {
        // A rank is in its time's second, but the first rank of a second is not that of its start.
        Unit::Ranked(_) => {
            let second = run.unit.per_second()?;
            Run { unit: Unit::Time(0), first: first / second, step: unit / second, count }
        }
        _ => Run { first, step: unit, count, ..run },
    };
    let domain =
        Domain { run: Some(coarse), is_ordered: false, spelled: Vec::new(), ..Domain::clone(&input.domain) };
    Some(Column::new(
        with_codes!(input, |codes| Codes::collect(
            domain.len(),
            codes.iter().map(|&code| recode(to_u64(code)))
        )),
        domain,
    ))
}
