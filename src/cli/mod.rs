//! The command line: arguments and printing only.
//!
//! A command is a function of its arguments and a [`Context`], and touches nothing else of the
//! process. It can therefore run in whichever process owns the store.

#[cfg(not(unix))]
mod alone;
#[cfg(feature = "lake")]
mod archive;
mod arguments;
mod backup;
mod bench;
mod bounds;
mod changes;
mod check;
mod cluster;
mod collections;
mod completions;
mod context;
mod destination;
mod evicted;
mod expire;
mod export;
#[cfg(feature = "lake")]
mod external;
mod failure;
mod fleet;
mod folder;
#[cfg(feature = "cluster")]
mod forward;
mod generate;
#[cfg(test)]
mod help;
mod import;
mod ingest;
#[cfg(feature = "server")]
mod intake;
mod interrupt;
mod items;
mod keys;
mod lookup;
#[cfg(feature = "server")]
mod max_disk;
mod migrate;
mod mutate;
#[cfg(feature = "server")]
mod profile;
mod progress;
#[cfg(feature = "cluster")]
mod pull;
mod query;
mod read;
#[cfg(all(unix, feature = "server"))]
mod remote;
mod rows;
mod series;
#[cfg(feature = "server")]
mod serve;
#[cfg(unix)]
mod sharing;
#[cfg(unix)]
mod signals;
mod target;
#[cfg(test)]
mod tests;
mod text;
mod upkeep;
#[cfg(feature = "cluster")]
mod upstream;
mod values;

use std::io::Write;

#[cfg(not(unix))]
use alone::{sharing, signals};
pub use arguments::Arguments;
use arguments::Command;
use context::Files;
pub use context::{Context, Messages, Output, Terminal};
pub use failure::Status;
use failure::{Failure, Result};
pub use folder::Folder;
pub use interrupt::Interrupt;
#[cfg(all(unix, feature = "server"))]
use remote::choose_store;

/// Runs a command to its end, and reports any failure.
pub fn run(arguments: Arguments, mut context: Context) -> Status {
    let names_damage = matches!(arguments.command, Command::Check(_));
    let (words, login) = (arguments.words.clone(), arguments.global.login());
    let files = arguments.command.files();
    let mut outcome = choose_store(&arguments, &mut context).and_then(|()| dispatch(arguments, &mut context));
    // The command got no further than asking for the store, so it can start again there.
    if let Some(owner) = context.store.take_owner() {
        outcome = owner.run((words, login), files, &mut context);
    }
    if let Some(store) = context.store.in_use().filter(|_| !names_damage) {
        check::warn(store, &context.stderr);
    }
    if let Some(store) = context.store.in_use().filter(|_| context.guest.is_none()) {
        // Closing tells of any readings that the disk limit has dropped with no copy elsewhere.
        let stderr = context.stderr.clone();
        store.on_notice(move |notice| stderr.say(notice));
    }
    let status = outcome.unwrap_or_else(|failure| failure.report(&context.stderr));
    if context.guest.is_none() {
        signals::divert(None);
    }
    let host = context.store.host();
    let seen_off = host.map_or(Ok(()), |host| host.see_guests_off(&mut context.stdout, &context.stderr));
    // The store goes first, so that a command further down a pipe finds it free.
    let released = context.store.release().map_err(|cause| Failure::about("cannot close the store", cause));
    let flushed = context.stdout.flush().map_err(Failure::from);
    [seen_off, released, flushed]
        .into_iter()
        .filter_map(|step| Some(step.err()?.report(&context.stderr)))
        .fold(status, Status::max)
}

#[cfg(not(all(unix, feature = "server")))]
fn choose_store(arguments: &Arguments, _: &mut Context) -> Result<()> {
    let lacking = |_| Err(Failure::WrongUsage("this build of Settee has no --server".into()));
    arguments.global.server.as_ref().map_or(Ok(()), lacking)
}

fn dispatch(Arguments { global, command, .. }: Arguments, context: &mut Context) -> Result<Status> {
    match command {
        Command::Ingest(command) => command.run(&global, context),
        Command::Read(command) => command.run(&global, context),
        Command::Series(command) => command.run(&global, context),
        Command::Query(command) => command.run(&global, context),
        Command::Put(command) => command.run(&global, context),
        Command::Get(command) => command.run(&global, context),
        Command::Delete(command) => command.run(&global, context),
        Command::Touch(command) => command.run(&global, context),
        Command::Lookup(command) => command.run(&global, context),
        Command::Mutate(command) => command.run(&global, context),
        Command::Keys(command) => command.run(&global, context),
        Command::Expire(command) => command.run(&global, context),
        Command::Collection(command) => command.run(&global, context),
        Command::Import(command) => command.run(&global, context),
        Command::Export(command) => command.run(&global, context),
        Command::Check(command) => command.run(&global, context),
        #[cfg(feature = "lake")]
        Command::Archive(command) => command.run(&global, context),
        Command::Backup(command) => command.run(&global, context),
        #[cfg(feature = "server")]
        Command::Serve(command) => command.run(&global, context),
        Command::Bench(command) => command.run(&global, context),
        #[cfg(feature = "server")]
        Command::Profile(command) => command.run(&global, context),
        Command::Generate(command) => command.run(&global, context),
        Command::Migrate(command) => command.run(&global, context),
        #[cfg(feature = "cluster")]
        Command::Forward(command) => command.run(&global, context),
        #[cfg(feature = "cluster")]
        Command::Pull(command) => command.run(&global, context),
        Command::Completions(command) => command.run(context),
        Command::Stats(options) => upkeep::stats(&options, &global, context),
        Command::Compact => upkeep::compact(&global, context),
    }
}
