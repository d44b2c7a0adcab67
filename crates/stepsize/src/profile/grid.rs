//! A few eigenvalues that stand for many, by interpolation or by Gauss quadrature.

use faer::Mat;

use crate::Result;
use crate::linalg::symmetric_eigen;

/// Positive nodes, largest first, that every value lies on or closely between.
pub(super) struct Grid(pub Vec<f64>);

impl Grid {
    /// Picks about `most` of the values, as evenly on a log axis as they allow. A value far from
    /// all others is always a node.
    pub fn covering(values: impl IntoIterator<Item = f64>, most: usize) -> Self {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(|a, b| b.total_cmp(a));
        let pick = |spacing: f64| {
            let mut nodes = vec![values[0]];
            let mut rest = &values[1..];
            while !rest.is_empty() {
                let last = nodes[nodes.len() - 1];
                // Close to the top, a mode may be at the edge of stability, where more is at stake.
                let depth = (values[0] / last).ln();
                let reach = last * (-spacing * (0.3 + 0.35 * depth).min(1.0 + 0.05 * depth)).exp();
                let taken = rest.partition_point(|&value| value >= reach).max(1);
                if rest[taken - 1] < last * (1.0 - 1e-9) {
                    nodes.push(rest[taken - 1]);
                }
                rest = &rest[taken..];
            }
            nodes
        };
        let spacings = (0..100).map(|i| 0.01 * 1.15_f64.powi(i));
        Self(spacings.map(pick).find(|nodes| nodes.len() <= most).unwrap_or_else(|| pick(1e3)))
    }

    /// The two nodes that share `value`, and their shares. The interpolation is linear in 1/λ,
    /// which keeps the variance at which a mode settles.
    pub fn shares(&self, value: f64) -> [(usize, f64); 2] {
        let below = self.0.partition_point(|&node| node > value).min(self.0.len() - 1);
        let above = below.saturating_sub(1);
        let (high, low) = (self.0[above], self.0[below]);
        let share =
            if above == below { 1.0 } else { ((high / value - 1.0) / (high / low - 1.0)).clamp(0.0, 1.0) };
        [(above, 1.0 - share), (below, share)]
    }

    /// The matrix that takes amounts at `values` (rows), times `factor`, to the nodes (columns).
    pub fn spreading(&self, values: &[f64], factor: impl Fn(usize) -> f64) -> Mat<f64> {
        let mut matrix = Mat::zeros(values.len(), self.0.len());
        for (i, &value) in values.iter().enumerate() {
            for (node, share) in self.shares(value) {
                matrix[(i, node)] += share * factor(i);
            }
        }
        matrix
    }
}

/// A positive eigenvalue and an amount that it holds.
pub(super) type Atom = (f64, f64);

/// Points in the Gauss rule of each bin.
const ORDER: usize = 3;

/// How finely atoms are binned.
#[derive(Clone, Copy)]
pub(super) struct Bins {
    /// Up to this many atoms are kept as they are.
    pub kept: usize,
    /// The width of a bin on a log axis.
    pub width: f64,
    /// More bins, spread evenly over √λ, which is the frequency at which momentum rings.
    pub ringing: f64,
}

/// Replaces atoms by fewer, largest first, with the same sums of smooth functions. Bins narrow
/// towards both ends, where long runs look closely.
pub(super) fn compress(mut atoms: Vec<Atom>, Bins { kept, width, ringing }: Bins) -> Result<Vec<Atom>> {
    atoms.retain(|&(value, amount)| value > 0.0 && amount > 0.0);
    atoms.sort_by(|a, b| b.0.total_cmp(&a.0));
    atoms.dedup_by(|later, first| {
        first.1 += if later.0 == first.0 { later.1 } else { 0.0 };
        later.0 == first.0
    });
    if atoms.len() <= kept {
        return Ok(atoms);
    }
    let (top, bottom) = (atoms[0].0, atoms[atoms.len() - 1].0);
    let edge = 0.01 * width * width;
    let bin = |value: f64| {
        let (depth, height) = ((top / value).ln(), (value / bottom).ln());
        ((depth + 0.7 * ((depth + edge) / (height + edge)).ln()) / width - ringing * (value / top).sqrt())
            .floor()
    };
    let mut few = vec![atoms[0]];
    let mut rest = &atoms[1..];
    while let Some(&(first, _)) = rest.first() {
        let first = bin(first);
        let (inside, after) = rest.split_at(rest.partition_point(|atom| bin(atom.0) <= first).max(1));
        few.extend(if inside.len() > ORDER { gauss_rule(inside)? } else { inside.to_vec() });
        rest = after;
    }
    Ok(few)
}

/// Lanczos on the atoms, which gives their Jacobi matrix.
fn gauss_rule(atoms: &[Atom]) -> Result<Vec<Atom>> {
    let (top, total) = (atoms[0].0, atoms.iter().map(|atom| atom.1).sum::<f64>());
    let mut vectors: Vec<(f64, f64)> = atoms.iter().map(|atom| (0.0, (atom.1 / total).sqrt())).collect();
    let mut jacobi = Jacobi::default();
    let mut coupling = 0.0;
    while jacobi.diagonal.len() < ORDER && (jacobi.diagonal.is_empty() || coupling > 1e-7) {
        let centre = atoms.iter().zip(&vectors).map(|(atom, v)| atom.0 / top * v.1 * v.1).sum::<f64>();
        for (atom, v) in atoms.iter().zip(&mut vectors) {
            *v = (v.1, (atom.0 / top - centre) * v.1 - coupling * v.0);
        }
        coupling = vectors.iter().map(|v| v.1 * v.1).sum::<f64>().sqrt();
        vectors.iter_mut().for_each(|v| v.1 /= coupling);
        jacobi.diagonal.push(centre);
        jacobi.coupling.push(coupling);
    }
    let (values, vectors) = jacobi.eigen()?;
    Ok(values
        .iter()
        .enumerate()
        .map(|(i, value)| (top * value.min(1.0), total * vectors[(0, i)].powi(2)))
        .collect())
}

/// The tridiagonal matrix that Lanczos builds. `coupling[i]` joins rows `i` and `i + 1`.
#[derive(Debug, Clone, Default)]
pub(super) struct Jacobi {
    pub diagonal: Vec<f64>,
    pub coupling: Vec<f64>,
}

impl Jacobi {
    /// The nodes of its Gauss rule, and vectors whose first entries squared are the weights.
    pub fn eigen(&self) -> Result<(Vec<f64>, Mat<f64>)> {
        let size = self.diagonal.len();
        let entry = |i: usize, j: usize| match i.abs_diff(j) {
            0 => self.diagonal[i],
            1 => self.coupling[i.min(j)],
            _ => 0.0,
        };
        symmetric_eigen(Mat::from_fn(size, size, entry).as_ref())
    }
}
