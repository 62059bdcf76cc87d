//! The shell's line editor and history, in the process of the user's terminal.

use std::io::{self, Cursor, Read, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Behavior, CompletionType, Config};
use settee::query::syntax::split;

use super::completion::Words;
use super::shell::{Order, PROMPT_MARK, Prompt};
use crate::cli::{Context, Failure, Interrupt, Messages, Result, signals};

/// How soon Ctrl-C is noticed while a statement runs.
const POLL: Duration = Duration::from_millis(30);
const HISTORY_ENTRIES: usize = 5000;

/// Puts the editor in the place of standard input, and has the prompts among the messages go to it.
pub fn install(context: &mut Context) -> Result<()> {
    let (sender, prompts) = mpsc::channel();
    let stderr = context.stderr.clone();
    let terminal = SavedTerminal::now();
    let editor = Editor::new(prompts, stderr.clone())
        .map_err(|cause| Failure::about("cannot start the shell", cause))?;
    context.stdin = Box::new(editor);
    context.stderr = Messages::new(
        Box::new(Sieve { stderr, prompt: Vec::new(), sender, _terminal: terminal }),
        context.stderr.terminal,
    );
    Ok(())
}

struct Editor {
    lines: rustyline::Editor<Words, FileHistory>,
    history: Option<PathBuf>,
    prompts: Receiver<Prompt>,
    stderr: Messages,
    /// Raised by Ctrl-C while a statement runs.
    interrupt: Interrupt,
    unread: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Editor {
    fn new(prompts: Receiver<Prompt>, stderr: Messages) -> rustyline::Result<Self> {
        let config = Config::builder()
            .max_history_size(HISTORY_ENTRIES)?
            .history_ignore_space(true)
            .completion_type(CompletionType::List)
            .behavior(Behavior::PreferTerm);
        let mut lines = rustyline::Editor::with_config(config.build())?;
        let history = history_path();
        // At first there is none.
        let _ = history.as_ref().map(|path| lines.load_history(path));
        Ok(Self {
            lines,
            history,
            prompts,
            stderr,
            interrupt: Interrupt::default(),
            unread: Cursor::default(),
            has_ended: false,
        })
    }

    /// `None` when the user leaves.
    fn order(&mut self) -> Option<Order> {
        let prompt = loop {
            match self.prompts.recv_timeout(POLL) {
                Ok(prompt) => break prompt,
                Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) if self.interrupt.is_raised() => {
                    self.interrupt = Interrupt::default();
                    // The terminal has echoed ^C.
                    self.stderr.say("");
                    return Some(Order::Stop);
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
        };
        signals::divert(None);
        self.lines.set_helper(Some(Words { keyspaces: prompt.keyspaces }));
        loop {
            match self.lines.readline(if prompt.in_transaction { "settee*> " } else { "settee> " }) {
                Ok(text) if is_farewell(&text) => return None,
                Ok(text) if split(&text).next().is_some() => {
                    self.remember(&text);
                    self.interrupt = Interrupt::default();
                    signals::divert(Some(self.interrupt.clone()));
                    return Some(Order::Run(text));
                }
                Ok(_) | Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Io(cause)) if cause.kind() == io::ErrorKind::InvalidData => {
                    self.stderr.say("error: what was typed is not UTF-8");
                }
                Err(_) => return None,
            }
        }
    }

    fn remember(&mut self, text: &str) {
        if text.to_ascii_lowercase().contains("password") {
            return;
        }
        let _ = self.lines.add_history_entry(text);
        // On Unix the editor makes the file with the mode 0600.
        if let Some(path) = &self.history
            && let Err(cause) = self.lines.append_history(path)
        {
            self.stderr.say(format_args!("warning: no history is kept in {}: {cause}", path.display()));
            self.history = None;
        }
    }
}

impl Read for Editor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.position() == self.unread.get_ref().len() as u64 && !self.has_ended {
            match self.order() {
                Some(order) => {
                    self.unread = Cursor::new([serde_json::to_vec(&order)?, b"\n".into()].concat())
                }
                None => self.has_ended = true,
            }
        }
        self.unread.read(buffer)
    }
}

/// The ways in which other shells are left.
pub fn is_farewell(text: &str) -> bool {
    let word = text.trim().trim_end_matches(';').trim_start_matches(['\\', '.']);
    ["exit", "quit", "q"].iter().any(|farewell| word.eq_ignore_ascii_case(farewell))
}

fn history_path() -> Option<PathBuf> {
    match std::env::var_os("SETTEE_HISTORY") {
        Some(path) => (!path.is_empty()).then(|| path.into()),
        None => Some(std::env::home_dir()?.join(".settee_history")),
    }
}

/// Takes the prompts out of the messages.
struct Sieve {
    stderr: Messages,
    /// The part of one that has come so far.
    prompt: Vec<u8>,
    sender: Sender<Prompt>,
    _terminal: SavedTerminal,
}

impl Write for Sieve {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.prompt.is_empty() && bytes.first() != Some(&PROMPT_MARK) {
            return self.stderr.write_unescaped(bytes).map(|()| bytes.len());
        }
        self.prompt.extend_from_slice(bytes);
        if self.prompt.ends_with(b"\n") {
            let prompt = serde_json::from_slice(&std::mem::take(&mut self.prompt)[1..])?;
            self.sender.send(prompt).map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Puts the terminal's modes back, in case the command ends while the editor is reading: the store's owner may go.
struct SavedTerminal(#[cfg(unix)] Option<(std::fs::File, rustix::termios::Termios)>);

impl SavedTerminal {
    fn now() -> Self {
        #[cfg(unix)]
        let saved = std::fs::File::open("/dev/tty").ok().and_then(|tty| {
            let modes = rustix::termios::tcgetattr(&tty).ok()?;
            Some((tty, modes))
        });
        Self(
            #[cfg(unix)]
            saved,
        )
    }
}

#[cfg(unix)]
impl Drop for SavedTerminal {
    fn drop(&mut self) {
        if let Some((tty, modes)) = &self.0 {
            let _ = rustix::termios::tcsetattr(tty, rustix::termios::OptionalActions::Now, modes);
        }
    }
}
