//! Logs in JSON: an object on each line, a list of them, or the `log_history` of a `trainer_state.json`.

use std::fmt;
use std::io::Read;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use stepsize::Result;

use super::sheet::Sheet;
use crate::input::Input;
use crate::message::{count, refuse};

/// A larger log is refused, as it is held in memory.
const MOST_BYTES: u64 = 1 << 30;

/// Reads all that is whole. A line of JSON Lines that is damaged is skipped, and other JSON ends there.
pub(super) fn read(input: &Input, sheet: &mut Sheet) -> Result<()> {
    let mut text = Vec::new();
    let ended = input.text()?.take(MOST_BYTES + 1).read_to_end(&mut text);
    if text.len() as u64 > MOST_BYTES {
        refuse!("a log in JSON may have up to 1 GB; export fewer of its quantities, or save it as CSV");
    }
    sheet.notes.extend(ended.err().map(|error| format!("it is cut off ({error})")));
    let text = quote_non_finite(text);
    let mut lines =
        text.split(|&byte| byte == b'\n').zip(1_u64..).filter(|line| !line.0.trim_ascii().is_empty());
    let is_row = |(line, _): (&[u8], u64)| line.starts_with(b"{") && line.trim_ascii_end().ends_with(b"}");
    if !lines.clone().take(2).any(is_row) || lines.clone().nth(1).is_none() {
        let Err(error) = parse(&text, sheet) else { return Ok(()) };
        if sheet.is_empty() {
            refuse!("the JSON is damaged: {error}");
        }
        sheet.notes.push(format!(
            "it is damaged or cut off at line {}; the rows before that are used",
            error.line()
        ));
        return Ok(());
    }
    let mut damaged = lines.by_ref().filter(|(line, _)| parse(line, sheet).is_err());
    if let Some((_, first)) = damaged.next() {
        let lines = count(1 + damaged.count() as u64, "damaged line");
        sheet.notes.push(format!("left out {lines}, from line {first} on"));
    }
    Ok(())
}

/// Python writes NaN and Infinity bare, which JSON forbids.
fn quote_non_finite(text: Vec<u8>) -> Vec<u8> {
    let (mut quoted, mut copied) = (Vec::new(), 0);
    for at in memchr::memchr2_iter(b'N', b'I', &text) {
        let Some(word) = ["NaN", "Infinity"].into_iter().find(|word| text[at..].starts_with(word.as_bytes()))
        else {
            continue;
        };
        let (start, end) = (at - usize::from(text[..at].ends_with(b"-")), at + word.len());
        let (before, after) = (text[..start].trim_ascii_end(), text[end..].trim_ascii_start());
        if (before.ends_with(b"\":") || matches!(before.last(), Some(b',' | b'[')))
            && matches!(after.first(), Some(b',' | b'}' | b']'))
        {
            quoted.extend([&text[copied..start], b"\"", &text[start..end], b"\""].concat());
            copied = end;
        }
    }
    if copied == 0 { text } else { [&quoted[..], &text[copied..]].concat() }
}

fn parse(text: &[u8], sheet: &mut Sheet) -> serde_json::Result<()> {
    let (mut parser, mut row) = (serde_json::Deserializer::from_slice(text), Vec::new());
    Node { name: "", place: Place::Top, row: &mut row, sheet }.deserialize(&mut parser)?;
    parser.end()
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// A whole text: a row, a list of rows, or an object that holds such a list.
    Top,
    /// A row of the `log_history` of Hugging Face, whose plain loss is the training loss.
    History,
    /// A value within a row.
    Inside,
}

/// A value under its `name`, which joins the keys above it with slashes. A row enters the sheet once it is
/// whole.
struct Node<'a, 'b> {
    name: &'a str,
    place: Place,
    row: &'a mut Vec<(usize, f64)>,
    sheet: &'a mut Sheet<'b>,
}

impl<'de> DeserializeSeed<'de> for Node<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> std::result::Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Node<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any JSON")
    }

    fn visit_f64<E>(self, value: f64) -> std::result::Result<(), E> {
        if self.name == "train_batch_size" {
            self.sheet.batch = Some(value as u64).filter(|&batch| batch > 0);
        }
        self.row.extend(self.sheet.column("", self.name).map(|column| (column, value)));
        Ok(())
    }

    fn visit_u64<E: serde::de::Error>(self, value: u64) -> std::result::Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_i64<E: serde::de::Error>(self, value: i64) -> std::result::Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> std::result::Result<(), E> {
        text.parse().map_or(Ok(()), |value| self.visit_f64(value))
    }

    fn visit_bool<E>(self, _: bool) -> std::result::Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> std::result::Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<(), A::Error> {
        let Self { name, place, row, sheet } = self;
        if place == Place::Inside {
            // A scheduler gives a rate for each group of parameters, and the first stands for all.
            items.next_element_seed(Node { name, place, row, sheet })?;
            while items.next_element::<IgnoredAny>()?.is_some() {}
        } else {
            while items.next_element_seed(Node { name: "", place, row: &mut Vec::new(), sheet })?.is_some() {}
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> std::result::Result<(), A::Error> {
        let (Self { name: parent, place, row, sheet }, mut is_row) = (self, true);
        while let Some(key) = fields.next_key::<String>()? {
            let (name, place) = match (place, key.as_str()) {
                (Place::Top, "log_history") => (key, Place::History),
                (Place::History, "loss") => ("training loss".into(), Place::Inside),
                (Place::Inside, _) => (format!("{parent}/{key}"), Place::Inside),
                _ => (key, Place::Inside),
            };
            is_row &= place == Place::Inside;
            fields.next_value_seed(Node { name: &name, place, row, sheet })?;
        }
        if is_row && place != Place::Inside {
            row.drain(..).for_each(|(column, value)| sheet.put(column, value));
            sheet.end_row();
        }
        Ok(())
    }
}
