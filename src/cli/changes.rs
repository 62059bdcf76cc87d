//! The changes that `settee mutate` is given, in the order of the command line.
//!
//! Clap's derived parsers group values by option and lose that order, so these are declared by hand.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Args, Command, FromArgMatches};
use settee::MutateSpec;

/// One option that makes a change.
struct Operation {
    name: &'static str,
    words: &'static [&'static str],
    help: &'static str,
    spec: fn(&[&str]) -> Result<MutateSpec, String>,
}

const PATH_AND_VALUE: &[&str] = &["PATH", "VALUE"];
/// Every option's group, of which at least one is needed.
const GROUP: &str = "change";

const OPERATIONS: [Operation; 12] = [
    Operation {
        name: "upsert",
        words: PATH_AND_VALUE,
        help: "Add or replace a member of an object",
        spec: |words| Ok(MutateSpec::upsert(words[0], words[1])),
    },
    Operation {
        name: "insert",
        words: PATH_AND_VALUE,
        help: "Add a member that the object does not have",
        spec: |words| Ok(MutateSpec::insert(words[0], words[1])),
    },
    Operation {
        name: "replace",
        words: PATH_AND_VALUE,
        help: "Replace a member or element that exists",
        spec: |words| Ok(MutateSpec::replace(words[0], words[1])),
    },
    Operation {
        name: "remove",
        words: &["PATH"],
        help: "Remove a member or element",
        spec: |words| Ok(MutateSpec::remove(words[0])),
    },
    Operation {
        name: "append",
        words: PATH_AND_VALUE,
        help: "Add to the end of an array; several values have commas between",
        spec: |words| Ok(MutateSpec::array_append(words[0], words[1])),
    },
    Operation {
        name: "prepend",
        words: PATH_AND_VALUE,
        help: "Add to the start of an array",
        spec: |words| Ok(MutateSpec::array_prepend(words[0], words[1])),
    },
    Operation {
        name: "array-insert",
        words: PATH_AND_VALUE,
        help: "Add to an array at the index that ends the path",
        spec: |words| Ok(MutateSpec::array_insert(words[0], words[1])),
    },
    Operation {
        name: "add-unique",
        words: PATH_AND_VALUE,
        help: "Append a string, number, boolean or null that the array does not have",
        spec: |words| Ok(MutateSpec::array_add_unique(words[0], words[1])),
    },
    Operation {
        name: "counter",
        words: &["PATH", "DELTA"],
        help: "Add to an integer, which starts at 0, and print the result",
        spec: |words| match words[1].parse() {
            Ok(delta) => Ok(MutateSpec::counter(words[0], delta)),
            Err(_) => Err(format!("--counter takes a 64-bit integer, not {:?}", words[1])),
        },
    },
    Operation {
        name: "set-body",
        words: &["VALUE"],
        help: "Replace the whole body",
        spec: |words| Ok(MutateSpec::set_body(words[0])),
    },
    Operation {
        name: "body-from-xattr",
        words: &["PATH"],
        help: "Replace the whole body with the value at an xattr path",
        spec: |words| Ok(MutateSpec::replace_body_with_xattr(words[0])),
    },
    Operation {
        name: "delete-document",
        words: &[],
        help: "Delete the item, which keeps its system xattrs",
        spec: |_| Ok(MutateSpec::delete_document()),
    },
];

/// The options that say how the changes are made: name and help.
const SWITCHES: [(&str, &str); 4] = [
    ("create-parents", "Create the objects on the way to each path, and the array that it names"),
    ("xattr", "Change xattrs: each path starts with an xattr's name"),
    ("body", "With --xattr: the paths after this option are in the body"),
    ("expand-macros", "With --xattr: fill in values such as '\"${Mutation.CAS}\"'"),
];

pub struct Changes {
    pub specs: Vec<MutateSpec>,
    /// The path and the value of each spec as they were typed, or nothing.
    pub words: Vec<(String, String)>,
}

impl Args for Changes {
    fn augment_args(command: Command) -> Command {
        let operations = OPERATIONS.iter().map(|&Operation { name, words, help, .. }| {
            let option = Arg::new(name).long(name).help(help).help_heading("Changes").group(GROUP);
            match words {
                [] => option.num_args(0).default_missing_value("").action(ArgAction::Set),
                _ => option.value_names(words).allow_hyphen_values(true).action(ArgAction::Append),
            }
        });
        let switches =
            SWITCHES.map(|(name, help)| Arg::new(name).long(name).help(help).action(ArgAction::SetTrue));
        command
            .args(operations)
            .group(ArgGroup::new(GROUP).multiple(true).required(true))
            .args(switches)
            .mut_arg("body", |switch| switch.requires("xattr"))
            .mut_arg("expand-macros", |switch| switch.requires("xattr"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Changes {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Vec::new();
        for operation in &OPERATIONS {
            let uses = matches.get_occurrences::<String>(operation.name).into_iter().flatten();
            let places = matches.indices_of(operation.name).into_iter().flatten();
            for (words, place) in uses.zip(places.step_by(operation.words.len().max(1))) {
                given.push((place, operation, Vec::from_iter(words.map(String::as_str))));
            }
        }
        given.sort_by_key(|&(place, ..)| place);

        let body_starts = matches.index_of("body").filter(|_| matches.get_flag("body")).unwrap_or(usize::MAX);
        let mut changes = Self { specs: Vec::new(), words: Vec::new() };
        for (place, operation, words) in given {
            let word = |name| operation.words.iter().position(|&word| word == name).map(|at| words[at]);
            let (path, value) = (word("PATH"), word("VALUE").unwrap_or_default());
            let mut spec =
                (operation.spec)(&words).map_err(|cause| clap::Error::raw(ErrorKind::InvalidValue, cause))?;
            if path.is_some() && matches.get_flag("create-parents") {
                spec = spec.create_parents();
            }
            if path.is_some() && matches.get_flag("xattr") && place < body_starts {
                spec = spec.xattr();
                if matches.get_flag("expand-macros") && value.starts_with("\"${") {
                    spec = spec.expand_macros();
                }
            }
            changes.specs.push(spec);
            changes.words.push((path.unwrap_or_default().to_owned(), value.to_owned()));
        }
        Ok(changes)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|changes| *self = changes)
    }
}
