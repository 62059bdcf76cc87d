//! Prepared statements. Only the parsing is kept: each run is planned for its own parameters and moment.

use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::syntax::Statement;
use crate::transaction::Operation;
use crate::{Error, Request, Result, Scope, Text, Value, code};

/// Past this much text the oldest are forgotten, and a client then prepares them again.
const MAX_BYTES: usize = 16 << 20;
const ENTRY_BYTES: usize = 1 << 10;
/// The longest name of a statement, or of its bucket or scope. [`ENTRY_BYTES`] covers these.
const MAX_NAME_BYTES: usize = 256;

/// A name, its query context, and the user who chose it. A name that comes from the text is everyone's.
type Key = (Text, Option<Scope>, Option<Text>);

fn key(name: &Text, scope: Option<&Scope>, user: Option<Text>) -> Key {
    (name.clone(), scope.cloned(), user.filter(|_| Uuid::try_parse(name).is_err()))
}

/// A statement as others may see it: cut short before any password, such as `CREATE USER` holds.
pub fn without_password(statement: &str) -> String {
    let secret = statement.to_ascii_lowercase().find("password");
    secret.map_or_else(|| statement.into(), |at| format!("{}…", &statement[..at]))
}

pub(crate) struct Prepared {
    pub name: Text,
    pub scope: Option<Scope>,
    pub user: Option<Text>,
    pub text: String,
    pub statement: Statement,
}

#[derive(Default)]
pub(crate) struct Prepareds(Mutex<Table>);

#[derive(Default)]
struct Table {
    by_name: foldhash::HashMap<Key, Arc<Prepared>>,
    oldest_first: std::collections::VecDeque<Arc<Prepared>>,
    bytes: usize,
}

impl Prepared {
    fn key(&self) -> Key {
        key(&self.name, self.scope.as_ref(), self.user.clone())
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
        let context = prepared.scope.iter().flat_map(|it| [it.bucket.len(), it.scope.len()]);
        if context.chain([prepared.name.len()]).any(|bytes| bytes > MAX_NAME_BYTES) {
            let message = format!(
                "a prepared statement's name, and each part of its query context, is at most {MAX_NAME_BYTES} bytes"
            );
            return Err(Error::new(code::BAD_ARGUMENT, message));
        }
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

    pub fn find(&self, name: &Text, request: &Request) -> Result<Arc<Prepared>> {
        let found = self.0.lock().by_name.get(&key(name, request.scope.as_ref(), request.user())).cloned();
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
                    ("statement", without_password(&it.text).into()),
                    ("queryContext", scope),
                ]),
            )
        };
        self.0.lock().oldest_first.iter().map(describe).collect()
    }
}
