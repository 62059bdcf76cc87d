//! Finds a collection's files, without looking into folders that the statement's conditions rule out.

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;

use super::options::{Format, ReadOptions};
use super::pattern::{Pattern, Segment};
use super::threads::side_by_side;
use crate::lake::location::joined;
use crate::lake::{Entry, Error, Location, Result};
use crate::query::external::{Counted, Filter, Scan, Wanted};
use crate::query::{self, Object};

/// Between so many, the statement can be stopped.
const FOLDERS_AT_A_TIME: usize = 64;

pub struct File {
    pub entry: Entry,
    /// The fields that its path gives to each of its rows.
    pub given: Object,
}

impl File {
    pub fn format(&self, location: &Location, options: &ReadOptions) -> Result<Format> {
        let reason = match options.format.or(Format::of_file(&self.entry.path).0) {
            Some(format) if format.is_table() || !options.is_for_tables() => return Ok(format),
            Some(_) => "declared fields, header, delimiter, decimal and null are for CSV and TSV",
            None if self.entry.path.ends_with(".avro") => {
                r#"Settee cannot read Avro; for an Iceberg table, add WITH {"format": "iceberg"}"#
            }
            None => {
                r#"its name does not tell its format; add WITH {"format": "csv"} or the like, or leave it out with "include" or "exclude""#
            }
        };
        Err(Error::content(location.url_of(&self.entry.path), reason))
    }
}

/// As in Hadoop and Spark, `_SUCCESS`, `_temporary` and `.part.crc` hold no data.
fn is_visible(name: &str) -> bool {
    !(name.starts_with('.') || name.starts_with('_') && !name.contains('='))
}

fn names_hidden(segment: &Segment) -> bool {
    !is_visible(segment.start())
}

pub struct Search<'a> {
    pub location: &'a Location,
    pub pattern: &'a Pattern,
    pub options: &'a ReadOptions,
}

impl Search<'_> {
    /// All the files of a new collection. It is a mistake if there are some, and none is part of it.
    pub fn check(&self) -> query::Result<Vec<File>> {
        let (wanted, filter) = (Wanted::default(), Filter::All(Vec::new()));
        let mut scan = Scan { wanted, filter, admits: None, check: &|| Ok(()), tally: Arc::default() };
        let (location, mut files) = self.run(&mut scan)?;
        if location.to_string() != self.location.to_string() {
            files.iter().try_for_each(|file| file.format(&location, self.options).map(drop))?;
            files.clear();
        } else if location.children("")?.folders.iter().any(|name| name == "_delta_log") {
            let reason =
                "this is a Delta Lake table, whose files may hold deleted rows; Settee cannot read its log";
            return Err(Error::content(&location, reason).into());
        } else if files.is_empty()
            && let Some(other) = location.list_only("", is_visible)?.iter().find(|entry| entry.size > 0)
        {
            let reason =
                format!("no file fits PATH, include and exclude; one that is there is {}", other.path);
            return Err(Error::bad_location(&location, reason).into());
        }
        Ok(files)
    }

    /// The files that may matter, in order of path, and the folder that those paths start from.
    pub fn run(&self, scan: &mut Scan) -> query::Result<(Location, Vec<File>)> {
        let (location, mut files) = (self.location, Vec::new());
        let (entries, skipped) = self.entries(scan)?;
        scan.tally.add(Counted::FoldersSkipped, skipped);
        let is_bare = entries.is_empty() && skipped == 0;
        for entry in entries {
            // An empty object may stand for a folder. Only Parquet cannot be empty.
            let has_rows = entry.size > 0 || Format::of_file(&entry.path).0 == Some(Format::Parquet);
            if has_rows
                && self.options.includes(&entry.path)
                && entry.path.split('/').count() >= self.pattern.segments.len()
                && let Some(given) = self.fields_of(&entry.path)?
            {
                match scan.admits.as_mut().is_none_or(|admits| admits(&given)) {
                    true => files.push(File { entry, given }),
                    false => scan.tally.add(Counted::FilesSkipped, 1),
                }
            }
        }
        if is_bare {
            if let Some((folder, name)) = location.split().filter(|_| self.pattern.segments.is_empty())
                && let Some(entry) = folder.head(&name)?
            {
                return Ok((folder, vec![File { entry, given: Object::new() }]));
            }
            self.check_existence()?;
        }
        files.sort_unstable_by(|a, b| a.entry.path.cmp(&b.entry.path));
        Ok((location.clone(), files))
    }

    /// A disk that is not mounted, or a misspelled prefix, must not pass for a collection with no rows.
    fn check_existence(&self) -> Result<()> {
        let exists = match self.location.is_local() {
            true => Path::new(&self.location.to_string()).is_dir(),
            false => self.location.children("").map(|it| it.files.len() + it.folders.len() > 0)?,
        };
        if exists { Ok(()) } else { Err(Error::io(self.location, "there is no such file or folder")) }
    }

    /// The files in the folders that may matter, and how many folders do not.
    fn entries(&self, scan: &mut Scan) -> query::Result<(Vec<Entry>, usize)> {
        let (segments, is_distant) = (&self.pattern.segments, !self.location.is_local());
        let (mut folders, mut entries, mut skipped) = (vec![String::new()], Vec::new(), 0);
        for (depth, segment) in segments.iter().enumerate() {
            let is_last = depth + 1 == segments.len();
            if let Some(name) = segment.literal().filter(|_| !is_last) {
                folders = folders.iter().map(|folder| joined(folder, name)).collect();
                continue;
            }
            // With nothing to rule out, one listing of everything takes fewer requests.
            if is_distant && scan.admits.is_none() && !segments[depth..].iter().any(names_hidden) {
                break;
            }
            let wanted: fn(&str) -> bool = if names_hidden(segment) { |_| true } else { is_visible };
            let lists =
                self.each(std::mem::take(&mut folders), scan, |it| self.location.children_only(it, wanted))?;
            for children in lists {
                entries.extend(children.files.into_iter().filter(|_| is_last));
                for folder in children.folders {
                    let Some(known) = self.fields_of(&folder)? else { continue };
                    match scan.admits.as_mut().is_none_or(|admits| admits(&known)) {
                        true => folders.push(folder),
                        false => skipped += 1,
                    }
                }
            }
        }
        let below = self.each(folders, scan, |folder| self.location.list_only(folder, is_visible))?;
        entries.extend(below.into_iter().flatten());
        Ok((entries, skipped))
    }

    fn each<T: Send>(
        &self,
        folders: Vec<String>,
        scan: &Scan,
        list: impl Fn(&str) -> Result<T> + Sync,
    ) -> query::Result<Vec<T>> {
        let mut lists = Vec::new();
        for some in folders.chunks(FOLDERS_AT_A_TIME) {
            (scan.check)()?;
            let listed =
                side_by_side(some.iter().collect(), !self.location.is_local(), |it: &String| list(it));
            lists.extend(listed.into_iter().try_collect::<_, Vec<_>, _>()?);
        }
        Ok(lists)
    }

    /// The fields in a path, if it fits the pattern as far as both go.
    fn fields_of(&self, path: &str) -> Result<Option<Object>> {
        let mut fields = Object::new();
        for (segment, name) in self.pattern.segments.iter().zip(path.split('/')) {
            if !segment
                .read(name, &mut fields)
                .map_err(|it| Error::content(self.location.url_of(path), it))?
            {
                return Ok(None);
            }
        }
        Ok(Some(fields))
    }
}
