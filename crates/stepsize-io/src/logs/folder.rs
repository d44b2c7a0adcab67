//! Tells a log's format, and finds the logs in a folder.

use std::io::{BufRead, BufReader};
use std::path::Path;

use stepsize::{Error, Observer, Result};
use walkdir::WalkDir;

use super::sheet::{Record, Sheet};
use super::{LogOptions, events, json, names, table};
use crate::formats::{self, Opened};
use crate::input::{Input, read_more};
use crate::message::{failed, refuse};
use crate::{Origin, TextOptions, is_saved};

/// In a folder, files with one of these in their names are tried.
const KINDS: [&str; 7] = ["tfevents", ".csv", ".tsv", ".json", ".ndjson", ".parquet", ".pq"];

/// A folder of more entries than this is no folder of logs.
const MOST_ENTRIES: usize = 200_000;

pub(super) struct Reader<'a> {
    pub options: &'a LogOptions,
    pub observer: &'a dyn Observer,
}

impl Reader<'_> {
    pub fn frame(&self, origin: Origin, name: &str, notes: &mut Vec<String>) -> Result<Vec<Record>> {
        let mut sheet = Sheet::new(self.options);
        read_table(origin.open(&TextOptions::default(), self.observer)?, "value", &mut sheet)?;
        sheet.records(name, notes)
    }

    pub fn file(&self, path: &Path, name: &str, notes: &mut Vec<String>) -> Result<Vec<Record>> {
        let (input, mut sheet, mut start) =
            (Input::open(path, self.observer)?, Sheet::new(self.options), Vec::new());
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        // A file that is cut off is for its own reader to judge.
        read_more(&mut input.text()?, &mut start, 64).ok();
        // Where a tracker spreads a run over files: what they share, and the run's name.
        let mut shared = None;
        if events::recognises(&start) || stem.contains("tfevents") {
            // A restart begins a new file, and Keras writes a folder for each split.
            let folder = path.parent().unwrap_or(path);
            let split =
                folder.file_name().map(|name| name.to_string_lossy()).filter(|name| names::is_split(name));
            events::read(&input, split.as_deref().unwrap_or_default(), &mut sheet)?;
            shared = Some(1 + usize::from(split.is_some()));
        } else if let Some(metric) = mlflow_metric(path) {
            read_mlflow(&input, &metric.to_string_lossy(), &mut sheet)?;
            shared = Some(1 + metric.components().count());
        } else if matches!(start.trim_ascii_start().first(), Some(b'{' | b'[')) {
            json::read(&input, &mut sheet)?;
        } else {
            let input = table::whole_rows(input, &mut sheet)?;
            let tag = stem.rsplit_once("-tag-").map_or(&*stem, |(_, tag)| tag);
            read_table(formats::open_input(input, &TextOptions::default())?, tag, &mut sheet)?;
        }
        let mut records = sheet.records(name, notes)?;
        for record in &mut records {
            if let Some(levels) = shared {
                record.run = path.ancestors().nth(levels).map(|folder| folder.display().to_string());
                let folder = Path::new(name).ancestors().nth(levels).filter(|folder| *folder != "");
                record.name = folder.map_or(name.into(), |folder| folder.display().to_string());
            } else if let Some((run, _)) = stem.rsplit_once("-tag-") {
                (record.run, record.name) = (Some(run.into()), run.into());
            }
        }
        Ok(records)
    }

    /// The logs at any depth. Files that are no logs are passed over.
    pub fn folder(&self, folder: &Path, name: &str, notes: &mut Vec<String>) -> Result<Vec<Record>> {
        let (mut records, mut passed) = (Vec::new(), Vec::new());
        let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
        let is_shown = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        for (index, entry) in entries.filter_entry(is_shown).enumerate() {
            if index == MOST_ENTRIES {
                refuse!("this folder has over 200,000 entries; name the logs in it");
            }
            let entry = entry.map_err(failed)?;
            let (path, file) = (entry.path(), entry.file_name().to_string_lossy().to_lowercase());
            let is_tried = match mlflow_metric(path) {
                Some(metric) => names::role(&metric.to_string_lossy(), self.options).is_some(),
                None => KINDS.iter().any(|kind| file.contains(kind)),
            };
            if is_tried && path.is_file() && !is_saved(path) {
                let inner = Path::new(name).join(path.strip_prefix(folder).unwrap_or(path));
                match self.file(path, &inner.display().to_string(), notes) {
                    // A summary of a run holds one value of each quantity.
                    Ok(found) => records.extend(found.into_iter().filter(|record| {
                        record.run.is_some() || record.series.iter().any(|series| series.points.len() > 1)
                    })),
                    Err(Error::Source(reason)) => passed.push((inner.display().to_string(), reason)),
                    Err(error) => return Err(error),
                }
            }
        }
        if records.is_empty() {
            match passed.first() {
                Some((file, reason)) => refuse!("this folder holds no log; {file}: {reason}"),
                None => refuse!("this folder holds no CSV, JSON, Parquet, TensorBoard or MLflow log"),
            }
        }
        let damaged = passed.iter().filter(|(_, reason)| !Sheet::is_no_log(reason));
        notes.extend(damaged.map(|(file, reason)| format!("{file} is left out: {reason}")));
        Ok(records)
    }
}

fn read_table(opened: Opened, unnamed: &str, sheet: &mut Sheet) -> Result<()> {
    match opened {
        Opened::Table(table) => table::read(table.as_ref(), unnamed, sheet),
        Opened::Sparse(_) => refuse!("this is a sparse matrix, not a log"),
    }
}

/// The name of the metric that a file of MLflow's store holds: its path below a run's `metrics`.
fn mlflow_metric(path: &Path) -> Option<&Path> {
    let is_store =
        |folder: &&Path| folder.ends_with("metrics") && folder.with_file_name("meta.yaml").is_file();
    path.strip_prefix(path.ancestors().skip(1).find(is_store)?).ok()
}

/// Each line is a time, a value and a step.
fn read_mlflow(input: &Input, metric: &str, sheet: &mut Sheet) -> Result<()> {
    let (mut text, mut line) = (BufReader::new(input.text()?), String::new());
    for number in 1_u64.. {
        line.clear();
        if text.read_line(&mut line).map_err(|error| failed(format!("line {number}: {error}")))? == 0 {
            break;
        }
        let mut numbers = line.split_whitespace().skip(1).map(|field| field.parse().ok());
        match (numbers.next().flatten(), numbers.next().flatten()) {
            _ if !line.ends_with('\n') => {
                sheet.notes.push("its last line is cut off, and is left out".into())
            }
            (Some(value), Some(step)) => sheet.add_row(step, metric, value),
            _ => refuse!("line {number} is not a time, a value and a step"),
        }
    }
    Ok(())
}
