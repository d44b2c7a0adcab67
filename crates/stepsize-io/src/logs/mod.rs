//! Training logs as trackers write them: each run's rates and losses, with an account of what was taken.

mod events;
mod folder;
mod json;
mod names;
mod runs;
mod sheet;
mod table;

use serde::{Deserialize, Serialize};
use stepsize::fitted::{Fitted, Log, Logged};
use stepsize::{Observer, Result};

use crate::Origin;
use crate::message::{count, in_file, quoted, refuse};
pub(crate) use names::is_log;

/// How to read logs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogOptions {
    /// The name of the steps, if it is not a usual one.
    pub step_column: Option<String>,
    /// The same for the rates.
    pub lr_column: Option<String>,
    /// The same for the losses.
    pub loss_column: Option<String>,
}

/// Runs as they were read.
#[derive(Debug, Clone, Default)]
pub struct Logs {
    /// The runs.
    pub runs: Vec<Log>,
    /// What was taken from each, and what was left out.
    pub notes: Vec<String>,
}

impl Logs {
    /// Reads files, folders of them and frames, each under an optional name of the caller's.
    pub fn read(
        origins: &[(Option<String>, Origin)],
        options: &LogOptions,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let (mut records, mut notes) = (Vec::new(), Vec::new());
        for (name, origin) in origins {
            let name = name.clone().unwrap_or_else(|| origin.name());
            let reader = folder::Reader { options, observer };
            let found = match origin {
                Origin::File(path) if path.is_dir() => reader.folder(path, &name, &mut notes),
                Origin::File(path) => reader.file(path, &name, &mut notes),
                Origin::Frame(_) => reader.frame(*origin, &name, &mut notes),
            };
            records.extend(found.map_err(in_file(&name))?);
        }
        if origins.is_empty() {
            refuse!("no log is given");
        }
        let mut logs = runs::assemble(records)?;
        logs.notes.extend(notes);
        Ok(logs)
    }

    /// Whether some run has no rates of its own.
    pub fn lack_rates(&self) -> bool {
        self.runs.iter().any(|run| run.rates.is_empty())
    }

    /// Fits the runs. `logged` is as in [`Fitted::new`].
    pub fn fit(mut self, logged: &Logged) -> Result<FittedProfile> {
        let fitted = Fitted::new(&self.runs, logged)?;
        if let Some(lr) = logged.lr.filter(|_| self.lack_rates()) {
            self.notes.push(format!(
                "a log with no rate is taken to have lr {lr}, {} of warmup and the schedule {}, over {}",
                count(logged.warmup.unwrap_or(0), "step"),
                quoted(&logged.schedule.clone().unwrap_or_default().to_string()),
                logged.steps.map_or("its own length".into(), |steps| count(steps, "step"))
            ));
        }
        Ok(FittedProfile { fitted, notes: self.notes })
    }
}

/// A fit to logs, and the account of their reading. It holds a few hundred points of each run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FittedProfile {
    /// What forecasts and advice are made from.
    pub fitted: Fitted,
    /// What was taken from each log, and what was left out.
    pub notes: Vec<String>,
}

impl crate::Saved for FittedProfile {
    const KIND: &'static str = "fitted profile";
    const VERSION: u32 = 1;

    /// The runs are checked as they are fitted again, on loading.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}
