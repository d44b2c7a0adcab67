//! Owned rows, in the form that the library borrows.

use stepsize::{Data, Matrix, Result};

use crate::memory::large_room;

/// Some rows of a dense or sparse problem.
#[derive(Debug, Clone, Default)]
pub struct Chunk {
    /// The number of rows.
    pub rows: usize,
    /// The number of features.
    pub columns: usize,
    /// The number of targets.
    pub targets: usize,
    /// The stored features, row after row.
    pub values: Vec<f64>,
    /// The row starts of a sparse chunk; empty for a dense one.
    pub starts: Vec<usize>,
    /// The column of each value of a sparse chunk.
    pub indices: Vec<u32>,
    /// The targets, row after row.
    pub y: Vec<f64>,
    /// Empty if the rows are not weighted.
    pub weights: Vec<f64>,
}

impl Chunk {
    pub(crate) fn empty(columns: usize, targets: usize, sparse: bool) -> Self {
        Self { columns, targets, starts: vec![0; sparse.into()], ..Self::default() }
    }

    /// An empty sparse chunk with room for this many entries.
    pub(crate) fn sparse(columns: usize, targets: usize, entries: usize) -> Self {
        Self {
            values: large_room(entries),
            indices: large_room(entries),
            ..Self::empty(columns, targets, true)
        }
    }

    pub(crate) fn is_sparse(&self) -> bool {
        !self.starts.is_empty()
    }

    pub(crate) fn matrix(&self) -> Result<Matrix<'_>> {
        match self.is_sparse() {
            true => Matrix::csr(&self.starts, &self.indices, &self.values, self.columns),
            false => Matrix::row_major(&self.values, self.rows, self.columns),
        }
    }

    /// The rows as the library takes them.
    pub fn data(&self) -> Result<Data<'_>> {
        let data = Data::new(self.matrix()?, &self.y, self.targets)?;
        if self.weights.is_empty() { Ok(data) } else { data.with_weights(&self.weights) }
    }

    /// Adds an entry to the unfinished row of a sparse chunk.
    pub(crate) fn push(&mut self, column: usize, value: f64) {
        self.indices.push(column as u32);
        self.values.push(value);
    }

    pub(crate) fn end_row(&mut self) {
        self.rows += 1;
        if self.is_sparse() {
            self.starts.push(self.values.len());
        }
    }

    fn clear(&mut self) {
        self.rows = 0;
        self.starts.truncate(1);
        self.indices.clear();
        [&mut self.values, &mut self.y, &mut self.weights].into_iter().for_each(Vec::clear);
    }
}

/// Large enough to share among threads, and small beside any memory cap.
const STREAMED_VALUES: usize = 2 << 20;

/// Takes each full chunk of a stream.
pub(crate) type Drain<'a> = &'a mut dyn FnMut(&Chunk) -> Result<()>;

/// Where a reader puts its rows: they pile up, or drain away a chunk at a time.
pub(crate) struct Sink<'a> {
    pub chunk: Chunk,
    pub drain: Option<Drain<'a>>,
}

impl Sink<'_> {
    pub(crate) fn end_row(&mut self) -> Result<()> {
        self.chunk.end_row();
        if self.chunk.values.len() + self.chunk.y.len() < STREAMED_VALUES { Ok(()) } else { self.flush() }
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        if let Some(drain) = &mut self.drain {
            drain(&self.chunk)?;
            self.chunk.clear();
        }
        Ok(())
    }
}
