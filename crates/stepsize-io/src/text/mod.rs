//! CSV, TSV and aligned columns, as people save them.

pub(crate) mod cell;
mod dialect;
mod fields;
mod header;
mod pieces;
mod quick;
mod rows;

use stepsize::Result;

use dialect::Dialect;
pub(crate) use pieces::{Piece, Pieces};
use rows::Parser;

use crate::input::Input;
use crate::table::{Block, Header, Mode, Table};
use crate::{Decimal, TextOptions};

pub(crate) struct TextTable<'a> {
    input: Input<'a>,
    dialect: Dialect,
    na: Vec<String>,
}

impl<'a> TextTable<'a> {
    pub fn open(input: Input<'a>, options: &TextOptions) -> Result<Self> {
        Ok(Self { dialect: Dialect::of(&input, options)?, input, na: options.na.clone() })
    }
}

impl Table for TextTable<'_> {
    fn header(&self) -> Header {
        let Dialect { heading, decimal, .. } = &self.dialect;
        let mut notes = heading.notes.clone();
        notes.extend((*decimal == Some(Decimal::Comma)).then(|| "numbers have decimal commas".into()));
        Header { names: heading.names.clone(), is_text: true, notes, ..Header::default() }
    }

    fn scan(&self, modes: &[Mode], take: &mut dyn FnMut(Block) -> Result<()>) -> Result<()> {
        let syntax = self.dialect.syntax;
        let whole_rows = |bytes: &[u8]| syntax.whole_rows(bytes);
        Pieces::new(&self.input, self.dialect.heading.start, syntax.newline, &whole_rows)?
            .parse(|piece| Parser::parse(piece, &self.dialect, &self.na, modes), take)
    }
}
