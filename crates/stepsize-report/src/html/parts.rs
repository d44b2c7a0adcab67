//! The parts that the report and a notebook share.

use stepsize::{Advice, BatchRow, BatchTable, Overview};
use stepsize_io::grouped;

use super::Html;
use crate::logs;
use crate::numbers::{loss, percent, short};
use crate::plot::figures;
use crate::snippets::Snippets;
use crate::words::{self, LeastLoss, advised_plan, standardize_first};

impl Html {
    pub(super) fn advice(&mut self, advice: &Advice) {
        let describe = |plan, torch_lr| advised_plan(advice, plan, torch_lr);
        let plan = describe(&advice.plan, advice.torch_lr);
        match &advice.standardized {
            Some(better) => {
                self.lead(&standardize_first(advice, better));
                self.text("p", &format!("Standardised: {}", describe(&better.plan, better.torch_lr)));
                self.text("p", &format!("As given, which the rest is about: {plan}"));
            }
            None => self.lead(&plan),
        }
        let (curve, held_out) = (&advice.curve.curve, advice.held_out.as_ref());
        let final_loss = format!("{} final loss", words::source(curve).to_lowercase());
        let tiles = [
            ("largest stable rate", advice.max_lr.map(short)),
            (&final_loss, Some(loss(curve.final_loss))),
            ("held-out loss", held_out.map(|held_out| loss(held_out.loss))),
            (
                "held-out accuracy",
                held_out.and_then(|held_out| held_out.accuracy).map(|share| format!("{:.1}%", 100.0 * share)),
            ),
            (LeastLoss::NAME, LeastLoss::of(advice).map(LeastLoss::figure)),
            ("critical batch size", advice.critical_batch.map(short)),
        ];
        self.tiles(tiles.into_iter().filter_map(|(name, value)| Some((name, value?))));
        if let Some([end, stop]) = words::held_out(advice) {
            self.text("p", &format!("Held out: {end}; {stop}."));
        }
        logs::interval(&advice.curve).into_iter().for_each(|interval| self.note(&format!("{interval}.")));
        if advice.curve.rough {
            self.note(&format!("The curve is {}.", words::ROUGH));
        }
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
        self.figure(figures::batches(table), "batch size", "cost over the least");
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
            self.note("PyTorch, as a whole program:");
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
