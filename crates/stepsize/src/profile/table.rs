//! Profiles a table, notes what holds training back on it, and profiles it again with that mended.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::exact::Eigen;
use super::space::Space;
use super::{Fit, Overview, Profile, ProfileMethod, ProfileSettings};
use crate::pass::{ColumnStats, Gram, Sample, Source};
use crate::{Observer, Options, Result};

/// The most rows that are treated exactly.
const HEAVY_ROWS: usize = 192;

/// A row is named if its feedback gain is this many times that of all ordinary rows together…
const OVER_BULK: f64 = 1.0;

/// …and at least this share of the worst row's.
const OF_WORST: f64 = 0.05;

/// A row that lowers the stability limit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HeavyRow {
    /// Its number, from 0.
    pub row: u64,
    /// The column in which it lies farthest out.
    pub column: usize,
    /// How many standard deviations from that column's mean it lies.
    pub deviations: f64,
    /// If that column is zero but for a few equal values, as a rare category is: how many.
    pub rare: Option<u64>,
    /// The limit at batch 1 that it and the rows like it would set alone.
    pub max_lr: f64,
}

/// A column and its root mean square.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ColumnSize {
    /// Its number, from 0.
    pub column: usize,
    /// Its root mean square.
    pub size: f64,
}

/// What a profile remembers of the table behind it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Table {
    pub options: Options,
    pub has_start: bool,
    pub weighted: bool,
    pub constant_columns: Vec<usize>,
    /// The smallest and the largest of the other columns.
    pub extremes: Option<[ColumnSize; 2]>,
    pub heavy_rows: Vec<HeavyRow>,
    pub without_heavy_rows: Option<Fit>,
    pub standardized: Option<Fit>,
}

impl Table {
    /// `gains` holds places in the sample and their feedback gains, the largest first.
    pub(super) fn new(space: &Space, sample: &Sample, gains: &[(usize, f64)]) -> Result<Self> {
        let (stats, x) = (space.stats, &space.stats.x);
        let (constant_columns, varying): (Vec<usize>, Vec<usize>) =
            (0..stats.columns()).partition(|&j| x.spread[j] == 0.0);
        let sizes =
            varying.iter().map(|&column| ColumnSize { column, size: space.mean_square(column).sqrt() });
        let by_size = |a: &ColumnSize, b: &ColumnSize| a.size.total_cmp(&b.size);
        let least =
            (OVER_BULK * 0.5 * space.trace()).max(OF_WORST * gains.first().map_or(0.0, |worst| worst.1));
        let describe = |&(place, gain): &(usize, f64)| {
            let row = space.rows(sample, &[place])?;
            let gap = |j: usize| row[(j, 0)] - space.mean(j);
            let column =
                varying.iter().copied().max_by(|&i, &j| gap(i).abs().total_cmp(&gap(j).abs())).unwrap_or(0);
            let gap = gap(column) / space.scaling.scale[column];
            // A column that is `value` in a share of the rows, and 0 elsewhere, has this variance.
            let (value, variance) = (x.mean[column] + gap, x.variance(column));
            let share = x.mean[column] / value;
            let is_rare =
                share < 0.1 && (value * value * share * (1.0 - share) / variance - 1.0).abs() < 1e-6;
            Ok(HeavyRow {
                row: sample.rows[place],
                column,
                deviations: if variance > 0.0 { gap.abs() / variance.sqrt() } else { 0.0 },
                rare: is_rare.then(|| ((share * stats.rows as f64).round() as u64).max(1)),
                max_lr: gain.recip(),
            })
        };
        // When many of the rows are heavy, none is to blame.
        let heavy: Vec<_> = gains.iter().take_while(|row| row.1 > least).collect();
        let few = heavy.len() as u64 * 10 <= stats.rows;
        Ok(Self {
            options: Options { start: None, ..space.options.clone() },
            has_start: space.options.start.is_some(),
            weighted: stats.x.weight != stats.rows as f64
                || sample.own_mass.iter().any(|&mass| mass != sample.own_mass[0]),
            constant_columns,
            extremes: sizes.clone().min_by(by_size).zip(sizes.max_by(by_size)).map(Into::into),
            heavy_rows: heavy.into_iter().filter(|_| few).map(describe).collect::<Result<_>>()?,
            without_heavy_rows: None,
            standardized: None,
        })
    }

    pub fn mended(&self) -> impl Iterator<Item = &Fit> {
        self.without_heavy_rows.iter().chain(&self.standardized)
    }
}

/// An epoch draws each row its expected number of times, rounded up or down at random. This is
/// the share of the noise that the rounding does not bring back.
pub(super) fn shuffled_share(rows: u64, mass: &[f64], own_mass: &[f64]) -> f64 {
    let lost = |(mass, own): (&f64, &f64)| {
        let draws = own * rows as f64;
        if draws > 0.0 { mass * draws.fract() * (1.0 - draws.fract()) / draws } else { 0.0 }
    };
    let share = 1.0 - mass.iter().zip(own_mass).map(lost).sum::<f64>();
    if share > 1.0 - 1e-9 { 1.0 } else { share.max(0.0) }
}

pub(super) fn profile_narrow(
    source: &dyn Source,
    space: Space,
    settings: &ProfileSettings,
    observer: &dyn Observer,
) -> Result<Profile> {
    let (stats, options) = (space.stats, space.options);
    observer.report("profile", 1, 3)?;
    let covariance = Gram::covariance(source, stats)?;
    let standard = Options { standardize: true, ..options.clone() };
    let compare = settings.findings && !options.standardize && worth_standardizing(&space);
    let (eigen, standard) = beside(
        || Eigen::new(space, &covariance),
        compare.then_some(|| Eigen::new(Space::new(stats, &standard), &covariance)),
    );
    let (eigen, standard) = (eigen?, standard.transpose()?);
    observer.report("profile", 2, 3)?;
    let size = ((1 << 20) / stats.columns()).clamp(1280, 6144);
    let sample = eigen.sampler(size).gather(source, stats.x.weight)?;
    let (main, standardized) = beside(
        || fit(&eigen, &sample, &[], true),
        standard.as_ref().map(|standard| || fit(standard, &sample, &[], false)),
    );
    let (main, gains) = main?;
    let mut table = Table::new(&eigen.space, &sample, &gains)?;
    table.standardized = standardized.transpose()?.map(|fit| fit.0);
    observer.report("profile", 3, 3)?;
    if settings.findings && !table.heavy_rows.is_empty() {
        let places: Vec<usize> = gains.iter().take(table.heavy_rows.len()).map(|row| row.0).collect();
        if let Some((stats, covariance)) = without(stats, &covariance, &sample, &places)? {
            let space = Space::new(&stats, options);
            if space.trace() > 1e-120 {
                table.without_heavy_rows =
                    Some(fit(&Eigen::new(space, &covariance)?, &sample, &places, false)?.0);
            }
        }
    }
    Ok(Profile { fit: main, table: Some(table) })
}

/// Runs two jobs side by side, or the first alone, which may then use every thread.
fn beside<A: Send, B: Send>(
    first: impl FnOnce() -> A + Send,
    second: Option<impl FnOnce() -> B + Send>,
) -> (A, Option<B>) {
    match second {
        Some(second) => rayon::join(first, || Some(second())),
        None => (first(), None),
    }
}

/// A second profile of many columns costs real time and memory, so it needs a sign that it will
/// find something: a column far larger than the median, or means far larger than the deviations.
fn worth_standardizing(space: &Space) -> bool {
    let mut squares: Vec<f64> = (0..space.columns()).map(|j| space.mean_square(j)).collect();
    squares.sort_by(f64::total_cmp);
    let variance: f64 = (0..space.columns()).map(|j| space.stats.x.variance(j)).sum();
    squares.len() <= 512
        || squares[squares.len() - 1] > 16.0 * squares[squares.len() / 2]
        || space.trace() > 5.0 * variance
}

/// The model without the sampled rows at `left_out`, and its heavy rows' gains. A model of mended
/// data only serves a comparison, and is made more roughly.
fn fit(
    eigen: &Eigen,
    sample: &Sample,
    left_out: &[usize],
    is_main: bool,
) -> Result<(Fit, Vec<(usize, f64)>)> {
    let (space, rows) = (&eigen.space, eigen.space.stats.rows);
    let kept = 1.0 - left_out.iter().map(|&i| sample.own_mass[i]).sum::<f64>();
    let [mass, own_mass] = [&sample.mass, &sample.own_mass].map(|mass| {
        let mut mass: Vec<f64> = mass.iter().map(|mass| mass / kept).collect();
        left_out.iter().for_each(|&i| mass[i] = 0.0);
        mass
    });
    let shuffled = shuffled_share(rows, &mass, &own_mass);
    let heavy = HEAVY_ROWS.min(sample.rows.len().max(1500) / 10) / if is_main { 1 } else { 2 };
    let (model, gains) = eigen.view(sample, mass, own_mass, heavy)?.into_model(is_main)?;
    let modes: Vec<_> = eigen.modes.iter().map(|mode| (mode.eigenvalue, mode.count)).collect();
    let shape = (Some(rows), space.dimension() as u64, space.stats.targets());
    let overview = Overview::new(ProfileMethod::Eigen, shape, &modes, [eigen.initial_loss, eigen.best_loss]);
    Ok((Fit { overview, model, shuffled, resolved: None }, gains))
}

/// The moments of the data less some sampled rows, unless those hold most of its weight.
fn without(
    stats: &ColumnStats,
    covariance: &Mat<f64>,
    sample: &Sample,
    places: &[usize],
) -> Result<Option<(ColumnStats, Mat<f64>)>> {
    let (columns, targets, x) = (stats.columns(), stats.targets(), sample.x()?);
    let kept = 1.0 - places.iter().map(|&i| sample.own_mass[i]).sum::<f64>();
    if kept < 0.5 {
        return Ok(None);
    }
    let means = [stats.x.mean.as_slice(), &stats.y.mean].concat();
    let mut gaps = Mat::from_fn(means.len(), places.len(), |j, _| -means[j]);
    for (k, &i) in places.iter().enumerate() {
        x.for_each_in_row(i, |j, value| gaps[(j, k)] += value);
        (0..targets).for_each(|t| gaps[(columns + t, k)] += sample.y[i * targets + t]);
    }
    let weighted = Mat::from_fn(means.len(), places.len(), |j, k| gaps[(j, k)] * sample.own_mass[places[k]]);
    let shift: Vec<f64> = weighted.row_iter().map(|row| -row.sum() / kept).collect();
    let removed = crate::linalg::product(weighted.as_ref(), gaps.transpose());
    let entry = |i: usize, j: usize| (covariance[(i, j)] - removed[(i, j)]) / kept - shift[i] * shift[j];
    // A column that only those rows moved is now constant, but for rounding.
    let varies: Vec<bool> = (0..means.len()).map(|j| entry(j, j) > 1e-5 * covariance[(j, j)]).collect();
    let covariance =
        Mat::from_fn(means.len(), means.len(), |i, j| if varies[i] && varies[j] { entry(i, j) } else { 0.0 });
    let mut stats = ColumnStats { rows: stats.rows - places.len() as u64, ..stats.clone() };
    for (moments, offset) in [(&mut stats.x, 0), (&mut stats.y, columns)] {
        moments.weight *= kept;
        for j in 0..moments.mean.len() {
            moments.mean[j] += shift[offset + j];
            moments.spread[j] = covariance[(offset + j, offset + j)] * moments.weight;
        }
    }
    Ok(Some((stats, covariance)))
}
