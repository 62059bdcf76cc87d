//! Logging in, with PLAIN (RFC 4616) or SCRAM (RFC 5802).

use base64::prelude::{BASE64_STANDARD, Engine};

use super::frame::Request;
use super::reply::Replies;
use super::status::{Result, Status};
use super::{Session, opcode};
use crate::server::access::{Access, Challenge, Login, ScramHash};

pub const MECHANISMS: &str = "SCRAM-SHA512 SCRAM-SHA256 SCRAM-SHA1 PLAIN";
/// Checking a password takes time, so one connection gets few tries.
const MAX_FAILED_LOGINS: u8 = 5;

/// A SCRAM exchange that awaits the client's proof.
pub struct Exchange {
    challenge: Challenge,
    /// How the client's last message must start.
    expected: String,
    /// The messages so far, as they are signed.
    transcript: String,
}

/// What a message leads to, with the text to answer it with.
enum Step {
    Challenged(Exchange, String),
    LoggedIn(Login, String),
}

impl Session<'_> {
    pub fn log_in(&mut self, request: Request<'_>, replies: &mut Replies) -> Result<()> {
        let (access, exchange) = (&self.shared.access, self.exchange.take());
        (self.login, self.bucket) = (None, None);
        let step = str::from_utf8(request.value).ok().and_then(|message| match request.key {
            _ if request.header.opcode() == opcode::SASL_STEP => exchange?.finish(access, message),
            b"PLAIN" => plain(access, message),
            b"SCRAM-SHA512" => Exchange::start(access, ScramHash::Sha512, message),
            b"SCRAM-SHA256" => Exchange::start(access, ScramHash::Sha256, message),
            b"SCRAM-SHA1" => Exchange::start(access, ScramHash::Sha1, message),
            _ => None,
        });
        match step {
            Some(Step::Challenged(exchange, text)) => {
                self.exchange = Some(exchange);
                replies.start(request.header, Status::AuthContinue).value(text.as_bytes());
            }
            Some(Step::LoggedIn(login, text)) => {
                self.login = Some(login);
                (self.on_login)();
                replies.success(request.header).value(text.as_bytes());
            }
            None => {
                self.failed_logins += 1;
                self.is_ending = self.failed_logins >= MAX_FAILED_LOGINS;
                return Err(Status::AuthError.because("the name, the password or the mechanism is wrong"));
            }
        }
        Ok(())
    }
}

fn plain(access: &Access, message: &str) -> Option<Step> {
    let mut parts = message.splitn(3, '\0');
    let (acting_as, name, password) = (parts.next()?, parts.next()?, parts.next()?);
    // Some clients end the password as they do the names.
    let password = password.strip_suffix('\0').unwrap_or(password);
    let login = (acting_as.is_empty() || acting_as == name).then(|| access.log_in(name, password))??;
    Some(Step::LoggedIn(login, String::new()))
}

impl Exchange {
    fn start(access: &Access, hash: ScramHash, message: &str) -> Option<Step> {
        let mut parts = message.splitn(3, ',');
        let (binding, acting_as, bare) = (parts.next()?, parts.next()?, parts.next()?);
        let mut attributes = bare.split(',');
        let (name, nonce) = (attributes.next()?.strip_prefix("n=")?, attributes.next()?.strip_prefix("r=")?);
        if !matches!(binding, "n" | "y")
            || !(acting_as.is_empty() || acting_as.strip_prefix("a=") == Some(name))
        {
            return None;
        }
        let challenge = access.challenge(&name.replace("=2C", ",").replace("=3D", "="), hash);
        let nonce = format!("{nonce}{}", uuid::Uuid::new_v4().simple());
        let text =
            format!("r={nonce},s={},i={}", BASE64_STANDARD.encode(&challenge.salt), challenge.iterations);
        let expected = format!("c={},r={nonce}", BASE64_STANDARD.encode(format!("{binding},{acting_as},")));
        Some(Step::Challenged(Self { challenge, expected, transcript: format!("{bare},{text}") }, text))
    }

    fn finish(self, access: &Access, message: &str) -> Option<Step> {
        let (unproved, proof) = message.rsplit_once(",p=")?;
        unproved.strip_prefix(&self.expected).filter(|rest| rest.is_empty() || rest.starts_with(','))?;
        let (signed, proof) =
            (format!("{},{unproved}", self.transcript), BASE64_STANDARD.decode(proof).ok()?);
        let (login, signature) = access.check_proof(&self.challenge, signed.as_bytes(), &proof)?;
        Some(Step::LoggedIn(login, format!("v={}", BASE64_STANDARD.encode(signature))))
    }
}
