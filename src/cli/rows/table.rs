//! Rows as a table that fits a terminal.

use std::io::Write;

use console::{Alignment, measure_text_width, pad_str, truncate_str};
use settee::formats::table::{Cell, Columns};

use super::Sink;
use crate::cli::text::{counted, printable};
use crate::cli::{Messages, Output, Result};

const GAP: &str = "  ";
/// No column is cut to less than this, which holds a UUID or a time in nanoseconds.
const LEAST_CUT: usize = 36;
const NAMED_HIDDEN_COLUMNS: usize = 12;

pub fn print(
    stdout: &mut Output,
    stderr: &Messages,
    columns: &mut Columns,
    rows: impl Fn(Sink) -> Result<()>,
) -> Result<()> {
    let all = &columns.all().to_vec();
    let wanted: Vec<_> =
        all.iter().map(|column| column.width.max(measure_text_width(&printable(&column.heading)))).collect();
    let room = stdout.terminal.and_then(|terminal| terminal.width);
    let widths = room.map_or_else(|| wanted.clone(), |room| fit(&wanted, room.into()));

    let mut write = |cells: Vec<Cell>| {
        let mut line = String::new();
        for ((cell, &width), column) in cells.iter().zip(&widths).zip(all) {
            let text = printable(&cell.text);
            let alignment = if column.has_text { Alignment::Left } else { Alignment::Right };
            let cut = if measure_text_width(&text) > width {
                truncate_str(&text, width, "…")
            } else {
                (*text).into()
            };
            line += &pad_str(&cut, width, alignment, None);
            line += GAP;
        }
        Ok(writeln!(stdout, "{}", line.trim_end())?)
    };
    write(all.iter().map(|column| Cell::text(&column.heading)).collect())?;
    write(widths.iter().map(|&width| Cell { text: "─".repeat(width).into(), is_number: false }).collect())?;
    rows(&mut |row| write(columns.arrange(row)?.collect()))?;
    stdout.flush()?;

    let hidden = &all[widths.len()..];
    if !hidden.is_empty() {
        let names: Vec<_> = hidden.iter().take(NAMED_HIDDEN_COLUMNS).map(|column| &*column.heading).collect();
        let (count, names) = (counted(hidden.len() as u64, "more column"), names.join(", "));
        let rest = if hidden.len() > NAMED_HIDDEN_COLUMNS { ", …" } else { "" };
        stderr.say(format_args!("No room for {count} ({names}{rest}); --csv and --json show everything"));
    } else if widths != wanted {
        stderr.say("Long cells are cut; --csv and --json show everything");
    }
    Ok(())
}

/// The widths of as many of the first columns as fit. The widest cells are cut before a column is left out.
fn fit(wanted: &[usize], room: usize) -> Vec<usize> {
    let fitting = |limit: usize| -> Vec<usize> {
        let mut left = room + GAP.len();
        let take = |&width: &usize| {
            let width = width.min(limit);
            left = left.checked_sub(width + GAP.len())?;
            Some(width)
        };
        wanted.iter().map_while(take).collect()
    };
    let least = LEAST_CUT.min(room);
    let most_columns = fitting(least).len();
    (least..=room).rev().map(fitting).find(|widths| widths.len() == most_columns).unwrap_or_default()
}
