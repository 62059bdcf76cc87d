//! The bench's disk figure against the kernel's. The count is the process's, so this test has one to itself.
#![cfg(target_os = "linux")]

use std::ops::ControlFlow;

use settee::lab::Fleet;
use settee::lab::bench::{Bench, Model, Workload};

/// The bytes given to write calls, and those sent towards a disk.
fn kernel_counts() -> [f64; 2] {
    let text = std::fs::read_to_string("/proc/self/io").unwrap();
    ["wchar: ", "write_bytes: "]
        .map(|name| text.lines().find_map(|line| line.strip_prefix(name)?.parse().ok()).unwrap())
}

#[test]
fn disk_bytes_agree_with_the_kernel() {
    for (model, units) in [(Model::Replace, 4), (Model::HOURLY, 100)] {
        let workload = Workload::of_fleet(Fleet { units, chatty: 0, days: 1.0, ..Fleet::default() }).unwrap();
        let before = kernel_counts();
        let bench = Bench { models: vec![model], ..Bench::default() };
        let findings = bench.run(&workload, |_, _| ControlFlow::Continue(())).unwrap();
        let [called, sent] = [0, 1].map(|index| kernel_counts()[index] - before[index]);
        // A temporary folder that is in memory sends nothing to a disk.
        let kernel = if sent > 0.0 { sent } else { called };
        let ours = findings.models[0].disk_bytes_written.unwrap() as f64;
        assert!((ours / kernel - 1.0).abs() < 0.1, "{model}: {ours}, against {sent} sent and {called} given");
    }
}
