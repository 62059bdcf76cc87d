//! Works out an input's format and fields from its first rows.

use std::borrow::Cow;
use std::io;
use std::path::Path;
use std::time::Duration;

use memchr::memchr_iter;

use super::chunks::cr_to_lf;
use super::error::{BadRow, FormatError};
use super::options::Settings;
use super::survey::settle;
use super::syntax::{Found, Layout};
use super::text::Text;
use super::{MAX_RECORD_BYTES, csv, json, line_protocol};

const SAMPLE_BYTES: usize = 128 << 10;
/// A stream that is quiet for this long has sent all that it will for now.
pub(super) const PAUSE: Duration = Duration::from_millis(100);
/// A stream may start with a few lines that are no readings, so it fails only after this many.
const MIN_STREAM_LINES: usize = 5;

/// The extensions that are left out of a file's name when it stands for the device.
const EXTENSIONS: [&str; 16] = [
    "gz", "gzip", "zst", "zstd", "parquet", "snappy", "csv", "tsv", "tab", "txt", "dat", "log", "json",
    "jsonl", "ndjson", "lp",
];

/// Examines `text`, which keeps all that was read of it. `None` if it holds no rows.
///
/// `reopen` gives the same text from its start; a stream has none.
pub(crate) fn examine(
    text: &mut Text,
    name: &Path,
    settings: &Settings,
    reopen: Option<&dyn Fn() -> io::Result<Text>>,
) -> Result<Option<Layout>, FormatError> {
    let mut wanted = SAMPLE_BYTES;
    loop {
        let mut is_quiet = false;
        // A trickle never pauses for long, and its first reading must not wait for a full sample.
        let deadline = std::time::Instant::now() + PAUSE;
        while text.ahead().len() < wanted && !text.has_ended() && !is_quiet {
            is_quiet = !text.look_further(deadline.saturating_duration_since(std::time::Instant::now()));
        }
        let is_all = text.has_ended() && text.ahead().len() <= wanted;
        let mut sample = Cow::from(&text.ahead()[..text.ahead().len().min(wanted)]);
        let has_cr_line_ends = has_cr_line_ends(&sample);
        if has_cr_line_ends {
            cr_to_lf(sample.to_mut());
        }
        let (len, lines) = (sample.len(), memchr_iter(b'\n', &sample).count());
        match recognise(&sample, is_all && text.is_complete(), name, settings) {
            Ok(Some(found)) => return settle(found, has_cr_line_ends, text, settings, reopen).map(Some),
            outcome if is_all => {
                return text.take_fault().map_or(outcome.map(|_| None), |fault| Err(fault.into()));
            }
            Err(error) if lines >= MIN_STREAM_LINES || len > MAX_RECORD_BYTES => {
                let is_mid_preamble =
                    len < wanted && lines < 200 && matches!(error, FormatError::NoTimeField { .. });
                if !(is_mid_preamble && text.look_further(20 * PAUSE)) {
                    return Err(error);
                }
            }
            _ if len > MAX_RECORD_BYTES => return Err(FormatError::Unreadable(BadRow::too_long())),
            _ if len == wanted => wanted = (wanted * 4).min(MAX_RECORD_BYTES + 1),
            _ => drop(text.look_further(Duration::MAX)),
        }
    }
}

/// Whether lines end as on the classic Mac OS, and on some serial instruments.
pub(super) fn has_cr_line_ends(sample: &[u8]) -> bool {
    let lone = memchr_iter(b'\r', sample)
        .filter(|at| sample.get(at + 1).is_some_and(|&next| next != b'\n' && next != b'\r'));
    lone.count() > memchr_iter(b'\n', sample).count()
}

/// `None` if the sample holds no whole row of data.
fn recognise(
    sample: &[u8],
    is_last: bool,
    name: &Path,
    settings: &Settings,
) -> Result<Option<Found>, FormatError> {
    let start = &sample[..sample.len().min(1024)];
    let is_control = |byte: &&u8| **byte < b' ' && !b"\t\n\r\x1b\x1e".contains(byte);
    if start.iter().filter(is_control).count() * 20 > start.len() {
        return Err(FormatError::NotText);
    }
    let (device, extension) = split_name(name);
    let first_lines = |text| {
        let lines = <[u8]>::split(text, |&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        lines.filter(|line| !matches!(line, [] | [b'#', ..] | [b'/', b'/', ..])).take(20).collect::<Vec<_>>()
    };
    let lines = first_lines(sample);
    let json_lines = lines.iter().filter(|line| json::starts_json(line)).count();
    let is_named_json = matches!(&*extension, "json" | "jsonl" | "ndjson");
    if lines.first().is_some_and(|line| json::starts_json(line))
        || (json_lines > 0 && is_named_json)
        || json_lines * 3 > lines.len()
    {
        return json::examine(sample, is_last, settings, &device);
    }
    let sample = &sample[..line_protocol::whole_lines(sample, is_last)];
    let lines = first_lines(sample);
    let points = lines.iter().filter(|line| line_protocol::is_point(line)).count();
    if lines.is_empty() {
        Ok(None)
    } else if points > 0 && (points * 3 > lines.len() || matches!(&*extension, "lp" | "line")) {
        line_protocol::examine(sample, settings, &device)
    } else {
        csv::examine(sample, is_last, settings, &device)
    }
}

/// A file's name without its extensions, and the innermost of those in lower case.
///
/// `10.0.0.7.csv` and `10.0.0.8.csv` are different devices, so only the last extension under any
/// compression may be an unknown one, and it must start with a letter.
fn split_name(path: &Path) -> (String, String) {
    let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
    let (mut stem, mut innermost) = (&*name, String::new());
    while let Some((shorter, extension)) = stem.rsplit_once('.').filter(|(shorter, _)| !shorter.is_empty()) {
        let extension = extension.to_ascii_lowercase();
        let is_outermost = innermost.is_empty() || EXTENSIONS[..4].contains(&&*innermost);
        let is_word =
            extension.len() <= 5 && extension.starts_with(|first: char| first.is_ascii_alphabetic());
        if !(EXTENSIONS.contains(&&*extension) || (is_outermost && is_word)) {
            break;
        }
        (stem, innermost) = (shorter, extension);
    }
    (stem.to_owned(), innermost)
}
