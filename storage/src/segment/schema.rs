//! A segment's inferred schema: its shapes, and the column that each of their slots belongs to.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;
use zstd::bulk::{Compressor, Decompressor};

use super::zone::{self, Zone};
use crate::codec::{Reader, put_sized};
use crate::columns::{Find, Level};
use crate::row::{Field, Shape, ShapeTable};

/// Past this, rows of new shapes are kept as text: documents whose keys are data gain nothing from shapes.
const MAX_MEMORY: usize = 2 << 20;
/// More than any writer stores, since a template counts towards `MAX_MEMORY`.
const MAX_STORED: usize = 2 * MAX_MEMORY;

thread_local! {
    // Making one asks the CPU for its features, which in a virtual machine costs more than a small segment.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

pub(super) struct Schema {
    table: ShapeTable,
    /// For each shape, the column of each slot. Shapes share the column for a place that both have.
    columns: Vec<Box<[u32]>>,
    places: HashMap<Field, u32>,
    /// In a stored schema, those of the envelopes and those of the elements, by column.
    zones: [Vec<Zone>; 2],
}

impl Default for Schema {
    fn default() -> Self {
        let mut schema = Self {
            table: ShapeTable::default(),
            columns: Vec::new(),
            places: HashMap::default(),
            zones: Default::default(),
        };
        schema.add(Shape::unsplit().clone());
        schema
    }
}

impl Schema {
    /// The number of a shape, which is added unless the schema is full.
    #[inline]
    pub fn number(&mut self, shape: &Arc<Shape>) -> Option<usize> {
        self.table.find(shape).or_else(|| (self.table.memory() < MAX_MEMORY).then(|| self.add(shape.clone())))
    }

    #[inline]
    pub fn shape(&self, number: usize) -> Option<(&Arc<Shape>, &[u32])> {
        Some((self.table.shapes().get(number)?, &self.columns[number]))
    }

    pub fn shapes(&self) -> &[Arc<Shape>] {
        self.table.shapes()
    }

    pub fn column_count(&self) -> usize {
        self.places.len()
    }

    fn add(&mut self, shape: Arc<Shape>) -> usize {
        let columns = shape.fields.iter().map(|&field| {
            let next = self.places.len() as u32;
            *self.places.entry(field).or_insert(next)
        });
        self.columns.push(columns.collect());
        self.table.add(shape)
    }

    /// The range of the cells that `find` chooses at a level, if that is known.
    pub fn zone(&self, level: Level, find: &dyn Fn(&[u8]) -> Find) -> Option<Zone> {
        let (zones, mut all) = (&self.zones[level as usize], Zone::default());
        // The first shape is a single scalar or, only where there are no zones, text that was not split.
        zones.first()?;
        for (number, (shape, columns)) in self.shapes().iter().zip(&self.columns).enumerate() {
            match find(shape.template()) {
                Find::Slot(slot) => all.merge(*zones.get(*columns.get(slot)? as usize)?),
                Find::Row | Find::Array { .. } if number > 0 => return None,
                _ => {}
            }
        }
        Some(all)
    }

    pub fn encode(&self, zones: &[u8]) -> std::io::Result<Vec<u8>> {
        let mut templates = Vec::new();
        self.table.shapes()[1..].iter().for_each(|shape| put_sized(&mut templates, shape.template()));
        if !zones.is_empty() {
            put_sized(&mut templates, &[]);
            templates.extend_from_slice(zones);
        }
        // A store may be closed while its thread's locals are being dropped.
        let kept = COMPRESSOR.try_with(|zstd| zstd.borrow_mut().compress(&templates));
        kept.unwrap_or_else(|_| Compressor::default().compress(&templates))
    }

    pub fn decode(stored: &[u8]) -> Option<Self> {
        let len = zstd::zstd_safe::get_frame_content_size(stored).ok()??;
        let len = (len as usize).min(MAX_STORED);
        let kept = DECOMPRESSOR.try_with(|zstd| zstd.borrow_mut().decompress(stored, len));
        let templates = kept.unwrap_or_else(|_| Decompressor::default().decompress(stored, len)).ok()?;
        let mut reader = Reader::new(&templates);
        let mut schema = Self::default();
        while !reader.is_done() {
            match reader.sized()? {
                [] => schema.zones = [zone::decode(&mut reader)?, zone::decode(&mut reader)?],
                template => _ = schema.add(Arc::new(Shape::new(template))),
            }
        }
        Some(schema)
    }
}
