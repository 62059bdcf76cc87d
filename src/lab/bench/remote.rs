//! A cluster that answers a model's calls.

use std::time::Duration;

use settee_storage::Cas;

use super::Result;
use super::engine::Footprint;
use super::target::{Action, Call, Document, Ground, Reply, Target};
use crate::cluster::{Answer, Scratch, ScratchItems};

/// One trial's part of a scratch collection.
pub struct Remote {
    items: ScratchItems,
    /// What its keys start with.
    prefix: String,
    inserted: u64,
}

impl Remote {
    pub fn open(scratch: &Scratch, trial: usize) -> Result<Self> {
        Ok(Self { items: scratch.connect()?, prefix: format!("{trial}:"), inserted: 0 })
    }
}

impl Target for Remote {
    fn call(&mut self, Call { address, action }: &Call) -> Result<(Reply, Option<Duration>)> {
        let key = format!("{}{}", self.prefix, address.key);
        let (answer, took) = match action {
            Action::Get => self.items.get(&key),
            Action::Insert(text) => self.items.insert(&key, text.as_bytes()),
            Action::Replace(document, cas) => self.items.replace(&key, &document.text, cas.0),
            Action::MutateIn(specs) => self.items.mutate_in(&key, specs),
        }?;
        let reply = match (answer, action) {
            (Answer::Found(text, cas), _) => Reply::Found(Document::whole(text), Cas(cas)),
            (Answer::CasMismatch, _) => Reply::CasMismatch,
            (Answer::TooLarge, _) => Reply::TooLarge,
            (Answer::Written, Action::Insert(text)) => {
                self.inserted += 1;
                Reply::Written(text.len())
            }
            (Answer::Written, Action::Replace(document, _)) => Reply::Written(document.text.len()),
            (Answer::Written, _) => Reply::Written(self.items.size(&key)?),
        };
        Ok((reply, Some(took)))
    }
}

impl Ground for Remote {
    fn close(self) -> Result<Footprint> {
        Ok(Footprint { items: self.inserted, disk_bytes: 0, written_bytes: 0 })
    }
}
