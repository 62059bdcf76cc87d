//! `settee pull`.

use clap::Args;
use settee::cluster;

use super::arguments::Global;
use super::progress::Progress;
use super::text::counted;
use super::{Context, Result, Status, rows, upstream};

#[derive(Args)]
#[command(after_help = "Examples:
  settee pull couchbases://db.example.com/prod.iot --user ann --password-file secret.txt
  settee pull couchbase://localhost/travel-sample.inventory.hotel --data offline

A run that was cut short goes on where it ended. Any other copies everything again.")]
pub struct Pull {
    /// What to copy, under the same names: couchbase[s]://HOST[/BUCKET[.SCOPE[.COLLECTION]]]
    url: String,
    /// Also replace the items that have been written or changed in this store
    #[arg(long)]
    overwrite: bool,
}

impl Pull {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let upstream = upstream::named(&self.url, &global.login(), context)?;
        let store = context.store.open_or_create()?;
        let (interrupt, progress) = (context.catch_interrupt(), Progress::documents(&context.stderr));
        let pull = cluster::Pull { upstream, overwrite: self.overwrite };
        let pulled = pull.run(&store, &|| interrupt.is_raised(), &|items| progress.show(items, None))?;
        drop(progress);
        for one in &pulled {
            for it in &one.failures {
                context.stderr.say(format_args!(
                    "error: {} in {} was not copied: {}",
                    it.key, one.collection, it.reason
                ));
            }
            if one.kept > 0 {
                let (items, name) = (counted(one.kept, "item"), &one.collection);
                context
                    .stderr
                    .say(format_args!("warning: kept {items} of {name} as changed here; see --overwrite"));
            }
        }
        rows::print(global, context, &pulled)?;
        Ok(Status::done_if(pulled.iter().all(|one| one.failed == 0)))
    }
}
