//! The commands, and the options that they share.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use settee::Durability;

use super::Files;
use super::backup::Backup;
use super::bench::Bench;
use super::check::Check;
use super::collections::Collections;
use super::completions::Completions;
use super::expire::Expire;
use super::export::Export;
use super::generate::Generate;
use super::import::Import;
use super::ingest::Ingest;
use super::items::{Delete, Get, Put, Touch};
use super::keys::Keys;
use super::lookup::Lookup;
use super::migrate::Migrate;
use super::mutate::Mutate;
use super::query::Query;
use super::read::Read;
use super::series::Series;
use super::values::{self, Scope};

/// A time-series store with Couchbase's item semantics
#[derive(Parser)]
#[command(
    name = "settee",
    version,
    max_term_width = 110,
    after_help = "Examples:
  settee ingest readings.csv
  settee read pump-1 --last 24h

`settee COMMAND --help` has examples for each command.
Exit status: 0 done, 1 failed in whole or part, 2 wrong usage."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
    /// The command line, in case another process is to run it.
    #[arg(skip)]
    pub words: Vec<OsString>,
}

impl Arguments {
    /// Parses a command line, whose first word is the program's name.
    pub fn from_words(words: impl IntoIterator<Item = OsString>) -> Result<Self, clap::Error> {
        let words = Vec::from_iter(words);
        let matches = Self::command().try_get_matches_from(&words)?;
        let mut arguments = Self::from_arg_matches(&matches)?;
        // An option that is typed outranks the other's variable.
        let is_typed = |option| matches.value_source(option) == Some(ValueSource::CommandLine);
        if is_typed("data") && is_typed("server") {
            return Err(
                Self::command().error(ErrorKind::ArgumentConflict, "choose one of --data and --server")
            );
        }
        arguments.global.server.take_if(|url| url.is_empty() || is_typed("data"));
        arguments.global.sync_is_given = is_typed("sync");
        // Clap sees no conflict between an option before the command and one after it.
        if arguments.global.json && arguments.global.csv {
            return Err(Self::command().error(ErrorKind::ArgumentConflict, "choose one of --json and --csv"));
        }
        Ok(Self { words, ..arguments })
    }
}

/// The options that are accepted before or after any command.
#[derive(Args)]
#[command(about = None, long_about = None, next_help_heading = "Global options")]
pub struct Global {
    /// The store's folder
    #[arg(long, global = true, value_name = "DIR", env = "SETTEE_DATA", default_value = "./settee-data")]
    pub data: PathBuf,
    /// The scope of readings and of short collection names
    #[arg(long, global = true, value_name = "BUCKET.SCOPE", default_value = "default._default")]
    pub scope: Scope,
    /// Print rows as JSON Lines, as when piped
    #[arg(long, global = true)]
    pub json: bool,
    /// Print rows as CSV
    #[arg(long, global = true)]
    pub csv: bool,
    /// When writes are synced to disk. With an interval such as 1s, a power cut can lose that much
    #[arg(long, global = true, value_name = "always|INTERVAL", default_value = "always")]
    #[arg(value_parser = values::durability)]
    pub sync: Durability,
    /// Whether that was typed, for a command with a default of its own.
    #[arg(skip)]
    pub sync_is_given: bool,
    /// Use a served store in place of --data, by its management port: http://HOST:8091. Files stay local
    #[arg(long, global = true, value_name = "URL", env = "SETTEE_SERVER")]
    pub server: Option<String>,
    /// The administrator's name, for `serve` and --server; or the user of a cluster [default: Administrator]
    #[arg(short, long, global = true, alias = "username", value_name = "NAME", env = "CB_USERNAME")]
    pub user: Option<String>,
    /// That user's password. `serve` needs one on any address but loopback [default: password]
    // Any word will do, since an error about one would quote it.
    #[arg(short, long, global = true, env = "CB_PASSWORD", hide_env_values = true)]
    #[arg(allow_hyphen_values = true, overrides_with = "password")]
    pub password: Option<String>,
    /// A file that holds that password, and is used in its place
    #[arg(long, global = true, value_name = "FILE", env = "SETTEE_PASSWORD_FILE")]
    pub password_file: Option<PathBuf>,
    /// The PEM certificates to trust when --server is https, or a cluster is couchbases://
    #[arg(long, global = true, value_name = "FILE", env = "SETTEE_CACERT")]
    pub cacert: Option<PathBuf>,
}

impl Global {
    #[cfg(feature = "server")]
    pub fn read_password(&self) -> super::Result<Option<String>> {
        self.login().read_password(std::path::Path::to_owned)
    }

    pub fn login(&self) -> Login {
        let [password_file, cacert] =
            [&self.password_file, &self.cacert].map(|it| it.clone().map(Into::into));
        Login { user: self.user.clone(), password: self.password.clone(), password_file, cacert }
    }

    #[cfg(unix)]
    pub fn set_login(&mut self, Login { user, password, password_file, cacert }: Login) {
        (self.user, self.password) = (user, password);
        (self.password_file, self.cacert) = (password_file.map(Into::into), cacert.map(Into::into));
    }
}

/// The options with which a command logs in. They may have come from its environment.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Login {
    pub user: Option<String>,
    pub password: Option<String>,
    pub password_file: Option<OsString>,
    pub cacert: Option<OsString>,
}

impl Login {
    /// The password from the file if one is named, and otherwise from the option.
    #[cfg(any(feature = "server", feature = "cluster"))]
    pub fn read_password(
        &self,
        locate: impl Fn(&std::path::Path) -> PathBuf,
    ) -> super::Result<Option<String>> {
        let Some(file) = &self.password_file else { return Ok(self.password.clone()) };
        let text = std::fs::read_to_string(locate(file.as_ref()))
            .map_err(|cause| super::Failure::about(file.display(), cause))?;
        Ok(Some(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into()))
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Store readings from files, folders or standard input in hourly buckets
    Ingest(Ingest),
    /// Print readings by device, then time
    Read(Read),
    /// Show or set the rollups and anomalies that are derived from the scope's readings
    Series(Series),
    /// Run SQL++: statements, a file of them, or a shell
    Query(Query),
    /// Store an item
    Put(Put),
    /// Print an item's value, byte for byte, or its metadata
    Get(Get),
    /// Delete an item
    Delete(Delete),
    /// Give an item a new expiry
    Touch(Touch),
    /// Read parts of a JSON item
    Lookup(Lookup),
    /// Change parts of a JSON item
    Mutate(Mutate),
    /// List a collection's keys in order, one a line
    Keys(Keys),
    /// Set, change or clear the expiry of a whole collection or key prefix at once
    Expire(Expire),
    /// List, create, change or drop collections
    Collection(Collections),
    /// Store documents from a JSON or CSV file, with the flags of cbimport
    #[command(subcommand, after_help = "Example:\n  settee import json -d users.jsonl -f lines -g '%id%'")]
    Import(Import),
    /// Write documents to a JSON file, with the flags of cbexport
    #[command(subcommand, after_help = "Example:\n  settee export json -f lines -o users.jsonl")]
    Export(Export),
    /// Serve the store to Couchbase SDKs and tools
    #[cfg(feature = "server")]
    Serve(Box<super::serve::Serve>),
    /// Show what each collection holds, the room on disk, and what waits to be forwarded
    Stats(super::upkeep::StatsOptions),
    /// Merge the store's files, and free the space of replaced, deleted and expired items
    #[command(after_help = "Example:\n  settee compact --data /var/lib/settee")]
    Compact,
    /// Verify every file and name what is lost; or repair the store
    Check(Check),
    /// Copy the store, as it is at one moment, into another folder
    Backup(Backup),
    /// Write closed hours to a folder or S3 as Parquet, and perhaps free their local copy
    #[cfg(feature = "lake")]
    Archive(super::archive::Archive),
    /// Run one fleet through four document models, and compare what they cost
    Bench(Box<Bench>),
    /// Print a synthetic fleet's readings as JSON Lines, CSV or one document for each unit
    Generate(Generate),
    /// Show what a served application's writes cost, by key pattern
    #[cfg(feature = "server")]
    Profile(super::profile::Profile),
    /// Move the readings in each device's document into hourly buckets
    Migrate(Migrate),
    /// Send the scope's readings to a Couchbase cluster, each exactly once
    #[cfg(feature = "cluster")]
    Forward(super::forward::Forward),
    /// Copy a Couchbase cluster's collections into the store
    #[cfg(feature = "cluster")]
    Pull(super::pull::Pull),
    /// Print a script with which a shell completes commands and options
    Completions(Completions),
}

impl Command {
    /// A command that opens a file which is not listed here finds none when it runs on a server.
    pub fn files(&self) -> Files {
        match self {
            Self::Query(command) => command.files(),
            Self::Import(command) => command.files(),
            Self::Export(command) => command.files(),
            Self::Backup(command) => command.files(),
            _ => Files::default(),
        }
    }
}
