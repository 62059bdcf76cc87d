//! `COPY (query) TO`.

use crate::bind::{self, Surroundings};
use crate::context::Context;
use crate::engine::only_row;
use crate::execute::Runner;
use crate::syntax::CopyTo;
use crate::{Error, Privilege, Result, Sink, code, definitions};

pub(crate) fn run(copy: &CopyTo, context: &Context, sink: &mut dyn Sink) -> Result<()> {
    context.check_writable()?;
    context.authorize(Privilege::WriteFiles, &[])?;
    let (program, columns) = bind::query(&copy.query, Surroundings::of(context), context)?;
    let to = context.evaluate(&copy.to)?;
    let to = to
        .as_str()
        .ok_or_else(|| Error::new(code::BAD_ARGUMENT, "TO takes a string: a file's path or URL"))?;
    let options = definitions::external::options(context, copy.with.as_ref())?;
    let mut export = context.engine.lake()?.export(to, &options, context.request)?;
    export.columns(columns)?;
    Runner::new(context, &program.layout).run(&program, &mut |row| export.row(row))?;
    context.facts.budget.check_time()?;
    only_row(export.finish()?, sink)
}
