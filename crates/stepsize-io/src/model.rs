//! A fitted model with the encoding of its columns, and its predictions for a new file.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use stepsize::{Coefficients, Observer, Result};

use crate::chunk::{Chunk, Sink};
use crate::formats::{self, Opened, Sparse};
use crate::input::name_of;
use crate::message::{count, in_file, refuse};
use crate::table::{Encoder, Table, find_all, unique_names};
use crate::{Encoding, Feature, Lines, Saved, TextOptions};

/// A linear model that knows which columns of a file it needs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// How a file's columns become those that the coefficients multiply.
    pub encoding: Encoding,
    /// The names of the targets.
    pub targets: Vec<String>,
    /// The coefficients and intercepts.
    #[serde(flatten)]
    pub coefficients: Coefficients,
}

/// The account of a prediction.
#[derive(Debug, Clone, PartialEq, Default, Serialize)]
pub struct Predicted {
    /// The rows of the file.
    pub rows: u64,
    /// The rows that lack a value, whose predictions are NaN.
    pub incomplete_rows: u64,
    /// For each column, the rows whose category the model has not seen and takes as the first.
    pub unseen: BTreeMap<String, u64>,
}

impl Saved for Model {
    const KIND: &'static str = "model";

    fn check(&self) -> Result<()> {
        let (Coefficients { coef, intercept }, width) = (&self.coefficients, self.encoding.width());
        let targets = self.targets.len();
        if targets == 0
            || coef.len() != targets
            || intercept.len() != targets
            || coef.iter().any(|w| w.len() != width)
        {
            refuse!("it needs {} and an intercept for each target", count(width as u64, "coefficient"));
        }
        if !coef.iter().flatten().chain(intercept).all(|w| w.is_finite()) {
            refuse!("the coefficients are not finite, as after a run that diverged");
        }
        let is_category = |feature: &Feature| matches!(feature, Feature::Category { .. });
        let in_order = |feature: &Feature| match feature {
            Feature::Category { levels, .. } => levels.len() > 1 && levels.is_sorted_by(|a, b| a < b),
            Feature::Number { .. } => true,
        };
        match &self.encoding {
            Encoding::Named(features)
                if !features.iter().all(in_order) || !features.is_sorted_by_key(is_category) =>
            {
                refuse!("its categories are out of order")
            }
            Encoding::Numbered { first: 2.., .. } => refuse!("its columns must count from 0 or 1"),
            _ if width == 0 => refuse!("it has no columns"),
            _ => Ok(()),
        }
    }
}

impl Model {
    /// Predicts each row of a file of any size, and hands `take` one value for each target.
    /// Columns are found by name, in any order. A model without names takes all columns but those
    /// to `drop`, in order.
    pub fn predict(
        &self,
        path: &Path,
        (layout, drop): (&TextOptions, &[String]),
        observer: &dyn Observer,
        mut take: impl FnMut(&[f64]) -> Result<()>,
    ) -> Result<Predicted> {
        let mut account = Predicted::default();
        let mut predict = |chunk: &Chunk| {
            self.coefficients
                .predict_with_gaps(chunk.matrix()?)?
                .chunks(self.coefficients.intercept.len())
                .try_for_each(|row| {
                    account.rows += 1;
                    account.incomplete_rows += u64::from(row[0].is_nan());
                    take(row)
                })
        };
        let (mut sink, mut unseen) =
            (Sink { chunk: Chunk::default(), drain: Some(&mut predict) }, BTreeMap::new());
        let read = formats::open(path, layout, observer).and_then(|opened| match opened {
            Opened::Table(table) => self.encode_table(table.as_ref(), drop, &mut sink, &mut unseen),
            Opened::Sparse(sparse) => self.encode_sparse(&sparse, &mut sink),
        });
        read.map_err(in_file(name_of(path)))?;
        sink.flush()?;
        Ok(Predicted { unseen, ..account })
    }

    fn encode_table(
        &self,
        table: &dyn Table,
        drop: &[String],
        sink: &mut Sink,
        unseen: &mut BTreeMap<String, u64>,
    ) -> Result<()> {
        let header = table.header();
        let names = unique_names(&header.names);
        let encoding = match self.encoding {
            Encoding::Numbered { columns, .. } => {
                let dropped = find_all(&names, drop)?;
                let kept = (0..names.len()).filter(|j| !dropped.contains(j) && !header.names[*j].is_empty());
                let features: Vec<_> =
                    kept.map(|j| Feature::Number { name: names[j].clone(), fill: None }).collect();
                if features.len() != columns {
                    let (wanted, found) = (count(columns as u64, "column"), features.len());
                    refuse!(
                        "the model has {wanted} without names, but the file has {found}; use --drop on the others"
                    );
                }
                &Encoding::Named(features)
            }
            ref named => named,
        };
        let encoder = Encoder::new(encoding.features(), &names, Lines::new(header.is_text).unit())?;
        sink.chunk = encoder.empty_chunk();
        table.scan(&encoder.modes(), &mut |block| encoder.encode(&block, sink, unseen))
    }

    fn encode_sparse(&self, sparse: &Sparse, sink: &mut Sink) -> Result<()> {
        let Encoding::Numbered { columns, first } = self.encoding else {
            refuse!("the model finds its columns by name, and a sparse file has no names");
        };
        if let Some(found) = sparse.columns.filter(|&found| found != columns) {
            refuse!("the model has {}, but the file has {found}", count(columns as u64, "column"));
        }
        let first = if sparse.columns.is_some() { 1 } else { first };
        sink.chunk = Chunk::empty(columns, 0, true);
        (sparse.scan)(&mut |part| (0..part.lines.len()).try_for_each(|i| part.copy_row(i, first, sink)))
    }
}
