//! Makes only a sample of the `replace` model's writes at their full size.
//!
//! One chatty unit rewrites a terabyte in 60 days. So most writes leave the readings here, and store only the
//! device's own fields. Every call still reaches the store, which decides every CAS check and every refusal.

use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;
use settee_storage::limits::MAX_VALUE_BYTES;

use super::Result;
use super::steps::{ARRAY_END, array_start};
use super::target::{Action, Address, Call, Document, Reply, Target};

/// So many writes in a row are whole, so that some reading both gets and replaces the whole document.
pub const RUN: u64 = 5;

pub struct Abridged<'a, T> {
    target: &'a mut T,
    /// A run of whole writes starts once in so many writes of an item.
    stride: u64,
    items: HashMap<Rc<str>, Item>,
    /// Stands in for a document that is past the limit, of which only the size matters.
    oversized: settee_storage::Bytes,
}

struct Item {
    address: Address,
    /// The inside of the array, as of the last write that left it out. It only grows.
    readings: Vec<u8>,
    /// How much of that the stored version lacks.
    omitted: usize,
    turn: u64,
}

impl<'a, T: Target> Abridged<'a, T> {
    pub fn new(target: &'a mut T, stride: u64) -> Self {
        Self { target, stride, items: HashMap::default(), oversized: Default::default() }
    }

    /// Writes every document whole.
    pub fn restore(self) -> Result<()> {
        for item in self.items.values().filter(|item| item.omitted > 0) {
            if let (Reply::Found(stored, cas), _) = self.target.call(&item.address.call(Action::Get))? {
                let whole = item.whole(&Document { omitted: item.omitted, ..stored });
                self.target.call(&item.address.call(Action::Replace(whole, cas)))?;
            }
        }
        Ok(())
    }
}

impl Item {
    fn whole(&self, Document { text, omitted }: &Document) -> Document {
        if *omitted == 0 {
            return Document::whole(text.clone());
        }
        let (head, rest) = text.split_at(array_start(text));
        Document::whole([head, &self.readings[..*omitted], rest].concat())
    }
}

impl<T: Target> Target for Abridged<'_, T> {
    fn call(&mut self, call: &Call) -> Result<(Reply, Option<Duration>)> {
        let Call { address, action } = call;
        // Each item starts elsewhere in the stride, so that the runs are spread over the whole time.
        let turn = (self.stride as f64 * (0.5 + 0.618 * self.items.len() as f64).fract()) as u64;
        let item = self.items.entry(address.key.clone()).or_insert_with(|| Item {
            address: address.clone(),
            readings: Vec::new(),
            omitted: 0,
            turn,
        });
        let Action::Replace(document, cas) = action else {
            return Ok(match self.target.call(call)? {
                (Reply::Found(stored, cas), _) if item.omitted > 0 => {
                    (Reply::Found(Document { omitted: item.omitted, ..stored }, cas), None)
                }
                answer => answer,
            });
        };

        let Document { text, omitted } = document;
        let mut replace = |sent| self.target.call(&address.call(Action::Replace(sent, *cas)));
        if document.size() > MAX_VALUE_BYTES {
            if self.oversized.len() < document.size() {
                self.oversized = vec![0; 2 * document.size()].into();
            }
            return Ok((replace(Document::whole(self.oversized.slice(..document.size())))?.0, None));
        }
        let is_whole = item.turn % self.stride < RUN;
        let (head, rest) = text.split_at(array_start(text));
        let sent = if is_whole { item.whole(document) } else { Document::whole([head, ARRAY_END].concat()) };
        let (reply, took) = replace(sent)?;
        let Reply::Written(_) = reply else { return Ok((reply, took.filter(|_| is_whole))) };
        item.turn += 1;
        item.omitted = 0;
        if !is_whole {
            item.readings.truncate(*omitted);
            item.readings.extend_from_slice(&rest[..rest.len() - ARRAY_END.len()]);
            item.omitted = item.readings.len();
        }
        Ok((Reply::Written(document.size()), took.filter(|_| is_whole)))
    }
}
