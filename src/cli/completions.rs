//! `settee completions`.

use std::io::Write;

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Arguments, Context, Result, Status};

#[derive(Args)]
#[command(after_help = "Examples:
  settee completions bash > ~/.local/share/bash-completion/completions/settee
  settee completions zsh > ~/.zfunc/_settee
  settee completions fish > ~/.config/fish/completions/settee.fish
  settee completions powershell | Out-String | Invoke-Expression")]
pub struct Completions {
    /// The shell that will read the script
    shell: Shell,
}

impl Completions {
    pub fn run(self, context: &mut Context) -> Result<Status> {
        // The generator panics if a write fails, as one to a closed pipe does.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Arguments::command(), "settee", &mut script);
        context.stdout.write_all(&script)?;
        Ok(Status::Done)
    }
}
