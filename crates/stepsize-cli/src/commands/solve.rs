//! `stepsize solve`: the least loss, with nothing to tune.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use stepsize::{KaczmarzRates, Loss, Method, Observer, Options, SolveSettings, SolveStatus};
use stepsize_io::{Dataset, Model};
use stepsize_report::numbers::{short, significant};

use super::Reply;
use crate::arguments::{FILE_HELP, ModelOptions, whole};
use crate::reading::ReadArguments;
use crate::screen::{BOLD, DIM, GOOD, WARN};

/// Find the weights of least loss, with no rate to tune
#[derive(Args)]
#[command(after_help = "\
Examples:
  stepsize solve examples/diamonds.csv.gz --target price --save model.json
  stepsize solve examples/diamonds.csv.gz -t cut --standardize --ridge auto
  stepsize solve examples/diamonds.csv.gz -t price --standardize --ridge 0.01 --method kaczmarz")]
pub struct Solve {
    #[arg(help = FILE_HELP)]
    file: PathBuf,
    /// auto or lbfgs; for least squares also direct, krylov, kaczmarz or svrg
    #[arg(long, default_value_t, value_name = "NAME")]
    method: Method,
    /// The most that (L − L*)/(L₀ − L*) may be, where L₀ is the loss of the best constant
    #[arg(long, default_value = "1e-8", allow_negative_numbers = true)]
    tol: f64,
    /// The most passes over the rows that an iterative method may take
    #[arg(long, default_value_t = SolveSettings::default().max_passes, value_name = "N", value_parser = whole)]
    max_passes: u64,
    /// Rows in each step of kaczmarz and svrg
    #[arg(long, default_value_t = SolveSettings::default().block, value_name = "ROWS")]
    block: usize,
    /// Decides the rows that are drawn
    #[arg(long, default_value_t)]
    seed: u64,
    /// Save the model, for `stepsize predict`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    read: ReadArguments,
}

fn describe(rates: KaczmarzRates) -> String {
    let seen = format!("each row removed {} of the squared error", short(1.0 - rates.observed));
    let Some((demmel, bound)) = rates.demmel.zip(rates.bound) else { return seen };
    format!(
        "{seen}; Strohmer and Vershynin promise {}, from a Demmel condition number of {}",
        short(1.0 - bound),
        short(demmel)
    )
}

impl Solve {
    pub fn run(mut self, reply: &mut Reply, observer: &dyn Observer) -> Result<()> {
        let Self { method, tol, max_passes, block, seed, .. } = self;
        let settings = SolveSettings {
            method,
            tol,
            max_passes,
            block,
            seed,
            chooses_ridge: self.model.take_auto_ridge(),
        };
        let dataset = Dataset::read(&self.file, &self.read.options(None), observer)?;
        let options = self.model.options(None, Some(&dataset.account))?;
        let fit = dataset.with_source(|source| stepsize::solve(source, &options, &settings, observer))?;
        reply.fell_short = fit.status != SolveStatus::Converged;
        reply.account(&dataset.account, &Options { ridge: fit.ridge, ..options.clone() });
        reply.screen.say("Solve", if reply.fell_short { WARN } else { GOOD }, &fit.message);
        fit.rates.into_iter().for_each(|rates| reply.screen.say("", DIM, &describe(rates)));
        let mut loss = significant(fit.loss, 7);
        if options.loss == Loss::Squared && fit.ridge == 0.0 && dataset.account.targets.len() == 1 {
            loss += &format!(", a root mean square error of {}", significant((2.0 * fit.loss).sqrt(), 5));
        }
        reply.screen.say("Loss", BOLD, &loss);
        reply.merge(&fit);
        reply.model(
            &Model::new(&dataset, options.loss, fit.coefficients, fit.classes.as_deref()),
            self.save.as_deref(),
        )
    }
}
