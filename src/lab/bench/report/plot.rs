//! A line plot as inline SVG.

use std::fmt::{self, Display, Formatter};

use html_escape::encode_safe;

const WIDTH: f64 = 880.0;
const HEIGHT: f64 = 330.0;
const LEFT: f64 = 78.0;
const RIGHT: f64 = WIDTH - 30.0;
const TOP: f64 = 16.0;
const BOTTOM: f64 = HEIGHT - 46.0;
/// How many colours the style sheet has.
const COLOURS: usize = 6;
/// With less than this above a dot, its label goes below.
const LABEL_ROOM: f64 = 32.0;
const MOST_TICKS: f64 = 7.0;

pub struct Plot {
    pub title: &'static str,
    pub x_title: &'static str,
    pub x: Axis,
    pub y: Axis,
    pub lines: Vec<Line>,
    /// A level to draw across, and its name.
    pub limit: Option<(f64, &'static str)>,
}

pub struct Line {
    pub name: String,
    pub colour: usize,
    /// Each with its label. Those with none get no dot.
    pub points: Vec<(f64, f64, String)>,
}

pub struct Axis {
    range: (f64, f64),
    is_logarithmic: bool,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// From zero to `most`, with ticks at round numbers.
    pub fn linear(most: f64, label: fn(f64) -> String) -> Self {
        let power = 10_f64.powf((most / MOST_TICKS).log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|factor| factor * power);
        let step = steps.into_iter().find(|step| most / step <= MOST_TICKS).unwrap_or(10.0 * power);
        let ticks = (0..=(most / step) as usize).map(|index| index as f64 * step);
        Self { range: (0.0, most), is_logarithmic: false, ticks: ticks.map(|at| (at, label(at))).collect() }
    }

    /// Between the powers of ten around the lines' values, and up to `reach` at least.
    pub fn logarithmic(lines: &[Line], reach: f64, label: fn(f64) -> String) -> Self {
        let powers = || lines.iter().flat_map(|line| &line.points).map(|point| point.1.max(1.0).log10());
        let least = powers().reduce(f64::min).unwrap_or(0.0).floor() as i32;
        let most = (powers().fold(reach.log10(), f64::max).ceil() as i32).max(least + 1);
        let ticks = (least..=most).map(|power| 10_f64.powi(power)).map(|at| (at, label(at))).collect();
        Self { range: (10_f64.powi(least), 10_f64.powi(most)), is_logarithmic: true, ticks }
    }

    /// A logarithmic one with the given ticks, in rising order, and a margin beside them.
    pub fn around(ticks: Vec<(f64, String)>) -> Self {
        let end = |tick: Option<&(f64, String)>| tick.map_or(1.0, |tick| tick.0);
        Self { range: (end(ticks.first()) / 1.3, end(ticks.last()) * 1.3), is_logarithmic: true, ticks }
    }

    fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        let scale = |value: f64| if self.is_logarithmic { value.max(1.0).ln() } else { value };
        from + (to - from) * (scale(value) - scale(self.range.0))
            / (scale(self.range.1) - scale(self.range.0))
    }
}

impl Display for Plot {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let (x, y) = (|value| self.x.place(value, LEFT, RIGHT), |value| self.y.place(value, BOTTOM, TOP));
        let text = |out: &mut Formatter, (x, y): (f64, f64), anchor: &str, class: &str, text: &str| {
            let text = encode_safe(text);
            writeln!(
                out,
                r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" class="{class}">{text}</text>"#
            )
        };
        let across = |out: &mut Formatter, y: f64, class: &str| {
            writeln!(out, r#"<line x1="{LEFT}" x2="{RIGHT}" y1="{y:.1}" y2="{y:.1}" class="{class}"/>"#)
        };
        let title = encode_safe(self.title);
        writeln!(
            out,
            r#"<div class="scroll"><svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{title}">"#
        )?;
        for (at, label) in &self.y.ticks {
            across(out, y(*at), "grid")?;
            text(out, (LEFT - 8.0, y(*at) + 4.0), "end", "tick", label)?;
        }
        for (at, label) in &self.x.ticks {
            text(out, (x(*at), BOTTOM + 19.0), "middle", "tick", label)?;
        }
        text(out, ((LEFT + RIGHT) / 2.0, HEIGHT - 6.0), "middle", "tick", self.x_title)?;
        if let Some((level, name)) = self.limit {
            across(out, y(level), "limit")?;
            text(out, (LEFT + 4.0, y(level) - 6.0), "start", "limit", name)?;
        }

        // Neighbours often coincide, so every other one lets the one below show through.
        let class = |line: &Line| {
            format!("c{}{}", line.colour % COLOURS, if line.colour % 2 == 1 { " dashed" } else { "" })
        };
        for line in &self.lines {
            write!(out, r#"<g class="{}"><polyline points=""#, class(line))?;
            line.points.iter().try_for_each(|point| write!(out, "{:.1},{:.1} ", x(point.0), y(point.1)))?;
            writeln!(out, r#""/>"#)?;
            for (across, up, label) in line.points.iter().filter(|point| !point.2.is_empty()) {
                writeln!(out, r#"<circle cx="{:.1}" cy="{:.1}" r="4"/>"#, x(*across), y(*up))?;
                let mut all = self.lines.iter().flat_map(|line| &line.points);
                let is_crowded =
                    all.any(|other| other.0 == *across && other.1 > *up && y(*up) - y(other.1) < LABEL_ROOM);
                text(
                    out,
                    (x(*across), y(*up) + if is_crowded { 19.0 } else { -9.0 }),
                    "middle",
                    "value",
                    label,
                )?;
            }
            writeln!(out, "</g>")?;
        }
        writeln!(out, r#"</svg></div><ul class="legend">"#)?;
        for line in &self.lines {
            let (class, name) = (class(line), encode_safe(&line.name));
            writeln!(
                out,
                r#"<li><svg class="{class}" aria-hidden="true"><line x2="28" y1="5" y2="5"/></svg>{name}</li>"#
            )?;
        }
        writeln!(out, "</ul>")
    }
}
