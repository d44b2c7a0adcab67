//! `stepsize profile`: the spectrum and the stability limits.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use stepsize::fitted::Logged;
use stepsize::{Observer, Overview, ProfileMethod, ProfileSettings, Request, Schedule};
use stepsize_io::{NamedProfile, grouped};
use stepsize_report::numbers::{loss, short};
use stepsize_report::plot::figures;
use stepsize_report::words::LeastLoss;

use super::{Reply, logs};
use crate::arguments::whole;
use crate::screen::{BOLD, DIM, PLAIN};
use crate::subject::{Needs, SubjectOptions};

const BATCHES: [u64; 5] = [1, 8, 32, 256, 1024];

/// Show the spectrum and the largest stable rates, or the fit to logs, and save what advice needs
#[derive(Args)]
#[command(after_help = "\
Examples:
  stepsize profile examples/diamonds.csv.gz --target price --standardize --save profile.json
  stepsize advise profile.json --epochs 3
  stepsize profile --logs examples/logs
  stepsize profile --power-law 1 --dim 200 --batch 16 --momentum 0.9")]
pub struct ShowProfile {
    /// Save the profile, which holds none of the rows, to use in place of the file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// The batch size of the headline limit, `max_lr`; with logs, theirs
    #[arg(short, long, default_value_t = 1, value_name = "ROWS", value_parser = whole)]
    batch: u64,
    /// The momentum of all limits
    #[arg(long, default_value_t, value_name = "BETA")]
    momentum: f64,
    /// The longest run that a profile of wide data must be able to forecast
    #[arg(long, default_value_t = ProfileSettings::default().horizon, value_name = "EPOCHS")]
    horizon: f64,
    #[command(flatten)]
    subject: SubjectOptions,
    #[command(flatten)]
    logged: LoggedPlan,
}

#[derive(Args)]
#[command(next_help_heading = "The plan of a log that has no rate")]
struct LoggedPlan {
    /// Its peak rate
    #[arg(long, value_name = "RATE", requires = "logs", allow_negative_numbers = true)]
    lr: Option<f64>,
    /// Its schedule, as in `stepsize forecast` [default: constant]
    #[arg(long, value_name = "NAME", requires = "lr")]
    schedule: Option<Schedule>,
    /// Its steps of warmup
    #[arg(long, value_name = "STEPS", value_parser = whole, requires = "lr")]
    warmup: Option<u64>,
    /// The length of its schedule [default: that of the log]
    #[arg(long, value_name = "N", value_parser = whole, requires = "lr")]
    steps: Option<u64>,
}

impl ShowProfile {
    pub fn run(self, reply: &mut Reply, observer: &dyn Observer) -> Result<()> {
        let LoggedPlan { lr, schedule, warmup, steps } = self.logged;
        let (batch, momentum) = (Some(self.batch).filter(|&batch| batch > 1), Some(self.momentum));
        let logged = Logged { lr, schedule, warmup, steps, batch, momentum, ..Logged::default() };
        if let Some(logs) = self.subject.fitted(&logged, observer)? {
            return logs::profile(reply, &logs.profile, self.save.as_deref());
        }
        let budget = Request { epochs: Some(self.horizon), ..Request::default() };
        let subject = self
            .subject
            .open(&Needs { budget, findings: self.save.is_some(), ..Needs::default() }, observer)?;
        let (profile, overview) = (subject.profile(), subject.profile().summary());
        let mut batches: Vec<u64> = BATCHES
            .into_iter()
            .filter(|&batch| subject.rows().is_none_or(|rows| batch <= rows))
            .chain([self.batch])
            .collect();
        batches.sort_unstable();
        batches.dedup();
        let limits = batches
            .iter()
            .map(|&batch| Ok((batch, profile.max_lr(batch, self.momentum)?)))
            .collect::<Result<Vec<_>>>()?;

        let Overview { trace, top_eigenvalue, r, big_r, initial_loss, .. } = *overview;
        reply.subject(&subject);
        let [trace, top, r, big_r] = [trace, top_eigenvalue, r, big_r].map(short);
        reply.screen.say(
            "Spectrum",
            BOLD,
            &format!("λ₁ {top} · trace {trace} · effective ranks r {r} and R {big_r}"),
        );
        let how = match overview.method {
            ProfileMethod::Eigen => "from the eigendecomposition of the second moments",
            ProfileMethod::Lanczos => "by Lanczos, from products with the rows",
            ProfileMethod::Gaussian => "exact for Gaussian rows",
        };
        reply.screen.say("", DIM, how);
        reply.screen.say(
            "Loss",
            PLAIN,
            &format!(
                "{} at the start; the {} is {}",
                loss(initial_loss),
                LeastLoss::NAME,
                subject.least_loss().figure()
            ),
        );
        reply.screen.gap();
        reply.screen.plot(&figures::spectrum(overview));
        reply.screen.gap();
        let heading = if self.momentum > 0.0 {
            format!("largest stable rate at momentum {}", self.momentum)
        } else {
            "largest stable rate".into()
        };
        reply.screen.table(
            "Limits",
            ["batch", &heading, "for PyTorch's MSELoss"],
            limits
                .iter()
                .map(|&(batch, limit)| [grouped(batch), short(limit), short(overview.torch_rate(limit))]),
        );
        reply.merge(overview);
        reply.set("max_lr", profile.max_lr(self.batch, self.momentum)?);
        reply.set(
            "limits",
            limits
                .iter()
                .map(|(batch, limit)| json!({ "batch": batch, "max_lr": limit }))
                .collect::<Vec<_>>(),
        );
        reply.save(
            &NamedProfile { profile: profile.clone(), names: subject.names.clone() },
            self.save.as_deref(),
        )
    }
}
