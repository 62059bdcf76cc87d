//! The times of readings that are arriving now.

use jiff::Timestamp;

use super::{BadRow, Instant, Moment, TimeReader, Utc, out_of_range};

impl Utc {
    /// With as few fraction digits as are exact. `None` before the year 0.
    pub fn of(at: Timestamp) -> Option<Self> {
        Instant::exact(at).to_utc()
    }
}

impl TimeReader {
    /// As [`Self::read`], but in the hour that comes twice it takes the instant that is nearer to `now`.
    pub fn read_live(&self, text: &[u8], now: impl FnOnce() -> Timestamp) -> Result<Utc, BadRow> {
        self.read(text, 0).or_else(|problem| {
            let Ok(Moment::Local { civil, digits }) = self.format.moment(text) else { return Err(problem) };
            let both = self.zone.rules.to_ambiguous_timestamp(civil);
            let (true, Ok(earlier), Ok(later)) = (both.is_ambiguous(), both.earlier(), both.later()) else {
                return Err(problem);
            };
            let now = now();
            let distance = |at: Timestamp| at.duration_since(now).abs();
            let at = if distance(earlier) <= distance(later) { earlier } else { later };
            // A reading that was held back could be from either pass, and a skipped time is from neither.
            if distance(at).as_mins() >= 20 || self.zone.rules.to_datetime(at) != civil {
                return Err(problem);
            }
            Instant { at, digits }.to_utc().ok_or_else(|| out_of_range(text))
        })
    }
}
