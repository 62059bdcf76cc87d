//! The document models, through the library.

mod known_cases;
mod sampling;

use std::ops::ControlFlow;

use settee::lab::Fleet;
use settee::lab::bench::{Bench, Figures, Model, Workload};

/// Its readings take 230 bytes with their commas.
fn fleet(units: u32, chatty: u32, days: f64) -> Fleet {
    Fleet { units, chatty, days, sample_bytes: Some(229), ..Fleet::default() }
}

fn run<const N: usize>(bench: &Bench, models: [Model; N], workload: &Workload) -> [Figures; N] {
    let bench = Bench { models: models.into(), ..bench.clone() };
    bench.run(workload, |_, _| ControlFlow::Continue(())).unwrap().models.try_into().unwrap()
}
