//! Criterion benchmarks of the library: `cargo bench --bench store [FILTER]`.
//!
//! Writes are unsynced, so that the figures are the store's and not the disk's. `benches/peers` measures
//! synced writes, and Settee beside other stores.

mod fixture;
mod ingest;
mod items;
mod series;

use criterion::Criterion;

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    series::appends(&mut criterion);
    series::reads(&mut criterion);
    items::upsert(&mut criterion);
    items::array_append(&mut criterion);
    items::reads(&mut criterion);
    ingest::files(&mut criterion);
    criterion.final_summary();
}
