//! Progress bars, on standard error when that is a terminal.

use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{fmt, io};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle, TermLike};

use super::Messages;

/// Work that is quicker than this shows no bar.
pub const DELAY: Duration = Duration::from_millis(300);
const DRAWS_A_SECOND: u8 = 10;
const BYTES_OF_TOTAL: &str = "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left";

/// A count of work done, which is cleared from the terminal when it is dropped.
pub struct Progress {
    stderr: Messages,
    started: Instant,
    bar: OnceLock<ProgressBar>,
    /// What is shown when there is no total.
    open_ended: &'static str,
    with_total: &'static str,
}

impl Progress {
    pub fn bytes(stderr: &Messages) -> Self {
        Self::new(stderr, "{spinner} {decimal_bytes} read in {elapsed}")
    }

    pub fn written(stderr: &Messages) -> Self {
        Self::new(stderr, "{spinner} {decimal_bytes} written in {elapsed}")
    }

    pub fn documents(stderr: &Messages) -> Self {
        let with_total = "{wide_bar} {human_pos} of {human_len} documents, {eta} left";
        Self { with_total, ..Self::new(stderr, "{spinner} {human_pos} documents in {elapsed}") }
    }

    pub fn share(stderr: &Messages) -> Self {
        Self { with_total: "{wide_bar} {percent}%, {elapsed}", ..Self::new(stderr, "{spinner} {elapsed}") }
    }

    fn new(stderr: &Messages, open_ended: &'static str) -> Self {
        Self {
            stderr: stderr.clone(),
            started: Instant::now(),
            bar: OnceLock::new(),
            open_ended,
            with_total: BYTES_OF_TOTAL,
        }
    }

    pub fn show(&self, done: u64, total: Option<u64>) {
        if self.started.elapsed() < DELAY {
            return;
        }
        let template = if total.is_some() { self.with_total } else { self.open_ended };
        self.bar.get_or_init(|| bar(&self.stderr, total, template)).set_position(done);
    }
}

/// Shows that work of unknown length goes on, until it is dropped.
pub fn spinner(stderr: &Messages, activity: &'static str) -> ProgressBar {
    let spinner = bar(stderr, None, "{spinner} {msg}, {elapsed}").with_message(activity);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_secs(1) / u32::from(DRAWS_A_SECOND));
    }
    spinner
}

fn bar(stderr: &Messages, total: Option<u64>, template: &'static str) -> ProgressBar {
    let Some(terminal) = stderr.terminal else { return ProgressBar::hidden() };
    let screen = Screen { stderr: stderr.clone(), width: terminal.width.unwrap_or(80) };
    ProgressBar::with_draw_target(
        total,
        ProgressDrawTarget::term_like_with_hz(Box::new(screen), DRAWS_A_SECOND),
    )
    .with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
    .with_finish(ProgressFinish::AndClear)
}

/// Lets indicatif draw on a command's standard error, which need not be the process's.
struct Screen {
    stderr: Messages,
    width: u16,
}

impl Screen {
    fn move_cursor(&self, steps: usize, direction: char) -> io::Result<()> {
        if steps == 0 { Ok(()) } else { self.write_str(&format!("\x1b[{steps}{direction}")) }
    }
}

impl fmt::Debug for Screen {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Screen").field("width", &self.width).finish_non_exhaustive()
    }
}

impl TermLike for Screen {
    fn width(&self) -> u16 {
        self.width
    }

    fn move_cursor_up(&self, steps: usize) -> io::Result<()> {
        self.move_cursor(steps, 'A')
    }

    fn move_cursor_down(&self, steps: usize) -> io::Result<()> {
        self.move_cursor(steps, 'B')
    }

    fn move_cursor_right(&self, steps: usize) -> io::Result<()> {
        self.move_cursor(steps, 'C')
    }

    fn move_cursor_left(&self, steps: usize) -> io::Result<()> {
        self.move_cursor(steps, 'D')
    }

    fn write_line(&self, line: &str) -> io::Result<()> {
        self.write_str(&format!("{line}\n"))
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        self.stderr.write_unescaped(text)
    }

    fn clear_line(&self) -> io::Result<()> {
        self.write_str("\r\x1b[2K")
    }

    fn flush(&self) -> io::Result<()> {
        Ok(())
    }
}
