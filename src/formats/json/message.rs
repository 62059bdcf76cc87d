//! The JSON objects in a message.

use memchr::memchr;

use super::frame::{Framing, end_of_container};
use super::members::{Member, for_each_member, minify, scalar_text};
use super::stamp::{OwnTs, syntax_error};
use super::{MAX_PATH_STEPS, copy_without_missing};
use crate::formats::error::BadRow;
use crate::formats::message::{Envelope, Lines, Messages, Sink};

const NOT_AN_OBJECT: &str = "not a JSON object";
/// Each field under a longer name would cost that name's length again.
const MAX_PATH_BYTES: usize = 256;

impl Messages {
    pub(in crate::formats) fn is_one_object(text: &[u8]) -> bool {
        let text = text.trim_ascii();
        text.starts_with(b"{") && end_of_container(text, 0) == Some(text.len())
    }

    pub(in crate::formats) fn has_member(object: &[u8], name: &str) -> bool {
        let mut has_it = false;
        for_each_member(object, |member| has_it |= member.is_named(name));
        has_it
    }

    pub(in crate::formats) fn read_objects(
        &mut self,
        text: &[u8],
        envelope: &Envelope,
        sink: &mut impl Sink,
    ) {
        // Most often a message is exactly one object, and then it needs no scan to find its end.
        let trimmed = text.trim_ascii();
        if memchr(b'\n', trimmed).is_none() && self.read_object(trimmed, envelope, sink).is_ok() {
            return;
        }
        let framing = Framing { in_array: trimmed.starts_with(b"[") };
        let (mut at, mut lines, mut compact) = (0, Lines::starting_at(1), Vec::new());
        while let Some(frame) = framing.next(text, at, true).filter(|_| !sink.is_stopped()) {
            at = frame.range.end;
            let written = &text[frame.range.clone()];
            let outcome = match frame.problem {
                Some(_) if written.starts_with(b"#") || written.starts_with(b"//") => Ok(()),
                Some(problem) => Err(BadRow::new(problem)),
                None if framing.in_array || memchr(b'\n', written).is_some() => {
                    minify(written, &mut compact);
                    self.read_object(&compact, envelope, sink)
                }
                None => self.read_object(written, envelope, sink),
            };
            if let Err(reason) = outcome {
                let better_reason = frame.problem.is_none().then(|| syntax_error(written)).flatten();
                sink.reject(lines.at(text, frame.range.start), written, better_reason.unwrap_or(reason));
            }
        }
    }

    fn read_object(
        &mut self,
        object: &[u8],
        envelope: &Envelope,
        sink: &mut impl Sink,
    ) -> Result<(), BadRow> {
        if object.len() > crate::formats::MAX_RECORD_BYTES {
            return Err(BadRow::too_long());
        }
        let (mut object, mut filtered) = (object, Vec::new());
        if !self.settings.missing.is_empty() {
            copy_without_missing(object, &self.settings.missing, &mut filtered)
                .ok_or(BadRow::new(NOT_AN_OBJECT))?;
            object = &filtered;
        }
        let (mut own_ts, mut path, mut is_empty) = (OwnTs::default(), String::new(), true);
        self.chooser.start();
        for_each_member(object, |member| {
            is_empty = false;
            own_ts.notice(member);
            self.offer(member, &mut path, 1);
        })
        .ok_or(BadRow::new(NOT_AN_OBJECT))?;
        if is_empty {
            return Err(BadRow::new("the object has no fields"));
        }
        let Some(identity) = self.identify(None, sink)? else { return Ok(()) };
        self.json.clear();
        own_ts.stamp(object, &identity.ts, &mut self.json)?;
        let verbatim = self.json.is_empty().then_some(object);
        self.deliver(&identity, verbatim, (envelope, envelope.unnamed().unwrap_or_default()), sink)
    }

    /// `path` is empty, or ends in a dot.
    #[inline]
    fn offer(&mut self, member: Member, path: &mut String, steps: usize) {
        let Some(name) = scalar_text(member.key) else { return };
        let is_container = member.value.starts_with(b"{") && steps < MAX_PATH_STEPS;
        if path.is_empty() && !is_container {
            return self.chooser.offer(&name, || scalar_text(member.value));
        }
        let start = path.len();
        path.push_str(&name);
        if !is_container {
            self.chooser.offer(path, || scalar_text(member.value));
        } else if path.len() < MAX_PATH_BYTES {
            path.push('.');
            for_each_member(member.value, |inner| self.offer(inner, path, steps + 1));
        }
        path.truncate(start);
    }
}
