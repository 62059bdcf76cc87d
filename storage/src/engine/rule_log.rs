//! Writes rules to the log, and finds them there again.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::layers::{Layers, Recent};
use super::{Engine, Writer};
use crate::catalog::CollectionId;
use crate::item::{Content, Traits};
use crate::manifest::Manifest;
use crate::memtable::{Chain, Collapsed};
use crate::rules::{Rule, Rules};
use crate::{Cas, Commit, Error, Result, Xattrs};

impl Engine {
    /// Commits the rule that `make` gives, which has the writer's next stamp.
    pub fn add_rule(self: &Arc<Self>, make: impl FnOnce(&mut Writer) -> Result<Rule>) -> Result<(Cas, u64)> {
        let log = |writer: &mut Writer| {
            let rule = make(writer)?;
            self.layers().check_no_gap_after(rule.collection, || 0)?;
            let json =
                serde_json::to_vec(&rule).map_err(|error| Error::io(&self.folder.dir)(error.into()))?;
            let traits =
                Traits { content: Content::Json, flags: 0, xattrs: Xattrs::default(), array_end: None };
            writer.put(CollectionId::RULES, &rule.seq.to_be_bytes(), None, 0, &traits, &json)?;
            Ok(rule)
        };
        let enact = |rule: &Rule| {
            self.last_rule_seq.store(rule.seq, Ordering::Relaxed);
            let mut layers = self.layers.write();
            let rules = Arc::new(layers.rules.iter().chain([rule]).cloned().collect());
            *layers = Arc::new(Layers { rules, ..Layers::clone(&layers) });
        };
        self.write_then(Commit::Durable, log, enact).map(|rule| (Cas(rule.cas), rule.seq))
    }
}

/// The manifest's rules, and then those in the memtables, which come newest first. `None` if one is unreadable.
pub(super) fn recover_rules(manifest: &Manifest, recent: &[Arc<Recent>]) -> Option<Rules> {
    let mut rules = manifest.rules.clone();
    for recent in recent.iter().rev() {
        let table = recent.table.read();
        for entry in table.entries().filter(|&entry| table.key(entry).0 == CollectionId::RULES) {
            let (_, Collapsed::Text(json)) = table.collapse(entry, u64::MAX, &mut Chain::default())? else {
                return None;
            };
            rules.push(serde_json::from_slice(&json).ok()?);
        }
    }
    Some(rules.into_iter().collect())
}

/// Drops the manifest's rules that no segment needs.
pub(super) fn drop_folded_rules(manifest: &mut Manifest) {
    manifest.rules.retain(|rule| manifest.segments.iter().any(|segment| rule.is_pending_in(segment)));
}

impl Layers {
    /// The rules in force once `manifest` is.
    pub fn rules_under(&self, manifest: &Manifest) -> Arc<Rules> {
        let unsealed = self.rules.iter().filter(|rule| rule.seq > manifest.sealed_seq);
        Arc::new(manifest.rules.iter().chain(unsealed).cloned().collect())
    }
}
