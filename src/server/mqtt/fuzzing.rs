//! A way in for the fuzzer that needs no socket.

use super::login::{Terms, admit};
use super::packet::{Connect, Header};
use super::peer::{Peer, Role};
use super::round::Round;
use crate::server::Server;

impl Server {
    /// The answers to what an MQTT client sends, `at_a_time` bytes at a time. Nothing is stored.
    /// After its `CONNECT`, the client may stand in for a broker.
    pub fn answer_mqtt(&self, sent: &[u8], at_a_time: usize, is_broker: bool) -> Option<Vec<u8>> {
        let header = Header::read(sent).ok()?.filter(|header| header.is_connect())?;
        let (first, rest) = sent.split_at_checked(header.packet_len)?;
        let (version, connect) = Connect::read(&first[header.len..]);
        let terms = admit(&self.shared, version, connect.ok()?).ok()?;
        let role = if is_broker { Role::Broker(std::sync::mpsc::channel().0) } else { terms.role };
        let mut round = Round::new(self.shared.intake.clone());
        let (mut peer, mut unread) = (Peer::new(Terms { role, ..terms }, &round), Vec::new());
        for part in rest.chunks(at_a_time) {
            unread.extend_from_slice(part);
            unread.drain(..peer.receive(&unread, 0, &mut round));
        }
        peer.say_goodbye();
        Some(peer.outbox.bytes)
    }
}
