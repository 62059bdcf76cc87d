//! `settee check`, and the warning that other commands give about damage.

use clap::Args;
use indicatif::HumanCount;
use serde::Serialize;
use settee::{Damage, Error, Options, Report};

use super::arguments::Global;
use super::rows::{self, Form};
use super::{Context, Messages, Result, Status, progress};

#[derive(Args)]
#[command(after_help = "Examples:
  settee check
  settee check --repair

A repair keeps every intact item, and moves damaged files to the folder `damaged` in the store.
Where an item's newest version is lost, an older one takes its place, even if it had been deleted.")]
pub struct Check {
    /// Accept the losses, so that every read works again
    #[arg(long)]
    repair: bool,
}

#[derive(Serialize)]
struct Outcome {
    sound: bool,
    repaired: bool,
    files: u64,
    versions: u64,
    damage: Vec<Damage>,
}

impl Check {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let store = match context.store.open() {
            Err(Error::ManifestLost(dir)) if self.repair => {
                settee::Store::rebuild_manifest(dir, Options::default())?;
                context.store.open()
            }
            opened => opened,
        }?;
        let spinner = progress::spinner(&context.stderr, "Checking");
        let Report { files, versions, damage } = if self.repair { store.repair() } else { store.check() }?;
        drop(spinner);

        let (sound, stderr) = (damage.is_empty(), &context.stderr);
        damage.iter().for_each(|damage| stderr.say(damage));
        if sound {
            stderr.say(format_args!(
                "No damage in {files} files, with {} versions of items",
                HumanCount(versions)
            ));
        } else if self.repair {
            let aside = store.dir().join("damaged");
            stderr
                .say(format_args!("Repaired. What was left of the damaged files is in {}", aside.display()));
        } else {
            stderr.say("The store is damaged. `settee check --repair` keeps every intact item, and accepts these losses");
        }
        if Form::choose(global, context) != Form::Table {
            rows::print(
                global,
                context,
                &[Outcome { sound, repaired: self.repair && !sound, files, versions, damage }],
            )?;
        }
        Ok(Status::done_if(sound || self.repair))
    }
}

/// Names the files in which the store has met damage, if there are any.
pub fn warn(store: &settee::Store, stderr: &Messages) {
    let files = Vec::from_iter(store.known_damage().into_iter().map(|damage| damage.file));
    let others = match files.len() {
        0 => return,
        1 => String::new(),
        count => format!(" and {} more", count - 1),
    };
    stderr.say(format_args!("warning: the store has damage in {}{others}; run `settee check`", files[0]));
}
