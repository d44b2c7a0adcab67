//! Logs in tables: a column for each quantity, or a row for each value with its name beside it.

use std::io::{Read, Seek, SeekFrom};

use stepsize::Result;

use super::names::{self, Role};
use super::sheet::Sheet;
use crate::input::Input;
use crate::message::{failed, quoted, refuse};
use crate::table::{Mode, Table, word_index};

/// Columns of text, by their names in lower case.
const RUNS: [&str; 6] = ["run", "run_id", "run_uuid", "run id", "run_name", "experiment"];
const KEYS: [&str; 5] = ["key", "metric", "metric_name", "tag", "name"];
const SPLITS: [&str; 4] = ["split", "phase", "mode", "stage"];

/// The end of a text that is searched for a row that was cut off.
const TAIL_BYTES: u64 = 1 << 16;

/// Reads a table. One with only steps and values, as TensorBoard exports, holds the quantity `unnamed`.
pub(super) fn read(table: &dyn Table, unnamed: &str, sheet: &mut Sheet) -> Result<()> {
    let header = table.header();
    let find =
        |some: &[&str]| header.names.iter().position(|name| some.contains(&name.to_lowercase().as_str()));
    let value = find(&["value"]);
    let labels = [find(&RUNS), find(&SPLITS), value.and(find(&KEYS))];
    // A chart of Weights & Biases has a column "RUN - NAME" for each run.
    let named: Vec<(&str, &str)> =
        header.names.iter().map(|name| name.rsplit_once(" - ").unwrap_or(("", name))).collect();
    let mut modes = vec![Mode::Skip; named.len()];
    let used: Vec<usize> = (0..named.len())
        .filter(|&j| Some(j) == value || sheet.column(named[j].0, named[j].1).is_some())
        .collect();
    used.iter().for_each(|&j| modes[j] = Mode::Any);
    labels.iter().flatten().for_each(|&j| modes[j] = Mode::Text);
    used.iter().try_for_each(|&j| header.check_usable(j))?;
    if used.len() < 2 {
        return Ok(());
    }
    let unit = if header.is_text { "line" } else { "row" };
    let (mut places, mut last_labels) = (Vec::new(), None);
    table.scan(&modes, &mut |block| {
        let word = |cell: f64| word_index(cell).map(|word| block.words[word].1.as_str());
        for (line, cells) in block.rows() {
            let [run, split, key] = labels.map(|j| j.and_then(|j| word(cells[j])).unwrap_or_default());
            if last_labels.as_ref().is_none_or(|last: &[String; 3]| *last != [run, split, key]) {
                let place = |&j: &usize| {
                    let name = if Some(j) != value {
                        named[j].1
                    } else if key.is_empty() {
                        unnamed
                    } else {
                        key
                    };
                    let run = if named[j].0.is_empty() { run } else { named[j].0 };
                    let is_plain = sheet.role(name) == Some(Role::Loss(names::Split::Unknown));
                    match is_plain && names::is_split(split) {
                        true => sheet.column(run, &format!("{split}/{name}")),
                        false => sheet.column(run, name),
                    }
                };
                places = used.iter().map(place).collect();
                last_labels = Some([run, split, key].map(String::from));
            }
            for (&j, place) in used.iter().zip(&places) {
                let Some(place) = *place else { continue };
                if !cells[j].is_nan() {
                    sheet.put(place, cells[j]);
                } else if let Some(text) = word(cells[j]) {
                    let Ok(number) = text.parse() else {
                        // A run that restarts may write its header again.
                        if text == header.names[j] {
                            continue;
                        }
                        refuse!(
                            "{unit} {line}: {} holds {}, not a number",
                            quoted(&header.names[j]),
                            quoted(text)
                        );
                    };
                    sheet.put(place, number);
                }
            }
            sheet.end_row();
        }
        for (&j, place) in used.iter().zip(&places) {
            let is_spelt = block.spelt_gaps.iter().any(|gap| gap.0 == j);
            place.filter(|_| is_spelt).into_iter().for_each(|place| sheet.spells_gaps(place));
        }
        Ok(())
    })
}

/// A text without its last row, if that was cut off in the writing: it has no line end, and fewer fields or
/// a shorter last number than any row just before it.
pub(super) fn whole_rows<'a>(input: Input<'a>, sheet: &mut Sheet) -> Result<Input<'a>> {
    let (mut file, mut tail) = (input.seekable()?, Vec::new());
    let length = file.seek(SeekFrom::End(0)).map_err(failed)?;
    file.seek(SeekFrom::Start(length.saturating_sub(TAIL_BYTES))).map_err(failed)?;
    file.read_to_end(&mut tail).map_err(failed)?;
    let mut lines = tail.rsplit(|&byte| byte == b'\n');
    let last = lines.next().unwrap_or_default();
    let shape = |line: &[u8]| {
        let mut fields = line.trim_ascii().rsplit(|byte| b",;\t".contains(byte));
        let number = fields.next().filter(|field| field.iter().any(u8::is_ascii_digit));
        (number.map_or(0, <[u8]>::len), fields.count())
    };
    let (before, (width, marks)): (Vec<_>, _) = (lines.take(16).map(shape).collect(), shape(last));
    let widths = before.iter().map(|shape| shape.0).filter(|&width| width > 0);
    let is_short = before.iter().all(|shape| marks < shape.1) || width > 0 && widths.min() > Some(width);
    if last.trim_ascii().is_empty() || before.len() < 2 || tail.contains(&0) || !is_short {
        return Ok(input);
    }
    sheet.notes.push("its last line seems cut off, and is left out".into());
    input.truncated(length - last.len() as u64)
}
