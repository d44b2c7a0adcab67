//! The parts that the report and a notebook share.

use stepsize::{Advice, BatchRow, BatchTable, Overview, Snippets};
use stepsize_io::grouped;

use super::Html;
use crate::numbers::{loss, percent, short};
use crate::plot::figures;

impl Html {
    /// `plan` is the advised plan in words.
    pub(super) fn advice(&mut self, plan: &str, advice: &Advice) {
        self.lead(plan);
        self.tiles([
            ("largest stable rate", short(advice.max_lr)),
            ("forecast final loss", loss(advice.curve.curve.final_loss)),
            ("best possible loss", loss(advice.best_loss)),
            ("critical batch size", short(advice.critical_batch.round())),
        ]);
    }

    pub(super) fn spectrum(&mut self, overview: &Overview) {
        self.figure(figures::spectrum(overview), "rank", "eigenvalue");
        let [top, trace, r, big_r] =
            [overview.top_eigenvalue, overview.trace, overview.r, overview.big_r].map(short);
        self.note(&format!(
            "λ₁ is {top} and tr H is {trace}. The effective ranks are r = tr H / λ₁ = {r} and R = (tr H)² / tr H² = {big_r}."
        ));
    }

    pub(super) fn batch_trade(&mut self, table: &BatchTable) {
        let mut figure = figures::batches(table);
        // The advice's critical batch size is for another loss, so this one is named by what it is.
        figure.marks.iter_mut().for_each(|mark| mark.label = "twice the fewest rows".into());
        self.figure(figure, "batch size", "cost over the least");
        self.note(&format!(
            "What each batch size needs to reach a loss of {}. The best rate grows in proportion up to batch {}.",
            loss(table.loss),
            grouped(table.linear_scaling_until)
        ));
    }

    pub(super) fn batch_rows(&mut self, table: &BatchTable) {
        let cells = |row: &BatchRow| {
            let (batch, limit) = (Some(grouped(row.batch)), Some(short(row.max_lr)));
            [batch, limit, row.lr.map(short), row.steps.map(grouped), row.efficiency.map(percent)]
                .map(|cell| cell.unwrap_or("–".into()))
        };
        self.table(&["batch", "limit", "best rate", "steps", "efficiency"], table.rows.iter().map(cells));
    }

    pub(super) fn snippets(&mut self, snippets: &Snippets) {
        if let Some(code) = &snippets.torch {
            self.note("PyTorch, with the rate converted to its loss, which has no ½:");
            self.code(code);
        }
        if let Some((code, ends)) = snippets.sklearn.as_ref().zip(snippets.sklearn_loss) {
            self.note(&format!(
                "scikit-learn, which has no batches; its own best plan ends at {}:",
                loss(ends)
            ));
            self.code(code);
        }
    }
}
