//! The messages that will share one transaction.

use std::sync::Arc;
use std::time::Instant;

use super::reason::Reason;
use crate::formats::BadRow;
use crate::formats::message::{Messages, Sink};
use crate::intake::{Batch, Count, Intake, Source, Topics};

pub struct Round {
    pub intake: Arc<Intake>,
    pub batch: Batch,
    /// When the hub last woke.
    pub now: Instant,
    reader: Messages,
    topics: Topics,
}

/// What came of a message.
#[derive(Default)]
pub struct Taken {
    /// Whether any of its readings got its arrival time.
    pub needs_receipt: bool,
    /// What is wrong with it, if it gave no reading.
    pub problem: Option<Reason>,
}

impl Round {
    pub fn new(intake: Arc<Intake>) -> Self {
        let (reader, topics) = (intake.reader(), Topics::new(&intake.options));
        Self { intake, batch: Batch::default(), now: Instant::now(), reader, topics }
    }

    pub fn count(&self, count: Count, more: u64) {
        self.intake.status.add(Source::Mqtt, count, more);
    }

    pub fn unix_now(&self) -> u32 {
        u32::try_from(self.intake.now().as_second()).unwrap_or_default()
    }

    /// A message `is_stale` if a broker has kept it from some time ago.
    pub fn take(&mut self, sender: usize, topic: &str, payload: &[u8], is_stale: bool) -> Taken {
        let mut filling = self.batch.fill(&self.intake, sender, topic);
        filling.is_stale = is_stale;
        self.topics.open(topic, |envelope| self.reader.read_message(payload, envelope, &mut filling));
        match (filling.readings, filling.first_problem) {
            (1.., _) => Taken { needs_receipt: filling.timeless > 0, problem: None },
            (0, Some(problem)) => {
                Taken { problem: Some(Reason::bad_payload(problem.to_string())), ..Taken::default() }
            }
            (0, None) => {
                self.count(Count::Ignored, 1);
                Taken::default()
            }
        }
    }

    /// Sets aside the start of a message that is too large.
    pub fn refuse_size(
        &mut self,
        sender: usize,
        topic: &str,
        start: &[u8],
        packet_bytes: usize,
    ) -> Option<Reason> {
        let limit = super::MAX_PACKET_BYTES >> 20;
        let reason = format!("the message has {packet_bytes} bytes, and the limit is {limit} MiB");
        let mut filling = self.batch.fill(&self.intake, sender, topic);
        let is_wanted =
            self.topics.open(topic, |_| filling.reject(1, start, BadRow::new(reason.clone()))).is_some();
        self.count(Count::Ignored, u64::from(!is_wanted));
        is_wanted.then(|| Reason::bad_payload(reason))
    }
}
