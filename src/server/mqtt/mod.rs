//! MQTT 3.1, 3.1.1 and 5: devices publish here, or this subscribes to their broker.
//!
//! A new connection has a thread until it has logged in (`login`, `broker`). Then it joins the `hub`, one thread
//! that works in rounds. It reads whatever has arrived on all the links, and each `Peer` turns its bytes into readings
//! and acknowledgements. The round's readings are stored in one transaction, with one sync, and only then are the
//! acknowledgements sent. So the busier it is, the more messages share a sync.

mod broker;
mod commit;
#[cfg(fuzzing)]
mod fuzzing;
mod hub;
mod link;
mod login;
mod outbox;
mod packet;
mod peer;
mod reason;
mod round;
mod wire;

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use self::broker::Subscriber;
pub use self::broker::{BadBrokerUrl, Broker, BrokerUrl};
use self::hub::Hub;
use self::login::Arrival;
pub(super) use self::login::converse;
use super::{Config, ServerError};
use crate::intake::Intake;

/// The payload of a longer packet is passed over, and its start set aside.
const MAX_PACKET_BYTES: usize = 1 << 20;
/// How many messages a peer may have in flight.
const RECEIVE_MAXIMUM: u16 = 1024;
/// How long a peer may pause within a packet, or leave its acknowledgements unread.
const PATIENCE: Duration = Duration::from_secs(30);

/// The way to the hub.
#[derive(Clone)]
pub(super) struct Door {
    /// `None` tells it to stop.
    arrivals: Sender<Option<Box<Arrival>>>,
    waker: Arc<mio::Waker>,
}

/// The hub's thread, and the one that dials a broker. Dropping it stops them.
pub(super) struct Mqtt {
    pub door: Door,
    hub: Option<JoinHandle<()>>,
    subscriber: Option<Subscriber>,
}

impl Door {
    fn send(&self, arrival: Option<Arrival>) -> io::Result<()> {
        self.arrivals.send(arrival.map(Box::new)).map_err(|_| io::Error::other("the server is stopping"))?;
        self.waker.wake()
    }
}

impl Mqtt {
    /// `None` if the settings ask for no MQTT.
    pub fn start(config: &Config, intake: &Arc<Intake>) -> Result<Option<Self>, ServerError> {
        if !config.has_mqtt() {
            return Ok(None);
        }
        // So that roles can be given on the collections. If the disk is full, the first message tries again.
        if let Err(cause) = intake.prepare() {
            intake.status.refusing(&cause);
        }
        let (arrivals, queue) = mpsc::channel();
        let (hub, waker) = Hub::new(intake.clone(), queue)?;
        let hub = Some(thread::Builder::new().name("settee-mqtt".into()).spawn(|| hub.run())?);
        let mut mqtt = Self { door: Door { arrivals, waker: waker.into() }, hub, subscriber: None };
        if let Some(broker) = &config.broker {
            mqtt.subscriber = Some(Subscriber::start(broker.clone(), intake, mqtt.door.clone())?);
        }
        Ok(Some(mqtt))
    }
}

impl Drop for Mqtt {
    fn drop(&mut self) {
        self.subscriber = None;
        if let Some(hub) = self.hub.take().filter(|_| self.door.send(None).is_ok()) {
            let _ = hub.join();
        }
    }
}
