//! LIBSVM and SVMlight: `label index:value index:value…` on each line.

use memchr::{memchr, memrchr};
use stepsize::Result;

use super::sparse::{Part, Sparse};
use crate::chunk::Chunk;
use crate::input::Input;
use crate::message::{grouped, quoted, refuse};
use crate::text::cell::{decode, plain_number};
use crate::text::{Piece, Pieces};
use crate::{Decimal, MAX_SPARSE_COLUMNS};

/// The words of a line before its comment, but for a query id.
fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let content = &line[..memchr(b'#', line).unwrap_or(line.len())];
    content.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty() && !word.starts_with(b"qid:"))
}

fn entry(word: &[u8]) -> Option<(usize, f64)> {
    let (index, value) = word.split_at(word.iter().position(|&byte| byte == b':')?);
    Some((str::from_utf8(index).ok()?.parse().ok()?, plain_number(&value[1..], Decimal::Point)?))
}

/// Whether the first line with two words is a number and an entry.
pub(super) fn recognises(start: &[u8]) -> bool {
    let pairs =
        start.split(|&byte| byte == b'\n').find_map(|line| words(line).next().zip(words(line).nth(1)));
    let is_label = |label: &[u8]| label.iter().all(|byte| b"+-.,eE0123456789".contains(byte));
    let is_date = |label: &[u8]| crate::text::cell::is_date(&decode(label));
    pairs.is_some_and(|(label, second)| is_label(label) && !is_date(label) && entry(second).is_some())
}

fn parse(piece: &Piece) -> Result<Part> {
    let mut part = Part { rows: Chunk::empty(0, 1, true), lines: Vec::new() };
    let mut entries = Vec::new();
    for (text, line) in piece.bytes.split(|&byte| byte == b'\n').zip(piece.first_line..) {
        let mut words = words(text);
        let Some(label) = words.next() else { continue };
        let Some(y) = plain_number(label, Decimal::Point) else {
            refuse!("line {line}: the label {} is not one finite number", quoted(&decode(label)));
        };
        entries.clear();
        for word in words {
            match entry(word) {
                Some(entry) if entry.0 <= MAX_SPARSE_COLUMNS => entries.push(entry),
                Some((index, _)) => {
                    refuse!(
                        "line {line}: column {index} is past the limit of {}",
                        grouped(MAX_SPARSE_COLUMNS as u64)
                    )
                }
                None => {
                    refuse!("line {line}: {} is not INDEX:VALUE with a finite value", quoted(&decode(word)))
                }
            }
        }
        entries.sort_by_key(|entry| entry.0);
        if let Some(pair) = entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            refuse!("line {line}: column {} comes twice", pair[0].0);
        }
        entries.iter().for_each(|&(index, value)| part.rows.push(index, value));
        part.rows.y.push(y);
        part.rows.end_row();
        part.lines.push(line);
    }
    Ok(part)
}

/// The length of the whole lines at the start of `bytes`.
pub(super) fn whole_lines(bytes: &[u8]) -> usize {
    memrchr(b'\n', bytes).map_or(0, |last| last + 1)
}

pub(super) fn open(input: Input) -> Sparse {
    Sparse {
        scan: Box::new(move |take| Pieces::new(&input, (0, 1), b'\n', &whole_lines)?.parse(parse, take)),
        columns: None,
        targets: None,
    }
}
