//! Figures, targets and the Markdown table.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use crate::stores::Contender;

pub type Figures = BTreeMap<Contender, Figure>;

#[derive(Clone, Copy)]
pub struct Figure {
    pub value: f64,
    /// How much of the work was done, from 0 to 1.
    pub share: f64,
}

pub struct Row {
    /// What was measured, and in which unit.
    pub work: String,
    pub figures: Figures,
    /// The same at a tenth of the size, if that was measured.
    pub at_a_tenth: Figures,
    pub target: Target,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// The row only gives context.
    None,
    /// Settee's figure is at most this.
    AtMost(f64),
    /// Settee's rate is at least this many times the peer's.
    Rate(f64, Contender),
    /// The peer's time, or size, is at least this many times Settee's.
    Time(f64, Contender),
    /// Settee's figure is at most ten times that at a tenth of the size.
    Linear,
    /// Settee's rate is at least this many times that other rate of its own.
    Multiple(f64, f64),
    /// Settee's figure is at most this many times that other figure of its own, which has this name.
    Within(f64, f64, &'static str),
}

impl Figure {
    /// The middle figure; of two, the greater.
    pub fn median(mut figures: Vec<Self>) -> Self {
        figures.sort_by(|a, b| a.value.total_cmp(&b.value));
        figures[figures.len() / 2]
    }
}

impl From<f64> for Figure {
    fn from(value: f64) -> Self {
        Self { value, share: 1.0 }
    }
}

impl Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let places = [100.0, 10.0, 1.0].iter().filter(|&&bound| self.value < bound).count();
        write!(f, "{:.places$}", self.value)?;
        if self.share < 1.0 {
            write!(f, " (first {:.1}%)", self.share * 100.0)?;
        }
        Ok(())
    }
}

impl Row {
    pub fn new(work: impl Into<String>, figures: Figures, target: Target) -> Self {
        Self { work: work.into(), figures, at_a_tenth: Figures::new(), target }
    }

    pub fn settee_only(work: impl Into<String>, value: f64, target: Target) -> Self {
        Self::new(work, Figures::from([(Contender::Settee, value.into())]), target)
    }

    /// The cells for ratio, target and result.
    fn verdict(&self) -> [String; 3] {
        let value = |contender| self.figures.get(&contender).map(|figure| figure.value);
        let own = value(Contender::Settee);
        let result =
            |met: Option<bool>| met.map_or("", |met| if met { "met" } else { "**short**" }).to_owned();
        let shown = |ratio: Option<f64>| ratio.map_or(String::new(), |ratio| format!("{ratio:.2}x"));
        let against = |times: f64, peer: Contender, ratio: fn(f64, f64) -> f64| {
            let ratio = own.zip(value(peer)).map(|(own, other)| ratio(own, other));
            [shown(ratio), format!("{times}x {peer}"), result(ratio.map(|ratio| ratio >= times))]
        };
        match self.target {
            Target::None => Default::default(),
            Target::AtMost(most) => {
                [String::new(), format!("at most {most}"), result(own.map(|own| own <= most))]
            }
            Target::Rate(times, peer) => against(times, peer, |own, other| own / other),
            Target::Time(times, peer) => against(times, peer, |own, other| other / own),
            Target::Multiple(times, base) => {
                let ratio = own.map(|own| own / base);
                [shown(ratio), format!("{times}x one at a time"), result(ratio.map(|ratio| ratio >= times))]
            }
            Target::Within(times, base, name) => {
                let ratio = own.map(|own| own / base);
                let target = format!("at most {times}x {name} {}", Figure::from(base));
                [shown(ratio), target, result(ratio.map(|ratio| ratio <= times))]
            }
            Target::Linear => {
                let tenth = self.at_a_tenth.get(&Contender::Settee);
                let growth = own.zip(tenth).map(|(own, tenth)| own / tenth.value);
                [
                    shown(growth),
                    "at most 10x the tenth".to_owned(),
                    result(growth.map(|growth| growth <= 10.0)),
                ]
            }
        }
    }
}

pub fn table(rows: &[Row]) -> String {
    let columns: BTreeSet<Contender> = rows.iter().flat_map(|row| row.figures.keys().copied()).collect();
    let tenths: BTreeSet<Contender> = rows.iter().flat_map(|row| row.at_a_tenth.keys().copied()).collect();
    let names: String = (tenths.iter().map(|contender| format!(" {contender} at a tenth |")))
        .chain(columns.iter().map(|contender| format!(" {contender} |")))
        .collect();
    let mut lines = vec![
        format!("| Work |{names} Ratio | Target | Result |"),
        format!("|---|{}--:|---|---|", "--:|".repeat(tenths.len() + columns.len())),
    ];
    for row in rows {
        let figures = (tenths.iter().map(|c| row.at_a_tenth.get(c)))
            .chain(columns.iter().map(|c| row.figures.get(c)))
            .map(|figure| figure.map_or(String::new(), Figure::to_string));
        let cells: Vec<String> = figures.chain(row.verdict()).collect();
        lines.push(format!("| {} | {} |", row.work, cells.join(" | ")));
    }
    lines.join("\n")
}
