//! The command line: arguments and printing only.
//!
//! A command is a function of its arguments and a [`Context`], and touches nothing else of the
//! process. It can therefore run in whichever process owns the store.

mod arguments;
mod backup;
mod changes;
mod check;
mod cluster;
mod collections;
mod context;
mod expire;
mod export;
mod failure;
mod folder;
mod import;
mod ingest;
mod items;
mod keys;
mod lookup;
mod mutate;
mod progress;
mod read;
mod rows;
mod target;
#[cfg(test)]
mod tests;
mod text;
mod upkeep;
mod values;

use std::io::Write;

pub use arguments::Arguments;
use arguments::Command;
pub use context::{Context, Messages, Output, Terminal};
pub use failure::Status;
use failure::{Failure, Result};
pub use folder::Folder;

/// Runs a command to its end, and reports any failure.
pub fn run(arguments: Arguments, mut context: Context) -> Status {
    let names_damage = matches!(arguments.command, Command::Check(_));
    let outcome = dispatch(arguments, &mut context);
    if let Some(store) = context.store.in_use().filter(|_| !names_damage) {
        check::warn(store, &context.stderr);
    }
    // The store goes first, so that a command further down a pipe finds it free.
    let released = context.store.release().map_err(|cause| Failure::about("cannot close the store", cause));
    let flushed = context.stdout.flush().map_err(Failure::from);
    [outcome, released.map(|()| Status::Done), flushed.map(|()| Status::Done)]
        .into_iter()
        .map(|step| step.unwrap_or_else(|failure| failure.report(&context.stderr)))
        .fold(Status::Done, Status::max)
}

fn dispatch(Arguments { global, command }: Arguments, context: &mut Context) -> Result<Status> {
    match command {
        Command::Ingest(command) => command.run(&global, context),
        Command::Read(command) => command.run(&global, context),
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
        Command::Backup(command) => command.run(&global, context),
        Command::Stats => upkeep::stats(&global, context),
        Command::Compact => upkeep::compact(&global, context),
    }
}
