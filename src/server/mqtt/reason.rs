//! Why a connection or a message is turned away, as MQTT 5 numbers it.

use std::borrow::Cow;

#[derive(Clone, Debug)]
pub struct Reason {
    pub code: u8,
    pub text: Cow<'static, str>,
}

impl Reason {
    pub const UNEXPECTED: Self =
        Self::new(0x82, "a packet of this type, or with these flags, is out of place");
    pub const NO_SUBSCRIPTIONS: Self = Self::new(0x83, "Settee stores messages, and passes none on");
    pub const UNKNOWN_VERSION: Self = Self::new(0x84, "Settee speaks MQTT 3.1, 3.1.1 and 5");
    pub const NO_CLIENT_ID: Self = Self::new(0x85, "a session needs a client id");
    pub const BAD_LOGIN: Self = Self::new(0x86, "the username or password is missing or wrong");
    pub const FORBIDDEN: Self = Self::new(0x87, "the user needs the role data_writer on the readings");
    pub const BUSY: Self = Self::new(0x89, "too many large packets are under way; try again");
    pub const STOPPING: Self = Self::new(0x8b, "the server is stopping");
    pub const NO_AUTH_METHODS: Self = Self::new(0x8c, "log in with a username and a password");
    pub const SILENT: Self = Self::new(0x8d, "nothing came within one and a half times the keep-alive");
    pub const STALLED: Self = Self::new(0x80, "a packet or a reply made no progress for 30 seconds");
    pub const TAKEN_OVER: Self = Self::new(0x8e, "another connection has this client id");
    pub const TOO_LARGE: Self = Self::new(0x95, "the packet is over the limit");

    pub const fn new(code: u8, text: &'static str) -> Self {
        Self { code, text: Cow::Borrowed(text) }
    }

    pub const fn malformed(text: &'static str) -> Self {
        Self::new(0x81, text)
    }

    /// The payload has been set aside.
    pub fn bad_payload(text: String) -> Self {
        Self { code: 0x99, text: text.into() }
    }

    /// The store cannot take the message now.
    pub fn refused(text: String) -> Self {
        Self { code: 0x97, text: text.into() }
    }

    /// The code of an older `CONNACK`, if that has one for this.
    pub fn old_code(&self) -> Option<u8> {
        Some(match self.code {
            0x84 => 1,
            0x85 => 2,
            0x89 | 0x8b | 0x97 => 3,
            0x86 => 4,
            0x87 => 5,
            _ => return None,
        })
    }
}
