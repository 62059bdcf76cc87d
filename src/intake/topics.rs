//! What an MQTT topic says about its message.

use std::fmt;
use std::str::FromStr;

use crate::formats::message::Envelope;

const DEVICE: &str = "device";
const FIELD: &str = "field";

/// An MQTT topic filter whose levels may have names, as in `plant/{site}/{device}/{field}`.
///
/// `{device}` names the device, and `{field}` a bare value. Several levels of one of those are joined. Any other
/// name becomes a field of the reading.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicPattern(Vec<Level>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Level {
    Exact(String),
    Named(String),
    /// `+`
    Any,
    /// `#`
    Rest,
}

/// The rule that a text breaks as a [`TopicPattern`].
#[derive(Debug, thiserror::Error)]
#[error("{0}, as in 'sensors/{{device}}/{{field}}' or 'plant/+/{{device}}/#'")]
pub struct BadPattern(&'static str);

impl FromStr for TopicPattern {
    type Err = BadPattern;

    fn from_str(text: &str) -> Result<Self, BadPattern> {
        if text.is_empty() || text.len() > 1024 || text.contains('\0') {
            return Err(BadPattern("a pattern has 1 to 1,024 bytes"));
        }
        let mut levels = Vec::new();
        for written in text.split('/') {
            let name = written.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            let level = match (written, name) {
                _ if levels.last() == Some(&Level::Rest) => {
                    return Err(BadPattern("# must be the last level"));
                }
                ("+", _) => Level::Any,
                ("#", _) => Level::Rest,
                _ if name.unwrap_or(written).contains(['+', '#', '{', '}']) || name == Some("") => {
                    return Err(BadPattern("+, # and {NAME} must each be a whole level"));
                }
                (_, Some("ts")) => return Err(BadPattern("a level cannot be the reading's time")),
                (_, Some(name)) => Level::Named(name.into()),
                (_, None) => Level::Exact(written.into()),
            };
            if name.is_some_and(|name| name != DEVICE && name != FIELD) && levels.contains(&level) {
                return Err(BadPattern("only {device} and {field} may come twice"));
            }
            levels.push(level);
        }
        Ok(Self(levels))
    }
}

/// Its plain filter, which a broker understands.
impl fmt::Display for TopicPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let levels = self.0.iter().map(|level| match level {
            Level::Exact(text) => text,
            Level::Named(_) | Level::Any => "+",
            Level::Rest => "#",
        });
        formatter.write_str(&Vec::from_iter(levels).join("/"))
    }
}

impl TopicPattern {
    fn matches(&self, topic: &str) -> bool {
        self.takes_in(topic.split('/').map(Ok))
    }

    /// Whether it matches every topic that `other` does.
    fn covers(&self, other: &Self) -> bool {
        self.takes_in(other.0.iter().map(|level| match level {
            Level::Exact(text) => Ok(text.as_str()),
            wildcard => Err(wildcard),
        }))
    }

    fn takes_in<'a>(&self, levels: impl Iterator<Item = Result<&'a str, &'a Level>>) -> bool {
        let mut levels = levels.peekable();
        // A wildcard does not reach the broker's own topics.
        let is_reserved = matches!(levels.peek(), Some(Ok(first)) if first.starts_with('$'));
        for (at, own) in self.0.iter().enumerate() {
            match (own, levels.next()) {
                (Level::Exact(own), level) if level == Some(Ok(own)) => {}
                _ if is_reserved && at == 0 => return false,
                (Level::Rest, _) => return true,
                (Level::Exact(_), _) | (_, None | Some(Err(Level::Rest))) => return false,
                _ => {}
            }
        }
        levels.next().is_none()
    }

    /// The filters to subscribe to. A broker may send a message once for each filter that it matches.
    pub(crate) fn filters(patterns: &[Self]) -> Vec<String> {
        let is_covered = |at: usize, own: &Self| {
            patterns
                .iter()
                .enumerate()
                .any(|(other_at, other)| other.covers(own) && (other_at < at || !own.covers(other)))
        };
        let needed = patterns.iter().enumerate().filter(|(at, own)| !is_covered(*at, own));
        let filters = Vec::from_iter(needed.map(|(_, pattern)| pattern.to_string()));
        if filters.is_empty() { vec!["#".into()] } else { filters }
    }
}

/// Reads topics by a server's patterns.
pub(crate) struct Topics {
    patterns: Vec<TopicPattern>,
    ignored: Vec<TopicPattern>,
    device: String,
    field: String,
}

impl Topics {
    pub fn new(options: &super::IntakeOptions) -> Self {
        let (patterns, ignored) = (options.topics.clone(), options.ignored_topics.clone());
        Self { patterns, ignored, device: String::new(), field: String::new() }
    }

    /// Calls `read` with what the topic says, unless its messages are to be ignored.
    pub fn open<T>(&mut self, topic: &str, read: impl FnOnce(&Envelope) -> T) -> Option<T> {
        let pattern = self.patterns.iter().find(|pattern| pattern.matches(topic));
        if topic.starts_with('$') && pattern.is_none() || self.ignored.iter().any(|it| it.matches(topic)) {
            return None;
        }
        self.device.clear();
        self.field.clear();
        let mut labels = Vec::new();
        for (level, text) in pattern.iter().flat_map(|pattern| pattern.0.iter().zip(topic.split('/'))) {
            let (joined, mark) = match level {
                Level::Named(name) if name == DEVICE => (&mut self.device, '/'),
                Level::Named(name) if name == FIELD => (&mut self.field, '_'),
                Level::Named(name) => {
                    labels.push((name.as_str(), text));
                    continue;
                }
                _ => continue,
            };
            joined.extend((!joined.is_empty()).then_some(mark));
            joined.push_str(text);
        }
        let [device, field] =
            [&self.device, &self.field].map(|text| Some(text.as_str()).filter(|it| !it.is_empty()));
        Some(read(&Envelope { device, field, topic: Some(topic), default_device: None, labels: &labels }))
    }
}
