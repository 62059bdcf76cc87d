//! Packs up to 32 integers into as few bits as one of three simple models allows.
//!
//! The first byte holds the model in its top two bits and the width of each packed number in the rest.
//!
//! | Model | Then | Packed numbers |
//! |---|---|---|
//! | Offsets | the least value | each value's distance from it |
//! | Steps | the first value, the least step | each step's distance from the least |
//! | Sparse steps | the first value, a 32-bit mask of the steps that are not zero | those steps, zigzagged |

use crate::codec::{Reader, put_signed, unzigzag, zigzag};
use crate::cpu::for_each_cpu;

pub(super) const FRAME: usize = 32;
pub(super) type Ints = [i64; FRAME];

const OFFSETS: u8 = 0;
const STEPS: u8 = 1 << 6;
const SPARSE_STEPS: u8 = 2 << 6;
const WIDTH: u8 = 0x3f;
/// A number of more bits might not fit one unaligned word, so it takes all 64, written as `WIDTH`.
const WIDEST_PACKED: usize = 56;
const PACKED_ROOM: usize = 8 * FRAME + 8;

#[inline(always)]
fn width_of(spread: u64) -> usize {
    let bits = 64 - spread.leading_zeros() as usize;
    if bits > WIDEST_PACKED { 64 } else { bits }
}

fn put_head(out: &mut Vec<u8>, model: u8, width: usize, base: i64) {
    out.push(model | (width as u8).min(WIDTH));
    put_signed(out, base);
}

for_each_cpu! {
    /// `values` holds 1 to 32 numbers.
    pub(super) fn encode(out: &mut Vec<u8>, values: &[i64]) {
        match <&Ints>::try_from(values) {
            // With the length known, the loops unroll.
            Ok(full) => encode_any(out, full),
            Err(_) => encode_any(out, values),
        }
    }
}

#[inline(always)]
fn encode_any(out: &mut Vec<u8>, values: &[i64]) {
    let first = values[0];
    if values.iter().fold(0, |differs, value| differs | value ^ first) == 0 {
        return put_head(out, OFFSETS, 0, first);
    }
    // The first step stands twice, so that a full frame has a round number of them.
    let mut steps = [values[1].wrapping_sub(first); FRAME];
    for ((step, later), earlier) in steps[1..].iter_mut().zip(&values[1..]).zip(values) {
        *step = later.wrapping_sub(*earlier);
    }
    let extremes = |numbers: &[i64]| {
        numbers
            .iter()
            .fold((i64::MAX, i64::MIN), |(least, most), &number| (least.min(number), most.max(number)))
    };
    let ((least, greatest), (least_step, greatest_step)) = (extremes(values), extremes(&steps));
    let moved = (0..FRAME).fold(0_u32, |mask, at| mask | u32::from(steps[at] != 0) << at) >> 1;
    let moved = moved & ((1 << (values.len() - 1)) - 1);
    let steps = &steps[1..values.len()];
    let offset_width = width_of(greatest.wrapping_sub(least) as u64);
    let step_width = width_of(greatest_step.wrapping_sub(least_step) as u64);
    let sparse_width = width_of(zigzag(least_step) | zigzag(greatest_step));

    let offset_bits = offset_width * values.len();
    let step_bits = step_width * steps.len() + 8 * width_of(zigzag(least_step) | 1).div_ceil(7);
    let sparse_bits = sparse_width * moved.count_ones() as usize + 32;
    if offset_bits <= step_bits.min(sparse_bits) {
        put_head(out, OFFSETS, offset_width, least);
        pack(out, offset_width, values.iter().map(|value| value.wrapping_sub(least) as u64));
    } else if step_bits <= sparse_bits {
        put_head(out, STEPS, step_width, first);
        put_signed(out, least_step);
        pack(out, step_width, steps.iter().map(|step| step.wrapping_sub(least_step) as u64));
    } else {
        put_head(out, SPARSE_STEPS, sparse_width, first);
        out.extend_from_slice(&moved.to_le_bytes());
        pack(out, sparse_width, set_bits(moved).map(|at| zigzag(steps[at])));
    }
}

#[inline(always)]
pub(crate) fn set_bits(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(at)
    })
}

#[inline(always)]
fn pack(out: &mut Vec<u8>, width: usize, numbers: impl Iterator<Item = u64>) {
    if width > WIDEST_PACKED {
        return numbers.for_each(|number| out.extend_from_slice(&number.to_le_bytes()));
    }
    let mut packed = [0; PACKED_ROOM];
    let (mut len, mut word, mut bits) = (0, 0_u64, 0);
    for number in numbers {
        word |= number << bits;
        bits += width;
        packed[len & 255..][..8].copy_from_slice(&word.to_le_bytes());
        len += bits / 8;
        word >>= bits & !7;
        bits &= 7;
    }
    out.extend_from_slice(&packed[..len + usize::from(bits > 0)]);
}

/// Reads past `count` numbers, filling in at least the first `wanted` of them.
#[inline(always)]
pub(super) fn decode(reader: &mut Reader<'_>, count: usize, wanted: usize, out: &mut Ints) -> Option<()> {
    let head = reader.byte()?;
    let base = reader.signed()?;
    if head == OFFSETS {
        *out = [base; FRAME];
        return Some(());
    }
    decode_packed(reader, head, base, count, out.get_mut(..wanted)?)
}

/// Reads past `count` numbers.
#[inline(always)]
pub(super) fn skip(reader: &mut Reader<'_>, count: usize) -> Option<()> {
    let head = reader.byte()?;
    reader.varint()?;
    let (.., packed) = model(reader, head, count)?;
    reader.bytes((packed * stored_width(head)).div_ceil(8)).map(drop)
}

/// Reads what follows the base: the least step, the mask of steps, and how many numbers are packed.
#[inline(always)]
fn model(reader: &mut Reader<'_>, head: u8, count: usize) -> Option<(i64, u32, usize)> {
    match head & !WIDTH {
        OFFSETS => Some((0, 0, count)),
        STEPS => Some((reader.signed()?, 0, count.checked_sub(1)?)),
        SPARSE_STEPS => reader.u32().map(|moved| (0, moved, moved.count_ones() as usize)),
        _ => None,
    }
}

#[inline(always)]
fn stored_width(head: u8) -> usize {
    Some(usize::from(head & WIDTH)).filter(|&width| width <= WIDEST_PACKED).unwrap_or(64)
}

for_each_cpu! {
    fn decode_packed(reader: &mut Reader<'_>, head: u8, base: i64, count: usize, out: &mut [i64]) -> Option<()> {
        let ((least_step, moved, packed), width) = (model(reader, head, count)?, stored_width(head));
        let mask = if width == 64 { u64::MAX } else { (1 << width) - 1 };
        // With room for any 32 numbers and a word more, no load needs a check.
        let mut padded;
        let rest = reader.source.get(reader.at..)?;
        let source: &[u8; PACKED_ROOM] = match rest.first_chunk() {
            Some(source) => source,
            None => {
                padded = [0; PACKED_ROOM];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        reader.bytes((packed * width).div_ceil(8))?;
        let mut bit = 0;
        let mut next = || {
            let (word, shift) = (source[bit / 8 % 256..].first_chunk(), bit % 8);
            bit += width;
            word.map_or(0, |word| u64::from_le_bytes(*word) >> shift & mask)
        };
        let mut value = base;
        match head & !WIDTH {
            OFFSETS => out.iter_mut().for_each(|out| *out = base.wrapping_add(next() as i64)),
            STEPS => {
                for out in out {
                    *out = value;
                    value = value.wrapping_add(least_step.wrapping_add(next() as i64));
                }
            }
            _ => {
                let mut steps = [0; FRAME];
                set_bits(moved).for_each(|at| steps[at % FRAME] = unzigzag(next()));
                for (out, step) in out.iter_mut().zip(steps) {
                    *out = value;
                    value = value.wrapping_add(step);
                }
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::row::tests::seeded(2000))]

        #[test]
        fn any_numbers_come_back(
            first: i64,
            shift in 0..64_u32,
            zeros in 0..10_u8,
            steps in prop::collection::vec((any::<i64>(), 0..10_u8), 1..=FRAME),
            walk: bool,
        ) {
            let mut value = first;
            let values: Vec<i64> = steps.iter().map(|&(step, roll)| {
                let step = if roll < zeros { 0 } else { step >> shift };
                value = if walk { value } else { first }.wrapping_add(step);
                value
            }).collect();
            let mut stored = Vec::new();
            encode(&mut stored, &values);
            let (mut reader, mut out) = (Reader::new(&stored), [0; FRAME]);
            decode(&mut reader, values.len(), values.len(), &mut out).unwrap();
            prop_assert_eq!(&out[..values.len()], &values[..]);
            prop_assert!(reader.is_done());
        }
    }
}
