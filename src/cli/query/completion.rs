//! What Tab offers in the shell, and when Enter ends the input.

use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use settee::query::syntax::{RESERVED_WORDS, split};

use super::editor::is_farewell;

/// The usual keywords that are not reserved.
const KEYWORDS: &[&str] = &[
    "ALTER",
    "BEGIN",
    "BUCKET",
    "BUILD",
    "COLLECTION",
    "COMMIT",
    "EXECUTE",
    "EXPLAIN",
    "FUNCTION",
    "INDEX",
    "INFER",
    "KEYS",
    "MATCHED",
    "MERGE",
    "NULLS",
    "PARTITION",
    "PREPARE",
    "PRIMARY",
    "RAW",
    "RECURSIVE",
    "ROLLBACK",
    "SAVEPOINT",
    "SCOPE",
    "SEQUENCE",
    "TRANSACTION",
    "VALUED",
];

pub struct Words {
    pub keyspaces: Vec<String>,
}

impl Words {
    /// Where the last word of `line` starts, and what it may become.
    fn candidates(&self, line: &str) -> (usize, Vec<String>) {
        let before =
            line.trim_end_matches(|letter: char| letter.is_alphanumeric() || "_.-%`".contains(letter));
        let word = &line[before.len()..];
        let bare = |name: &str| name.replace('`', "");
        let mut found: Vec<_> =
            self.keyspaces.iter().filter(|name| bare(name).starts_with(&bare(word))).cloned().collect();
        let previous = before.split_whitespace().next_back().unwrap_or_default();
        let wants_keyspace = ["FROM", "JOIN", "NEST", "INTO", "UPDATE", "INFER"]
            .iter()
            .any(|word| previous.eq_ignore_ascii_case(word));
        if !wants_keyspace && !word.is_empty() {
            let (upper, is_lower) = (word.to_ascii_uppercase(), word.starts_with(char::is_lowercase));
            let keywords =
                RESERVED_WORDS.iter().chain(KEYWORDS).filter(|keyword| keyword.starts_with(&upper));
            found.extend(
                keywords.map(|keyword| if is_lower { keyword.to_lowercase() } else { keyword.to_string() }),
            );
        }
        found.sort();
        (before.len(), found)
    }
}

impl Completer for Words {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.candidates(&line[..at]))
    }
}

impl Validator for Words {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_whole = is_farewell(context.input()) || split(context.input()).all(|piece| piece.complete);
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for Words {
    type Hint = String;
}

impl Highlighter for Words {}

impl rustyline::Helper for Words {}

#[cfg(test)]
mod tests {
    use super::Words;

    #[test]
    fn keywords_and_keyspaces_are_offered_where_they_fit() {
        let words = Words { keyspaces: vec!["readings".into(), "`travel-sample`.inventory.hotel".into()] };
        assert_eq!(words.candidates("sele"), (0, vec!["select".into()]));
        assert_eq!(words.candidates("SELECT * FROM re"), (14, vec!["readings".into()]));
        assert_eq!(words.candidates("INFER travel-sample.i").1, ["`travel-sample`.inventory.hotel"]);
        assert_eq!(words.candidates("DELETE FROM b RE").1, ["RECURSIVE", "RETURNING"]);
    }
}
