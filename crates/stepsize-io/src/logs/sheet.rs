//! The rows of one log as every format hands them over, and the series that they make.

use foldhash::HashMap;
use stepsize::Result;

use super::LogOptions;
use super::names::{self, Role};
use crate::message::{count, quoted, refuse, some_of};

/// A message lists at most this many of a log's names.
const REMEMBERED_NAMES: usize = 64;

const NO_LOG: &str = "this is not a log";

/// One named quantity of a run.
pub(super) struct Series {
    pub name: String,
    pub role: Role,
    pub rank: usize,
    /// Steps and values, in the order of the log.
    pub points: Vec<(f64, f64)>,
    /// Whether the log spells out a missing value in it, as it would a NaN.
    pub spells_gaps: bool,
}

/// What one file holds of one run.
pub(super) struct Record {
    pub name: String,
    /// What the parts of a run have in common, if a tracker writes them to several files.
    pub run: Option<String>,
    pub step_name: String,
    pub series: Vec<Series>,
    pub batch: Option<u64>,
}

/// A quantity of a run, with rows in place of steps.
struct Column {
    run: String,
    series: Series,
}

/// The values of a log that have a role, each in its row.
pub(super) struct Sheet<'a> {
    options: &'a LogOptions,
    columns: Vec<Column>,
    places: HashMap<String, HashMap<String, Option<usize>>>,
    seen: Vec<String>,
    row: usize,
    pub batch: Option<u64>,
    /// What was damaged or left out.
    pub notes: Vec<String>,
}

impl<'a> Sheet<'a> {
    pub fn new(options: &'a LogOptions) -> Self {
        let (columns, places, seen, notes) = Default::default();
        Self { options, columns, places, seen, row: 0, batch: None, notes }
    }

    /// The place of a quantity, if it has a role. The `run` is empty in a log of one run, and for a counter
    /// that all runs share.
    pub fn column(&mut self, run: &str, name: &str) -> Option<usize> {
        if let Some(&place) = self.places.get(run).and_then(|places| places.get(name)) {
            return place;
        }
        let place = names::role(name, self.options).map(|(role, rank)| {
            let series = Series { name: name.into(), role, rank, points: Vec::new(), spells_gaps: false };
            self.columns.push(Column { run: run.into(), series });
            self.columns.len() - 1
        });
        self.places.entry(run.into()).or_default().insert(name.into(), place);
        if self.seen.len() < REMEMBERED_NAMES && !self.seen.iter().any(|seen| seen == name) {
            self.seen.push(name.into());
        }
        place
    }

    pub fn is_empty(&self) -> bool {
        self.row == 0
    }

    pub fn role(&self, name: &str) -> Option<Role> {
        Some(names::role(name, self.options)?.0)
    }

    pub fn put(&mut self, column: usize, value: f64) {
        self.columns[column].series.points.push((self.row as f64, value));
    }

    pub fn add(&mut self, run: &str, name: &str, value: f64) {
        self.column(run, name).into_iter().for_each(|column| self.put(column, value));
    }

    pub fn end_row(&mut self) {
        self.row += 1;
    }

    /// A row of a format that has its steps apart from its names.
    pub fn add_row(&mut self, step: f64, name: &str, value: f64) {
        if self.column("", name).is_some() {
            self.add("", self.options.step_column.as_deref().unwrap_or("step"), step);
            self.add("", name, value);
            self.end_row();
        }
    }

    pub fn spells_gaps(&mut self, column: usize) {
        self.columns[column].series.spells_gaps = true;
    }

    /// Whether the `reason` of a refusal is that a file is no log, and not that it is damaged.
    pub fn is_no_log(reason: &str) -> bool {
        reason.starts_with(NO_LOG)
    }

    fn refuse_without<T>(&self, lack: &str) -> Result<T> {
        match self.seen.is_empty() {
            true => refuse!("{NO_LOG}: it holds no named numbers"),
            false => {
                let names = some_of(&self.seen);
                refuse!("{NO_LOG}: no {lack} has values among {names}; name it with --{lack}-column")
            }
        }
    }

    /// Each run's series, with their steps from the best counter that most of their rows have.
    pub fn records(mut self, name: &str, notes: &mut Vec<String>) -> Result<Vec<Record>> {
        self.columns.retain(|column| !column.series.points.is_empty());
        let (mut counters, columns): (Vec<Column>, Vec<Column>) = std::mem::take(&mut self.columns)
            .into_iter()
            .partition(|column| column.series.role == Role::Step);
        if columns.is_empty() {
            return self.refuse_without("loss");
        }
        counters.sort_by_key(|counter| counter.series.rank);
        let mut runs: Vec<(String, Vec<Series>)> = Vec::new();
        for Column { run, series } in columns {
            match runs.iter_mut().find(|known| known.0 == run) {
                Some(known) => known.1.push(series),
                None => runs.push((run, vec![series])),
            }
        }
        let (mut records, has_several) = (Vec::new(), runs.len() > 1);
        for (run, mut series) in runs {
            let total: usize = series.iter().map(|series| series.points.len()).sum();
            let covered = |counter: &Series| -> usize {
                series.iter().map(|series| stepped(series, counter).count()).sum()
            };
            let mut own = counters.iter().filter(|counter| counter.run == run || counter.run.is_empty());
            let Some(Column { series: counter, .. }) =
                own.find(|counter| 10 * covered(&counter.series) >= 9 * total)
            else {
                return self.refuse_without("step");
            };
            if let Some((_, step)) = counter.points.iter().find(|point| !(0.0..=1e15).contains(&point.1)) {
                refuse!("{} holds {step}, which is no step", quoted(&counter.name));
            }
            let lost = total - covered(counter);
            if lost > 0 {
                self.notes.push(format!("left out {} without a step", count(lost as u64, "value")));
            }
            // Epochs that are counted from 0 are logged at their ends.
            let is_index = names::counts_epochs(&counter.name) && counter.points[0].1 == 0.0;
            for series in &mut series {
                let shifted = |(step, value)| (step + f64::from(is_index), value);
                series.points = stepped(series, counter).map(shifted).collect();
            }
            records.push(Record {
                name: if has_several { format!("{name} ({run})") } else { name.into() },
                run: Some(run).filter(|run| !run.is_empty()),
                step_name: counter.name.clone(),
                series,
                batch: self.batch,
            });
        }
        notes.extend(self.notes.iter().map(|note| format!("{name}: {note}")));
        Ok(records)
    }
}

/// The values of a series whose rows have a step, with that step.
fn stepped<'a>(series: &'a Series, counter: &'a Series) -> impl Iterator<Item = (f64, f64)> + 'a {
    let mut rest = &counter.points[..];
    series.points.iter().filter_map(move |&(row, value)| {
        if rest.first()?.0 < row {
            let is_next = rest.get(1).is_none_or(|next| next.0 >= row);
            rest = &rest[if is_next { 1 } else { rest.partition_point(|point| point.0 < row) }..];
        }
        rest.first().filter(|point| point.0 == row).map(|point| (point.1, value))
    })
}
