//! CSV, TSV and aligned columns, as people save them.

pub(crate) mod cell;
mod dialect;
mod fields;
mod header;
mod pieces;

use foldhash::HashMap;
use stepsize::Result;

use dialect::Dialect;
use fields::{Cursor, Field};
pub(crate) use pieces::{Piece, Pieces};

use crate::input::Input;
use crate::message::{count, refuse};
use crate::table::{ABSENT, Block, Header, Mode, Table};
use crate::{Decimal, Delimiter, TextOptions};

pub(crate) struct TextTable<'a> {
    input: Input<'a>,
    dialect: Dialect,
    na: Vec<String>,
}

/// The cell that each spelling in each column of a piece stands for.
type Known<'a> = HashMap<(usize, &'a [u8]), f64>;

impl<'a> TextTable<'a> {
    pub fn open(input: Input<'a>, options: &TextOptions) -> Result<Self> {
        Ok(Self { dialect: Dialect::of(&input, options)?, input, na: options.na.clone() })
    }

    fn parse(&self, piece: &Piece, modes: &[Mode]) -> Result<Block> {
        let Dialect { syntax, decimal, .. } = self.dialect;
        let mut cursor = Cursor { rest: &piece.bytes, line: piece.first_line, syntax };
        let (mut block, mut known) = (Block::new(modes.len()), Known::default());
        block.cells.reserve(piece.bytes.len() / 4);
        let missing_numbers: Vec<f64> = self.na.iter().filter_map(|na| cell::number(na, decimal)).collect();
        let quick_mark = match (syntax.delimiter, decimal) {
            (Delimiter::Mark(mark), Decimal::Point) => Some(mark),
            _ => None,
        };
        while !cursor.rest.is_empty() {
            let (line, row_start) = (cursor.line, block.cells.len());
            let is_comment = cursor.rest.starts_with(b"#") || cursor.rest.starts_with(b"```");
            let words_before = block.words.len();
            // The number of fields up to the last that is not empty.
            let (mut fields, mut filled) = (0, 0);
            loop {
                let mode = modes.get(fields).copied().unwrap_or(Mode::Skip);
                let quick = quick_mark.filter(|_| mode == Mode::Any).and_then(|mark| cursor.number(mark));
                let (value, ends_row) = match quick {
                    Some(number) => {
                        filled = fields + 1;
                        number
                    }
                    None => {
                        let field = cursor.field()?;
                        if !field.bytes.is_empty() {
                            filled = fields + 1;
                        }
                        (self.meaning(field, fields, mode, &mut block, &mut known), field.ends_row)
                    }
                };
                if fields < modes.len() {
                    block.cells.push(value);
                }
                fields += 1;
                if ends_row {
                    break;
                }
            }
            if filled > 0 && fields >= modes.len() && filled <= modes.len() {
                block.lines.push(line);
            } else if filled == 0 || is_comment {
                block.cells.truncate(row_start);
                if block.words.len() > words_before {
                    block.words.truncate(words_before);
                    known.clear();
                }
            } else {
                refuse!(
                    "line {line} has {} but the table has {}; mend that line, or check --delimiter and --header",
                    count(fields as u64, "field"),
                    count(modes.len() as u64, "column")
                );
            }
        }
        if !missing_numbers.is_empty() {
            block
                .cells
                .iter_mut()
                .filter(|cell| missing_numbers.contains(cell))
                .for_each(|cell| *cell = ABSENT);
        }
        Ok(block)
    }

    #[inline]
    fn meaning<'p>(
        &self,
        field: Field<'p>,
        column: usize,
        mode: Mode,
        block: &mut Block,
        known: &mut Known<'p>,
    ) -> f64 {
        let decimal = self.dialect.decimal;
        if mode == Mode::Skip || field.bytes.is_empty() {
            return ABSENT;
        }
        if mode == Mode::Any
            && field.bytes[0] <= b'9'
            && let Some(value) = cell::plain_number(field.bytes, decimal)
        {
            return value;
        }
        *known.entry((column, field.bytes)).or_insert_with(|| {
            let text = field.text();
            if cell::is_missing(&text) || self.na.contains(&text) {
                return ABSENT;
            }
            let number = if mode == Mode::Any { cell::number(&text, decimal) } else { None };
            number.unwrap_or_else(|| block.word(column, text))
        })
    }
}

impl Table for TextTable<'_> {
    fn header(&self) -> Header {
        let Dialect { heading, decimal, .. } = &self.dialect;
        let mut notes = heading.notes.clone();
        notes.extend((*decimal == Decimal::Comma).then(|| "numbers have decimal commas".into()));
        Header { names: heading.names.clone(), is_text: true, notes, ..Header::default() }
    }

    fn scan(&self, modes: &[Mode], take: &mut dyn FnMut(Block) -> Result<()>) -> Result<()> {
        let syntax = self.dialect.syntax;
        let whole_rows = |bytes: &[u8]| syntax.whole_rows(bytes);
        Pieces::new(&self.input, self.dialect.heading.start, syntax.newline, &whole_rows)?
            .parse(|piece| self.parse(piece, modes), take)
    }
}
