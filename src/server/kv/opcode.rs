//! The commands that are served.

pub const GET: u8 = 0x00;
pub const SET: u8 = 0x01;
pub const ADD: u8 = 0x02;
pub const REPLACE: u8 = 0x03;
pub const DELETE: u8 = 0x04;
pub const INCREMENT: u8 = 0x05;
pub const DECREMENT: u8 = 0x06;
pub const QUIT: u8 = 0x07;
pub const NOOP: u8 = 0x0a;
pub const VERSION: u8 = 0x0b;
pub const APPEND: u8 = 0x0e;
pub const PREPEND: u8 = 0x0f;
pub const TOUCH: u8 = 0x1c;
pub const GET_AND_TOUCH: u8 = 0x1d;
pub const HELLO: u8 = 0x1f;
pub const SASL_LIST: u8 = 0x20;
pub const SASL_AUTH: u8 = 0x21;
pub const SASL_STEP: u8 = 0x22;
pub const GET_REPLICA: u8 = 0x83;
pub const SELECT_BUCKET: u8 = 0x89;
pub const OBSERVE_SEQNO: u8 = 0x91;
pub const GET_AND_LOCK: u8 = 0x94;
pub const UNLOCK: u8 = 0x95;
pub const GET_META: u8 = 0xa0;
pub const GET_CLUSTER_CONFIG: u8 = 0xb5;
pub const GET_MANIFEST: u8 = 0xba;
pub const GET_COLLECTION_ID: u8 = 0xbb;
pub const GET_SCOPE_ID: u8 = 0xbc;
pub const PATH_GET: u8 = 0xc5;
pub const PATH_EXISTS: u8 = 0xc6;
pub const PATH_INSERT: u8 = 0xc7;
pub const PATH_UPSERT: u8 = 0xc8;
pub const PATH_REMOVE: u8 = 0xc9;
pub const PATH_REPLACE: u8 = 0xca;
pub const PATH_APPEND: u8 = 0xcb;
pub const PATH_PREPEND: u8 = 0xcc;
pub const PATH_ARRAY_INSERT: u8 = 0xcd;
pub const PATH_ADD_UNIQUE: u8 = 0xce;
pub const PATH_COUNTER: u8 = 0xcf;
pub const LOOKUP_IN: u8 = 0xd0;
pub const MUTATE_IN: u8 = 0xd1;
pub const PATH_COUNT: u8 = 0xd2;
pub const BODY_FROM_XATTR: u8 = 0xd3;
pub const SCAN_CREATE: u8 = 0xda;
pub const SCAN_CONTINUE: u8 = 0xdb;
pub const SCAN_CANCEL: u8 = 0xdc;
pub const GET_ERROR_MAP: u8 = 0xfe;

/// What a command needs of the store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It reads one item.
    Read,
    /// It changes or locks one item.
    Write,
    Other,
}

#[inline]
pub fn kind(opcode: u8) -> Kind {
    match opcode {
        GET | GET_REPLICA | GET_META | LOOKUP_IN | PATH_GET | PATH_EXISTS | PATH_COUNT => Kind::Read,
        SET..=DECREMENT | APPEND | PREPEND | TOUCH | GET_AND_TOUCH | GET_AND_LOCK | UNLOCK => Kind::Write,
        PATH_INSERT..=PATH_COUNTER | MUTATE_IN | BODY_FROM_XATTR => Kind::Write,
        _ => Kind::Other,
    }
}
