//! The random steps of a run.

use std::ops::Bound;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use settee_storage::Removal;

use super::plain::{Body, Document, Edit, Write};
use crate::support::DAY;

pub type Key = Vec<u8>;
/// A collection's position in the run, and a key.
pub type Place = (usize, Key);

#[derive(Clone, Debug)]
pub enum Range {
    Between(Bound<Key>, Bound<Key>),
    Prefix(Key),
}

#[derive(Clone, Debug)]
pub enum Step {
    Batch(Vec<(Place, Write)>),
    Deferred(Vec<(Place, Vec<Edit>)>),
    /// Enough writes to one item that its patches are folded.
    Repeat(Place, Write, usize),
    /// Enough keys to fill several pages.
    Fill(usize, Write, usize),
    /// A bulk expiry: the collection, the prefix, the TTL, and whether only for items without one.
    Expire(usize, Key, u32, bool),
    Wait(u32),
    /// Sets the wall clock this far behind the true time.
    SetClock(u32),
    /// Sets the wall clock years ahead, takes these steps, and puts it right.
    Leap(Vec<Step>),
    Flush,
    Compact,
    Reopen,
    Recreate(usize),
    Snapshot,
    Scan(usize, Range, Option<Key>),
    /// Reads at most this many changes from the feed.
    Follow(usize),
    CheckAll,
}

fn key() -> impl Strategy<Value = Key> {
    let odd: &[&[u8]] = &[
        b"\0",
        b"\xff",
        b"\xff\xff",
        b"k",
        b"k::",
        b"k::a::",
        b"k::a::2026120",
        b"k::a::20261201",
        b"k::a::00000000",
        b"k::a::99999999\xff",
        b"k::a:::20261201",
        b"k::a::b::20261201",
        b"::::20261202",
        &[b'k'; 246],
    ];
    prop_oneof![
        12 => "k::a::2026120[12]00".prop_map(String::into_bytes),
        3 => "k::[ab]::2026120[1-3]0[01]".prop_map(String::into_bytes),
        2 => select(odd.iter().map(|key| key.to_vec()).collect::<Vec<_>>()),
        1 => vec(any::<u8>(), 1..4),
    ]
}

fn place() -> impl Strategy<Value = Place> {
    (0..2_usize, key())
}

fn value() -> impl Strategy<Value = String> {
    prop_oneof![
        r#"\{"ts":"2026-12-01T00:0[0-9]:00(\.[05]{1,3})?Z","v":[1-9](\.[05]{1,2})?\}"#,
        r#"-?[1-9][0-9]{0,2}|null|true|"[a-c\]]{0,3}"|\[\]|\[1,\[2\]\]|\{\}"#,
    ]
}

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let edit = prop_oneof![
        6 => vec(value(), 1..3).prop_map(|values| Edit::Append(0, values)),
        1 => vec(value(), 1..40).prop_map(|values| Edit::Append(1, values)),
        1 => (0..2_usize, value()).prop_map(|(array, value)| Edit::Prepend(array, value)),
        1 => (0..2_usize).prop_map(Edit::RemoveLast),
        2 => (0..3_usize, value()).prop_map(|(field, value)| Edit::Set(field, value)),
    ];
    prop_oneof![3 => vec(edit.clone(), 1), 1 => vec(edit, 2..4)]
}

fn ttl() -> impl Strategy<Value = u32> {
    select(vec![0, 0, 0, 1, 10, 100, 5 * DAY])
}

fn store() -> impl Strategy<Value = Write> {
    let document = (select(vec![0, 0, 300, 12_000]), vec(value(), 0..12), vec(value(), 0..3), value());
    let body = prop_oneof![
        6 => document.prop_map(|(padding, a, b, field)| {
            let fields = [(); 3].map(|()| field.clone());
            Body::Document(Document { padding, arrays: [a, b], fields, margins: [0; 2] })
        }),
        1 => vec(any::<u8>(), 0..6).prop_map(Body::Bytes),
        1 => "[0-9]{1,2}".prop_map(|number| Body::Bytes(number.into())),
    ];
    (body, select(vec![0, 7, u32::MAX]), ttl(), prop::bool::weighted(0.15))
        .prop_map(|(body, flags, ttl, must_be_new)| Write::Store { body, flags, ttl, must_be_new })
}

fn write() -> impl Strategy<Value = Write> {
    let bytes = select(vec![&b" "[..], b" ", b" ", b"", b"1", b"\xff\0"]);
    prop_oneof![
        5 => store(),
        8 => edits().prop_map(Write::Edit),
        1 => select(vec![Removal::Delete, Removal::Eviction]).prop_map(Write::Remove),
        2 => ttl().prop_map(|ttl| Write::Touch { ttl }),
        2 => (any::<bool>(), bytes).prop_map(|(at_end, bytes)| Write::Concatenate { at_end, bytes: bytes.into() }),
        1 => (select(vec!["user", "_system"]), value()).prop_map(|(name, value)| Write::SetXattr(name, value)),
    ]
}

fn range() -> impl Strategy<Value = Range> {
    let bound = || prop_oneof![1 => Just(Bound::Unbounded), 2 => key().prop_map(Bound::Included), 2 => key().prop_map(Bound::Excluded)];
    prop_oneof![
        2 => (bound(), bound()).prop_map(|(start, end)| Range::Between(start, end)),
        1 => (key(), 0..18_usize).prop_map(|(key, len)| Range::Prefix(key.into_iter().take(len).collect())),
    ]
}

pub fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        60 => vec((place(), write()), 1).prop_map(Step::Batch),
        10 => vec((place(), write()), 2..5).prop_map(Step::Batch),
        8 => vec((place(), edits()), 1..3).prop_map(Step::Deferred),
        2 => (place(), write(), 2..20_usize).prop_map(|(place, write, times)| Step::Repeat(place, write, times)),
        1 => (0..2_usize, write(), 1..80_usize).prop_map(|(at, write, keys)| Step::Fill(at, write, keys)),
        5 => select(vec![1, 1, 9, 100, DAY, 3 * DAY]).prop_map(Step::Wait),
        5 => (0..2_usize, key(), select(vec![0, 0, 3, 6, 14, 250]), ttl(), any::<bool>()).prop_map(
            |(at, key, len, ttl, only_unset)| Step::Expire(at, key.into_iter().take(len).collect(), ttl, only_unset)
        ),
        2 => select(vec![0, 0, 1, 50, DAY, u32::MAX]).prop_map(Step::SetClock),
        1 => vec(select(vec![Step::Flush, Step::Reopen, Step::Follow(usize::MAX), Step::Wait(100)]), 0..4)
            .prop_map(Step::Leap),
        12 => Just(Step::Flush),
        2 => Just(Step::Compact),
        3 => Just(Step::Reopen),
        1 => prop_oneof![(0..2_usize).prop_map(Step::Recreate), Just(Step::CheckAll)],
        2 => Just(Step::Snapshot),
        6 => (0..2_usize, range(), prop::option::weighted(0.3, key()))
            .prop_map(|(at, range, after)| Step::Scan(at, range, after)),
        5 => select(vec![0, 1, 2, 5, usize::MAX, usize::MAX]).prop_map(Step::Follow),
    ]
}
