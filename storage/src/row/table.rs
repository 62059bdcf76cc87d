//! Numbers the shapes that one log or segment uses.

use std::sync::Arc;

use hashbrown::HashTable;

use super::Shape;

#[derive(Default)]
pub(crate) struct ShapeTable {
    shapes: Vec<Arc<Shape>>,
    numbers: HashTable<u32>,
    memory: usize,
}

impl ShapeTable {
    pub fn shapes(&self) -> &[Arc<Shape>] {
        &self.shapes
    }

    pub fn memory(&self) -> usize {
        self.memory
    }

    #[inline]
    pub fn find(&self, shape: &Arc<Shape>) -> Option<usize> {
        let found = self.numbers.find(shape.hash, |&number| self.shapes[number as usize].same_as(shape));
        found.map(|&number| number as usize)
    }

    pub fn add(&mut self, shape: Arc<Shape>) -> usize {
        let number = self.shapes.len();
        self.numbers.insert_unique(shape.hash, number as u32, |&other| self.shapes[other as usize].hash);
        self.memory += shape.memory();
        self.shapes.push(shape);
        number
    }

    pub fn truncate(&mut self, len: usize) {
        if len < self.shapes.len() {
            self.memory -= self.shapes.drain(len..).map(|shape| shape.memory()).sum::<usize>();
            self.numbers.retain(|number| (*number as usize) < len);
        }
    }
}
