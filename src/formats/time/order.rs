//! Settles whether an input's dates put the day, the month or the year first.

use super::written::{DateOrder, Dates, Day, Written};
use super::{BadRow, only_date, quoted};

/// How many dates must rule out an order for each that rules out the best one. A lone typing
/// mistake then neither decides a long file nor stops it.
const MARGIN: u64 = 10;

/// Counts, for each order, the dates that it cannot read.
#[derive(Default)]
pub(crate) struct OrderSurvey {
    misfits: [u64; 3],
    /// For each order, the first date that it cannot read.
    first_misfit: [Option<Vec<u8>>; 3],
    /// For each pair of orders, indexed by the third, the first date that they read differently.
    first_dispute: [Option<(Vec<u8>, Dates)>; 3],
}

impl OrderSurvey {
    pub fn add(&mut self, text: &[u8]) {
        let Some(Written::Calendar { day: Day::ByOrder(dates), .. }) = Written::parse(text) else { return };
        for order in 0..3 {
            if dates[order].is_none() {
                self.misfits[order] += 1;
                self.first_misfit[order].get_or_insert_with(|| text.to_vec());
            }
            if only_date([dates[(order + 1) % 3], dates[(order + 2) % 3], None]).is_none() {
                self.first_dispute[order].get_or_insert_with(|| (text.to_vec(), dates));
            }
        }
    }

    /// The orders from best to worst.
    fn ranking(&self) -> [usize; 3] {
        let mut orders = [0, 1, 2];
        orders.sort_by_key(|&order| self.misfits[order]);
        orders
    }

    /// Whether more dates are worth reading.
    pub fn wants_more(&self) -> bool {
        let [best, second, _] = self.ranking().map(|order| self.misfits[order]);
        let has_dates = self.misfits != [0; 3] || self.first_dispute.iter().any(Option::is_some);
        has_dates && second < (best + 1) * MARGIN
    }

    /// The order, or `None` if no date so far depends on one.
    pub fn verdict(&self) -> Result<Option<DateOrder>, BadRow> {
        let [best, second, _] = self.ranking();
        let fewest = self.misfits[best];
        if fewest > 0 && self.misfits[second] < fewest * MARGIN {
            let example = |order: usize| quoted(self.first_misfit[order].as_deref().unwrap_or_default());
            let [best_name, second_name] = [best, second].map(|order| DateOrder::ALL[order].name());
            return Err(BadRow::new(format!(
                "the dates are in more than one order, as in {} and {}; pass --time-format {best_name} or \
                 --time-format {second_name}, and the other rows will be set aside",
                example(second),
                example(best),
            )));
        }
        if self.misfits[second] > fewest {
            return Ok(Some(DateOrder::ALL[best]));
        }
        let is_tied = |order: usize| self.misfits[order] == fewest;
        let mut disputes = (0..3).filter(|third| is_tied((third + 1) % 3) && is_tied((third + 2) % 3));
        match disputes.find_map(|third| self.first_dispute[third].as_ref()) {
            Some((text, dates)) => {
                Err(ambiguity(text, [0, 1, 2].map(|at| dates[at].filter(|_| is_tied(at)))))
            }
            None => Ok(None),
        }
    }
}

/// Says what a date could mean, and the flag for each meaning.
pub(super) fn ambiguity(text: &[u8], dates: Dates) -> BadRow {
    let choices: Vec<_> = (DateOrder::ALL.iter().zip(dates))
        .filter_map(|(order, date)| {
            Some(format!("--time-format {} for {}", order.name(), date?.strftime("%-d %B %Y")))
        })
        .collect();
    BadRow::new(format!("the date order in {} is ambiguous; pass {}", quoted(text), choices.join(", or ")))
}
