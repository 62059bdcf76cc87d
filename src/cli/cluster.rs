//! The flags that `cbimport` and `cbexport` share. Most are about a cluster, and mean nothing here.

use std::ffi::OsString;

use clap::{Args, ValueEnum};
use settee::transfer::JsonLayout;

use super::Messages;
use super::arguments::Global;

#[derive(Args)]
pub struct ClusterFlags {
    /// The bucket [default: that of --scope]
    #[arg(short, long, value_name = "NAME")]
    bucket: Option<String>,
    /// Accepted and ignored, as are -t, -l, -v and the client certificate flags; see --server
    #[arg(short, long, value_name = "URL")]
    cluster: Option<OsString>,
    // Any word will do, since an error about one would quote it.
    #[arg(long, hide = true, allow_hyphen_values = true)]
    client_cert_password: Vec<OsString>,
    #[arg(long, hide = true, allow_hyphen_values = true)]
    client_key_password: Vec<OsString>,
    #[arg(long, hide = true)]
    client_cert: Option<OsString>,
    #[arg(long, hide = true)]
    client_key: Option<OsString>,
    #[arg(long, hide = true)]
    no_ssl_verify: bool,
    #[arg(short, long, hide = true)]
    threads: Option<u32>,
    #[arg(short, long, hide = true)]
    log_file: Option<OsString>,
    #[arg(short, long, hide = true)]
    verbose: bool,
}

impl ClusterFlags {
    pub fn bucket(&self, global: &Global) -> String {
        self.bucket.clone().unwrap_or_else(|| global.scope.names().0.into())
    }

    /// A script that names a cluster must not be taken to have reached it.
    pub fn explain(&self, global: &Global, stderr: &Messages) {
        if self.cluster.is_some() {
            let place = global.server.clone().unwrap_or_else(|| global.data.display().to_string());
            stderr.say(format_args!("--cluster is ignored: this uses the store in {place}"));
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Layout {
    /// One document a line
    Lines,
    /// One JSON array
    List,
}

impl From<Layout> for JsonLayout {
    fn from(layout: Layout) -> Self {
        match layout {
            Layout::Lines => Self::Lines,
            Layout::List => Self::List,
        }
    }
}
