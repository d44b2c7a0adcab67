//! NumPy's `.npz` archives: `X` with `y` and `columns`, or a sparse matrix that SciPy saved.

use std::cell::RefCell;
use std::fs::File;
use std::io::{BufReader, Read};
use std::rc::Rc;

use stepsize::{Result, large_zeros};
use zip::ZipArchive;

use super::Opened;
use super::npy::{Array, Dense};
use super::sparse::{Part, Sparse};
use crate::input::Input;
use crate::message::{failed, in_file, quoted, refuse, some_of};
use crate::table::Targets;

struct Archive {
    zip: RefCell<ZipArchive<BufReader<File>>>,
    /// The arrays' names.
    names: Vec<String>,
}

impl Archive {
    fn with<T>(&self, name: &str, read: impl FnOnce(Array<&mut dyn Read>) -> Result<T>) -> Result<T> {
        let mut zip = self.zip.borrow_mut();
        let mut member = zip.by_name(&format!("{name}.npy")).map_err(failed);
        let bytes = member.as_mut().map_err(|error| error.clone());
        bytes
            .and_then(|bytes| read(Array::open(bytes as &mut dyn Read)?))
            .map_err(in_file(format!("array {}", quoted(name))))
    }

    /// The first of these names that an array has.
    fn first_of(&self, names: &[&'static str]) -> Option<&'static str> {
        names.iter().copied().find(|wanted| self.names.iter().any(|name| name == wanted))
    }

    fn indices(&self, name: &str) -> Result<Vec<usize>> {
        let numbers = self.with(name, |array| array.all_numbers())?;
        if !numbers.iter().all(|&number| number >= 0.0 && number as usize as f64 == number) {
            refuse!("array {} holds a number that is not an index", quoted(name));
        }
        Ok(numbers.into_iter().map(|number| number as usize).collect())
    }

    fn sparse_entries(&self, rows: usize, columns: usize) -> Result<Part> {
        let format = self.with("format", |array| array.all_text())?.unwrap_or_default().concat();
        let values = self.with("data", |array| array.all_numbers())?;
        Part::check_size(rows as u64, columns as u64, values.len() as u64)?;
        let expanded = || {
            let starts = self.indices("indptr")?;
            if !starts.is_sorted() || starts.first() != Some(&0) || starts.last() != Some(&values.len()) {
                refuse!("the sparse matrix's indptr does not fit its data");
            }
            let mut owners = large_zeros(values.len());
            starts.windows(2).enumerate().for_each(|(i, span)| owners[span[0]..span[1]].fill(i));
            Ok(owners)
        };
        let (is, js): (Vec<usize>, Vec<usize>) = match format.as_str() {
            "csr" => (expanded()?, self.indices("indices")?),
            "csc" => (self.indices("indices")?, expanded()?),
            "coo" => (self.indices("row")?, self.indices("col")?),
            _ => refuse!("sparse format {} is not read; save the matrix after tocsr()", quoted(&format)),
        };
        if is.len() != values.len() || js.len() != values.len() {
            refuse!("the sparse matrix's indices and data differ in length");
        }
        let entries = is.iter().zip(&js).zip(&values);
        Part::from_entries(
            rows,
            columns,
            entries.map(|((&i, &j), &value)| (i, j.try_into().unwrap_or(u32::MAX), value)),
        )
    }
}

pub(super) fn open(input: Input) -> Result<Opened> {
    let zip = ZipArchive::new(BufReader::new(input.seekable()?)).map_err(failed)?;
    let names: Vec<String> =
        zip.file_names().filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.into())).collect();
    if names.is_empty() {
        refuse!(
            "this is a zip archive or a spreadsheet, not NumPy's .npz; unpack it, or save the sheet as CSV"
        );
    }
    let (archive, input) = (Rc::new(Archive { zip: zip.into(), names }), Rc::new(input));
    let dense = |name: String| {
        let archive = archive.clone();
        Dense::of_array(Box::new(move |visit| archive.with(&name, visit)), input.clone())
    };
    let y = archive.first_of(&["y", "Y", "target", "b", "arr_1"]);
    let targets = y.map(|y| Targets::read(&dense(y.into())?, &[])).transpose()?;
    if archive.first_of(&["format"]).is_some() {
        let [rows, columns] = archive.indices("shape")?[..] else {
            refuse!("the sparse array is not a matrix")
        };
        let scan = Box::new(move |take: &mut dyn FnMut(Part) -> Result<()>| {
            take(archive.sparse_entries(rows, columns)?)
        });
        return Ok(Opened::Sparse(Sparse { scan, columns: Some(columns), targets }));
    }
    let (mut table, targets) = match (archive.first_of(&["X", "x", "data", "A", "arr_0"]), &archive.names[..])
    {
        (Some(x), _) => (dense(x.into())?, targets),
        (None, [only]) => (dense(only.clone())?, None),
        (None, names) => refuse!("there is no array \"X\" among {}", some_of(names)),
    };
    if let Some(columns) = archive.first_of(&["columns", "feature_names"]) {
        let names = archive.with(columns, |array| array.all_text())?;
        match names.filter(|names| names.len() == table.header.names.len()) {
            Some(names) => table.header.names = names,
            None => table
                .header
                .notes
                .push(format!("{columns} is not one string for each column, so they are numbered")),
        }
    }
    table.header.targets = targets;
    Ok(Opened::Table(Box::new(table)))
}
