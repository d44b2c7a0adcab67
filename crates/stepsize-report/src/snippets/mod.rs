//! A plan as whole programs for PyTorch and scikit-learn, in their conventions for the loss.
//!
//! Both work in double precision, leave `X` and `y` as they are, and end with a `model` that takes the
//! columns as given.

mod loops;
mod reading;
mod sklearn;
mod torch;

use serde::{Deserialize, Serialize};

use stepsize::{Advice, Described, Loss, Plan};

pub use loops::{LoopSnippets, TrainingLoop, scheduler_lines};
pub use reading::read_arguments;

/// Programs to paste. Each trains `model` on `X` and `y` (and any `weights` and `start`), and prints its
/// `loss`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Snippets {
    /// Runs the plan in PyTorch. It is absent where PyTorch has no such sampling or optimiser.
    pub torch: Option<String>,
    /// Runs `sklearn_plan` with `SGDRegressor`.
    pub sklearn: Option<String>,
    /// The best plan at batch 1 and a constant rate, as `SGDRegressor` has no batches, momentum or linear
    /// decay.
    pub sklearn_plan: Option<Plan>,
    /// That plan's forecast final loss.
    pub sklearn_loss: Option<f64>,
}

impl Snippets {
    /// The programs for advice on data. With `read_arguments`, which are Python, they get their rows from
    /// `stepsize.read`.
    pub fn new(advice: &Advice, read_arguments: Option<&str>) -> Option<Self> {
        let (table, row_by_row) = (advice.problem.as_ref()?, advice.row_by_row.as_ref());
        let program = Program::new(table);
        // Only a plain `fit` takes a start.
        let row_by_row =
            row_by_row.filter(|_| !table.has_start || !sklearn::needs_loop(table) && table.targets == 1);
        let mut snippets = Self {
            torch: torch::write(program.clone(), advice.plan.timeline(Some(table.rows)).ok()?),
            sklearn: row_by_row.map(|best| sklearn::write(program, &best.plan)),
            sklearn_plan: row_by_row.map(|best| best.plan.clone()),
            sklearn_loss: row_by_row.map(|best| best.final_loss),
        };
        read_arguments.into_iter().for_each(|arguments| snippets.read_with(arguments));
        Some(snippets)
    }

    fn read_with(&mut self, arguments: &str) {
        for program in self.torch.iter_mut().chain(&mut self.sklearn) {
            let Some((imports, body)) = program.split_once("\n\n") else { continue };
            let from_table =
                |body: String, name| body.replacen(&format!("({name}, "), &format!("(table.{name}, "), 1);
            let body = ["X", "y", "weights"]
                .into_iter()
                .fold(body.replacen("ravel(y)", "ravel(table.y)", 1), from_table);
            *program = format!("{imports}\nimport stepsize\n\ntable = stepsize.read({arguments})\n{body}");
        }
    }
}

/// A program in the making.
#[derive(Clone)]
struct Program<'a> {
    table: &'a Described,
    imports: Vec<&'static str>,
    lines: Vec<String>,
}

/// Adds a formatted line to a program.
macro_rules! say {
    ($program:expr, $($text:tt)+) => { $program.lines.push(format!($($text)+)) };
}
use say;

impl<'a> Program<'a> {
    /// The lines that make the rows `A`, the targets `b`, each row's `share` of the weight, and the `shift`
    /// and `scale` that standardise the columns.
    fn new(table: &'a Described) -> Self {
        let mut p = Self { table, imports: vec!["import numpy as np"], lines: Vec::new() };
        match table.classes {
            Some(_) => say!(p, "b = np.ravel(y)"),
            None => say!(p, "b = np.asarray(y, float).reshape(-1, {})", table.targets),
        }
        if table.sparse {
            p.imports.push("import scipy.sparse");
            say!(p, "A = scipy.sparse.csr_array(X, dtype=float)");
        } else {
            say!(p, "A = np.asarray(X, float).reshape(len(b), -1)");
        }
        if table.weighted {
            say!(p, "share = np.asarray(weights, float)");
            say!(p, "A, b, share = A[share > 0], b[share > 0], share[share > 0] / share.sum()");
        }
        if table.classes.is_some() {
            say!(p, "classes, b = np.unique(b, return_inverse=True)");
        }
        table.held_out_share.into_iter().for_each(|share| p.hold_out(share));
        if table.classes.is_some() && table.options.loss == Loss::Logistic {
            say!(p, "b = b[:, None].astype(float)");
        }
        if table.options.standardize {
            p.standardize();
        }
        p
    }

    /// Leaves out the rows that `validation` held out.
    fn hold_out(&mut self, share: f64) {
        match self.table.classes {
            Some(_) => say!(
                self,
                "place = np.argsort(np.argsort(b, kind=\"stable\")) - np.searchsorted(np.sort(b), b)"
            ),
            None => say!(self, "place = np.arange(len(b))"),
        }
        say!(self, "kept = place * ((5**0.5 - 1) / 2) % 1 < 1 - {share}  # the others were held out");
        say!(self, "A, b = A[kept], b[kept]");
        if self.table.weighted {
            say!(self, "share = share[kept] / share[kept].sum()");
        }
    }

    fn standardize(&mut self) {
        let Described { sparse, weighted, .. } = *self.table;
        let centre = if self.table.options.intercept { "shift" } else { "mean" };
        if !sparse && !weighted {
            say!(self, "{centre}, scale = A.mean(0), A.std(0)");
        } else if !sparse {
            say!(self, "{centre} = share @ A");
            say!(self, "scale = np.sqrt(share @ (A - {centre}) ** 2)");
        } else {
            if !weighted {
                say!(self, "share = np.full(len(b), 1 / len(b))");
            }
            say!(self, "{centre}, parts = share @ A, np.array_split(range(len(b)), len(b) // 256 + 1)");
            say!(
                self,
                "scale = np.sqrt(sum(share[rows] @ (A[rows].toarray() - {centre}) ** 2 for rows in parts))"
            );
        }
        if self.table.has_constant_columns {
            let range = if sparse { "(A.max(0) - A.min(0)).toarray().ravel()" } else { "np.ptp(A, axis=0)" };
            say!(self, "scale[{range} == 0] = 1");
        }
    }

    /// Some dense `rows` as training sees them.
    fn scaled(&self, rows: &str) -> String {
        match (self.table.options.standardize, self.table.options.intercept) {
            (true, true) => format!("({rows} - shift) / scale"),
            (true, false) => format!("{rows} / scale"),
            _ => rows.into(),
        }
    }

    /// The line that makes the start's `coef` and `intercept`, and those two as training sees them.
    fn start(&mut self) -> [&'static str; 2] {
        say!(
            self,
            "coef, intercept = np.atleast_2d(getattr(start, \"coef\", start)), getattr(start, \"intercept\", 0.0)"
        );
        match (self.table.options.standardize, self.table.options.intercept) {
            (true, true) => ["coef * scale", "intercept + coef @ shift"],
            (true, false) => ["coef * scale", "intercept"],
            _ => ["coef", "intercept"],
        }
    }

    /// Ends with the loss of a model that has these `predictions` and, on the columns as given, this `coef`.
    fn finish(mut self, predictions: &str, coef: &str) -> String {
        let options = &self.table.options;
        let weights = if self.table.weighted { ", weights=share" } else { "" };
        match torch::criterion(options.loss, "reduction=\"none\"") {
            Some(criterion) => {
                say!(self, "outputs = torch.tensor({predictions})");
                say!(self, "losses = {criterion}(outputs, torch.tensor(b))");
                say!(self, "loss = np.average(losses.numpy().reshape(len(b), -1).mean(1){weights})");
            }
            None => say!(self, "loss = np.average((({predictions} - b) ** 2).sum(1){weights}) / 2"),
        }
        if options.ridge > 0.0 {
            let scale = if options.standardize { " * scale" } else { "" };
            say!(self, "loss += {} * (({coef}{scale}) ** 2).sum() / 2", options.ridge);
        }
        format!("{}\n\n{}\nprint(loss)", self.imports.join("\n"), self.lines.join("\n"))
    }
}
