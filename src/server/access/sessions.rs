//! Tokens that stand for a login, so that a browser need not keep a password.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use foldhash::HashMap;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};

use super::{Access, Login, Secret};

const MAX_IDLE: Duration = Duration::from_secs(12 * 3600);
const MAX_SESSIONS_A_USER: usize = 64;

/// By the hash of the token, so that the time a look-up takes says nothing of any token.
#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<Vec<u8>, Session>>);

struct Session {
    user: String,
    secret: Arc<Secret>,
    last_used: Instant,
}

fn hash(token: &str) -> Vec<u8> {
    digest(&SHA256, token.as_bytes()).as_ref().to_vec()
}

impl Access {
    /// Checks a password, and returns a token that lasts until it is ended or idle, or the password changes.
    pub fn start_session(&self, name: &str, password: &str) -> Option<String> {
        let (secret, _) = self.secret_of(name).filter(|(secret, _)| secret.matches(password))?;
        let token = BASE64_URL_SAFE_NO_PAD.encode(generate::<[u8; 32]>(&SystemRandom::new()).ok()?.expose());
        let mut sessions = self.sessions.0.lock();
        sessions.retain(|_, session| session.last_used.elapsed() < MAX_IDLE);
        let own = Vec::from_iter(sessions.iter().filter(|(_, session)| session.user == name));
        let idlest = own.iter().min_by_key(|(_, session)| session.last_used).map(|(key, _)| key.to_vec());
        if let Some(key) = idlest.filter(|_| own.len() >= MAX_SESSIONS_A_USER) {
            sessions.remove(&key);
        }
        sessions.insert(hash(&token), Session { user: name.into(), secret, last_used: Instant::now() });
        Some(token)
    }

    /// The login that a token stands for.
    pub fn resume_session(&self, token: &str) -> Option<Login> {
        let (user, proved) = {
            let mut sessions = self.sessions.0.lock();
            let session = sessions.get_mut(&hash(token)).filter(|it| it.last_used.elapsed() < MAX_IDLE)?;
            session.last_used = Instant::now();
            (session.user.clone(), session.secret.clone())
        };
        self.secret_of(&user).filter(|(secret, _)| Arc::ptr_eq(secret, &proved)).map(|(_, login)| login)
    }

    /// Makes a token worthless.
    pub fn end_session(&self, token: &str) {
        self.sessions.0.lock().remove(&hash(token));
    }
}
