//! Times that are spelled with the fewest of 0, 3, 6 or 9 places that are exact.
//!
//! Such strings do not sort as their times do: `00Z` comes after `00.5Z`. A column therefore holds each time's *rank*,
//! which lies in the same second, and does sort as the strings do.

use settee_storage::columns::Kind;

/// The rank of `count` parts of a second, of which there are `PARTS`: a power of 1,000.
#[inline]
pub(super) fn rank<const PARTS: i64>(count: i64) -> i64 {
    let (mut rank, mut span) = (count, PARTS);
    // Each group of three places is followed by the time that ends before it.
    while span > 1 {
        if count % span == 0 {
            return rank.wrapping_add(span - 1);
        }
        rank = rank.wrapping_sub((count.rem_euclid(span) >= span / 1_000).into());
        span /= 1_000;
    }
    rank
}

/// The count with this rank, and how many of its places are spelled.
#[inline]
pub(super) fn unrank(rank: i64, places: u8) -> (i64, u8) {
    let (mut count, mut span, mut spelled) = (rank, 10_i64.pow(places.into()), 0);
    while span > 1 {
        let within = count.rem_euclid(span);
        if within == span - 1 {
            return (count - within, spelled);
        }
        span /= 1_000;
        count += i64::from(within >= span - 1);
        spelled += 3;
    }
    (count, spelled)
}

/// The time with this rank, as one whose places are all spelled.
pub(super) fn padded(rank: i64, places: u8) -> (Kind, i64) {
    let (count, spelled) = unrank(rank, places);
    (Kind::time(spelled), count / 10_i64.pow((places - spelled).into()))
}

#[cfg(test)]
mod tests {
    use super::super::column::Unit;
    use super::*;

    #[test]
    fn ranks_sort_as_the_strings_do() {
        let finer = |counts: Vec<i64>| {
            Vec::from_iter(
                counts.iter().flat_map(|it| [0, 1, 2, 500, 998, 999].map(|part| it * 1_000 + part)),
            )
        };
        let mut counts = finer(finer(finer(vec![-2, -1, 0, 1])));
        counts.sort_by_key(|&count| rank::<1_000_000_000>(count));
        let ranks = Vec::from_iter(counts.iter().map(|&count| rank::<1_000_000_000>(count)));
        assert!(ranks.iter().map(|&rank| Unit::Trimmed(9).value(rank)).is_sorted_by(|a, b| a < b));
        for (count, rank) in counts.into_iter().zip(ranks) {
            assert_eq!(unrank(rank, 9).0, count);
            assert_eq!(rank.div_euclid(1_000_000_000), count.div_euclid(1_000_000_000));
        }
    }

    #[test]
    fn the_fewest_exact_places_are_spelled() {
        let spell = |micros| Unit::Trimmed(6).value(rank::<1_000_000>(micros));
        assert_eq!(spell(0), "1970-01-01T00:00:00Z".into());
        assert_eq!(spell(500_000), "1970-01-01T00:00:00.500Z".into());
        assert_eq!(spell(10), "1970-01-01T00:00:00.000010Z".into());
        assert_eq!(spell(-1_000), "1969-12-31T23:59:59.999Z".into());
    }
}
