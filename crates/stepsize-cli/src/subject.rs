//! What a forecast is about: a data file, a saved profile, a spectrum or logs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args};
use stepsize::fitted::Logged;
use stepsize::{
    Choice, Law, Loss, Observer, Options, Plan, Problem, Profile, ProfileSettings, Request, Silent,
    StartError, Verified,
};
use stepsize_io::{
    FittedProfile, LogOptions, Logs, NamedProfile, Names, Origin, ReadOptions, Reading, Saved, SavedPlan,
    is_saved, is_saved_as, read_numbers,
};
use stepsize_report::words::{LeastLoss, whole_plan};

use crate::arguments::{FILE_HELP, whole};
use crate::rows::{RowOptions, Rows};

#[derive(Args)]
#[command(group = ArgGroup::new("subject").required(true).args(["file", "eigenvalues", "power_law", "inverse_log", "logs"]))]
#[command(group = ArgGroup::new("law").args(["power_law", "inverse_log"]))]
pub struct SubjectOptions {
    #[arg(help = format!("{FILE_HELP}; or a saved profile"), help_heading = None)]
    file: Option<PathBuf>,
    #[command(flatten)]
    pub rows: RowOptions,
    #[command(flatten)]
    spectrum: SpectrumOptions,
    #[command(flatten)]
    logs: LogArguments,
}

#[derive(Args)]
#[command(next_help_heading = "Logs of earlier runs, in place of a file")]
struct LogArguments {
    /// CSV, JSON Lines, trainer_state.json, TensorBoard events or MLflow metrics, or folders of them
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["noise", "start_error", "mean"])]
    logs: Vec<PathBuf>,
    /// The name of their steps, if it is not a usual one
    #[arg(long, value_name = "NAME", requires = "logs")]
    step_column: Option<String>,
    /// The same for their rates
    #[arg(long, value_name = "NAME", requires = "logs")]
    lr_column: Option<String>,
    /// The same for their losses [default: the validation loss, or else the training loss]
    #[arg(long, value_name = "NAME", requires = "logs")]
    loss_column: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Gaussian rows, in place of a file")]
struct SpectrumOptions {
    /// The eigenvalues of the rows' covariance: numbers with commas, or a file of them
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    eigenvalues: Option<String>,
    /// The eigenvalues are i^−P, for i from 1 to --dim
    #[arg(long, value_name = "P", requires = "dim")]
    power_law: Option<f64>,
    /// The eigenvalues are 1/(i log i)
    #[arg(long, requires = "dim")]
    inverse_log: bool,
    /// The dimension of a law, up to 1e12
    #[arg(long, value_name = "N", value_parser = whole, requires = "law")]
    dim: Option<u64>,
    /// The variance of the label noise [default: 0]
    #[arg(long, value_name = "VARIANCE", conflicts_with = "file", allow_negative_numbers = true)]
    noise: Option<f64>,
    /// The squared start error along each eigenvalue [default: 1]
    #[arg(long, value_name = "LIST", conflicts_with_all = ["file", "law"])]
    start_error: Option<String>,
    /// Under a law, the squared start error is i^−Q [default: 0]
    #[arg(long, value_name = "Q", requires = "law", allow_negative_numbers = true)]
    start_decay: Option<f64>,
    /// The rows' mean along each eigenvalue
    #[arg(long, value_name = "LIST", conflicts_with_all = ["file", "law", "start_error"], allow_hyphen_values = true)]
    mean: Option<String>,
}

/// Numbers with commas, or a file of them.
pub fn list(text: &str) -> Result<Vec<f64>> {
    match text.split(',').map(|number| number.trim().parse()).collect() {
        Ok(numbers) => Ok(numbers),
        Err(_) => read_numbers(Path::new(text), &Silent).context("a list is numbers with commas, or a file"),
    }
}

impl SpectrumOptions {
    fn profile(&self) -> Result<Profile> {
        let noise = self.noise.unwrap_or(0.0);
        let [eigenvalues, error, mean] = [&self.eigenvalues, &self.start_error, &self.mean]
            .map(|text| text.as_deref().map(list).transpose());
        Ok(match (eigenvalues?, mean?) {
            (Some(eigenvalues), Some(mean)) => Profile::gaussian_with_mean(&eigenvalues, &mean, noise)?,
            (Some(eigenvalues), None) => Profile::from_spectrum(&eigenvalues, error?.as_deref(), noise)?,
            (None, _) => {
                let error = StartError { decay: self.start_decay.unwrap_or(0.0) };
                Profile::from_law(
                    self.power_law.map_or(Law::InverseLog, Law::Power),
                    self.dim.unwrap_or(0),
                    error,
                    noise,
                )?
            }
        })
    }
}

/// What a command needs of its subject.
#[derive(Default)]
pub struct Needs {
    /// The budget that a profile of wide data must cover.
    pub budget: Request,
    pub findings: bool,
    /// Whether real runs will follow.
    pub rows: bool,
    /// Whether real runs can stand in for a profile, where the theory does not apply.
    pub may_measure: bool,
    /// The plan in question, which may know its problem.
    pub plan: Option<SavedPlan>,
}

impl Needs {
    pub fn for_plan(saved: SavedPlan) -> Self {
        let Plan { length, batch, optimizer, weight_decay, clip, .. } = saved.plan;
        let (steps, epochs, weight_decay) =
            (length.steps(), length.epochs(), Some(Choice::Given(weight_decay)));
        let budget = Request {
            steps,
            epochs,
            batch: Some(batch),
            optimizer,
            weight_decay,
            clip,
            ..Request::default()
        };
        Self { budget, plan: Some(saved), ..Self::default() }
    }

    /// Profiles a file's rows, unless they are to be measured.
    pub fn profile(&self, rows: &Rows, observer: &dyn Observer) -> Result<Option<Profile>> {
        if self.may_measure && !self.budget.suits_theory(rows.options.loss) {
            return Ok(None);
        }
        let horizon = self.budget.horizon(rows.dataset.account.rows).max(ProfileSettings::default().horizon);
        let settings = ProfileSettings { horizon, findings: self.findings };
        let profile = |source: &dyn stepsize::pass::Source| {
            Profile::with_settings(source, &rows.options, &settings, observer)
        };
        Ok(Some(if rows.holds_out() {
            profile(&rows.problem()?.data())
        } else {
            rows.dataset.with_source(profile)
        }?))
    }
}

/// A profile, its rows if they came from a file just now, or both.
pub struct Subject<'a> {
    /// It is absent only if the command [may measure](Needs::may_measure).
    pub profile: Option<Profile>,
    pub names: Names,
    pub file: Option<Rows<'a>>,
}

/// A fit to logs, and whether the options of the plan stood in for the rates of one.
pub struct FittedSubject {
    pub profile: FittedProfile,
    pub took_plan: bool,
}

impl SubjectOptions {
    fn has_logs(&self) -> bool {
        !self.logs.logs.is_empty() || self.file.as_deref().is_some_and(is_saved_as::<FittedProfile>)
    }

    /// The fit, if the subject is logs or a saved fit to them. The runs were as `logged` says.
    pub fn fitted(&self, logged: &Logged, observer: &dyn Observer) -> Result<Option<FittedSubject>> {
        if !self.has_logs() {
            return Ok(None);
        }
        ensure!(
            self.rows.read.options(None) == ReadOptions::default()
                && self.rows.validation.is_none()
                && self.rows.model.options(None, None)? == Options::default(),
            "options for columns and for the model apply only to a data file; --loss-column names a log's loss"
        );
        if let Some(path) = &self.file {
            return Ok(Some(FittedSubject { profile: FittedProfile::load(path)?, took_plan: false }));
        }
        let LogArguments { logs, step_column, lr_column, loss_column } = &self.logs;
        let [step_column, lr_column, loss_column] = [step_column, lr_column, loss_column].map(Clone::clone);
        let origins: Vec<_> = logs.iter().map(|path| (None, Origin::File(path))).collect();
        let logs = Logs::read(&origins, &LogOptions { step_column, lr_column, loss_column }, observer)?;
        let took_plan = logs.lack_rates();
        Ok(Some(FittedSubject { profile: logs.fit(logged)?, took_plan }))
    }

    pub fn open<'a>(&self, needs: &Needs, observer: &'a dyn Observer) -> Result<Subject<'a>> {
        ensure!(
            !self.has_logs(),
            "not covered: another batch size, from logs; log one short run with a decay at that batch size, and fit it"
        );
        let plan = needs.plan.as_ref();
        ensure!(
            needs.may_measure || self.rows.validation.is_none(),
            "--validation is for advise, forecast and train"
        );
        let NamedProfile { profile, names } = match &self.file {
            Some(path) if !is_saved(path) => {
                let rows = self.rows.open(path, plan, observer)?;
                if needs.rows {
                    rows.problem()?;
                }
                let profile = needs.profile(&rows, observer)?;
                let names = Names::new(&rows.dataset, profile.as_ref().map_or(&[], Profile::heavy_rows));
                return Ok(Subject { profile, names, file: Some(rows) });
            }
            Some(path) => NamedProfile::load(path)?,
            None => self.spectrum.profile()?.into(),
        };
        let options = self.rows.model.options(None, None)?;
        ensure!(
            self.rows.read.options(None) == ReadOptions::default()
                && self.rows.validation.is_none()
                && (options == Options::default() || Some(&options) == profile.options()),
            "options for columns and for the model apply only to a data file; a saved profile has its own built in"
        );
        if let (Some(saved), Some(options), Some(problem)) = (plan, profile.options(), profile.problem()) {
            saved.plan.check_problem(options, problem.weighted)?;
        }
        if needs.rows {
            bail!("real runs need the data file itself, not a profile or a spectrum");
        }
        Ok(Subject { profile: Some(profile), names, file: None })
    }
}

impl Subject<'_> {
    pub fn profile(&self) -> &Profile {
        self.profile.as_ref().expect("a command that does not measure always has a profile")
    }

    /// The rows for real runs. There are none if a profile can do without them, and they are not in memory.
    pub fn problem(&self) -> Result<Option<Problem<'_>>> {
        let rows = self.file.as_ref().filter(|rows| self.profile.is_none() || !rows.dataset.account.streamed);
        rows.map(Rows::problem).transpose()
    }

    pub fn options(&self) -> Option<&Options> {
        self.file.as_ref().map(|rows| &rows.options).or_else(|| self.profile().options())
    }

    /// The number of training rows, which a spectrum lacks.
    pub fn rows(&self) -> Option<u64> {
        match &self.profile {
            Some(profile) => profile.summary().rows,
            None => self.problem().ok().flatten().map(|problem| problem.rows()),
        }
    }

    /// A plan for this subject, as its file holds it.
    pub fn saved(&self, plan: &Plan) -> SavedPlan {
        SavedPlan { plan: plan.clone(), reading: self.file.as_ref().map(|rows| Reading::from(&rows.read)) }
    }

    /// A plan in words.
    pub fn describe(&self, plan: &Plan) -> Result<String> {
        let targets = self
            .file
            .as_ref()
            .map_or_else(|| self.profile().summary().targets, |rows| rows.dataset.account.targets.len());
        let loss = self.options().map_or(Loss::Squared, |options| options.loss);
        Ok(whole_plan(plan, self.rows(), plan.mse_rate(loss, targets))?)
    }

    pub fn least_loss(&self) -> LeastLoss {
        self.profile().summary().into()
    }
}

/// Real runs to set against a forecast.
#[derive(Args)]
#[command(next_help_heading = "Real runs")]
pub struct VerifyOptions {
    /// Run the plan for real too, and draw the runs over the forecast
    #[arg(long)]
    pub verify: bool,
    /// How many runs
    #[arg(long, default_value_t = 9, value_name = "N", requires = "verify")]
    runs: usize,
    /// The seed of the first
    #[arg(long, default_value_t)]
    pub seed: u64,
}

impl VerifyOptions {
    pub fn run(
        &self,
        problem: Option<&Problem>,
        plan: &Plan,
        observer: &dyn Observer,
    ) -> Result<Option<Verified>> {
        let runs = problem
            .filter(|_| self.verify)
            .map(|problem| problem.verify(plan, self.runs, self.seed, observer));
        Ok(runs.transpose()?)
    }
}
