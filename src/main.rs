//! The `settee` command. This file gives it the process's own streams and arguments.

mod cli;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use cli::{Arguments, Context, Folder, Interrupt, Messages, Output, Terminal};

fn main() -> ExitCode {
    #[cfg(feature = "lake")]
    keep_quiet_about_damaged_files();
    let arguments = Arguments::from_words(std::env::args_os()).unwrap_or_else(|error| error.exit());
    let terminal = |stream: console::Term| {
        stream.is_term().then(|| Terminal { width: stream.size_checked().map(|(_, width)| width) })
    };
    let context = Context {
        store: Box::new(Folder::new(arguments.global.data.clone(), arguments.global.sync)),
        stdin: Box::new(io::stdin()),
        stdin_is_terminal: io::stdin().is_terminal(),
        stdout: Output::new(Box::new(io::stdout()), terminal(console::Term::stdout())),
        stderr: Messages::new(Box::new(io::stderr()), terminal(console::Term::stderr())),
        // Joining a path to this leaves it as it was typed, for messages.
        working_dir: PathBuf::new(),
        guest: None,
        remote: None,
        s3_variables: None,
        interrupt: Interrupt::default(),
    };
    ExitCode::from(cli::run(arguments, context) as u8)
}

/// The command reports such a file by its name.
#[cfg(feature = "lake")]
fn keep_quiet_about_damaged_files() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !settee::lake::is_decoding() {
            report(panic);
        }
    }));
}
