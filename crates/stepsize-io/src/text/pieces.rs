//! Cuts a text file at the ends of rows, and parses the pieces on all threads.

use memchr::memchr_iter;
use rayon::prelude::*;
use stepsize::Result;

use crate::MAX_ROW_BYTES;
use crate::input::{Bytes, Input, read_more};
use crate::message::refuse;

/// Small enough to stay in cache, and for a small file to be shared among threads.
const PIECE_BYTES: usize = 128 << 10;
/// More pieces than this in flight would take memory and gain no speed.
const MOST_PIECES: usize = 32;

/// Some whole rows.
pub(crate) struct Piece {
    pub bytes: Vec<u8>,
    pub first_line: u64,
    /// The number of line ends in it.
    pub lines: usize,
}

/// A text file as a series of pieces.
pub(crate) struct Pieces<'a> {
    input: &'a Input<'a>,
    text: Bytes,
    newline: u8,
    whole_rows: &'a (dyn Fn(&[u8]) -> usize + Sync),
    carried: Vec<u8>,
    line: u64,
}

impl<'a> Pieces<'a> {
    /// Starts `skip` bytes into the text, which is on line `line`. `whole_rows` gives the
    /// length of the whole rows at the start of some bytes.
    pub fn new(
        input: &'a Input<'a>,
        (skip, line): (usize, u64),
        newline: u8,
        whole_rows: &'a (dyn Fn(&[u8]) -> usize + Sync),
    ) -> Result<Self> {
        let mut text = input.text()?;
        read_more(&mut text, &mut Vec::new(), skip)?;
        Ok(Self { input, text, newline, whole_rows, carried: Vec::new(), line })
    }

    fn next(&mut self) -> Result<Option<Piece>> {
        let mut bytes = std::mem::take(&mut self.carried);
        loop {
            let wanted = PIECE_BYTES.max(bytes.len());
            if read_more(&mut self.text, &mut bytes, wanted)? {
                break;
            }
            match (self.whole_rows)(&bytes) {
                0 if bytes.len() < MAX_ROW_BYTES => {}
                0 => refuse!(
                    "line {}: the row is longer than the limit of {} MB; is a quote left open?",
                    self.line,
                    MAX_ROW_BYTES >> 20
                ),
                end => {
                    self.carried = bytes.split_off(end);
                    break;
                }
            }
        }
        let (first_line, lines) = (self.line, memchr_iter(self.newline, &bytes).count());
        self.line += lines as u64;
        Ok((!bytes.is_empty()).then_some(Piece { bytes, first_line, lines }))
    }

    /// Parses each piece, and hands the results to `take` in order. This thread takes one round's
    /// results while the others parse the next round and read the one after.
    pub fn parse<T: Send>(
        mut self,
        parse: impl Fn(&Piece) -> Result<T> + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let round = (4 * rayon::current_num_threads()).min(MOST_PIECES);
        let (mut pieces, mut parsed): (Vec<Piece>, Vec<Result<T>>) = (Vec::new(), Vec::new());
        loop {
            let (mut read, ready) = (Ok(Vec::new()), std::mem::take(&mut parsed));
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| read = (0..round).map_while(|_| self.next().transpose()).collect());
                scope.spawn(|_| parsed = pieces.par_iter().map(&parse).collect());
                ready.into_iter().try_for_each(|result| take(result?))
            })?;
            self.input.report()?;
            pieces = read?;
            if pieces.is_empty() && parsed.is_empty() {
                return Ok(());
            }
        }
    }
}
