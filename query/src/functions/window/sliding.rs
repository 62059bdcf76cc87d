//! An aggregate of each row's frame.

use std::ops::Range;

use super::Partition;
use super::frames::{Frames, Parts};
use crate::budget::Budget;
use crate::functions::aggregates::{Accumulator, Aggregate};
use crate::{Result, Value};

/// The number of rows that a leaf of the tree stands for.
const LEAF_ROWS: usize = 16;

pub fn aggregate(
    aggregate: Aggregate,
    distinct: bool,
    partition: &Partition,
    frames: &Frames,
    budget: &Budget,
) -> Result<Vec<Value>> {
    let empty = Accumulator::new(aggregate, distinct);
    let tree = (!empty.keeps_values() && !frames.are_running()).then(|| Tree::new(&empty, partition));
    let mut results: Vec<Value> = Vec::with_capacity(partition.order.len());
    let mut memory = budget.reservation();
    let (mut accumulator, mut held): (_, Parts) = (empty.clone(), Parts::default());
    for row in 0..partition.order.len() {
        let frame = frames.of(row);
        if let Some(last) = results.last().filter(|_| frame == held) {
            results.push(last.clone());
            continue;
        }
        if frame[0].start == held[0].start
            && frame[0].end >= held[0].end
            && frame[1..] == held[1..]
            && held[1..].iter().all(Range::is_empty)
        {
            add_rows(&mut accumulator, partition, held[0].end..frame[0].end);
        } else {
            accumulator = empty.clone();
            for part in frame.clone() {
                match &tree {
                    Some(tree) => tree.add_rows(&mut accumulator, partition, part),
                    None => add_rows(&mut accumulator, partition, part),
                }
            }
        }
        held = frame;
        let result = accumulator.finish();
        if let Value::Array(array) = &result {
            memory.grow(size_of_val(array.as_slice()))?;
        }
        if empty.keeps_values() || row.is_multiple_of(1024) {
            budget.check_time()?;
        }
        results.push(result);
    }
    Ok(results)
}

fn add_rows(accumulator: &mut Accumulator, partition: &Partition, rows: Range<usize>) {
    for row in rows.filter(|&row| partition.included[row]) {
        accumulator.add(&partition.arguments[row][0]);
    }
}

/// A segment tree, which gives any run's aggregate in logarithmic time. Node `n` merges nodes `2n` and `2n + 1`.
struct Tree(Vec<Accumulator>);

impl Tree {
    fn new(empty: &Accumulator, partition: &Partition) -> Self {
        let leaves = partition.order.len() / LEAF_ROWS;
        let mut nodes = vec![empty.clone(); 2 * leaves];
        for (leaf, node) in nodes[leaves..].iter_mut().enumerate() {
            add_rows(node, partition, leaf * LEAF_ROWS..(leaf + 1) * LEAF_ROWS);
        }
        for child in (2..nodes.len()).rev() {
            let (parents, rest) = nodes.split_at_mut(child);
            parents[child / 2].include(&rest[0]);
        }
        Self(nodes)
    }

    fn add_rows(&self, accumulator: &mut Accumulator, partition: &Partition, rows: Range<usize>) {
        let (first, last) = (rows.start.div_ceil(LEAF_ROWS), rows.end / LEAF_ROWS);
        if first >= last {
            return add_rows(accumulator, partition, rows);
        }
        add_rows(accumulator, partition, rows.start..first * LEAF_ROWS);
        add_rows(accumulator, partition, last * LEAF_ROWS..rows.end);
        let (mut low, mut high) = (self.0.len() / 2 + first, self.0.len() / 2 + last);
        while low < high {
            if low % 2 == 1 {
                accumulator.include(&self.0[low]);
            }
            if high % 2 == 1 {
                accumulator.include(&self.0[high - 1]);
            }
            (low, high) = (low.div_ceil(2), high / 2);
        }
    }
}
