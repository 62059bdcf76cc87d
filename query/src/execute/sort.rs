//! The terms of ORDER BY.

use std::cmp::Ordering;

use super::Runner;
use crate::plan::{Expr, SortKey};
use crate::spill::key;
pub(super) use crate::spill::key::Direction;
use crate::{Error, Result, Value};

#[inline]
pub(crate) fn compare(directions: &[Direction], a: &[Value], b: &[Value]) -> Ordering {
    for ((direction, a), b) in directions.iter().zip(a).zip(b) {
        let order = match (a.is_valued(), b.is_valued()) {
            (a, b) if a != b => {
                if a == direction.nulls_first {
                    Ordering::Greater
                } else {
                    Ordering::Less
                }
            }
            _ if direction.descending => b.cmp(a),
            _ => a.cmp(b),
        };
        if order.is_ne() {
            return order;
        }
    }
    Ordering::Equal
}

impl Runner<'_> {
    /// Adds the row's terms to a key.
    #[inline]
    pub(super) fn sort_key(
        &mut self,
        terms: &[SortKey],
        directions: &[Direction],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        for (term, &direction) in terms.iter().zip(directions) {
            key::write_directed(&self.variable(&term.value)?, direction, out);
        }
        Ok(())
    }

    pub(super) fn directions(&mut self, keys: &[SortKey]) -> Result<Vec<Direction>> {
        let mut direction = |key: &SortKey| {
            let descending = self.choice(key.direction.as_ref(), ["asc", "desc"])?.unwrap_or(false);
            let nulls_first = self.choice(key.nulls.as_ref(), ["last", "first"])?.unwrap_or(!descending);
            Ok(Direction { descending, nulls_first })
        };
        keys.iter().map(&mut direction).collect()
    }

    /// Whether an option that is given is the second of two words.
    fn choice(&mut self, option: Option<&Expr>, words: [&str; 2]) -> Result<Option<bool>> {
        let value = self.optional(option)?;
        match words.iter().position(|word| value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(word)))
        {
            None if option.is_some() => {
                Err(Error::evaluation(format!("ORDER BY takes {words:?} here, and not {value}")))
            }
            index => Ok(index.map(|index| index == 1)),
        }
    }
}
