//! A body as it changes during one `mutate_in`. It is read and copied only when a spec needs that.

use bytes::Bytes;

use super::edit::{Outcome, Request, insertion, split_values};
use super::spec::Edit;
use super::step::Step;
use super::{Document, Outline, Path, PathError};
use crate::item::{ArrayEnd, Content, Splice};
use crate::{Datatype, Result};

/// The cheapest way to tell the engine what became of a body.
pub(crate) enum BodyChange<'a> {
    /// Elements for the array at `array_end`, which was not empty.
    Appended(Vec<&'a [u8]>),
    /// Each applies to the result of the one before. None means that the body is as it was.
    Spliced(Vec<Splice>),
    Replaced(Bytes),
}

pub(super) struct Body<'a, 'd> {
    original: &'d Document<'d>,
    /// The text after the first `applied` splices; none until it is read.
    text: Option<Bytes>,
    splices: Vec<Splice>,
    applied: usize,
    is_replaced: bool,
    /// The new elements, for as long as every change has been an append to the array at `array_end`.
    appended: Option<Vec<&'a [u8]>>,
    pub size: usize,
    pub content: Content,
    pub array_end: Option<ArrayEnd>,
    /// With every change so far.
    pub outline: Option<Outline>,
}

impl<'a, 'd> Body<'a, 'd> {
    pub fn of(original: &'d Document<'d>, outline: Option<Outline>) -> Self {
        let meta = &original.meta;
        Self {
            original,
            text: None,
            splices: Vec::new(),
            applied: 0,
            is_replaced: false,
            appended: Some(Vec::new()),
            size: meta.size as usize,
            content: meta.traits.content,
            array_end: meta.traits.array_end.clone(),
            outline,
        }
    }

    pub fn replace(&mut self, text: Bytes) {
        *self = Self {
            is_replaced: true,
            appended: None,
            size: text.len(),
            content: Content::of(&text),
            array_end: None,
            text: Some(text),
            ..Self::of(self.original, None)
        };
    }

    /// Makes one edit, and gives a counter's new value.
    pub fn edit(
        &mut self,
        step: &Step,
        edit: Edit,
        value: &'a [u8],
        create_parents: bool,
    ) -> Result<Option<i64>> {
        let path = step.path().map_err(step.blame())?;
        let known_array = self.array_end.as_ref().and_then(|end| Path::parse(&end.path).ok());
        if let Some(end) = &self.array_end
            && edit == Edit::Append
            && known_array.as_ref() == Some(path)
        {
            let elements = split_values(value, path.0.len() + 1).map_err(step.blame())?;
            let splice = insertion(self.size - end.tail as usize, &[b",", value]);
            if let Some(appended) = &mut self.appended {
                appended.extend(elements);
            }
            self.push(splice, true);
            return Ok(None);
        }

        // An outline cannot say what is in its array, and an append may make that the one to cut out.
        let outline = self.outline.as_ref().filter(|_| edit != Edit::Append);
        let request = Request { edit, path: &path.0, value, create_parents };
        let outcome = if let Some((outline, text)) = outline.and_then(|it| Some((it, it.text_for(path)?))) {
            request.run(text).map(|mut outcome| {
                outline.place(&mut outcome.splice);
                outcome
            })
        } else {
            let text = self.text()?;
            if self.content != Content::Json {
                return Err(step.blame()(PathError::NotJson));
            }
            let needs_array = known_array.as_ref().is_some_and(|array| array.overlaps(path));
            if edit != Edit::Append && !needs_array {
                let tail = self.array_end.as_ref().map(|end| end.tail as usize);
                self.outline = Outline::of(&text, known_array.as_ref().zip(tail));
            }
            request.run(&text)
        };
        let Outcome { splice, counter, closers } = outcome.map_err(step.blame())?;
        self.appended = None;
        if edit == Edit::Append && path.has_only_keys() {
            let tail = self.size - splice.range.end + closers;
            self.array_end = Some(ArrayEnd { path: step.text.into(), tail: tail as u32 });
            let array_had_elements = closers == 0 && splice.text.starts_with(b",");
            if array_had_elements && self.splices.is_empty() && !self.is_replaced {
                self.appended = Some(split_values(value, path.0.len() + 1).map_err(step.blame())?);
            }
        } else if known_array.is_none_or(|array| array.overlaps(path)) {
            self.array_end = None;
        } else if let Some(end) = &mut self.array_end
            && splice.range.start > self.size - end.tail as usize
        {
            end.tail = (end.tail as usize + splice.text.len() - splice.range.len()) as u32;
        }
        self.push(splice, edit == Edit::Append);
        Ok(counter)
    }

    /// The text with every change so far.
    pub fn text(&mut self) -> Result<Bytes> {
        let mut text = match self.text.take() {
            Some(text) => text,
            None => {
                let (text, datatype) = self.original.body()?;
                if self.content == Content::Unchecked {
                    self.content = if *datatype == Datatype::Json { Content::Json } else { Content::Binary };
                }
                text.clone()
            }
        };
        if self.applied < self.splices.len() {
            let mut edited = Vec::from(text);
            for splice in &self.splices[self.applied..] {
                edited.splice(splice.range.clone(), splice.text.iter().copied());
            }
            self.applied = self.splices.len();
            text = edited.into();
        }
        Ok(self.text.insert(text).clone())
    }

    pub fn into_change(mut self) -> Result<BodyChange<'a>> {
        Ok(match self.appended.take() {
            Some(elements) if !elements.is_empty() => BodyChange::Appended(elements),
            _ if self.is_replaced => BodyChange::Replaced(self.text()?),
            _ => BodyChange::Spliced(self.splices),
        })
    }

    fn push(&mut self, splice: Splice, is_append: bool) {
        // A whole copy would make each append cost the size of the document.
        let outline = self.outline.take().filter(|outline| !is_append || outline.has_cut());
        self.outline = outline.and_then(|outline| outline.after(&splice));
        self.size = self.size + splice.text.len() - splice.range.len();
        self.splices.push(splice);
    }
}
