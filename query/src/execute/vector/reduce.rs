//! The sums, means, extremes and lengths of a column's arrays, from the codes of their items.

use super::arrays::Arrays;
use super::column::{Code, Codes, Column, Domain, Run, Unit, to_u64, with_codes};
use super::rows::{self, Rows};
use crate::functions::aggregates::Sum;
use crate::plan::pipeline::Reduction;
use crate::value::{EXACT, POWERS_OF_TEN};

/// What a reduction gives for the rows that are `left`, if they have nothing but arrays, MISSING and NULL.
pub(super) fn reduce(input: &Column, left: &Rows, reduction: Reduction) -> Option<Column> {
    let domain = &input.domain;
    let unknown = domain.first_valued();
    let arrays = domain.arrays.as_deref().filter(|_| unknown == domain.low.len() as u64)?;
    let (mut codes, mut wanted) = (Vec::new(), Vec::with_capacity(rows::count(left)));
    with_codes!(input, |own| {
        codes.resize(own.len(), 0);
        for row in rows::each(left) {
            codes[row as usize] = to_u64(own[row as usize]);
            wanted.extend(codes[row as usize].checked_sub(unknown).map(|index| (row, index as u32)));
        }
    });
    let mut domain = Domain { low: domain.low.clone(), ..Domain::default() };
    let indexes = wanted.iter().map(|&(_, index)| index as usize);
    let (digits, scale) = match reduction {
        Reduction::Length => (indexes.map(|index| arrays.rows(index).len() as i64).collect(), 0),
        _ => {
            let decimals = Decimals::of(arrays)?;
            let digits = with_codes!(arrays.items, |items| {
                let items = indexes.map(|index| &items[arrays.rows(index)]);
                match reduction {
                    Reduction::Mean => {
                        domain.floats = items.map(|items| decimals.mean(items)).collect::<Option<_>>()?;
                        Vec::new()
                    }
                    Reduction::Least => {
                        items.map(|items| decimals.digits(items).min()).collect::<Option<_>>()?
                    }
                    Reduction::Most => {
                        items.map(|items| decimals.digits(items).max()).collect::<Option<_>>()?
                    }
                    _ => items.map(|items| decimals.digits(items).sum()).collect(),
                }
            });
            (digits, decimals.scale)
        }
    };
    if let Some((&first, &last)) = digits.iter().min().zip(digits.iter().max()) {
        let run = Run { unit: Unit::Decimal(scale), first, step: 1, count: (last - first) as u64 + 1 };
        (domain.run, domain.is_ordered) = (Some(run), true);
        for (&(row, _), digits) in wanted.iter().zip(digits) {
            codes[row as usize] = unknown + (digits - first) as u64;
        }
    } else {
        (unknown..).zip(wanted).for_each(|(code, (row, _))| codes[row as usize] = code);
    }
    Some(Column::new(Codes::collect(domain.len(), codes.into_iter()), domain))
}

/// Items that are MISSING, NULL or decimals whose sums are exact.
struct Decimals {
    run: Run,
    scale: u32,
    first_code: u64,
}

impl Decimals {
    fn of(arrays: &Arrays) -> Option<Self> {
        let domain = &arrays.items.domain;
        let (run, first_code) = (domain.run?, domain.first_valued());
        let Unit::Decimal(scale) = run.unit else { return None };
        let largest = run.first.unsigned_abs().max(run.at(run.count - 1).unsigned_abs());
        let is_exact = Sum::takes_decimals(scale, largest as f64 / POWERS_OF_TEN[scale as usize])
            && largest.checked_mul(arrays.starts[arrays.len()].into())? < EXACT;
        (is_exact && domain.len() == first_code + run.count).then_some(Self { run, scale, first_code })
    }

    #[inline]
    fn digits<C: Code>(&self, items: &[C]) -> impl Iterator<Item = i64> {
        items.iter().filter_map(|&code| to_u64(code).checked_sub(self.first_code)).map(|at| self.run.at(at))
    }

    #[inline]
    fn mean<C: Code>(&self, items: &[C]) -> Option<f64> {
        let (count, sum) = self.digits(items).fold((0, 0), |(count, sum), digits| (count + 1, sum + digits));
        (count > 0).then(|| sum as f64 / POWERS_OF_TEN[self.scale as usize] / f64::from(count))
    }
}
