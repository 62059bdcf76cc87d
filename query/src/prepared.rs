//! Prepared statements. Only the parsing is kept: each run is planned for its own parameters and moment.

use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::syntax::Statement;
use crate::transaction::Operation;
use crate::{Error, Result, Scope, Text, Value, code};

/// Past this much text the oldest are forgotten, and a client then prepares them again.
const MAX_BYTES: usize = 16 << 20;
const ENTRY_BYTES: usize = 1 << 10;

pub(crate) struct Prepared {
    pub name: Text,
    pub scope: Option<Scope>,
    pub text: String,
    pub statement: Statement,
}

#[derive(Default)]
pub(crate) struct Prepareds(Mutex<Table>);

#[derive(Default)]
struct Table {
    by_name: foldhash::HashMap<(Text, Option<Scope>), Arc<Prepared>>,
    oldest_first: std::collections::VecDeque<Arc<Prepared>>,
    bytes: usize,
}

impl Prepared {
    fn key(&self) -> (Text, Option<Scope>) {
        (self.name.clone(), self.scope.clone())
    }

    /// The name of a statement that is given none.
    pub fn name_for(text: &str) -> Text {
        Uuid::from_bytes(std::array::from_fn({
            let digest = Sha256::digest(text);
            move |index| digest[index]
        }))
        .to_string()
        .into()
    }
}

impl Prepareds {
    pub fn add(&self, prepared: Prepared) -> Result<()> {
        // Or one user could put a statement of their own under a name that another's SDK will ask for.
        let is_made_up =
            Uuid::try_parse(&prepared.name).is_ok() && prepared.name != Prepared::name_for(&prepared.text);
        if is_made_up || Operation::named(&prepared.name).is_some() {
            return Err(Error::new(
                code::PREPARED_EXISTS,
                format!("Unable to add name: {} is reserved", prepared.name),
            ));
        }
        let mut table = self.0.lock();
        match table.by_name.get(&prepared.key()) {
            Some(other) if other.text == prepared.text => return Ok(()),
            Some(_) => {
                return Err(Error::new(
                    code::PREPARED_EXISTS,
                    format!("Unable to add name: duplicate name: {}", prepared.name),
                ));
            }
            None => {}
        }
        let prepared = Arc::new(prepared);
        while table.bytes > MAX_BYTES
            && let Some(oldest) = table.oldest_first.pop_front()
        {
            table.bytes -= oldest.text.len() + ENTRY_BYTES;
            table.by_name.remove(&oldest.key());
        }
        table.bytes += prepared.text.len() + ENTRY_BYTES;
        table.by_name.insert(prepared.key(), prepared.clone());
        table.oldest_first.push_back(prepared);
        Ok(())
    }

    pub fn find(&self, name: &Text, scope: Option<&Scope>) -> Result<Arc<Prepared>> {
        let found = self.0.lock().by_name.get(&(name.clone(), scope.cloned())).cloned();
        found.ok_or_else(|| Error::new(code::NO_PREPARED, format!("No such prepared statement: {name}")))
    }

    /// The keys and documents of `system:prepareds`.
    pub fn catalog(&self) -> Vec<(Text, Value)> {
        let describe = |it: &Arc<Prepared>| {
            let scope = it
                .scope
                .as_ref()
                .map_or(Value::Missing, |it| format!("default:{}.{}", it.bucket, it.scope).into());
            (
                it.name.clone(),
                Value::object([
                    ("name", it.name.clone().into()),
                    ("statement", it.text.as_str().into()),
                    ("queryContext", scope),
                ]),
            )
        };
        self.0.lock().oldest_first.iter().map(describe).collect()
    }
}
