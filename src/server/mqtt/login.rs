//! A device's `CONNECT`, on a thread of its own, since a handshake or a stretched password takes time.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::outbox::Outbox;
use super::packet::{Connect, Header, Version, Will};
use super::peer::Role;
use super::reason::Reason;
use super::wire::Wire;
use crate::intake::Session;
use crate::server::{Connection, Shared};

/// A peer that has logged in, on its way to the hub.
pub struct Arrival {
    pub wire: Wire,
    /// A device's place among the server's connections.
    pub connection: Option<Arc<Connection>>,
    /// What has been read after the first packet.
    pub unread: Vec<u8>,
    pub terms: Terms,
}

/// What a peer's connection was opened with.
pub struct Terms {
    pub role: Role,
    pub outbox: Outbox,
    pub session_key: Option<[u8; 16]>,
    pub assigned_id: Option<String>,
    pub is_clean: bool,
    /// For how many seconds the session outlasts the connection.
    pub session_expiry: u32,
    pub keep_alive: Option<Duration>,
    pub will: Option<Box<Will>>,
}

pub fn converse(shared: &Shared, connection: &Arc<Connection>) -> io::Result<()> {
    let Some(door) = &shared.mqtt else { return Ok(()) };
    let tls = shared.tls.as_ref().filter(|_| connection.endpoint.tls);
    let tls = tls.map(|tls| rustls::ServerConnection::new(tls.config.clone())).transpose();
    let mut wire = Wire::new(connection.stream(), tls.map_err(io::Error::other)?.map(Into::into))?;
    let (whole, bytes) = wire.first_packet()?;
    // Whatever else this is, it is not MQTT, and gets no answer.
    let Some(header) = Header::read(&bytes).ok().flatten().filter(|header| header.is_connect()) else {
        return Ok(());
    };
    let (packet, unread) = bytes.split_at(header.packet_len.min(bytes.len()));
    let (version, connect) = Connect::read(&packet[header.len..]);
    match whole.and(connect).and_then(|connect| admit(shared, version, connect)) {
        Ok(terms) => {
            connection.trust();
            connection.stream().set_nonblocking(true)?;
            door.send(Some(Arrival {
                wire,
                connection: Some(connection.clone()),
                unread: unread.into(),
                terms,
            }))
        }
        Err(reason) => {
            let mut outbox = Outbox::new(version);
            outbox.turn_away(&reason);
            wire.write(&outbox.bytes).map(|_| wire.close())
        }
    }
}

pub(super) fn admit(shared: &Shared, version: Version, connect: Connect) -> Result<Terms, Reason> {
    let Connect { is_clean, keep_alive, client_id, will, user, password, properties } = connect;
    if properties.has_auth_method {
        return Err(Reason::NO_AUTH_METHODS);
    }
    let password = password.and_then(|password| str::from_utf8(password).ok());
    let login = user.zip(password).and_then(|(user, password)| shared.access.log_in(user, password));
    let login = login.ok_or(Reason::BAD_LOGIN)?;
    let scope = &shared.intake.options.scope;
    if !login.may_append(&shared.store().catalog(), scope) {
        return Err(Reason::FORBIDDEN);
    }
    let session_expiry = match version {
        Version::V5 => properties.session_expiry.unwrap_or(0),
        _ if is_clean => 0,
        _ if client_id.is_empty() => return Err(Reason::NO_CLIENT_ID),
        _ => Session::FOREVER,
    };
    let assigned_id =
        (client_id.is_empty() && version == Version::V5).then(|| uuid::Uuid::new_v4().simple().to_string());
    let name = assigned_id.as_deref().unwrap_or(client_id);
    // Each user has client ids of their own, so that one cannot end another's connections.
    let session_key = (!name.is_empty()).then(|| Session::key_of(&["device", scope, login.name(), name]));
    let outbox = Outbox {
        max_packet_bytes: properties.max_packet_bytes.map_or(usize::MAX, |bytes| bytes as usize),
        explains: !properties.wants_no_problems,
        ..Outbox::new(version)
    };
    Ok(Terms {
        role: Role::Device(login),
        outbox,
        session_key,
        assigned_id,
        is_clean,
        session_expiry,
        keep_alive: (keep_alive > 0).then(|| Duration::from_secs(keep_alive.into())),
        will: will.map(Box::new),
    })
}
