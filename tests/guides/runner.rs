//! Runs the commands of a page under docs/, and compares what they print with what the page shows.
//!
//! Only `console` blocks are run. In those, a line that starts with `$ ` is a command for `sh`, and goes on
//! in the next line if it ends with `\` or `|`. The lines after it must appear in its output, in that order
//! but with any others between; `…` stands for any text, and a run of spaces for any other. A command must
//! succeed, unless it ends with `# exit N`. All of a page's commands run in one new folder, which has `examples/`.
//! Each has its own shell, with the variables that earlier ones exported. What they leave running is killed at the end.

use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use tempfile::{NamedTempFile, TempDir};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// A command may wait for a server that has failed to start.
const PATIENCE: Duration = Duration::from_secs(600);

struct Step {
    line: usize,
    command: String,
    shown: Vec<String>,
}

fn steps(page: &str) -> Vec<Step> {
    let (mut steps, mut is_in_block, mut goes_on) = (Vec::<Step>::new(), false, false);
    for (line, text) in (1..).zip(page.lines()) {
        if text.starts_with("```") {
            is_in_block = text == "```console";
            continue;
        }
        let command = text.strip_prefix("$ ");
        match (command, steps.last_mut()) {
            _ if !is_in_block => continue,
            (_, Some(step)) if goes_on => step.command += &format!("\n{text}"),
            (Some(command), _) => steps.push(Step { line, command: command.into(), shown: Vec::new() }),
            (None, step) => step.expect("a block starts with a command").shown.push(text.into()),
        }
        goes_on = (goes_on || command.is_some()) && text.ends_with(['\\', '|']);
    }
    steps
}

fn fits(shown: &str, printed: &str) -> bool {
    let [shown, printed] = [shown, printed].map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    let Some((start, rest)) = shown.split_once('…') else { return shown == printed };
    let (middle, end) = rest.rsplit_once('…').unwrap_or(("", rest));
    let between = printed.strip_prefix(start).and_then(|printed| printed.strip_suffix(end));
    between
        .and_then(|between| middle.split('…').try_fold(between, |left, part| Some(left.split_once(part)?.1)))
        .is_some()
}

/// Runs commands one after another, in one folder and one process group.
struct Session {
    dir: TempDir,
    /// Keeps the group's id in use until its input ends, and then kills the group: also if the test is killed.
    keeper: Child,
}

impl Session {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        fs::create_dir(dir.path().join("page")).unwrap();
        fs::write(dir.path().join("exported"), "").unwrap();
        symlink(Path::new(ROOT).join("examples"), dir.path().join("page/examples")).unwrap();
        let mut keeper = Command::new("sh");
        keeper.args(["-c", "read line; kill -KILL 0"]).stdin(Stdio::piped()).process_group(0);
        Self { dir, keeper: keeper.spawn().unwrap() }
    }

    /// The command's status, and all that it printed.
    fn run(&self, command: &str) -> (ExitStatus, String) {
        let programs = Path::new(env!("CARGO_BIN_EXE_settee")).parent().unwrap().to_owned();
        let path =
            env::join_paths([programs].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())));
        // A pipe would stay open for as long as a command in the background runs.
        let output = NamedTempFile::new().unwrap();
        let script = format!("exec 2>&1\n. \"$0\"\ntrap 'export -p > \"$0\"' EXIT\n{command}");
        let mut shell = Command::new("sh");
        shell
            .arg("-c")
            .arg(script)
            .arg(self.dir.path().join("exported"))
            .current_dir(self.dir.path().join("page"));
        // The user's own settings could send a command to another store, or through a proxy.
        shell.env_clear().env("PATH", path.unwrap()).env("TMPDIR", self.dir.path());
        shell.stdin(Stdio::null()).stdout(output.reopen().unwrap()).process_group(self.keeper.id() as i32);
        let (mut shell, started) = (shell.spawn().unwrap(), Instant::now());
        while shell.try_wait().unwrap().is_none() && started.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(5));
        }
        shell.kill().unwrap();
        let status = shell.wait().unwrap();
        (status, String::from_utf8_lossy(&fs::read(&output).unwrap()).into())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.keeper.wait();
    }
}

/// The number of commands, or what went wrong with the first that failed.
pub fn run(page: &str) -> Result<usize, String> {
    let (session, steps) = (Session::new(), steps(page));
    for Step { line, command, shown } in &steps {
        let (ending, printed) = session.run(command);
        let failure =
            |what: String| Err(format!("line {line}: `{command}` {what}. It printed:\n{printed:.4000}"));
        let status = command.rsplit_once("# exit ").map_or(0, |(_, status)| status.parse().unwrap());
        if ending.code() != Some(status) {
            return failure(format!("ended with {ending}"));
        }
        let mut lines = printed.lines();
        let mut shown = shown.iter().filter(|shown| !matches!(shown.trim(), "" | "…"));
        if let Some(missing) = shown.find(|shown| !lines.any(|printed| fits(shown, printed))) {
            return failure(format!("did not print `{missing}`"));
        }
    }
    Ok(steps.len())
}

/// Runs `docs/<name>`, which must have commands.
#[track_caller]
pub fn check(name: &str) {
    let page = fs::read_to_string(Path::new(ROOT).join("docs").join(name)).unwrap();
    match run(&page) {
        Ok(count) => assert!(count > 0, "docs/{name} has no commands"),
        Err(failure) => panic!("docs/{name}, {failure}"),
    }
}

#[test]
fn a_wrong_page_fails() {
    let block = |lines: &str| run(&format!("$ false\n```sh\n$ false\n```\n```console\n{lines}\n```\n"));
    assert_eq!(
        block("$ echo a b |\n  tee file\na   b\n$ cat file; echo cde; exit 3 # exit 3\n…b\nc…d…"),
        Ok(2)
    );
    for wrong in ["$ false", "$ echo ab\na", "$ echo ab\na…c", "$ echo ab\n…c…", "$ echo a; echo b\nb\na"]
    {
        assert!(block(wrong).is_err(), "{wrong}");
    }
}

#[test]
fn variables_last_for_the_page_and_background_commands_no_longer() {
    let dir = TempDir::new().unwrap();
    let pipe = dir.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let page = format!(
        "```console\n$ export A='a b'\n$ (echo $A; touch began; sleep 600; echo late) > {} &\n\
         $ until [ -e began ]; do sleep 0.1; done\n```\n",
        pipe.display()
    );
    // The pipe ends when all that could write to it have gone.
    let reader = std::thread::spawn(move || fs::read_to_string(pipe).unwrap());
    assert_eq!(run(&page), Ok(3));
    assert_eq!(reader.join().unwrap(), "a b\n");
}
