//! Decides whether a column's cells are numbers or text, and with which decimal mark.

use std::cmp::Ordering;

use settee_storage::push_string;

use crate::formats::error::{BadRow, quoted};
use crate::formats::fields::{Field, words};
use crate::formats::number::{plain_number, push_number};
use crate::formats::options::DecimalMark::{self, Comma, Point};

/// A column whose name ends in one of these holds labels, however much they look like numbers.
const LABEL_WORDS: [&str; 12] =
    ["serial", "firmware", "fw", "version", "mac", "imei", "iccid", "eui", "zip", "postcode", "phone", "hex"];

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Kind {
    /// Every cell is text.
    Labels,
    /// Most of the first cells are numbers.
    Numbers,
    /// A cell is a number if it plainly is one.
    #[default]
    Mixed,
}

#[derive(Clone, Default)]
pub(super) struct Column {
    pub name: String,
    /// The comma, quoted name and colon that come before a value.
    pub key: Vec<u8>,
    pub kind: Kind,
    /// The mark that the column's own cells prove.
    pub mark: Option<DecimalMark>,
    /// Whether the column holds fractions, and so no identifiers.
    has_fractions: bool,
}

impl Column {
    pub fn examine(field: &Field) -> Self {
        let cells = field.filled();
        let count = |test: &dyn Fn(&str) -> bool| cells.clone().filter(|cell| test(cell)).count();
        let (all, numbers) = (cells.clone().count(), count(&is_number));
        let has_fractions = count(&|cell| cell.contains(['.', ',']) && is_number(cell)) > 0;
        let is_code = |cell: &str| {
            cell.bytes().all(|byte| byte.is_ascii_alphanumeric())
                && cell.bytes().any(|byte| byte.is_ascii_digit())
                && cell.bytes().any(|byte| byte.is_ascii_alphabetic())
        };
        let codes = count(&is_code);
        let has_ids = !has_fractions && (count(&is_zero_padded) > 0 || (codes > 1 && codes * 10 >= all));
        let has_versions = count(&|cell| is_version(cell) && !is_number(cell)) * 2 > numbers;
        let is_label = words(&field.name).last().is_some_and(|word| LABEL_WORDS.contains(&word.as_str()));
        let kind = match () {
            () if is_label || has_ids || has_versions => Kind::Labels,
            () if (numbers + count(&is_decorated_number)) * 2 > all => Kind::Numbers,
            () => Kind::Mixed,
        };
        let mut marks = MarkSurvey::default();
        cells.filter(|_| kind == Kind::Numbers).for_each(|cell| marks.add(cell));
        Self { kind, mark: marks.winner(), has_fractions, ..Self::default() }
    }

    /// Appends the cell's value, and says whether it is something other than text.
    #[inline]
    pub fn push(
        &self,
        json: &mut Vec<u8>,
        cell: &str,
        table_mark: Option<DecimalMark>,
    ) -> Result<bool, BadRow> {
        if self.kind != Kind::Labels {
            let mark = self.mark.or(table_mark);
            if plain_number(cell.as_bytes()).is_some_and(|has_point| !has_point || mark != Some(Comma)) {
                json.extend_from_slice(cell.as_bytes());
                return Ok(true);
            }
            if !cell.as_bytes()[0].is_ascii_alphabetic() && self.push_unusual_number(json, cell, mark)? {
                return Ok(true);
            }
            if let Some(boolean) = ["true", "false"].iter().find(|word| cell.eq_ignore_ascii_case(word)) {
                json.extend_from_slice(boolean.as_bytes());
                return Ok(true);
            }
        }
        push_string(json, cell);
        Ok(false)
    }

    fn push_unusual_number(
        &self,
        json: &mut Vec<u8>,
        cell: &str,
        mark: Option<DecimalMark>,
    ) -> Result<bool, BadRow> {
        let could_be_id = is_zero_padded(cell) || cell.bytes().all(|byte| byte.is_ascii_hexdigit());
        if (could_be_id && !self.has_fractions) || (is_list(cell) && self.kind != Kind::Numbers) {
            return Ok(false);
        }
        if mark.is_none() && cell.contains(',') && fits(cell) == (true, true) {
            return Err(ambiguity(cell));
        }
        let may_differ = mark.is_none() || self.kind == Kind::Numbers;
        let mark = mark.unwrap_or(Point);
        Ok(push_number(json, cell, mark) || (may_differ && push_number(json, cell, mark.other())))
    }
}

fn is_zero_padded(cell: &str) -> bool {
    cell.len() > 1 && cell.starts_with('0') && cell.bytes().all(|byte| byte.is_ascii_digit())
}

/// `43 %`, `(12.5)` and `12.5-` stay text, but in a column that reports it.
fn is_decorated_number(cell: &str) -> bool {
    let bare = cell
        .trim_start_matches(['(', '$', '€', '£'])
        .trim_end_matches(|letter: char| !letter.is_ascii_digit());
    (1..=6).contains(&(cell.len() - bare.len())) && is_number(bare) && !is_number(cell)
}

fn is_version(cell: &str) -> bool {
    cell.matches('.').count() >= 2 && cell.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit())
}

/// `118,118,118,118` and `192.168.100.200` are grouped like thousands, but seldom are.
fn is_list(cell: &str) -> bool {
    let count = |mark| cell.bytes().filter(|&byte| byte == mark).count();
    matches!((count(b'.'), count(b',')), (0, 3..) | (3.., 0))
}

/// Whether the cell is a number with a decimal point, and with a decimal comma.
fn fits(cell: &str) -> (bool, bool) {
    let mut scratch = Vec::new();
    (push_number(&mut scratch, cell, Point), push_number(&mut scratch, cell, Comma))
}

pub(super) fn is_number(cell: &str) -> bool {
    fits(cell) != (false, false) && !is_list(cell)
}

fn ambiguity(cell: &str) -> BadRow {
    BadRow::new(format!(
        "the comma in {} could mark decimals or thousands; pass --decimal comma or --decimal point",
        quoted(cell.as_bytes())
    ))
}

/// Counts the cells that only one decimal mark can read.
#[derive(Default)]
pub(crate) struct MarkSurvey {
    points: usize,
    commas: usize,
    /// A cell such as `1,234` or, failing that, `1.234`.
    doubtful: Option<String>,
    doubts_points: bool,
}

impl MarkSurvey {
    pub(super) fn new(doubts_points: bool) -> Self {
        Self { doubts_points, ..Self::default() }
    }

    pub fn add(&mut self, cell: &str) {
        if !cell.contains(['.', ',']) || is_list(cell) {
            return;
        }
        match fits(cell) {
            (true, false) => self.points += 1,
            (false, true) => self.commas += 1,
            (true, true)
                if self.doubtful.as_ref().is_none_or(|it| !it.contains(',') && cell.contains(',')) =>
            {
                self.doubtful = Some(cell.to_owned());
            }
            _ => {}
        }
    }

    fn winner(&self) -> Option<DecimalMark> {
        match self.points.cmp(&self.commas) {
            Ordering::Greater => Some(Point),
            Ordering::Less => Some(Comma),
            Ordering::Equal => None,
        }
    }

    /// Whether one mark leads by too much to be in doubt.
    pub fn is_settled(&self) -> bool {
        self.points.abs_diff(self.commas) >= 100
    }

    /// Whether more cells are worth reading.
    pub fn wants_more(&self) -> bool {
        self.doubtful.as_ref().is_some_and(|cell| self.doubts_points || cell.contains(','))
            && self.winner().is_none()
    }

    /// The mark, or `None` if nothing but `1.234` depends on one. That is read with a decimal point.
    pub fn verdict(&self) -> Result<Option<DecimalMark>, BadRow> {
        match (self.winner(), &self.doubtful) {
            (None, Some(cell)) if cell.contains(',') => Err(ambiguity(cell)),
            (winner, _) => Ok(winner),
        }
    }
}
