//! Splits text into rows and fields.

use memchr::{memchr, memchr_iter, memrchr, memrchr_iter};
use stepsize::Result;

use super::cell::decode;
use crate::Delimiter;
use crate::message::refuse;

/// The marks that end fields and lines.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Syntax {
    pub delimiter: Delimiter,
    pub newline: u8,
}

/// The place of the quote that closes a field whose text begins at `at`.
fn closing_quote(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += bytes[at..].iter().position(|&byte| byte == b'"')?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

impl Syntax {
    /// Whether a byte is padding about a field.
    #[inline]
    fn is_blank(self, byte: u8) -> bool {
        matches!(byte, b' ' | b'\t' | b'\r')
            && byte != self.newline
            && self.delimiter != Delimiter::Mark(byte)
    }

    /// Whether a quote that follows `before` opens a field, unlike the one in `5" pipe`.
    fn opens_field(self, before: &[u8]) -> bool {
        let Some(last) = before.iter().rposition(|&byte| !self.is_blank(byte)) else { return true };
        before[last] == self.newline
            || match self.delimiter {
                Delimiter::Mark(mark) => before[last] == mark,
                _ => self.is_gap(&before[last + 1..]),
            }
    }

    /// Whether aligned columns part at the start of `rest`.
    fn is_gap(self, rest: &[u8]) -> bool {
        match self.delimiter {
            Delimiter::Gap => matches!(rest, [b'\t', ..] | [b' ', b' ' | b'\t', ..]),
            _ => matches!(rest, [b' ' | b'\t', ..]),
        }
    }

    /// The length of the whole rows at the start of `bytes`, which may be 0.
    pub fn whole_rows(self, bytes: &[u8]) -> usize {
        match self.last_sure_end(bytes).map_or(0, |start| self.whole_rows_from(bytes, start)) {
            0 => self.whole_rows_from(bytes, 0),
            end => end,
        }
    }

    /// The place after a late quote that follows an ordinary character and stands alone. Whether
    /// it closes a field or is a stray, what follows it is outside quotes, so the quotes before
    /// it need not be followed.
    fn last_sure_end(self, bytes: &[u8]) -> Option<usize> {
        let sure = |&at: &usize| {
            at > 0
                && bytes[at - 1].is_ascii_alphanumeric()
                && bytes.get(at + 1).is_some_and(|&next| next != b'"')
        };
        let last_line = memrchr(self.newline, bytes)?;
        memrchr_iter(b'"', &bytes[..last_line]).find(sure).map(|at| at + 1)
    }

    fn whole_rows_from(self, bytes: &[u8], start: usize) -> usize {
        let (mut end, mut outside, mut at) = (0, start, start);
        loop {
            let quote = memchr(b'"', &bytes[at..]).map(|offset| at + offset);
            if let Some(quote) = quote.filter(|&quote| !self.opens_field(&bytes[..quote])) {
                at = quote + 1;
                continue;
            }
            let unquoted = &bytes[outside..quote.unwrap_or(bytes.len())];
            end = memrchr(self.newline, unquoted).map_or(end, |offset| outside + offset + 1);
            let Some(close) = quote.and_then(|quote| closing_quote(bytes, quote + 1)) else { return end };
            (outside, at) = (close + 1, close + 1);
        }
    }
}

/// One field, without its padding and quotes.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub bytes: &'a [u8],
    pub ends_row: bool,
}

impl Field<'_> {
    pub fn text(&self) -> String {
        let text = decode(self.bytes);
        if text.contains('"') { text.replace("\"\"", "\"") } else { text }
    }
}

/// A place in some whole rows.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    pub rest: &'a [u8],
    pub line: u64,
    pub syntax: Syntax,
}

impl<'a> Cursor<'a> {
    #[inline]
    fn skip_blanks(&mut self) {
        while let [first, rest @ ..] = self.rest
            && self.syntax.is_blank(*first)
        {
            self.rest = rest;
        }
    }

    /// Takes the next field.
    #[inline]
    pub fn field(&mut self) -> Result<Field<'a>> {
        self.skip_blanks();
        let (Syntax { delimiter, newline }, all) = (self.syntax, self.rest);
        let mut after_quotes = 0;
        if all.first() == Some(&b'"') {
            let Some(close) = closing_quote(all, 1) else { return self.unclosed() };
            after_quotes = close + 1;
        }
        let length = match delimiter {
            Delimiter::Mark(mark) => {
                all[after_quotes..].iter().position(|&byte| byte == mark || byte == newline)
            }
            _ => {
                (after_quotes..all.len()).position(|at| all[at] == newline || self.syntax.is_gap(&all[at..]))
            }
        };
        let (bytes, rest) = all.split_at(length.map_or(all.len(), |length| after_quotes + length));
        let mut bytes = bytes.trim_ascii_end();
        if after_quotes > 0 {
            let breaks = if bytes.contains(&newline) { memchr_iter(newline, bytes).count() } else { 0 };
            if bytes.len() == after_quotes {
                bytes = &bytes[1..after_quotes - 1];
            } else if breaks > 0 {
                // A lone quote has paired with one on a later line, and would swallow the rows between.
                return self.unclosed();
            }
            self.line += breaks as u64;
        }
        self.rest = rest;
        self.skip_blanks();
        let ends_row = self.rest.first().is_none_or(|&next| next == newline);
        if ends_row || matches!(delimiter, Delimiter::Mark(_)) {
            self.rest = self.rest.get(1..).unwrap_or_default();
        }
        self.line += u64::from(ends_row);
        Ok(Field { bytes, ends_row })
    }

    fn unclosed<T>(&self) -> Result<T> {
        refuse!("line {}: a quote opens a field and is never closed", self.line)
    }
}
