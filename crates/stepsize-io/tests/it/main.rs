//! The readers and the saved files, through the crate's public names.

mod formats;
mod logs;
mod mutations;
mod properties;
mod saved;
mod text;

use std::io::Write;

use stepsize::{Result, Silent};
use stepsize_io::{Account, Dataset, ReadOptions};
use tempfile::NamedTempFile;

/// All that a reading gives, in a form that compares.
#[derive(Debug, PartialEq, Default)]
struct Contents {
    names: Vec<String>,
    x: Vec<Vec<f64>>,
    y: Vec<f64>,
    weights: Vec<f64>,
    lines: Vec<u64>,
    account: Account,
}

fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

/// The options of a command line.
fn options(line: &str) -> ReadOptions {
    let words: Vec<&str> = line.split_whitespace().collect();
    let mut fields = serde_json::json!({"text": {}});
    for pair in words.chunks(2) {
        let name = if pair[0] == "-t" { "target".into() } else { pair[0][2..].replace('-', "_") };
        let is_layout = ["format", "decimal", "header", "data_from", "na"].contains(&name.as_str());
        let field = &mut (if is_layout { &mut fields["text"] } else { &mut fields })[&name];
        *field = match name.as_str() {
            "memory" | "header" | "data_from" => pair[1].parse::<u64>().unwrap().into(),
            "target" | "columns" | "drop" | "categorical" | "na" => {
                field.as_array().into_iter().flatten().cloned().chain([pair[1].into()]).collect()
            }
            _ => pair[1].into(),
        };
    }
    serde_json::from_value(fields).unwrap()
}

fn try_read(bytes: impl AsRef<[u8]>, line: &str) -> Result<Contents> {
    let file = file(bytes);
    let dataset = Dataset::read(file.path(), &options(line), &Silent)?;
    let mut all = Contents { names: dataset.encoding.names(), ..Contents::default() };
    dataset.for_each_chunk(|chunk, first_row| {
        assert_eq!(first_row, all.x.len() as u64);
        for i in 0..chunk.x().rows() {
            let mut row = vec![0.0; chunk.x().columns()];
            chunk.x().for_each_in_row(i, |j, value| row[j] = value);
            all.x.push(row);
            all.y.extend(chunk.y(i));
            all.weights.push(chunk.weight(i));
        }
        Ok(())
    })?;
    all.lines = (0..dataset.account.rows.min(1000)).map(|row| dataset.lines.of_row(row).unwrap()).collect();
    Ok(Contents { account: Account { file: String::new(), ..dataset.account }, ..all })
}

#[track_caller]
fn read(bytes: impl AsRef<[u8]>, line: &str) -> Contents {
    try_read(bytes, line).unwrap()
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, line: &str, expected: &str) {
    let message = try_read(bytes, line).unwrap_err().to_string();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}

fn npy(descr: &str, by_columns: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if by_columns { "True" } else { "False" };
    let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn doubles(shape: &str, values: &[f64]) -> Vec<u8> {
    npy("<f8", false, shape, &values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>())
}

fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in arrays {
        let stored =
            zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        zip.start_file(format!("{name}.npy"), stored).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// The arrays of [[0, 2], [3, 0]] as SciPy saves it, with targets.
fn sparse_arrays() -> Vec<(&'static str, Vec<u8>)> {
    vec![
        ("format", npy("|S3", false, "()", b"csr")),
        ("shape", npy("|u1", false, "(2,)", &[2, 2])),
        ("indptr", npy("|u1", false, "(3,)", &[0, 1, 2])),
        ("indices", npy("|u1", false, "(2,)", &[1, 0])),
        ("data", doubles("(2,)", &[2.0, 3.0])),
        ("y", doubles("(2,)", &[5.0, 6.0])),
    ]
}
