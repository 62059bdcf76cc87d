//! Times whose fractions differ in length, as Go and Python print them.
//!
//! Such strings do not sort as their times do: `00Z` comes after `00.5Z`, and that after `00.50Z`. A column therefore
//! holds each one's *rank* among all spellings with up to some number of places. A second's spellings form a tree with
//! ten branches for each digit, in which a spelling comes after all that go on from it.

/// A time as it is spelled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Spelling {
    pub second: i64,
    /// The digits after the point.
    pub fraction: u32,
    pub places: u8,
}

const POWERS: [u32; 10] =
    [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];

/// How many spellings a second has with up to this many places.
#[inline]
pub(super) fn per_second(places: u8) -> i64 {
    (10 * i64::from(POWERS[usize::from(places)]) - 1) / 9
}

impl Spelling {
    /// That of `count`, whose last `places` digits are the fraction, with all of those spelled.
    #[inline]
    pub fn of(count: i64, places: u8) -> Self {
        let unit = POWERS[usize::from(places)].into();
        Self { second: count.div_euclid(unit), fraction: count.rem_euclid(unit) as u32, places }
    }

    /// Drops zeros from the end, `STEP` at a time, down to `least` places.
    #[inline]
    pub fn trimmed<const STEP: u8>(mut self, least: u8) -> Self {
        while self.places >= least + STEP && self.fraction.is_multiple_of(POWERS[usize::from(STEP)]) {
            (self.fraction, self.places) = (self.fraction / POWERS[usize::from(STEP)], self.places - STEP);
        }
        self
    }

    /// The fraction, with zeros added up to `places`.
    #[inline]
    pub fn fraction_at(self, places: u8) -> u32 {
        self.fraction * POWERS[usize::from(places - self.places)]
    }

    /// What [`Self::of`] takes.
    pub fn count(self) -> i64 {
        self.second * i64::from(POWERS[usize::from(self.places)]) + i64::from(self.fraction)
    }

    /// Its rank among spellings with up to `most` places. With nine, that saturates outside the years 1707 to 2232.
    #[inline]
    pub fn rank(self, most: u8) -> i64 {
        let (mut rest, mut digit_sum) = (self.fraction, 0);
        for _ in 0..most {
            (rest, digit_sum) = (rest / 10, digit_sum + rest % 10);
        }
        // Each digit passes over that many whole branches, and this is the sum of their sizes.
        let passed = (10 * i64::from(self.fraction_at(most)) - i64::from(digit_sum)) / 9;
        let within = passed + per_second(most - self.places) - 1;
        self.second.checked_mul(per_second(most)).map_or(i64::MAX, |start| start.saturating_add(within))
    }

    #[inline]
    pub fn with_rank(rank: i64, most: u8) -> Self {
        let mut found = Self { second: rank.div_euclid(per_second(most)), fraction: 0, places: 0 };
        let (mut within, mut branch) = (rank.rem_euclid(per_second(most)) as u32, per_second(most) as u32);
        while within != branch - 1 {
            branch /= 10;
            (found.fraction, found.places) = (10 * found.fraction + within / branch, found.places + 1);
            within %= branch;
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::super::column::Unit;
    use super::*;

    #[test]
    fn every_rank_has_a_spelling_and_those_are_in_order() {
        let ranks = -2 * per_second(3)..2 * per_second(3);
        assert!(ranks.clone().map(|rank| Unit::Ranked(3).value(rank)).is_sorted_by(|a, b| a < b));
        ranks.for_each(|rank| assert_eq!(Spelling::with_rank(rank, 3).rank(3), rank));
    }

    #[test]
    fn a_rank_gives_back_the_places_that_were_spelled() {
        let spell = |time: Spelling| Unit::Ranked(9).value(time.rank(9));
        let half = Spelling::of(1_500_000, 6);
        assert_eq!(spell(half), "1970-01-01T00:00:01.500000Z".into());
        assert_eq!(spell(half.trimmed::<3>(0)), "1970-01-01T00:00:01.500Z".into());
        assert_eq!(spell(half.trimmed::<1>(0)), "1970-01-01T00:00:01.5Z".into());
        assert_eq!(spell(Spelling::of(0, 3).trimmed::<1>(1)), "1970-01-01T00:00:00.0Z".into());
        assert_eq!(spell(Spelling::of(-1, 9)), "1969-12-31T23:59:59.999999999Z".into());
    }
}
