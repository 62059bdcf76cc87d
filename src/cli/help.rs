//! Holds `--help` to the parser: every command has an example, and every example can be typed.

use std::ffi::OsString;

use clap::{Command, CommandFactory};

use super::Arguments;

/// Each command, from `settee` itself down, with the names that lead to it.
fn commands() -> Vec<(Vec<String>, Command)> {
    let mut found = vec![(Vec::new(), Arguments::command())];
    let mut next = 0;
    while let Some((names, command)) = found.get(next).cloned() {
        let below = |inner: &Command| ([&names[..], &[inner.get_name().into()]].concat(), inner.clone());
        found.extend(command.get_subcommands().map(below));
        next += 1;
    }
    found
}

/// The indented lines under "Example:" or "Examples:".
fn examples(command: &Command) -> Vec<String> {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let lines = help.lines().skip_while(|line| !line.starts_with("Example")).skip(1);
    lines.map_while(|line| line.strip_prefix("  ")).map(Into::into).collect()
}

/// Parses each `settee` of a shell's command line, and gives the names of the commands that they run.
fn parse(line: &str) -> Result<Vec<Vec<String>>, String> {
    let words = shlex::split(line).ok_or("a quote is not closed")?;
    let is_operator = |word: &String| matches!(word.as_str(), "|" | "<" | ">" | ">>" | "2>" | "&" | "&&");
    let calls = words
        .split(is_operator)
        .filter_map(|words| Some(&words[words.iter().position(|word| word == "settee")?..]));
    calls
        .map(|words| {
            Arguments::from_words(words.iter().map(OsString::from)).map_err(|error| error.to_string())?;
            let matches = Arguments::command().get_matches_from(words);
            let chosen = std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand());
            Ok(chosen.map(|(name, _)| name.into()).collect())
        })
        .collect()
}

#[test]
fn every_command_has_an_example_and_every_example_parses() {
    for (names, command) in commands() {
        let parsed = |line: &String| parse(line).unwrap_or_else(|error| panic!("`{line}`: {error}"));
        let shown = Vec::from_iter(examples(&command).iter().flat_map(parsed));
        assert!(shown.iter().any(|shown| shown.starts_with(&names)), "{names:?} has no example of itself");
    }
}

#[test]
fn a_wrong_example_is_caught() {
    let parsed = parse("A=1 settee generate | settee --json collection list > 'a b' # settee nothing");
    assert_eq!(parsed.unwrap(), [vec!["generate"], vec!["collection", "list"]]);
    for wrong in ["settee read --lost 1h", "cat a | settee touch c k", "settee get c 'k"] {
        assert!(parse(wrong).is_err(), "{wrong}");
    }
}

#[test]
fn every_command_and_argument_is_described() {
    for (names, command) in commands() {
        assert!(command.get_about().is_some(), "{names:?}");
        for argument in command.get_arguments().filter(|argument| !argument.is_hide_set()) {
            assert!(argument.get_help().is_some(), "{names:?} {}", argument.get_id());
        }
    }
}

#[test]
fn the_manual_names_every_command() {
    let page = include_str!("../../docs/cli.md");
    for name in Arguments::command().get_subcommands().map(Command::get_name) {
        assert!([" ", "`"].iter().any(|end| page.contains(&format!("`{name}{end}"))), "{name}");
    }
}
