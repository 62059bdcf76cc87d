//! What the figures come to, in plain words.

use super::figures::Figures;
use super::model::Model;
use super::{Findings, words};

/// A limit that is further off than so many days is no reason to change a model.
const FAR_DAYS: u64 = 3650;
/// Nor is a saving of less than this factor.
const CLEAR_SAVING: f64 = 2.0;

impl Findings {
    /// A few short paragraphs, of which the first is the advice. They may name one of the user's devices.
    pub fn verdict(&self) -> Vec<String> {
        let of_kind =
            |has_buckets: bool| self.models.iter().filter(move |it| it.model.span().is_some() == has_buckets);
        let single = of_kind(false).min_by_key(|it| (written(it), it.cas_conflicts));
        let buckets = self.of(Model::HOURLY).or_else(|| of_kind(true).min_by_key(|it| written(it)));
        let paragraphs = [
            single.zip(buckets).map(|(single, buckets)| advice(single, buckets)),
            single.map(|single| self.growth(single)),
            self.conflicts(),
            buckets.map(|buckets| self.buckets(buckets)),
            self.spans(),
            single.and_then(compression),
        ];
        paragraphs.into_iter().flatten().collect()
    }

    fn of(&self, model: Model) -> Option<&Figures> {
        self.models.iter().find(|figures| figures.model == model)
    }

    fn growth(&self, single: &Figures) -> String {
        let day = words::count(single.limit_day.unwrap_or_default());
        let limit = match &single.limit_device {
            Some(device) => format!(
                "The document of {device} meets the 20 MiB limit on day {day}. In all, the fleet loses {}.",
                about(single, "rejected", words::counted(single.rejected as f64, "reading"))
            ),
            None => format!("At this pace the first meets the 20 MiB limit on day {day}."),
        };
        format!(
            "With one document a device, Couchbase would write {} for each byte of readings, and more every day. \
             After {} a typical document has {} and the largest {}. {limit}",
            about(single, "amplification", words::counted(single.amplification, "byte")),
            words::counted(self.setting.days, "day"),
            words::bytes(single.typical_item_bytes as f64),
            words::bytes(single.largest_item_bytes as f64),
        )
    }

    fn conflicts(&self) -> Option<String> {
        let replace = self.of(Model::Replace)?;
        let mut text = format!(
            "Read-and-replace meets {} and moves {} over the network.",
            about(replace, "cas_conflicts", words::counted(replace.cas_conflicts as f64, "CAS conflict")),
            words::bytes(replace.network_bytes as f64)
        );
        if let Some(append) = self.of(Model::Append) {
            text += &format!(
                " Sub-document append meets {} and moves {}, but the document grows just the same.",
                if append.cas_conflicts == 0 { "none".into() } else { words::count(append.cas_conflicts) },
                words::bytes(append.network_bytes as f64)
            );
        }
        Some(text)
    }

    fn buckets(&self, buckets: &Figures) -> String {
        let mut text = format!(
            "With {}, Couchbase would write {} for each byte of readings, however long the fleet runs. The largest item has {}.",
            name(buckets.model),
            about(buckets, "amplification", words::counted(buckets.amplification, "byte")),
            words::bytes(buckets.largest_item_bytes as f64),
        );
        if buckets.limit_day.is_some() {
            text += " Buckets fill up and continue in further items, so choose a shorter span.";
        }
        if let Some(rollups) = self.of(Model::HourlyRollups).filter(|it| it.model != buckets.model) {
            text += &format!(
                " Daily rollups add {} of item bytes, and a week's averages then read {} instead of {}.",
                words::bytes(rollups.rollup_item_bytes as f64),
                words::counted(rollups.fleet_week_items as f64, "item"),
                words::count(buckets.fleet_week_items),
            );
        }
        text
    }

    fn spans(&self) -> Option<String> {
        let spans = || self.models.iter().filter(|it| matches!(it.model, Model::Buckets(_)));
        let (least, fewest) =
            (spans().min_by_key(|it| it.item_bytes)?, spans().min_by_key(|it| it.fleet_week_items)?);
        (least.model != fewest.model).then(|| {
            format!(
                "Of the spans, {} write the least ({}), and {} leave a week's averages the fewest items ({}).",
                name(least.model),
                words::bytes(least.item_bytes as f64),
                name(fewest.model),
                words::count(fewest.fleet_week_items),
            )
        })
    }
}

fn advice(single: &Figures, buckets: &Figures) -> String {
    let saving = written(single) as f64 / written(buckets).max(1) as f64;
    let limit = single.limit_day.filter(|&day| day <= FAR_DAYS).map(words::count);
    let name = name(buckets.model);
    let cost = format!("writes {} times the bytes", about(single, "item_bytes", words::number(saving)));
    match (limit, saving >= CLEAR_SAVING) {
        (Some(day), true) => {
            format!("Use {name}: one document a device {cost}, and starts to lose readings on day {day}.")
        }
        (Some(day), false) => {
            format!("Use {name}: one document a device starts to lose readings on day {day}.")
        }
        (None, true) => {
            format!("Use {name}: one document a device {cost}, though it is over ten years from the limit.")
        }
        (None, false) => format!(
            "Either will do for now: one document a device {cost} of {name}, and is over ten years from the limit."
        ),
    }
}

fn compression(single: &Figures) -> Option<String> {
    let days = single
        .compressed
        .iter()
        .filter_map(|it| Some(format!("day {} with {}", words::count(it.limit_day?), it.codec)));
    let days = Vec::from_iter(days);
    (!days.is_empty()).then(|| {
        format!(
            "Couchbase's own compression does not move the limit. An application that compressed each document \
             itself would meet it on {}, and could no longer append to it or query it.",
            days.join(" or ")
        )
    })
}

fn about(figures: &Figures, name: &str, amount: String) -> String {
    if figures.is_scaled(name) { format!("about {amount}") } else { amount }
}

fn written(figures: &Figures) -> u64 {
    figures.item_bytes.saturating_add(figures.health_item_bytes)
}

fn name(model: Model) -> String {
    match model {
        Model::HOURLY => "hourly buckets".into(),
        Model::HourlyRollups => "hourly buckets and rollups".into(),
        Model::Buckets(span) => format!("buckets of {}", words::span(span)),
        Model::Replace | Model::Append => "one document a device".into(),
    }
}
