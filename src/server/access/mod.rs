//! Who may connect, and what each may do.
//!
//! A client proves who it is with [`Access::log_in`] or [`Access::challenge`] and gets a [`Login`], which is
//! then asked about each request.

mod directory;
mod grant;
mod roles;
mod secret;
mod sessions;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::{Mutex, RwLock};

use self::directory::Account;
pub use self::directory::{Directory, Domain, Group, User};
pub use self::grant::{Grant, Login, Resource};
pub use self::roles::{Level, Permission, ROLES, Role};
pub use self::secret::ScramHash;
use self::secret::Secret;
use crate::Store;

/// The administrator's name, unless another is given.
pub const DEFAULT_USER: &str = "Administrator";
/// The administrator's password on loopback, unless another is given.
pub const DEFAULT_PASSWORD: &str = "password";

/// Why a server cannot start, or a user or group cannot be changed.
#[derive(Debug, thiserror::Error)]
pub enum AccessError {
    /// A value breaks a rule.
    #[error("{message}")]
    Invalid {
        /// The value's name in the REST API.
        field: &'static str,
        /// The rule.
        message: String,
    },
    /// Other machines could log in with the password that everyone knows.
    #[error("a server that is not on loopback needs a password of your own, other than \"password\"")]
    WellKnownPassword,
    /// There is no such user.
    #[error("User was not found.")]
    UserNotFound,
    /// There is no such group.
    #[error("Group was not found.")]
    GroupNotFound,
    /// A stored user or group is not in the form that this version writes.
    #[error("a stored user or group cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] crate::Error),
}

impl AccessError {
    fn invalid(field: &'static str, message: impl Into<String>) -> Self {
        Self::Invalid { field, message: message.into() }
    }
}

/// How the built-in administrator logs in.
#[derive(Clone, Default)]
pub enum Administrator {
    /// With the login that was last set over REST, or else as `Administrator` with `password`.
    #[default]
    Stored,
    /// With the login that was last set over REST. Until there is one, nobody can log in.
    AwaitSetup,
    /// With this login, which is not stored.
    Given {
        /// The name.
        user: String,
        /// The password.
        password: String,
    },
}

/// The users of a served store.
pub struct Access {
    store: Store,
    exposed: bool,
    directory: RwLock<Arc<Directory>>,
    changing: Mutex<()>,
    /// The revision of the catalog that the roles were last checked against.
    tidied_at: AtomicU64,
    sessions: sessions::Sessions,
}

impl Access {
    /// Reads the store's users. A server is `exposed` if it listens on any address but loopback.
    pub fn open(store: &Store, administrator: &Administrator, exposed: bool) -> Result<Self, AccessError> {
        let mut directory = Directory::load(&store.catalog())?;
        let given = |user, password| Account::administrator(user, Secret::given(password));
        match administrator {
            Administrator::Given { user, password } => {
                directory::check_name("username", user)?;
                directory::check_password(password)?;
                if directory.user(Domain::Local, user).is_some() {
                    let message =
                        format!("the store has a user named {user}, so the administrator needs another name");
                    return Err(AccessError::invalid("username", message));
                }
                directory.administrator = Some(given(user, password));
            }
            Administrator::Stored => {
                directory.administrator.get_or_insert_with(|| given(DEFAULT_USER, DEFAULT_PASSWORD));
            }
            Administrator::AwaitSetup => {}
        }
        let accounts = [directory.administrator.as_ref(), directory.account(DEFAULT_USER)];
        let secrets = accounts.map(|account| account?.secret.as_ref());
        if exposed && secrets.iter().flatten().any(|secret| secret.is(DEFAULT_PASSWORD)) {
            return Err(AccessError::WellKnownPassword);
        }
        let directory = RwLock::new(directory.into());
        let access = Self {
            store: store.clone(),
            exposed,
            directory,
            changing: Mutex::default(),
            tidied_at: u64::MAX.into(),
            sessions: Default::default(),
        };
        access.forget_dropped()?;
        Ok(access)
    }

    /// The users and groups as they are now.
    pub fn directory(&self) -> Arc<Directory> {
        self.directory.read().clone()
    }

    /// Whether no login has been set yet.
    pub fn awaits_setup(&self) -> bool {
        self.directory.read().administrator.is_none()
    }

    /// Checks a password. Until a stored one has been given rightly once, this takes some milliseconds.
    pub fn log_in(&self, name: &str, password: &str) -> Option<Login> {
        let (secret, login) = self.secret_of(name)?;
        secret.matches(password).then_some(login)
    }

    /// Starts a SCRAM exchange. An unknown name gets a challenge too, which no proof meets.
    pub fn challenge(&self, name: &str, hash: ScramHash) -> Challenge {
        let secret = self.secret_of(name).map(|(secret, _)| secret);
        let (salt, iterations) =
            secret.as_ref().map_or_else(|| secret::decoy_stretching(name), |secret| secret.stretching());
        Challenge { salt, iterations, name: name.into(), hash, secret }
    }

    /// Ends a SCRAM exchange, given its `AuthMessage` and the decoded `ClientProof`. If the proof is right,
    /// returns the login and the `ServerSignature`.
    pub fn check_proof(
        &self,
        challenge: &Challenge,
        message: &[u8],
        proof: &[u8],
    ) -> Option<(Login, Vec<u8>)> {
        let (secret, login) = self.secret_of(&challenge.name)?;
        // The password may have changed since the challenge.
        challenge.secret.as_ref().filter(|challenged| Arc::ptr_eq(challenged, &secret))?;
        Some((login, secret.check_proof(challenge.hash, message, proof)?))
    }

    fn secret_of(&self, name: &str) -> Option<(Arc<Secret>, Login)> {
        self.follow(&self.store.catalog());
        let directory = self.directory.read();
        let account = directory.administrator.as_ref().and(directory.account(name))?;
        Some((account.secret.clone()?, account.login.clone()))
    }
}

/// The server's half of a SCRAM exchange.
pub struct Challenge {
    /// The salt to send.
    pub salt: Vec<u8>,
    /// The iteration count to send.
    pub iterations: u32,
    name: String,
    hash: ScramHash,
    secret: Option<Arc<Secret>>,
}
