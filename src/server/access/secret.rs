//! Passwords, kept as the salted keys of SCRAM (RFC 5802).

use std::num::NonZeroU32;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use ring::rand::SystemRandom;
use ring::{digest, hmac, pbkdf2};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;

/// Couchbase's default count, for the keys that go to disk.
const STORED_ITERATIONS: NonZeroU32 = NonZeroU32::new(15_000).unwrap();
/// The least that RFC 7677 allows, for the keys that stay in memory.
const PASSING_ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();
/// How many passwords may wait to be stretched, and for how long. Past either, the login fails.
const MAX_WAITING: usize = 256;
const TIME_TO_WAIT: Duration = Duration::from_secs(10);

/// The hash function of a SCRAM mechanism.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScramHash {
    /// `SCRAM-SHA512`.
    Sha512,
    /// `SCRAM-SHA256`.
    Sha256,
    /// `SCRAM-SHA1`.
    Sha1,
}

impl ScramHash {
    const ALL: [Self; 3] = [Self::Sha512, Self::Sha256, Self::Sha1];

    fn algorithms(self) -> (pbkdf2::Algorithm, hmac::Algorithm) {
        match self {
            Self::Sha512 => (pbkdf2::PBKDF2_HMAC_SHA512, hmac::HMAC_SHA512),
            Self::Sha256 => (pbkdf2::PBKDF2_HMAC_SHA256, hmac::HMAC_SHA256),
            Self::Sha1 => (pbkdf2::PBKDF2_HMAC_SHA1, hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY),
        }
    }

    fn sign(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithms().1, key), message).as_ref().to_vec()
    }

    fn digest(self, bytes: &[u8]) -> digest::Digest {
        digest::digest(self.algorithms().1.digest_algorithm(), bytes)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Keys {
    #[serde(with = "as_base64")]
    stored: Vec<u8>,
    #[serde(with = "as_base64")]
    server: Vec<u8>,
}

impl Keys {
    fn derive(hash: ScramHash, password: &str, salt: &[u8], iterations: NonZeroU32) -> Self {
        let (stretching, signing) = hash.algorithms();
        let mut salted = vec![0; signing.digest_algorithm().output_len()];
        pbkdf2::derive(stretching, iterations, salt, password.as_bytes(), &mut salted);
        let stored = hash.digest(&hash.sign(&salted, b"Client Key")).as_ref().to_vec();
        Self { stored, server: hash.sign(&salted, b"Server Key") }
    }
}

/// What is stored in place of a password.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Hashed {
    #[serde(with = "as_base64")]
    salt: Vec<u8>,
    iterations: NonZeroU32,
    /// In the order of [`ScramHash::ALL`].
    keys: [Keys; 3],
    /// The password's fingerprint once it has been seen, so that it is stretched only once.
    #[serde(skip)]
    seen: OnceLock<Vec<u8>>,
}

impl Hashed {
    pub fn new(password: &str) -> Self {
        let salt = random_salt();
        let keys = ScramHash::ALL.map(|hash| Keys::derive(hash, password, &salt, STORED_ITERATIONS));
        Self { salt, iterations: STORED_ITERATIONS, keys, seen: fingerprint(password).into() }
    }

    fn matches(&self, password: &str) -> bool {
        if self.seen.get().is_some() {
            return self.is(password);
        }
        // One at a time, so that a flood of guesses takes at most one core from other clients.
        static STRETCHING: Mutex<()> = Mutex::new(());
        static WAITING: Semaphore = Semaphore::const_new(MAX_WAITING);
        let Ok(_place) = WAITING.try_acquire() else { return false };
        STRETCHING.try_lock_for(TIME_TO_WAIT).is_some_and(|_turn| self.is(password))
    }

    fn is(&self, password: &str) -> bool {
        if let Some(seen) = self.seen.get() {
            return seen.ct_eq(&fingerprint(password)).into();
        }
        let hash = ScramHash::Sha512;
        let keys = Keys::derive(hash, password, &self.salt, self.iterations);
        let matches = keys.stored.ct_eq(&self.keys[hash as usize].stored).into();
        if matches {
            self.seen.get_or_init(|| fingerprint(password));
        }
        matches
    }
}

/// What a password is checked against.
pub(super) struct Secret(Source);

enum Source {
    Stored(Hashed),
    /// Given at the start and never stored. Keys are derived when a client first needs them.
    Given {
        password: String,
        salt: Vec<u8>,
        keys: [OnceLock<Keys>; 3],
    },
}

impl Secret {
    pub fn stored(hashed: Hashed) -> Self {
        Self(Source::Stored(hashed))
    }

    pub fn given(password: &str) -> Self {
        Self(Source::Given { password: password.into(), salt: random_salt(), keys: Default::default() })
    }

    pub fn hashed(&self) -> Option<&Hashed> {
        match &self.0 {
            Source::Stored(hashed) => Some(hashed),
            Source::Given { .. } => None,
        }
    }

    pub fn matches(&self, offered: &str) -> bool {
        match &self.0 {
            Source::Stored(hashed) => hashed.matches(offered),
            Source::Given { password, .. } => fingerprint(password).ct_eq(&fingerprint(offered)).into(),
        }
    }

    /// As [`Self::matches`], but it takes no turn, so a flood of logins cannot change the answer.
    pub fn is(&self, password: &str) -> bool {
        self.hashed().map_or_else(|| self.matches(password), |hashed| hashed.is(password))
    }

    /// The salt and the iteration count.
    pub fn stretching(&self) -> (Vec<u8>, u32) {
        match &self.0 {
            Source::Stored(hashed) => (hashed.salt.clone(), hashed.iterations.get()),
            Source::Given { salt, .. } => (salt.clone(), PASSING_ITERATIONS.get()),
        }
    }

    /// The server's signature, if the client's proof is right.
    pub fn check_proof(&self, hash: ScramHash, message: &[u8], proof: &[u8]) -> Option<Vec<u8>> {
        let keys = match &self.0 {
            Source::Stored(hashed) => &hashed.keys[hash as usize],
            Source::Given { password, salt, keys } => {
                keys[hash as usize].get_or_init(|| Keys::derive(hash, password, salt, PASSING_ITERATIONS))
            }
        };
        let signature = hash.sign(&keys.stored, message);
        let client_key: Vec<u8> = proof.iter().zip(&signature).map(|(a, b)| a ^ b).collect();
        let is_right = hash.digest(&client_key).as_ref().ct_eq(&keys.stored).into();
        (proof.len() == signature.len() && is_right).then(|| hash.sign(&keys.server, message))
    }
}

/// A salt and a count for a name that has no user, which look like a user's and do not change.
pub(super) fn decoy_stretching(name: &str) -> (Vec<u8>, u32) {
    (ScramHash::Sha256.sign(&DECOY_KEY, name.as_bytes()), STORED_ITERATIONS.get())
}

static DECOY_KEY: LazyLock<Vec<u8>> = LazyLock::new(random_salt);
static FINGERPRINT_KEY: LazyLock<Vec<u8>> = LazyLock::new(random_salt);

fn fingerprint(password: &str) -> Vec<u8> {
    ScramHash::Sha256.sign(&FINGERPRINT_KEY, password.as_bytes())
}

fn random_salt() -> Vec<u8> {
    let random = ring::rand::generate::<[u8; 32]>(&SystemRandom::new());
    random.expect("the operating system gives random bytes").expose().to_vec()
}

mod as_base64 {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use super::{BASE64_STANDARD, Engine};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
