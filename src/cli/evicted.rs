//! The hours that `settee read` needs from archives.

#[cfg(feature = "lake")]
pub use settee::lake::archive::History;
use settee::{Series, Timestamp};

use super::{Context, Result};

pub type Times = (std::ops::Bound<Timestamp>, std::ops::Bound<Timestamp>);

/// `None` if no hour within `times` has been evicted. With no `devices`, all are fetched.
#[cfg(feature = "lake")]
pub fn fetch<'a>(
    series: &'a Series,
    devices: Option<&[String]>,
    times: Times,
    context: &Context,
) -> Result<Option<History<'a>>> {
    if series.archived(times)?.is_empty() {
        return Ok(None);
    }
    let (_spinner, settings) = (super::progress::spinner(&context.stderr, "Fetching"), context.s3_settings());
    Ok(Some(History::fetch(series, devices, times, settings)?))
}

#[cfg(not(feature = "lake"))]
pub fn fetch(series: &Series, _: Option<&[String]>, times: Times, _: &Context) -> Result<Option<History>> {
    series.archived(times)?.first().map_or(Ok(None), |archived| {
        Err(super::Failure::Failed(format!(
            "this needs hours that were evicted to the archive at {}, and this build of Settee cannot read archives",
            archived.location
        )))
    })
}

#[cfg(not(feature = "lake"))]
pub enum History {}

#[cfg(not(feature = "lake"))]
impl History {
    pub fn fetched_devices(&self) -> Vec<String> {
        match *self {}
    }

    pub fn read(&self, _: &str, _: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        match *self {}
    }
}
