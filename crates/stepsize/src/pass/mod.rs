//! Passes over the rows. Each gives a sum that can be merged, so the rows may lie in memory,
//! stream from a file or sit on other machines.

mod columns;
mod derivatives;
mod digits;
mod gram;
mod labels;
mod leave_one_out;
mod norms;
mod outputs;
mod power_sums;
mod predict;
mod product;
mod residuals;
mod sample;
mod scaling;
mod sparse_product;
mod stage;
mod table;
#[cfg(test)]
mod tests;
mod watched;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use columns::{ColumnStats, Moments};
pub(crate) use derivatives::Block;
pub use derivatives::{Curvature, Judged};
pub use gram::Gram;
pub use labels::Labels;
pub use leave_one_out::LeaveOneOut;
pub(crate) use norms::squared_norms;
pub(crate) use predict::predictions;
use product::Want;
pub use product::{Product, ProductSum};
pub(crate) use sample::Sample;
pub use sample::{Candidates, Sampler};
pub use scaling::Scaling;
pub(crate) use stage::{Stage, row_major_copy};
pub(crate) use watched::Watched;

use crate::error::require;
use crate::memory::require_room;
use crate::{Data, Error, Loss, Result};

/// Inputs with fewer values than this are summed on one thread.
const PARALLEL_VALUES: usize = 1 << 17;

/// Anything that can run a pass over all of its rows, as often as asked.
pub trait Source {
    /// Merges [`Pass::run`] over chunks that hold each row once.
    fn sweep(&self, pass: &Pass) -> Result<Summary>;

    /// The rows, if they all lie in memory. Methods that draw rows at random need them.
    fn in_memory(&self) -> Option<Data<'_>> {
        None
    }
}

impl Source for Data<'_> {
    fn sweep(&self, pass: &Pass) -> Result<Summary> {
        pass.run(self, 0)
    }

    fn in_memory(&self) -> Option<Data<'_>> {
        Some(*self)
    }
}

/// What to compute from the rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Pass {
    /// Means and variances. This pass also checks that every value is finite.
    Columns,
    /// Cross-products of the columns and targets.
    Gram(Gram),
    /// Products of XᵀX with a few vectors.
    Product(Product),
    /// The same, in double precision even if X is single.
    DoubleProduct(Product),
    /// A bounded sample of the rows.
    Sample(Sampler),
    /// The classes among the targets, as a loss sees them.
    Labels(Loss),
    /// The value and the gradient of a loss.
    Slope(Judged),
    /// The blocks of its Hessian that belong to one output each.
    Curvature(Curvature),
    /// The leave-one-out errors of ridge fits.
    LeaveOneOut(LeaveOneOut),
}

/// What a [`Pass`] found in some rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Summary {
    /// From [`Pass::Columns`].
    Columns(ColumnStats),
    /// From every pass whose results are only added up.
    Sums(Vec<f64>),
    /// From [`Pass::Labels`].
    Labels(Labels),
    /// From [`Pass::Product`].
    Product(ProductSum),
    /// From [`Pass::Sample`].
    Sample(Candidates),
}

impl Pass {
    /// Runs the pass, on all threads, over a chunk (which may be empty) that starts at row
    /// `first_row` of the whole data.
    pub fn run(&self, chunk: &Data, first_row: u64) -> Result<Summary> {
        let (columns, threads) = (chunk.x.columns(), rayon::current_num_threads());
        let bytes = self.bytes(chunk) * if is_shared(chunk) { threads as f64 } else { 1.0 };
        require_room(format_args!("a pass over {columns} columns and {} targets", chunk.targets), bytes)?;
        let parts = in_shares(chunk, |share, start| self.run_on_one_thread(share, first_row + start as u64));
        parts.into_iter().reduce(|a, b| a?.merge(b?)).expect("there is at least one share")
    }

    /// About how much memory one thread's share takes.
    fn bytes(&self, chunk: &Data) -> f64 {
        let (columns, targets) = (chunk.x.columns() as f64, chunk.targets as f64);
        8.0 * match self {
            Self::Columns => 12.0 * (columns + targets),
            Self::Gram(_) => (columns + targets) * (columns + 256.0),
            Self::Product(product) | Self::DoubleProduct(product) => {
                let models = product.intercept.len() as f64;
                if chunk.x.is_sparse() {
                    columns * (models + 2.0 * models.min(16.0))
                } else {
                    3.0 * columns * models
                }
            }
            Self::Labels(_) => 0.0,
            Self::Slope(judged) => 4.0 * columns * judged.model.intercept.len() as f64,
            Self::Curvature(curvature) => {
                ((curvature.blocks() + 1) * curvature.block_length()) as f64
                    + (curvature.blocks() * chunk.x.rows()) as f64 / rayon::current_num_threads() as f64
            }
            Self::LeaveOneOut(fits) => 256.0 * (3.0 * columns + fits.fits.len() as f64 / columns),
            Self::Sample(sampler) => {
                let row = targets + chunk.x.stored() as f64 / chunk.x.rows().max(1) as f64;
                2.0 * sampler.size.min(chunk.x.rows()) as f64 * row
            }
        }
    }

    fn run_on_one_thread(&self, chunk: &Data, first_row: u64) -> Result<Summary> {
        Ok(match self {
            Self::Columns => Summary::Columns(ColumnStats::of(chunk, first_row)?),
            Self::Gram(gram) => Summary::Sums(gram.sum(chunk)?),
            Self::Product(product) => Summary::Product(product.sum(chunk, Want::Gradients)?),
            Self::Sample(sampler) => Summary::Sample(sampler.pick(chunk, first_row)?),
            Self::DoubleProduct(product) => Summary::Product(product.sum(chunk, Want::DoubleGradients)?),
            Self::Labels(loss) => Summary::Labels(Labels::of(chunk, *loss, first_row)),
            Self::Slope(judged) => Summary::Sums(judged.sum(chunk)?),
            Self::Curvature(curvature) => Summary::Sums(curvature.sum(chunk, first_row)?),
            Self::LeaveOneOut(fits) => Summary::Sums(fits.sum(chunk)?),
        })
    }
}

impl Summary {
    /// The summary of the rows of both.
    pub fn merge(self, other: Self) -> Result<Self> {
        Ok(match (self, other) {
            (Self::Columns(a), Self::Columns(b)) => Self::Columns(a.merge(b)?),
            (Self::Sums(a), Self::Sums(b)) => Self::Sums(add(a, &b)?),
            (Self::Labels(a), Self::Labels(b)) => Self::Labels(a.merge(b)),
            (Self::Product(a), Self::Product(b)) => Self::Product(a.merge(&b)?),
            (Self::Sample(a), Self::Sample(b)) => Self::Sample(a.merge(b)),
            _ => return Err(mismatch()),
        })
    }
}

/// Whether the rows are worth sharing among threads.
fn is_shared(data: &Data) -> bool {
    data.x.stored() + data.y.len() / 2 >= PARALLEL_VALUES
}

/// Does `work` on each thread's share of the rows, given with the number of its first row.
fn in_shares<R: Send>(data: &Data, work: impl Fn(&Data, usize) -> R + Sync) -> Vec<R> {
    let rows = data.x.rows();
    if !is_shared(data) {
        return vec![work(data, 0)];
    }
    let share = rows.div_ceil(rayon::current_num_threads());
    let starts = (0..rows).into_par_iter().step_by(share);
    starts.map(|start| work(&data.slice(start..rows.min(start + share)), start)).collect()
}

fn add(mut sum: Vec<f64>, other: &[f64]) -> Result<Vec<f64>> {
    check_width(sum.len(), other.len())?;
    sum.iter_mut().zip(other).for_each(|(a, b)| *a += b);
    Ok(sum)
}

fn check_width(expected: usize, found: usize) -> Result<()> {
    require!(expected == found, "the chunks of the data differ in their numbers of columns or targets");
    Ok(())
}

fn mismatch() -> Error {
    Error::Source("the source answered a pass with the summary of another".into())
}
