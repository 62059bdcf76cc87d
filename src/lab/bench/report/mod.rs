//! The findings as one HTML page, which has no script and loads nothing.

mod plot;

use std::fmt::{self, Display, Formatter};

use html_escape::encode_text;
use settee_storage::limits::MAX_VALUE_BYTES;

use super::figures::{Curves, Figures};
use super::model::Model;
use super::{Findings, words};
use plot::{Axis, Line, Plot};

const HEAD: &str = concat!(
    r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>What each document model costs</title>
<style>
"#,
    include_str!("style.css"),
    "</style>\n<h1>What each document model costs</h1>"
);

struct Page<'a> {
    findings: &'a Findings,
    source: Option<&'a str>,
}

impl Findings {
    /// The report. `source` names the files that were replayed, if any were.
    pub fn to_html(&self, source: Option<&str>) -> String {
        Page { findings: self, source }.to_string()
    }
}

impl Display for Page<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Self { findings, source } = *self;
        let aside =
            |out: &mut Formatter, text: &str| writeln!(out, r#"<p class="aside">{}</p>"#, encode_text(text));
        writeln!(out, "{HEAD}")?;
        let from = source.map(|source| format!(", from {source}")).unwrap_or_default();
        aside(out, &format!("{}{from}.", findings.setting.workload))?;
        writeln!(out, r#"<div class="verdict">"#)?;
        findings.verdict().iter().try_for_each(|text| writeln!(out, "<p>{}</p>", encode_text(text)))?;
        writeln!(out, "</div>")?;

        let plots = [
            (
                self.sizes(),
                "The largest item of any device. At the limit, one document a device takes no more readings.",
            ),
            (
                self.volumes(),
                "Whole items, for readings and health checks together. Each line of the grid is ten times the one below.",
            ),
            (
                self.spans(),
                "A longer span rewrites more with each reading, and leaves fewer items to read. Each line of the grid is ten times the one below.",
            ),
        ];
        for (plot, caption) in
            plots.iter().filter(|(plot, _)| plot.lines.iter().any(|it| !it.points.is_empty()))
        {
            writeln!(out, "<h2>{}</h2>", plot.title)?;
            aside(out, caption)?;
            plot.fmt(out)?;
        }

        writeln!(out, "<h2>The figures</h2>")?;
        aside(out, &findings.sampling())?;
        self.table(out)?;
        writeln!(out, "<h2>How to read them</h2>")?;
        findings.setting.notes.iter().try_for_each(|text| writeln!(out, "<p>{}</p>", encode_text(text)))?;
        aside(out, concat!("Made by settee bench ", env!("CARGO_PKG_VERSION"), "."))?;
        writeln!(out, "</html>")
    }
}

impl Page<'_> {
    fn table(&self, out: &mut Formatter) -> fmt::Result {
        let models = &self.findings.models;
        write!(out, r#"<div class="scroll"><table><tr><td></td>"#)?;
        models.iter().try_for_each(|figures| write!(out, r#"<th scope="col">{}</th>"#, figures.model))?;
        for line in self.findings.table() {
            let reach = if line.cells.is_empty() {
                format!(r#"colspan="{}""#, models.len() + 1)
            } else {
                r#"scope="row""#.into()
            };
            write!(out, "</tr>\n<tr><th {reach}>{}</th>", encode_text(&line.label))?;
            line.cells.iter().try_for_each(|cell| write!(out, "<td>{}</td>", encode_text(cell)))?;
        }
        writeln!(out, "</tr></table></div>")
    }

    fn sizes(&self) -> Plot {
        let limit = MAX_VALUE_BYTES as f64;
        let lines = self.over_time("largest_item_bytes", |curves| &curves.largest_item_bytes);
        // Far from the limit, every line would lie on the axis.
        let is_near = self.findings.models.iter().any(|it| it.largest_item_bytes as f64 > limit / 5.0);
        Plot {
            title: "Item size against the limit",
            x_title: "days",
            x: Axis::linear(self.findings.setting.days, days),
            y: if is_near {
                Axis::linear(limit * 1.08, words::bytes)
            } else {
                Axis::logarithmic(&lines, limit, words::bytes)
            },
            lines,
            limit: Some((limit, "the limit: 20 MiB")),
        }
    }

    fn volumes(&self) -> Plot {
        let lines = self.over_time("item_bytes", |curves| &curves.all_item_bytes);
        Plot {
            title: "Cumulative bytes that Couchbase would write",
            x_title: "days",
            x: Axis::linear(self.findings.setting.days, days),
            y: Axis::logarithmic(&lines, 1.0, words::bytes),
            lines,
            limit: None,
        }
    }

    /// A line for each model, from its first write. `name` is the figure whose basis it shares.
    fn over_time(&self, name: &str, curve: fn(&Curves) -> &[f64]) -> Vec<Line> {
        let line = |(colour, figures): (usize, &Figures)| {
            let values = curve(&figures.curves);
            let day = |step: usize| self.findings.setting.days * (step + 1) as f64 / values.len() as f64;
            let points = values.iter().enumerate().map(|(step, &value)| (day(step), value, String::new()));
            let last = words::bytes(values.last().copied().unwrap_or_default());
            let basis = if figures.is_scaled(name) { "scaled" } else { "measured" };
            Line {
                name: format!("{}: {last}, {basis}", figures.model),
                colour,
                points: points.filter(|point| point.1 > 0.0).collect(),
            }
        };
        self.findings.models.iter().enumerate().map(line).collect()
    }

    fn spans(&self) -> Plot {
        let all = self.findings.models.iter().chain(&self.findings.plotted);
        let mut spans = Vec::from_iter(all.filter_map(|figures| match figures.model {
            Model::Buckets(span) => Some((span, figures)),
            _ => None,
        }));
        spans.sort_by_key(|(span, _)| *span);
        let line = |name: &str, colour, figure: &str, value: &dyn Fn(&Figures) -> f64| {
            let point = |&(span, figures): &(std::time::Duration, &Figures)| {
                let mark = if figures.is_scaled(figure) { "~" } else { "" };
                (span.as_secs_f64(), value(figures), format!("{mark}{}", words::number(value(figures))))
            };
            Line { name: name.into(), colour, points: spans.iter().map(point).collect() }
        };
        let units = self.findings.setting.units as f64;
        let lines = vec![
            line("writing: item bytes for each byte of readings", 0, "amplification", &|it| it.amplification),
            line("reading: items a device, for a week's averages", 2, "fleet_week_items", &|it| {
                it.fleet_week_items as f64 / units
            }),
        ];
        Plot {
            title: "Bucket span against cost",
            x_title: "the span of a bucket",
            x: Axis::around(spans.iter().map(|&(span, _)| (span.as_secs_f64(), words::span(span))).collect()),
            y: Axis::logarithmic(&lines, 1.0, words::number),
            lines,
            limit: None,
        }
    }
}

/// A tick may be at a small fraction of a day.
fn days(days: f64) -> String {
    (days as f32).to_string()
}
