//! The guides under docs/, each run command by command.
#![cfg(unix)]

mod runner;

#[test]
fn migration() {
    runner::check("migration.md");
}

#[test]
fn lab() {
    runner::check("lab.md");
}

#[test]
#[ignore = "needs curl"]
fn testing() {
    runner::check("testing.md");
}

#[test]
fn readme() {
    runner::check("../README.md");
}

#[test]
fn the_page_on_queries_runs() {
    runner::check("query.md");
}

#[test]
#[cfg(all(feature = "cluster", feature = "server"))]
fn forwarding() {
    runner::check("forward.md");
}

#[test]
#[cfg(feature = "lake")]
fn the_page_on_external_collections_runs() {
    runner::check("external.md");
}

#[test]
#[cfg(feature = "lake")]
fn archive() {
    runner::check("archive.md");
}

#[test]
#[cfg(all(feature = "cluster", feature = "server"))]
fn gateway() {
    runner::check("gateway.md");
}
