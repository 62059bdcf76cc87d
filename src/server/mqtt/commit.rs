//! The end of a round: its readings and receipts are stored, and only then its acknowledgements sent.

use std::time::Duration;

use super::hub::Hub;
use super::link::Link;
use super::packet::Will;
use super::reason::Reason;
use crate::intake::{Count, Refusal, Session, Sessions, Source};
use crate::{Commit, SideRows};

/// The sender of a will, which has no link.
const NOBODY: usize = usize::MAX;
/// Past this many, a will is published without its delay.
const MAX_DELAYED_WILLS: usize = 4096;
/// With this many syncs in a tick, of rounds no larger than this, their speed is what limits the devices.
const MANY_SYNCS: u32 = 100;
const SMALL_ROUND_BYTES: usize = 128 << 10;

impl Hub {
    pub(super) fn finish_round(&mut self) {
        let mut tokens = std::mem::take(&mut self.in_round);
        tokens.iter().for_each(|&token| self.wind_up(token));
        while let Err(refusal) = self.store(&tokens) {
            let (refused, reason, is_all) = match refusal {
                Refusal::Locked(indexes, reason) => {
                    let mut senders =
                        Vec::from_iter(indexes.iter().map(|&at| self.round.batch.sender_of(at)));
                    senders.sort_unstable();
                    senders.dedup();
                    self.round.batch.withdraw(&senders);
                    (senders, reason, false)
                }
                Refusal::Store(error) => (tokens.clone(), error.to_string(), true),
            };
            for token in refused {
                let Some(Some(link)) = self.links.get_mut(token) else { continue };
                self.round.count(Count::Refused, link.peer.messages.into());
                if link.peer.awaits_sync || link.peer.messages > 0 {
                    link.peer.refuse(Reason::refused(reason.clone()));
                }
            }
            if is_all {
                break;
            }
        }
        self.round.batch.clear();
        for token in tokens.drain(..) {
            self.reply(token);
        }
        self.in_round = tokens;
    }

    /// Notes when the session of a link that is over will end, and sees to its will.
    fn wind_up(&mut self, token: usize) {
        let Some(link) = self.links[token].as_mut().filter(|link| link.peer.end.is_some()) else { return };
        let peer = &mut link.peer;
        peer.session.end_at(match peer.session_expiry {
            expiry @ (0 | Session::FOREVER) => expiry,
            seconds => self.round.unix_now().saturating_add(seconds),
        });
        let Some(will) = peer.will.take() else { return };
        let delay = Duration::from_secs(will.delay_seconds.min(peer.session_expiry).into());
        let due = self.round.now.checked_add(delay).filter(|_| !delay.is_zero());
        match peer.session.key().zip(due).filter(|_| self.delayed_wills.len() < MAX_DELAYED_WILLS) {
            Some((key, due)) => _ = self.delayed_wills.insert(key, (due, will)),
            None => self.publish_will(&will),
        }
    }

    pub(super) fn publish_will(&mut self, will: &Will) {
        self.round.count(Count::Payloads, 1);
        self.round.take(NOBODY, &will.topic, &will.payload, false);
    }

    fn store(&mut self, tokens: &[usize]) -> Result<(), Refusal> {
        let links = || tokens.iter().filter_map(|&token| self.links[token].as_deref());
        let is_awaited = links().any(|link| link.peer.awaits_sync);
        let (mut rows, mut sessions) = (SideRows::default(), None);
        let intake = &self.round.intake;
        if links().any(|link| link.peer.session.has_changed()) {
            links().for_each(|link| link.peer.session.write(&mut rows));
            sessions = Some(Sessions::of(&intake.store).map_err(|error| Refusal::Store(error.into()))?);
        }
        let commit = match (is_awaited, self.round.batch.is_empty()) {
            (true, _) => Commit::Durable,
            // Nobody has been promised anything, so these share the next tick's sync, and spare the disk.
            (false, false) => Commit::Unsettled,
            (false, true) if sessions.is_some() => Commit::Deferred,
            (false, true) => return Ok(()),
        };
        if is_awaited {
            self.syncs[0] += 1;
            if self.syncs.iter().any(|&syncs| syncs > MANY_SYNCS)
                && self.round.batch.bytes() < SMALL_ROUND_BYTES
            {
                intake.store.expect_small_syncs();
            }
        }
        intake.store(
            (&intake.options.scope, Source::Mqtt),
            &mut self.round.batch,
            commit,
            |transaction| sessions.map_or(Ok(()), |Sessions(table)| transaction.write_side(table, &rows)),
        )?;
        self.owes_sync = commit == Commit::Unsettled || self.owes_sync && commit != Commit::Durable;
        Ok(())
    }

    fn reply(&mut self, token: usize) {
        let Some(link) = self.links[token].as_deref_mut() else { return };
        let Link { peer, is_in_round, .. } = link;
        *is_in_round = false;
        peer.say_goodbye();
        peer.settle();
        link.flush(self.round.now);
        if link.peer.end.is_some() { self.remove(token) } else { self.queue(token) }
    }

    pub(super) fn pay_sync(&mut self) {
        if std::mem::take(&mut self.owes_sync)
            && let Err(cause) = self.round.intake.store.settle()
        {
            self.round.intake.status.refusing(&cause);
        }
    }
}
