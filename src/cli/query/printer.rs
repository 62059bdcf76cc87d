//! Prints a statement's rows. A table or CSV needs two passes, so their rows wait in a temporary file.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use settee::query::{self, Columns, Sink, Text, Value, code};
use tempfile::SpooledTempFile;

use crate::cli::arguments::Global;
use crate::cli::rows::{self, Form, Row};
use crate::cli::{Context, Failure, Result};

/// Rows wait in memory up to this size.
const SPOOL_BYTES: usize = 16 << 20;

pub struct Printer<'a> {
    global: &'a Global,
    context: &'a mut Context,
    spool: Option<BufWriter<SpooledTempFile>>,
    names: Vec<Text>,
    line: Vec<u8>,
    count: u64,
    /// Why the statement was told to stop.
    failure: Option<Failure>,
}

fn spool_failure(cause: io::Error) -> Failure {
    Failure::about("cannot keep the rows in a temporary file (--json needs none)", cause)
}

impl<'a> Printer<'a> {
    pub fn new(global: &'a Global, context: &'a mut Context) -> Self {
        let spools = Form::choose(global, context) != Form::JsonLines;
        let spool = spools.then(|| BufWriter::new(SpooledTempFile::new(SPOOL_BYTES)));
        Self { global, context, spool, names: Vec::new(), line: Vec::new(), count: 0, failure: None }
    }

    /// Prints what is waiting, unless `stopped` says to give up, and returns the number of rows.
    pub fn finish(self, stopped: impl Fn() -> bool) -> Result<u64> {
        self.failure.map_or(Ok(()), Err)?;
        if let Some(spool) = self.spool {
            let file = RefCell::new(spool.into_inner().map_err(|error| spool_failure(error.into_error()))?);
            let names: Vec<&str> = self.names.iter().map(Text::as_str).collect();
            rows::stream_in_order(self.global, self.context, &names, |print| {
                let mut file = file.borrow_mut();
                file.rewind().map_err(spool_failure)?;
                let mut lines = BufReader::new(&mut *file).split(b'\n').take_while(|_| !stopped());
                lines.try_for_each(|line| print(Row { json: &line.map_err(spool_failure)?, device: None }))
            })?;
        }
        self.context.stdout.flush()?;
        Ok(self.count)
    }
}

impl Sink for Printer<'_> {
    fn columns(&mut self, columns: Columns) -> query::Result<()> {
        self.names = columns.names;
        Ok(())
    }

    fn row(&mut self, row: Value) -> query::Result<()> {
        self.count += 1;
        self.line.clear();
        row.write_json_with(&self.names, &mut self.line);
        let printed = match &mut self.spool {
            Some(spool) => {
                spool.write_all(&self.line).and_then(|()| spool.write_all(b"\n")).map_err(spool_failure)
            }
            None => rows::json_line(&mut self.context.stdout, &self.line).map_err(Failure::from),
        };
        printed.map_err(|failure| {
            self.failure = Some(failure);
            query::Error::new(code::STOPPED, "the rows cannot be printed")
        })
    }
}
