//! From the series that files hold to runs: which rate and loss to take, restarts, and copies.

use std::cmp::Reverse;

use stepsize::Result;
use stepsize::fitted::{FEWEST_LOSSES, Log};

use super::Logs;
use super::names::{Role, Split, counts_epochs};
use super::sheet::{Record, Series};
use crate::message::{count, grouped, quoted, refuse};

type Points = Vec<(f64, f64)>;

pub(super) fn assemble(records: Vec<Record>) -> Result<Logs> {
    let (records, mut logs) = (merged(records), Logs::default());
    let (records, lossless): (Vec<_>, Vec<_>) =
        records.into_iter().partition(|record| record.loss(true).is_some());
    match lossless.first() {
        Some(record) if records.is_empty() => {
            refuse!("{}: there are rates but no loss; name it with --loss-column", record.name)
        }
        _ => logs
            .notes
            .extend(lossless.iter().map(|record| format!("{} has no loss, and is left out", record.name))),
    }
    let lacking = |split| {
        records.iter().find(|record| {
            record.split() == split && record.loss(false).is_none_or(|loss| loss.role == Role::Loss(split))
        })
    };
    let held_out = match (lacking(Split::Training), lacking(Split::Validation)) {
        (Some(first), Some(second)) => refuse!(
            "{} has only a training loss and {} only a validation loss, which cannot be fitted together",
            first.name,
            second.name
        ),
        (without, _) => without.is_none(),
    };
    if let Some(first) = records.iter().find(|record| counts_epochs(&record.step_name))
        && let Some(second) = records.iter().find(|record| !counts_epochs(&record.step_name))
    {
        refuse!("{} counts epochs and {} steps, so they cannot be fitted together", first.name, second.name);
    }
    let mut runs: Vec<(Log, String)> = Vec::new();
    for (log, note) in records.iter().flat_map(|record| record.runs(held_out)) {
        // Checkpoints and second trackers hold the same run again.
        if !runs.iter().any(|(other, _)| holds(other, &log)) {
            runs.retain(|(other, _)| !holds(&log, other));
            runs.push((log, note));
        }
    }
    let (runs, mut notes): (Vec<Log>, Vec<String>) = runs.into_iter().unzip();
    notes.append(&mut logs.notes);
    Ok(Logs { runs, notes })
}

/// Joins the files that a tracker wrote for one run.
fn merged(records: Vec<Record>) -> Vec<Record> {
    let mut runs: Vec<Record> = Vec::new();
    for record in records {
        let Some(run) = runs.iter_mut().find(|run| run.run.is_some() && run.run == record.run) else {
            runs.push(record);
            continue;
        };
        for series in record.series {
            match run.series.iter_mut().find(|known| known.name == series.name) {
                Some(known) => known.points.extend(series.points),
                None => run.series.push(series),
            }
        }
    }
    runs
}

/// Whether all that is known of a run is in another, to single precision.
fn holds(whole: &Log, part: &Log) -> bool {
    let is_in = |whole: &Points, &(step, value): &(f64, f64)| {
        let found = whole.binary_search_by(|point| point.0.total_cmp(&step));
        found.is_ok_and(|i| (whole[i].1 - value).abs() <= 1e-6 * value.abs() || !value.is_finite())
    };
    part.losses.iter().all(|point| is_in(&whole.losses, point))
        && part.rates.iter().all(|point| is_in(&whole.rates, point))
}

impl Record {
    /// The most usual of the series in a role that are long enough to fit, or else the longest. Of the rates
    /// of several groups of parameters, it is the highest.
    fn best(&self, role: Role) -> Option<&Series> {
        let peak = |series: &Series| series.points.iter().map(|point| point.1).fold(0.0, f64::max).to_bits();
        self.series.iter().filter(|series| series.role == role).min_by_key(|series| {
            let (length, peak) = (series.points.len(), if role == Role::Rate { peak(series) } else { 0 });
            (Reverse(length.min(FEWEST_LOSSES)), series.rank, Reverse(length), Reverse(peak))
        })
    }

    /// The loss on `held_out` rows or on the training rows. Another stands in for one that is absent or short.
    fn loss(&self, held_out: bool) -> Option<&Series> {
        let order = match held_out {
            true => [Split::Validation, Split::Unknown, Split::Training],
            false => [Split::Training, Split::Unknown, Split::Validation],
        };
        let losses = order.into_iter().filter_map(|split| self.best(Role::Loss(split)));
        losses.min_by_key(|series| Reverse(series.points.len().min(FEWEST_LOSSES)))
    }

    /// What the preferred loss was measured on. A plain loss beside a validation loss is the training loss.
    fn split(&self) -> Split {
        match self.loss(true).map(|loss| loss.role) {
            Some(Role::Loss(Split::Unknown)) if self.best(Role::Loss(Split::Validation)).is_some() => {
                Split::Training
            }
            Some(Role::Loss(split)) => split,
            _ => Split::Unknown,
        }
    }

    /// Its run, with a line on what was taken; or several, if it began again from its first step.
    fn runs(&self, held_out: bool) -> Vec<(Log, String)> {
        let Some(loss) = self.loss(held_out) else { return Vec::new() };
        let training = self.loss(false).filter(|other| other.name != loss.name);
        let (rate, attempts) = (self.best(Role::Rate), beginnings(&loss.points).len());
        let is_split = rate.is_none_or(|rate| beginnings(&rate.points).len() == attempts);
        let attempts = if is_split { attempts } else { 1 };
        let run = |attempt: usize| {
            let part = |series: Option<&Series>| {
                let points = series.map_or(&[][..], |series| &series.points);
                in_order(if attempts == 1 {
                    points
                } else {
                    beginnings(points).get(attempt).copied().unwrap_or_default()
                })
            };
            let [(losses, repeats), (rates, _), (training, _)] = [Some(loss), rate, training].map(part);
            let name =
                if attempts > 1 { format!("{} (run {})", self.name, attempt + 1) } else { self.name.clone() };
            let is_training = !held_out || self.split() == Split::Training;
            let mut log = Log { name, rates, losses, training, is_training, batch: self.batch };
            let mut note = self.taken(&log, loss, rate);
            if repeats > 0 {
                note += &format!("; of {}, the later is kept", count(repeats as u64, "repeated step"));
            }
            // A table's NaN reads as a gap, so it shows as a loss that ends long before the rate.
            match first_missing_loss(&log) {
                Some(step) if loss.spells_gaps => log.losses.push((step, f64::NAN)),
                Some(_) => note += "; the rates go on with no loss, as they would if it became NaN",
                None => {}
            }
            (log, note)
        };
        (0..attempts).map(run).collect()
    }

    fn taken(&self, log: &Log, loss: &Series, rate: Option<&Series>) -> String {
        let [first, last] = [log.losses.first(), log.losses.last()]
            .map(|point| grouped(point.map_or(0, |point| point.0 as u64)));
        format!(
            "{}: {} of {}, at {} {first} to {last}; {}",
            log.name,
            count(log.losses.len() as u64, "value"),
            quoted(&loss.name),
            quoted(&self.step_name),
            rate.map_or("no rate".into(), |rate| format!("rates from {}", quoted(&rate.name))),
        )
    }
}

/// The step at which the next loss was due, if the rates go on well past it.
fn first_missing_loss(log: &Log) -> Option<f64> {
    let interval = log.losses.windows(2).map(|pair| pair[1].0 - pair[0].0).reduce(f64::max)?;
    let due = log.losses.last()?.0 + interval;
    (log.rates.last()?.0 > due + interval).then_some(due)
}

/// The points cut wherever they go back to the first step, as when a run is begun again in the same file.
fn beginnings(points: &[(f64, f64)]) -> Vec<&[(f64, f64)]> {
    points.chunk_by(|before, after| !(after.0 == points[0].0 && before.0 > after.0)).collect()
}

/// The points by rising step, with the last of any that share one, and how many others there were.
fn in_order(points: &[(f64, f64)]) -> (Points, usize) {
    let mut sorted = points.to_vec();
    sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
    sorted.dedup_by(|later, kept| {
        let is_repeat = later.0 == kept.0;
        if is_repeat {
            *kept = *later;
        }
        is_repeat
    });
    let repeats = points.len() - sorted.len();
    (sorted, repeats)
}
