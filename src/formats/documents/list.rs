//! The elements of a JSON array, which may be values of any kind.

use super::{Step, blank_len};
use crate::formats::json::frame::{Framing, end_of_container, end_of_string};

const NOT_A_LIST: &str = "this is not a JSON array; for one document a line, use --format lines";

#[derive(Default)]
pub(super) struct List {
    is_open: bool,
    /// Whether an element since the last good one was broken, and may have taken the bracket with it.
    is_in_doubt: bool,
}

pub(super) fn check_start(text: &[u8]) -> Result<(), &'static str> {
    if matches!(text.get(blank_len(text)), None | Some(b'[')) { Ok(()) } else { Err(NOT_A_LIST) }
}

impl List {
    pub fn step(&mut self, text: &[u8], is_last: bool) -> Result<Step, &'static str> {
        if let len @ 1.. = blank_len(text) {
            return Ok(Step::Gap(len));
        }
        let end = match (text.first(), self.is_open) {
            (None, true) if is_last && !self.is_in_doubt => {
                return Err("the array is not closed, so the file may have been cut short");
            }
            (None, _) => None,
            (Some(b'['), false) | (Some(b']'), true) => {
                self.is_open = !self.is_open;
                return Ok(Step::Gap(1));
            }
            // A byte-order mark may be arriving.
            (Some(0xef), false) if text.len() < 3 && !is_last => None,
            (Some(_), false) => return Err("there is text after the end of the array"),
            (Some(b','), true) => return Ok(Step::Gap(1)),
            (Some(b'{'), true) => {
                let Some(frame) = Framing { in_array: true }.next(text, 0, is_last) else {
                    return Ok(Step::Open);
                };
                self.is_in_doubt = frame.problem.is_some();
                return Ok(Step::Record { range: frame.range, problem: frame.problem });
            }
            // What is left of a broken object must not pass for elements.
            (Some(_), true) if self.is_in_doubt => {
                let frame = Framing { in_array: true }.next(text, 0, is_last);
                return Ok(frame.map_or(Step::Open, |frame| Step::Record {
                    range: frame.range,
                    problem: frame.problem,
                }));
            }
            (Some(b'['), true) => end_of_container(text, 0),
            (Some(b'"'), true) => end_of_string(text, 1).ok(),
            (Some(_), true) => text.iter().position(|byte| b",]\n".contains(byte)),
        };
        match end {
            Some(end) => Ok(Step::Record { range: 0..text[..end].trim_ascii_end().len(), problem: None }),
            None if is_last && !text.is_empty() => Err("an element of the array is broken or has no end"),
            None => Ok(Step::Open),
        }
    }
}
