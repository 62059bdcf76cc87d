//! The guides under docs/, each run command by command.
#![cfg(unix)]

mod runner;

#[test]
fn migration() {
    runner::check("migration.md");
}
