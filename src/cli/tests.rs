//! What a terminal sees. The rest is tested through the binary, in `tests/cli`.

use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use settee::Durability;
use tempfile::TempDir;

use super::{Arguments, Context, Folder, Messages, Output, Status, Terminal, progress, run};

#[derive(Clone, Default)]
struct Screen(Arc<Mutex<Vec<u8>>>);

impl Screen {
    fn text(&self) -> String {
        String::from_utf8(self.0.lock().clone()).unwrap()
    }
}

impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs a command in `dir`, with its output and messages on one terminal.
fn on_terminal(dir: &TempDir, width: u16, line: &str) -> String {
    let (screen, terminal) = (Screen::default(), Some(Terminal { width: Some(width) }));
    let context = Context {
        store: Box::new(Folder::new(dir.path().join("store"), Durability::Never)),
        stdin: Box::new(io::empty()),
        stdin_is_terminal: false,
        stdout: Output::new(Box::new(screen.clone()), terminal),
        stderr: Messages::new(Box::new(screen.clone()), terminal),
        working_dir: dir.path().to_owned(),
        guest: None,
        remote: None,
        s3_variables: None,
        interrupt: Default::default(),
    };
    let words = ["settee"].into_iter().chain(line.split(' ')).map(Into::into);
    assert_eq!(run(Arguments::from_words(words).unwrap(), context), Status::Done, "{}", screen.text());
    screen.text()
}

fn with_files(files: &[(&str, &str)]) -> TempDir {
    let dir = TempDir::new().unwrap();
    files.iter().for_each(|(name, content)| std::fs::write(dir.path().join(name), content).unwrap());
    assert!(!on_terminal(&dir, 80, "ingest .").contains('{'));
    dir
}

#[test]
fn the_arguments_are_consistent() {
    <Arguments as clap::CommandFactory>::command().debug_assert();
}

#[test]
fn a_table_is_aligned_and_tells_devices_apart() {
    let dir = with_files(&[
        ("roof.jsonl", r#"{"ts":"2024-01-31T10:00:00Z","note":"晴れ","v":-1.5}"#),
        ("yard.jsonl", r#"{"ts":"2024-01-31T10:00:00Z","v":2}"#),
    ]);
    assert_eq!(
        on_terminal(&dir, 80, "read"),
        "device  ts                    note     v\n\
         ──────  ────────────────────  ────  ────\n\
         roof    2024-01-31T10:00:00Z  晴れ  -1.5\n\
         yard    2024-01-31T10:00:00Z           2\n"
    );
    assert!(on_terminal(&dir, 80, "read roof --json").starts_with("{\"ts\""));
}

#[test]
fn a_table_fits_the_terminal_and_says_what_it_leaves_out() {
    let reading = format!(r#"{{"ts":"2024-01-31T10:00:00Z","note":"{}","last":1}}"#, "x".repeat(200));
    let dir = with_files(&[("roof.jsonl", &reading)]);
    for (width, note) in
        [(80, "Long cells are cut"), (60, "1 more column (last)"), (10, "(note, last)"), (1, "No room")]
    {
        let screen = on_terminal(&dir, width, "read");
        let (table, message) = screen.trim_end().rsplit_once('\n').unwrap();
        assert!(table.lines().all(|line| line.chars().count() <= width.into()), "{screen}");
        assert!(table.contains('…') && message.contains(note), "{screen}");
    }
}

#[test]
fn stored_text_cannot_drive_the_terminal() {
    let reading =
        "{\"serial\":\"a\\u001b[2J\",\"ts\":\"2024-01-31T10:00:00Z\",\"\\u001b]0;\":\"\u{9b}2J\u{202e}\\r\"}";
    let dir = with_files(&[("in.jsonl", reading)]);
    on_terminal(&dir, 80, "put c k \x1b[2J\u{9b}");
    for line in [
        "read",
        "read --csv",
        "read --json",
        "keys readings",
        "keys readings --csv",
        "get c k",
        "stats --csv",
    ] {
        let screen = on_terminal(&dir, 200, line);
        assert!(
            screen.contains("[2J") && !screen.contains(['\x1b', '\u{9b}', '\u{202e}', '\r']),
            "{line}: {screen:?}"
        );
    }
}

#[test]
fn progress_shows_only_on_a_terminal_and_is_cleared() {
    for terminal in [Some(Terminal { width: Some(60) }), None] {
        let screen = Screen::default();
        let progress = progress::Progress::bytes(&Messages::new(Box::new(screen.clone()), terminal));
        std::thread::sleep(progress::DELAY);
        progress.show(1_000, Some(4_000));
        drop(progress);
        let text = screen.text();
        assert_eq!(
            text.contains("1.00 kB of 4.00 kB") && text.ends_with("\x1b[2K"),
            terminal.is_some(),
            "{text:?}"
        );
        assert_eq!(text.is_empty(), terminal.is_none());
    }
}
