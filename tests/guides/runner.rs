//! Runs the commands of a page under docs/, and compares what they print with what the page shows.
//!
//! Only `console` blocks are run. In those, a line that starts with `$ ` is a command for `sh`, and goes on
//! in the next line if it ends with `\` or `|`. The lines after it must appear in its output, in that order
//! but with any others between; `…` stands for any text, and a run of spaces for any other. A command must
//! succeed, unless it ends with `# exit N`. All of a page's commands run in one new folder, each in its own shell.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use tempfile::TempDir;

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

/// The number of commands, or what went wrong with the first that failed.
pub fn run(page: &str) -> Result<usize, String> {
    let (folder, steps) = (TempDir::new().unwrap(), steps(page));
    let programs = Path::new(env!("CARGO_BIN_EXE_settee")).parent().unwrap().to_owned();
    let path = env::join_paths([programs].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())));
    let path = path.unwrap();
    for Step { line, command, shown } in &steps {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("exec 2>&1\n{command}")).current_dir(&folder).stdin(Stdio::null());
        let output = shell.env("PATH", &path).env_remove("SETTEE_DATA").output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        let failure =
            |what: String| Err(format!("line {line}: `{command}` {what}. It printed:\n{printed:.4000}"));
        let status = command.rsplit_once("# exit ").map_or(0, |(_, status)| status.parse().unwrap());
        if output.status.code() != Some(status) {
            return failure(format!("ended with {}", output.status));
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
    let page = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(name)).unwrap();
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
