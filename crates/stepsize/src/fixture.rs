//! Random tables in every layout, for the tests of kernels, passes, training and solving.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::{Data, Matrix};

/// A table whose values are exact in f32, with zeros, uneven scales and means away from zero.
pub(crate) struct Table {
    pub(crate) x: Vec<Vec<f64>>,
    pub(crate) y: Vec<f64>,
    pub(crate) targets: usize,
    pub(crate) weights: Option<Vec<f64>>,
}

impl Table {
    pub(crate) fn random(rows: usize, columns: usize, targets: usize, seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut value = |j: usize| match random.random_bool(0.6) {
            true => f64::from(random.random_range(-0.5..1.0_f32) * (1 + j % 3) as f32),
            false => 0.0,
        };
        let x: Vec<Vec<f64>> = (0..rows).map(|_| (0..columns).map(&mut value).collect()).collect();
        let y = (0..rows * targets).map(|i| 1.0 + x[i / targets][i % targets % columns] + value(0)).collect();
        Self { x, y, targets, weights: None }
    }

    /// Weights of 0, 1, 2 and 3 in turn. The rows of weight 0 get a NaN, which must not matter.
    pub(crate) fn weighted(mut self) -> Self {
        self.weights = Some((1..=self.x.len()).map(|i| (i % 4) as f64).collect());
        for i in (3..self.x.len()).step_by(4) {
            (self.x[i][0], self.y[i * self.targets]) = (f64::NAN, f64::NAN);
        }
        self
    }

    /// Each row of positive weight: its features, its targets and its share of the total weight.
    pub(crate) fn counted(&self) -> impl Iterator<Item = (&[f64], &[f64], f64)> + Clone {
        let weight = |i: usize| self.weights.as_ref().map_or(1.0, |weights| weights[i]);
        let total: f64 = (0..self.x.len()).map(weight).sum();
        let rows = self.x.iter().zip(self.y.chunks(self.targets)).enumerate();
        rows.map(move |(i, (x, y))| (x.as_slice(), y, weight(i) / total)).filter(|row| row.2 > 0.0)
    }

    /// Calls `check` with the table in each layout and precision, and that precision's epsilon.
    pub(crate) fn in_each_layout(&self, mut check: impl FnMut(&Data, f64)) {
        let (rows, columns) = (self.x.len(), self.x[0].len());
        let by_row = self.x.concat();
        let by_column: Vec<f64> = (0..columns).flat_map(|j| self.x.iter().map(move |row| row[j])).collect();
        let (mut starts, mut indices, mut stored) = (vec![0], Vec::new(), Vec::new());
        for row in &self.x {
            for (j, &value) in (0..).zip(row).filter(|(_, value)| **value != 0.0) {
                indices.push(j);
                stored.push(value);
            }
            starts.push(stored.len());
        }
        let singles =
            [&by_row, &by_column, &stored].map(|all| all.iter().map(|&x| x as f32).collect::<Vec<_>>());
        let matrices = [
            (Matrix::row_major(&by_row, rows, columns), f64::EPSILON),
            (Matrix::column_major(&by_column, rows, columns), f64::EPSILON),
            (Matrix::csr(&starts, &indices, &stored, columns), f64::EPSILON),
            (Matrix::row_major(&singles[0], rows, columns), f32::EPSILON.into()),
            (Matrix::column_major(&singles[1], rows, columns), f32::EPSILON.into()),
            (Matrix::csr(&starts, &indices, &singles[2], columns), f32::EPSILON.into()),
        ];
        for (x, epsilon) in matrices {
            let data = Data::new(x.unwrap(), &self.y, self.targets).unwrap();
            check(
                &self.weights.as_ref().map_or(data, |weights| data.with_weights(weights).unwrap()),
                epsilon,
            );
        }
    }
}

/// Asserts that two lists agree within `tolerance` of the largest expected value.
#[track_caller]
pub(crate) fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let size = expected.iter().fold(0.0, |size, value| value.abs().max(size));
    for (i, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance * size, "entry {i} is {found}, not {expected}");
    }
}
