//! Damaged files must be refused or read as finite rows. `STEPSIZE_MUTATIONS` sets how many are tried.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Generator;
use stepsize::Silent;
use stepsize_io::{Dataset, Model, Saved, TextOptions};

use crate::{doubles, file, npy, npz, options, sparse_arrays};

const TOKENS: [&str; 24] = [
    "\"",
    "\"\"",
    ",",
    ";",
    "\t",
    " ",
    "  ",
    "\n",
    "\r",
    "\r\n",
    "#",
    ":",
    "-",
    ".",
    "0",
    "1",
    "NA",
    "1e999",
    "é",
    "\0",
    "18446744073709551615",
    "4294967296",
    "(",
    "\u{feff}",
];

pub fn mutate(original: &[u8], random: &mut Generator) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.random_range(1..5) {
        let start = random.random_range(0..=bytes.len());
        let span = start..bytes.len().min(start + random.random_range(0..4) * random.random_range(0..4));
        let new = match random.random_range(0..16) {
            0 => {
                bytes.truncate(start);
                continue;
            }
            1..=2 => Vec::new(),
            3..=4 => bytes[span.clone()].repeat(random.random_range(2..5)),
            5..=8 => span.clone().map(|_| random.random()).collect(),
            _ => TOKENS[random.random_range(0..TOKENS.len())].into(),
        };
        bytes.splice(span, new);
    }
    bytes
}

pub fn tries() -> usize {
    std::env::var("STEPSIZE_MUTATIONS").map_or(1500, |tries| tries.parse().unwrap())
}

/// Makes files with `damaged`, and checks that some are read and some refused.
fn try_all(line: &str, mut damaged: impl FnMut(&mut Generator) -> Vec<u8>) {
    let tries = tries();
    let (mut random, mut refused) = (Generator::seed_from_u64(7), 0);
    let variants = ["", "--memory 0", "--missing fill"].map(|more| options(&format!("{line} {more}")));
    for attempt in 0..tries {
        let bytes = damaged(&mut random);
        let (file, shown) = (file(&bytes), bytes.escape_ascii());
        let read = || {
            let Ok(dataset) = Dataset::read(file.path(), &variants[attempt % 3], &Silent) else {
                return false;
            };
            let finite = |chunk: &stepsize::Data, _| {
                for i in 0..chunk.x().rows() {
                    chunk.x().for_each_in_row(i, |_, value| assert!(value.is_finite()));
                    assert!(chunk.y(i).iter().all(|y| y.is_finite()));
                }
                Ok(())
            };
            dataset.for_each_chunk(finite).unwrap();
            assert!(dataset.lines.of_row(dataset.account.rows - 1).is_some());
            assert_eq!(dataset.lines.of_row(dataset.account.rows), None);
            true
        };
        let read = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read));
        refused += usize::from(!read.unwrap_or_else(|_| panic!("attempt {attempt}: {shown}")));
    }
    assert!(0 < refused && refused < tries);
}

#[test]
fn text_tables() {
    let tables: [&[u8]; 3] = [
        b"Title\n\nid,a,kind,y\n1,1.5,\"u,\"\"\n\",2\n2,NA,v,3\n3,2e3,v,4\n4,\"1,000\",w,5\n",
        b"a;kind;y\r\n1,5;u;2\r\n1.000,25;v;3\r\n;u;4\r\n",
        b"# a  kind  y\n 1.5  big u  2\n 2.5  \"v\"  3\n 3  2024-01-02  4\n",
    ];
    try_all("-t last", |random| mutate(tables[random.random_range(0..3)], random));
}

#[test]
fn libsvm() {
    try_all("--format libsvm", |random| mutate(b"1 1:2 3:0.5 # note\n-1 qid:2 2:1e3\n0\n", random));
}

#[test]
fn matrix_market() {
    let y = file("1\n2\n");
    let bodies = [
        "coordinate real general\n2 3 2\n1 1 7\n2 3 1\n",
        "coordinate pattern symmetric\n2 2 1\n2 1\n",
        "array real skew-symmetric\n2 2\n3\n",
    ];
    try_all(&format!("--targets-from {}", y.path().display()), |random| {
        mutate(format!("%%MatrixMarket matrix {}", bodies[random.random_range(0..3)]).as_bytes(), random)
    });
}

#[test]
fn numpy_arrays() {
    let arrays = [doubles("(3, 2)", &[1.0; 6]), npy(">f2", true, "(2, 3)", &[60; 12])];
    try_all("-t last", |random| mutate(&arrays[random.random_range(0..2)], random));
    try_all("", |random| {
        let mut arrays = sparse_arrays();
        let (_, bytes) = &mut arrays[random.random_range(0..6)];
        *bytes = mutate(bytes, random);
        npz(&arrays)
    });
}

#[test]
fn saved_models() {
    let (table, mut random) = (file("size,town\n1,Bry\n2,Ash\n"), Generator::seed_from_u64(7));
    let damaged = (0..3000).map(|_| file(mutate(include_bytes!("../fixtures/model-1.json"), &mut random)));
    let predict =
        |model: Model| model.predict(table.path(), (&TextOptions::default(), &[]), &Silent, |_| Ok(()));
    assert!(
        damaged.filter_map(|file| Model::load(file.path()).and_then(predict).ok()).any(|done| done.rows == 2)
    );
}
