//! The options that several commands share.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgMatches, Args, ValueEnum};
use stepsize::fitted::Logged;
use stepsize::{
    Averaging, Choice, Data, Length, Loss, Objective, Optimizer, Options, Plan, Request, Sampling, Schedule,
};
use stepsize_io::{Account, Dataset, Saved, SavedPlan, is_saved};

pub const FILE_HELP: &str = "CSV, TSV, Parquet or a folder of its parts, .npy, .npz, LIBSVM or Matrix Market; plain or compressed; - is standard input";

/// What `--loss` names: the loss of a row or, for `batches` and `reach`, a value to reach.
#[derive(Clone, Copy)]
enum LossArgument {
    Kind(Loss),
    Value(f64),
}

impl FromStr for LossArgument {
    type Err = stepsize::Error;

    fn from_str(text: &str) -> stepsize::Result<Self> {
        text.parse().map(Self::Value).or_else(|_| text.parse().map(Self::Kind))
    }
}

/// What is minimised: the mean loss of the rows, plus ½ ridge ‖w‖².
#[derive(Args, Clone)]
#[command(next_help_heading = "Model")]
pub struct ModelOptions {
    /// squared, logistic, softmax, poisson or huber[:DELTA] [default: logistic or softmax for a target of
    /// text, and else squared, ½ (x·w − y)²]
    #[arg(long, value_name = "NAME", allow_negative_numbers = true)]
    loss: Vec<LossArgument>,
    /// Centre each column and scale it to unit variance; rates and ridge then apply to those
    #[arg(short, long, alias = "standardise")]
    standardize: bool,
    /// Add ½ RIDGE ‖w‖² to the loss; for `solve` it may be `auto`
    #[arg(long, allow_negative_numbers = true)]
    ridge: Option<Choice<f64>>,
    /// Fit no intercept
    #[arg(long)]
    no_intercept: bool,
}

impl ModelOptions {
    /// Takes out the value that `--loss` gives to reach, if it gives one.
    pub fn take_goal(&mut self) -> Option<f64> {
        let goals = self.loss.extract_if(.., |loss| matches!(loss, LossArgument::Value(_)));
        if let LossArgument::Value(goal) = goals.last()? { Some(goal) } else { None }
    }

    /// Takes out a ridge of `auto`, and says whether there was one.
    pub fn take_auto_ridge(&mut self) -> bool {
        self.ridge.take_if(|ridge| *ridge == Choice::Auto).is_some()
    }

    /// What is not given is as in the problem that the `plan` was advised for, or suits the target of the
    /// `account`.
    pub fn options(&self, plan: Option<&SavedPlan>, account: Option<&Account>) -> Result<Options> {
        let (&Self { standardize, ridge, no_intercept, .. }, advised) =
            (self, plan.and_then(|saved| saved.plan.problem));
        ensure!(ridge != Some(Choice::Auto), "only `solve` chooses the ridge; give the one that it prints");
        ensure!(self.loss.len() < 2, "--loss is given twice");
        let given = match self.loss.first() {
            Some(LossArgument::Value(value)) => {
                bail!("--loss is {value}; here it names a loss, such as softmax")
            }
            Some(&LossArgument::Kind(loss)) => Some(loss),
            None => advised.map(|advised| advised.loss),
        };
        Ok(Options {
            loss: Loss::for_target(given, account.and_then(|account| account.labels.as_ref()).map(Vec::len))?,
            intercept: !no_intercept && advised.is_none_or(|advised| advised.intercept),
            standardize: standardize || advised.is_some_and(|advised| advised.standardize),
            ridge: given_or(ridge, advised.map_or(0.0, |advised| advised.ridge))?,
            start: None,
        })
    }
}

/// A whole number, which may be written as 1e9 or 1_000.
pub fn whole(text: &str) -> Result<u64, &'static str> {
    let number = text.replace('_', "").parse::<f64>().ok();
    let number = number.filter(|number| number.fract() == 0.0 && (0.0..=9e15).contains(number));
    number.map(|number| number as u64).ok_or("it must be a whole number and not negative")
}

/// The parts of a plan besides its rate.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Plan")]
pub struct Choices {
    /// Rows in each step
    #[arg(short, long, value_name = "ROWS", value_parser = whole, allow_negative_numbers = true)]
    pub batch: Option<u64>,
    /// The length of the run, in passes over the rows
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    pub epochs: Option<f64>,
    /// The length of the run, in steps
    #[arg(long, value_name = "N", value_parser = whole, conflicts_with = "epochs", allow_negative_numbers = true)]
    pub steps: Option<u64>,
    /// constant, linear[:FLOOR], cosine[:FLOOR], step[:STAGES:FACTOR], 1/t[:SCALE], 1/sqrt(t)[:SCALE],
    /// wsd[:WARMUP:DECAY] or custom:A:B:…
    #[arg(long, value_name = "NAME")]
    pub schedule: Option<Schedule>,
    /// The first steps, over which the rate rises linearly
    #[arg(long, value_name = "STEPS", value_parser = whole)]
    pub warmup: Option<u64>,
    /// As in torch.optim.SGD
    #[arg(long, value_name = "BETA", allow_negative_numbers = true)]
    pub momentum: Option<Choice<f64>>,
    /// As in torch.optim.SGD
    #[arg(long)]
    pub nesterov: bool,
    /// Which weights the run returns: none, tail[:SHARE] or ema[:DECAY]
    #[arg(long, value_name = "NAME")]
    pub averaging: Option<Choice<Averaging>>,
    /// How rows are drawn: shuffle, iid or row-norm
    #[arg(long, value_name = "NAME")]
    pub sampling: Option<Sampling>,
    /// sgd, adamw[:BETA1:BETA2:EPS], adam[:BETA1:BETA2:EPS], rmsprop[:ALPHA:EPS], adagrad[:EPS],
    /// adadelta[:RHO:EPS], diagonal or newton
    #[arg(long, value_name = "NAME", alias = "optimiser")]
    pub optimizer: Option<Optimizer>,
    /// Decoupled, as in torch.optim.AdamW; for advice it may be `auto` [default: 0]
    #[arg(long, value_name = "DECAY", allow_negative_numbers = true)]
    pub weight_decay: Option<Choice<f64>>,
    /// The largest norm of a gradient
    #[arg(long, value_name = "NORM", allow_negative_numbers = true)]
    pub clip: Option<f64>,
}

impl Choices {
    /// The rates that a log without its own is taken to have.
    pub fn logged(&self, lr: Option<f64>) -> Logged {
        Logged { lr, schedule: self.schedule.clone(), warmup: self.warmup, ..Logged::default() }
    }

    /// A request for advice that keeps these choices.
    pub fn request(&self) -> Request {
        let Self {
            batch,
            epochs,
            steps,
            schedule,
            warmup,
            momentum,
            nesterov,
            averaging,
            sampling,
            optimizer,
            weight_decay,
            clip,
        } = self.clone();
        let warmup = warmup.unwrap_or(0);
        Request {
            batch,
            epochs,
            steps,
            schedule,
            warmup,
            momentum,
            nesterov,
            averaging,
            sampling,
            optimizer: optimizer.unwrap_or_default(),
            weight_decay,
            clip,
            ..Request::default()
        }
    }
}

/// What a rate is chosen to minimise.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Goal {
    #[default]
    Loss,
    ErrorNorm,
}

impl From<Goal> for Objective {
    fn from(goal: Goal) -> Self {
        match goal {
            Goal::Loss => Self::Loss,
            Goal::ErrorNorm => Self::ErrorNorm,
        }
    }
}

fn given_or<T>(choice: Option<Choice<T>>, default: T) -> Result<T> {
    match choice {
        Some(Choice::Given(value)) => Ok(value),
        Some(Choice::Auto) => bail!("`auto` is for advice; this plan needs a value"),
        None => Ok(default),
    }
}

/// A whole plan, from a file or from options.
#[derive(Args)]
#[command(next_help_heading = "Plan")]
pub struct PlanOptions {
    /// The learning rate. For SGD on the squared loss it is twice the rate for PyTorch's MSELoss on one
    /// target
    #[arg(long, value_name = "RATE", allow_negative_numbers = true)]
    lr: Option<f64>,
    /// A saved plan, which brings the columns and the model that it was advised for; the other options of
    /// the plan override its parts
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    #[command(flatten)]
    pub choices: Choices,
}

impl PlanOptions {
    pub fn has_rate(&self) -> bool {
        self.lr.is_some() || self.plan.is_some()
    }

    /// The rates that a log without its own is taken to have.
    pub fn logged(&self) -> Result<Logged> {
        let Plan { lr, schedule, warmup, .. } = self.plan(false)?.plan;
        let lr = Some(lr).filter(|_| self.has_rate());
        Ok(Choices { schedule: Some(schedule), warmup: Some(warmup), ..Choices::default() }.logged(lr))
    }

    /// The plan. What is not given is that of plain SGD at a rate of 1 and batch 1, for one epoch
    /// if there are rows and else for 1,000 steps.
    pub fn plan(&self, has_rows: bool) -> Result<SavedPlan> {
        let length = if has_rows { Length::Epochs(1.0) } else { Length::Steps(1000) };
        self.plan_from(Plan { length, ..Plan::new(1.0, 1, 1) })
    }

    /// The plan, with what is not given as in a `default` one.
    pub fn plan_from(&self, default: Plan) -> Result<SavedPlan> {
        let SavedPlan { plan: base, reading } =
            self.plan.as_deref().map_or(Ok(default.into()), SavedPlan::load)?;
        let given = self.choices.clone();
        // A saved budget in epochs is kept when the batch changes.
        let length = if given.batch.is_some() { base.length.budget() } else { base.length };
        let plan = Plan {
            lr: self.lr.unwrap_or(base.lr),
            batch: given.batch.unwrap_or(base.batch),
            length: Length::new(given.steps, given.epochs).unwrap_or(length),
            schedule: given.schedule.unwrap_or(base.schedule),
            warmup: given.warmup.unwrap_or(base.warmup),
            momentum: given_or(given.momentum, base.momentum)?,
            nesterov: given.nesterov || base.nesterov,
            averaging: given_or(given.averaging, base.averaging)?,
            sampling: given.sampling.unwrap_or(base.sampling),
            optimizer: given.optimizer.unwrap_or(base.optimizer),
            weight_decay: given_or(given.weight_decay, base.weight_decay)?,
            clip: given.clip.or(base.clip),
            problem: base.problem,
        };
        Ok(SavedPlan { plan, reading })
    }
}

/// Refuses to write a result over a file that the subcommand reads its data or model from.
pub fn check_outputs(given: &ArgMatches) -> Result<()> {
    let Some((_, given)) = given.subcommand() else { return Ok(()) };
    let existing = |name: &str| {
        given.try_get_one::<PathBuf>(name).ok()??.canonicalize().ok().filter(|path| path.is_file())
    };
    let logs = given.try_get_many::<PathBuf>("logs").ok().flatten().into_iter().flatten();
    let inputs = ["file", "targets_from", "model", "validation"].map(existing);
    let inputs: Vec<_> = inputs.into_iter().chain(logs.map(|log| log.canonicalize().ok())).collect();
    for option in ["save", "report", "output"] {
        if let Some(path) =
            existing(option).filter(|path| inputs.iter().flatten().any(|input| is_input(input, path)))
        {
            bail!("--{option} would replace {}, which is an input; name another file", path.display());
        }
    }
    Ok(())
}

/// Whether a file is the `input`, or lies in that folder and is not an earlier result.
fn is_input(input: &Path, path: &Path) -> bool {
    input == path
        || path.starts_with(input) && !is_saved(path) && path.extension().is_none_or(|end| end != "html")
}

/// The rows of a file for real runs, which visit them in a random order.
pub fn rows_in_memory<'a>(dataset: &'a Dataset) -> Result<Data<'a>> {
    dataset.data()?.with_context(|| {
        format!(
            "{}: real runs need all rows in memory, and these do not fit; raise --memory if you can",
            dataset.account.file
        )
    })
}
