//! The scalars of a TensorBoard event file.
//!
//! It is a TFRecord file: each record is a length, its checksum, an `Event` message and its checksum. The
//! fields are those of TensorFlow's `event.proto`, `summary.proto` and `tensor.proto`.

use std::io::{self, BufReader, Read};

use prost::Message;
use stepsize::Result;

use super::sheet::Sheet;
use crate::input::Input;
use crate::message::{count, grouped, refuse};

/// A longer record holds an image or a graph, and is passed over.
const LONGEST_RECORD: u64 = 1 << 20;

/// TensorFlow's numbers for its types.
const FLOAT: i32 = 1;
const DOUBLE: i32 = 2;

#[derive(Message)]
struct Event {
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
    #[prost(message, optional, tag = "8")]
    tensor: Option<Tensor>,
}

#[derive(Message)]
struct Tensor {
    #[prost(int32, tag = "1")]
    dtype: i32,
    #[prost(bytes = "vec", tag = "4")]
    content: Vec<u8>,
    #[prost(float, repeated, tag = "5")]
    floats: Vec<f32>,
    #[prost(double, repeated, tag = "6")]
    doubles: Vec<f64>,
}

impl Value {
    fn scalar(&self) -> Option<f64> {
        let Some(tensor) = &self.tensor else { return self.simple_value.map(f64::from) };
        match (tensor.dtype, &tensor.floats[..], &tensor.doubles[..]) {
            (FLOAT, &[value], _) => Some(value.into()),
            (DOUBLE, _, &[value]) => Some(value),
            (FLOAT, ..) => Some(f32::from_le_bytes(tensor.content[..].try_into().ok()?).into()),
            (DOUBLE, ..) => Some(f64::from_le_bytes(tensor.content[..].try_into().ok()?)),
            _ => None,
        }
    }
}

fn is_checked(bytes: &[u8], checksum: &[u8]) -> bool {
    checksum == crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// Whether a file begins with a record's length and its checksum.
pub(super) fn recognises(start: &[u8]) -> bool {
    start.len() >= 12 && is_checked(&start[..8], &start[8..12])
}

/// Reads every record that is whole, and puts a `prefix` before its names.
pub(super) fn read(input: &Input, prefix: &str, sheet: &mut Sheet) -> Result<()> {
    let (mut bytes, mut record) = (BufReader::new(input.bytes()?), Vec::new());
    let (mut offset, mut damaged) = (0_u64, 0);
    for index in 0_u64.. {
        if index % 65_536 == 0 {
            input.report()?;
        }
        match next_record(&mut bytes, &mut record) {
            Ok(None) => break,
            Ok(Some(length)) => offset += length,
            Err(_) if offset == 0 => refuse!("the event file is damaged from its first byte"),
            Err(_) => {
                let place = grouped(offset);
                sheet.notes.push(format!(
                    "it is damaged or cut off at byte {place}; the events before that are used"
                ));
                break;
            }
        }
        let Some((message, checksum)) = record.split_last_chunk::<4>() else { continue };
        let Some(event) = is_checked(message, checksum).then(|| Event::decode(message).ok()).flatten() else {
            damaged += 1;
            continue;
        };
        for value in event.summary.iter().flat_map(|summary| &summary.values) {
            let name = if prefix.is_empty() { &value.tag } else { &format!("{prefix}/{}", value.tag) };
            value.scalar().into_iter().for_each(|scalar| sheet.add_row(event.step as f64, name, scalar));
        }
    }
    sheet.notes.extend((damaged > 0).then(|| format!("left out {}", count(damaged, "damaged event"))));
    Ok(())
}

/// Puts a message and its checksum in `record`, unless it is too long, and gives the bytes that it took.
fn next_record(bytes: &mut impl Read, record: &mut Vec<u8>) -> io::Result<Option<u64>> {
    record.clear();
    if bytes.take(12).read_to_end(record)? == 0 {
        return Ok(None);
    }
    let length = record.first_chunk().filter(|_| recognises(record)).ok_or(io::ErrorKind::InvalidData)?;
    let wanted = u64::from_le_bytes(*length).saturating_add(4);
    record.clear();
    let found = match wanted <= LONGEST_RECORD {
        true => bytes.take(wanted).read_to_end(record)? as u64,
        false => io::copy(&mut bytes.take(wanted), &mut io::sink())?,
    };
    if found == wanted { Ok(Some(12 + found)) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
