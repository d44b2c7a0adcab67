//! Long passes in slices, between which they can be stopped.

use super::{Pass, Source, Summary};
use crate::{Observer, Result};

/// A slice is about this many multiplications: a fraction of a second.
const SLICE_WORK: usize = 20_000_000_000;

/// A source whose rows, if they lie in memory, are summed under an observer.
pub(crate) struct Watched<'a>(pub &'a dyn Source, pub &'a dyn Observer);

impl Source for Watched<'_> {
    fn sweep(&self, pass: &Pass) -> Result<Summary> {
        let Some(data) = self.0.in_memory() else { return self.0.sweep(pass) };
        let per_value = match pass {
            Pass::Columns | Pass::Labels(_) => 1,
            Pass::Slope(judged) => 2 * judged.model.intercept.len(),
            Pass::Curvature(curvature) => {
                let products =
                    (curvature.share * curvature.block_length() as f64) as usize / data.x.columns();
                curvature.blocks() * (1 + products / 2)
            }
            Pass::LeaveOneOut(_) => data.x.columns(),
            Pass::Gram(_) => data.x.columns() / 2 + data.targets,
            Pass::Product(product) | Pass::DoubleProduct(product) => 2 * product.intercept.len(),
            Pass::Sample(sampler) => sampler.models.intercept.len(),
        };
        let rows = data.x.rows();
        // Each slice of a Gram pass costs a visit to the whole matrix, which takes about a row a column.
        let slice =
            (SLICE_WORK / (per_value + 1) / (data.x.stored() / rows.max(1) + 1)).max(data.x.columns());
        if rows <= slice {
            return pass.run(&data, 0);
        }
        let part = |start: usize| {
            self.1.report("multiplying", start as u64, rows as u64)?;
            pass.run(&data.slice(start..rows.min(start + slice)), start as u64)
        };
        (slice..rows).step_by(slice).try_fold(part(0)?, |sum, start| sum.merge(part(start)?))
    }
}
