//! Ways in for the targets in `fuzz/`, which would spend their time opening stores otherwise.

use std::hint::black_box;
use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use crate::folder::Folder;
use crate::fs::OsFileSystem;
use crate::manifest::LogInfo;
use crate::memtable::{Chain, Collapsed, Memtable};
use crate::row::Printer;
use crate::segment::{KeyHash, Label, Output, PageCache, Salvager, Segment, SegmentCursor, SegmentWriter};
use crate::subdoc::{BodyChange, Document, Lookups, Mutations};
use crate::version::{Assembly, Head, TextSink};
use crate::{
    Cas, Catalog, CollectionId, LookupResult, LookupSpec, MutateSpec, Partitioning, Result, Row, log,
};

/// The text of a row.
pub fn print(row: Row<'_>) -> Vec<u8> {
    let mut printer = Printer::default();
    printer.row(row);
    printer.text().to_vec()
}

fn with_document<T>(body: &[u8], f: impl FnOnce(&Document<'_>) -> T) -> T {
    let mut meta = Document::blank().meta;
    meta.size = body.len() as u32;
    Arc::make_mut(&mut meta.traits).content = crate::item::Content::of(body);
    let (key, value, element_bounds) = (Bytes::new(), Bytes::copy_from_slice(body), Bytes::new());
    let item = crate::Item { key, value, meta: meta.clone(), element_bounds };
    f(&Document::stored(meta, &|| Ok(item.clone())))
}

/// What `lookup_in` finds in an item with this body.
pub fn lookup(body: &[u8], specs: &[LookupSpec]) -> Result<LookupResult> {
    with_document(body, |document| Lookups::new(specs)?.run(document, 0))
}

/// What `mutate_in` makes of this body.
pub fn mutate(body: &[u8], specs: &[MutateSpec]) -> Result<Vec<u8>> {
    let mutated =
        with_document(body, |document| Mutations::new(specs, false)?.run(document, None, None, (Cas(1), 1)))?;
    let mut body = body.to_vec();
    match mutated.body {
        BodyChange::Replaced(new) => body = new.into(),
        BodyChange::Spliced(all) => all.into_iter().for_each(|one| drop(body.splice(one.range, one.text))),
        BodyChange::Appended(elements) => {
            let at = body.len() - mutated.traits.tail();
            body.splice(at..at, elements.into_iter().flat_map(|element| [b",", element].concat()));
        }
    }
    assert_eq!(mutated.size, body.len());
    assert_eq!(mutated.traits.content, crate::item::Content::of(&body));
    assert!(mutated.traits.xattrs.iter().all(|(_, value)| crate::is_json(value)));
    Ok(body)
}

/// The operations in a log file's records.
pub fn read_log(file: &[u8], closed_len: u64) -> Result<Vec<u8>> {
    black_box(log::read_label(1, file));
    let info = LogInfo { file: 1, first_seq: 1, closed_len, follows_gap: false };
    log::read(Path::new("log"), Some(file), &info).map(|contents| contents.ops)
}

/// Replays a log's operations, and then reads and seals one collection. `None` if they make no sense.
pub fn replay(ops: &[u8], scratch: &Path) -> Option<()> {
    let table = Memtable::replay(1, ops.to_vec())?;
    let mut chain = Chain::default();
    let collection = table.key(table.entries().last()?).0;
    write_segment(scratch, |writer| {
        for entry in table.sorted(table.entries().filter(|&entry| table.key(entry).0 == collection)) {
            let (_, key) = table.key(entry);
            match table.collapse(entry, u64::MAX, &mut chain)? {
                (head, Collapsed::Text(text)) => {
                    apply_to_any_base(&head, &text);
                    writer.add_text(key, head, &text).ok()?;
                }
                (head, Collapsed::Rows) => {
                    let (mut text, tail) = (TextSink::default(), head.meta.traits.tail());
                    apply_to_any_base(
                        &head,
                        text.print(head.form, tail, |sink| table.visit(&mut chain, sink))?,
                    );
                    writer.begin(key, &head).ok()?;
                    table.visit(&mut chain, writer)?;
                }
            }
        }
        Some(())
    })
}

/// Reads each segment in a file as a repair, a scan, a get and a compaction do.
pub fn read_segments(file: &[u8], scratch: &Path) {
    for label in Label::search(1, file, 0).take(2) {
        let segment = Arc::new(Segment::new(label.info, Arc::default(), Some(Bytes::copy_from_slice(file))));
        black_box((salvage(&segment), scan(&segment), rewrite(&segment, scratch)));
    }
}

fn salvage(segment: &Segment) -> Option<()> {
    let mut salvager = Salvager::from(segment, &[])?;
    loop {
        black_box(salvager.version());
        salvager.advance().then_some(())?;
    }
}

fn scan(segment: &Arc<Segment>) -> Option<()> {
    let cache = PageCache::new(1 << 20, 0);
    let mut cursor = SegmentCursor::from(segment, Bound::Unbounded).ok()??;
    loop {
        let head = cursor.head().ok()?;
        black_box(head.meta.xattrs().iter().count());
        match cursor.shared_item(&cache, Bound::Unbounded).ok()? {
            Some(item) => _ = black_box((item.key(), item.value(), item.timeline("readings"))),
            None => apply_to_any_base(&head, cursor.text(&head).ok()?),
        }
        black_box(segment.may_hold(KeyHash::of(cursor.key())).ok()?);
        if let Some(mut found) = SegmentCursor::at(segment, cursor.key(), None).ok()? {
            black_box(found.item(&cache).ok()?);
        }
        cursor.advance().ok()?.then_some(())?;
    }
}

fn rewrite(segment: &Arc<Segment>, scratch: &Path) -> Option<()> {
    let mut cursor = SegmentCursor::from(segment, Bound::Unbounded).ok()??;
    write_segment(scratch, |writer| {
        loop {
            let head = cursor.head().ok()?;
            writer.begin(cursor.key(), &head).ok()?;
            cursor.visit(writer).ok()?;
            if !cursor.advance().ok()? {
                return Some(());
            }
        }
    })
}

fn apply_to_any_base(head: &Head, text: &[u8]) {
    let mut assembly = Assembly::default();
    if head.form.needs_base() && assembly.add_change(head, text, &Default::default()).is_some() {
        black_box(assembly.into_delta().and_then(|delta| delta.apply(&[b' '; 1024])));
    }
}

fn write_segment(scratch: &Path, fill: impl FnOnce(&mut SegmentWriter<'_, '_>) -> Option<()>) -> Option<()> {
    let folder = Folder::new(Arc::new(OsFileSystem), scratch, false);
    let mut output = Output::new(&folder);
    let mut writer = SegmentWriter::new(&mut output, CollectionId(1), Partitioning::Day, 0, 64)
        .expect("the scratch folder takes files");
    fill(&mut writer)?;
    writer.finish(&Catalog::default(), &[]).ok().map(drop)
}
