//! `settee forward`, and the options with which `serve` does the same all the time.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;
use settee::Store;
use settee::cluster::{Event, Forwarder, ForwarderThread, Sent, Upstream};
use settee::series::{ForwardStatus, Forwarding};

use super::arguments::{Global, Login};
use super::progress::Progress;
use super::text::{counted, printable};
use super::{Context, Failure, Messages, Result, Status, rows, upstream};

#[derive(Args)]
#[command(after_help = "Examples:
  settee forward couchbases://db.example.com/prod.iot --user gateway-7 --password-file secret.txt
  settee forward --status
  settee forward --stop

From the first run on, the scope's readings are kept until upstream has them. `serve --forward URL` keeps sending.")]
pub struct Forward {
    /// The cluster and scope to send to, as couchbase[s]://HOST/BUCKET.SCOPE [default path: --scope]
    #[arg(required_unless_present_any = ["status", "stop"], conflicts_with_all = ["status", "stop"])]
    url: Option<String>,
    /// Show the backlog, what upstream has refused and the last error, and send nothing
    #[arg(long, conflicts_with = "stop")]
    status: bool,
    /// Stop forwarding the scope for good, so that retention no longer waits for upstream
    #[arg(long)]
    stop: bool,
    /// Stop even though upstream lacks some readings
    #[arg(long, requires = "stop")]
    force: bool,
}

#[derive(Serialize)]
struct Summary<'a> {
    upstream: &'a str,
    #[serde(flatten)]
    sent: Sent,
    refused: u64,
}

impl Forward {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let upstream =
            self.url.as_deref().map(|url| upstream::named(url, &global.login(), context)).transpose()?;
        let (store, scope) = (context.store.open()?, global.scope.as_str());
        let readings = match store.collection(&format!("{scope}.readings")) {
            Err(settee::Error::CollectionNotFound(_)) => {
                return Err(Failure::Failed(format!("scope {scope} has no readings; --scope names another")));
            }
            found => found?,
        };
        let status = || match Forwarding::of(&readings)? {
            Some(forwarding) => Ok(forwarding.status()?),
            None => Err(Failure::Failed(format!("scope {scope} is not forwarded"))),
        };
        if let Some(upstream) = upstream {
            let sent = drain(Forwarder::start(&store, scope, upstream)?, context)?;
            return summarise(sent, &status()?, global, context);
        }
        let status = status()?;
        if self.stop {
            let backlog = counted(status.backlog_buckets, "bucket");
            if status.backlog_buckets > 0 && !self.force {
                let advice = "send that with `settee forward URL`, or add --force";
                return Err(Failure::Failed(format!("there is a backlog of {backlog}; {advice}")));
            }
            Forwarding::stop(&readings)?;
            context.stderr.say(format_args!("{scope} is no longer forwarded to {}", status.upstream));
        } else if global.json || global.csv || context.stdout.terminal.is_none() {
            rows::print(global, context, &[status])?;
        } else {
            status
                .to_string()
                .lines()
                .try_for_each(|line| writeln!(context.stdout, "{}", printable(line)))?;
        }
        Ok(Status::Done)
    }
}

fn drain(mut forwarder: Forwarder, context: &Context) -> Result<Sent> {
    let (interrupt, progress) = (context.catch_interrupt(), Progress::documents(&context.stderr));
    let report = |event: Event<'_>| match event {
        Event::Progress(sent) => progress.show(sent.buckets + sent.devices, None),
        Event::Redirected(_) => tell(event, &context.stderr),
        _ => {}
    };
    Ok(forwarder.drain(&|| interrupt.is_raised(), &report)?)
}

fn summarise(sent: Sent, status: &ForwardStatus, global: &Global, context: &mut Context) -> Result<Status> {
    status.refusals.iter().for_each(|refusal| tell(Event::Refused(refusal), &context.stderr));
    if status.refused > 0 {
        let items = counted(status.refused, "item");
        context.stderr.say(format_args!("error: upstream refused {items}, which the next run tries again"));
    }
    if global.json || global.csv {
        rows::print(
            global,
            context,
            &[Summary { upstream: &status.upstream, sent, refused: status.refused }],
        )?;
    } else {
        let (readings, buckets) = (counted(sent.readings, "reading"), counted(sent.buckets, "bucket"));
        let devices = counted(sent.devices, "device document");
        context
            .stderr
            .say(format_args!("Sent {readings} in {buckets}, and {devices}, to {}", status.upstream));
    }
    Ok(Status::done_if(status.refused == 0))
}

fn tell(event: Event<'_>, stderr: &Messages) {
    match event {
        Event::Refused(it) => {
            stderr.say(format_args!("warning: {} was not forwarded: {}", it.key, it.reason))
        }
        Event::Failing(error) => stderr.say(format_args!("warning: forwarding will be tried again: {error}")),
        Event::CaughtUp => stderr.say("Forwarding has caught up"),
        Event::Redirected(old) => {
            stderr.say(format_args!(
                "The upstream was {old}, so all stored readings are compared with the new one"
            ));
        }
        Event::Ended(error) => stderr.say(format_args!("warning: forwarding has ended: {error}")),
        _ => {}
    }
}

#[derive(Args)]
#[command(about = None, long_about = None, next_help_heading = "Forwarding")]
pub struct ForwardOptions {
    /// Keep sending the readings of --scope to this cluster: couchbase[s]://HOST/BUCKET.SCOPE. See also --cacert
    #[arg(long, value_name = "URL")]
    forward: Option<String>,
    /// The user there [default: --user]
    #[arg(long, value_name = "NAME", env = "SETTEE_FORWARD_USER")]
    forward_user: Option<String>,
    /// That user's password [default without --forward-user: --password]
    // Any word will do, since an error about one would quote it.
    #[arg(long, value_name = "PASSWORD", env = "SETTEE_FORWARD_PASSWORD", hide_env_values = true)]
    #[arg(allow_hyphen_values = true, overrides_with = "forward_password")]
    forward_password: Option<String>,
    /// A file that holds that password, and is used in its place
    #[arg(long, value_name = "FILE", env = "SETTEE_FORWARD_PASSWORD_FILE")]
    forward_password_file: Option<PathBuf>,
}

#[cfg_attr(not(feature = "server"), expect(dead_code))]
impl ForwardOptions {
    /// Checks the options, before anything is created.
    pub fn upstream(&self, global: &Global, context: &Context) -> Result<Option<Upstream>> {
        let Some(url) = &self.forward else { return Ok(None) };
        let mut login = global.login();
        login.user = self.forward_user.clone().or(login.user);
        if self.forward_password.is_some() || self.forward_password_file.is_some() {
            let password_file = self.forward_password_file.clone().map(Into::into);
            login = Login { password: self.forward_password.clone(), password_file, ..login };
        } else if self.forward_user.is_some() {
            // This server's own password is not that user's, and must not be sent in its name.
            let advice = "set SETTEE_FORWARD_PASSWORD, --forward-password or --forward-password-file";
            return Err(Failure::WrongUsage(format!("--forward-user needs a password; {advice}")));
        }
        upstream::named(url, &login, context).map(Some)
    }

    /// Forwards until the result is dropped. With no upstream, it warns of each scope that waits for one.
    pub fn start(
        upstream: Option<Upstream>,
        store: &Store,
        scope: &str,
        stderr: &Messages,
    ) -> Result<Option<ForwarderThread>> {
        for waiting in Forwarding::all(store)?.iter().filter(|it| upstream.is_none() || it.scope() != scope) {
            stderr.say(format_args!(
                "warning: the readings of {} are kept for {}, but nothing sends them; see --forward and `settee forward --stop`",
                waiting.scope(),
                waiting.upstream()
            ));
        }
        let Some(upstream) = upstream else { return Ok(None) };
        let stderr = stderr.clone();
        Ok(Some(Forwarder::start(store, scope, upstream)?.spawn(move |event| tell(event, &stderr))?))
    }
}
