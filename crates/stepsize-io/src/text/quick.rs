//! The fast path for the usual fields: short numbers, and words that have been seen before.
//! Both look at eight bytes at once, as a loop over a field's few bytes mispredicts its end.

const ONES: u64 = u64::MAX / 255;
const TOPS: u64 = ONES << 7;
const TENS: [f64; 8] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

fn load(bytes: &[u8]) -> Option<u64> {
    bytes.first_chunk().map(|&eight| u64::from_le_bytes(eight))
}

fn low_bytes(count: u32) -> u64 {
    (1 << (8 * count)) - 1
}

/// The number of bytes of `word` before the first that is one of `ends`; 8 if none is.
#[inline(always)]
fn length_before<const N: usize>(word: u64, ends: [u8; N]) -> u32 {
    let differing = ends.map(|end| word ^ (ONES * u64::from(end)));
    (differing.iter().fold(0, |zeros, bytes| zeros | bytes.wrapping_sub(ONES) & !bytes) & TOPS)
        .trailing_zeros()
        / 8
}

/// The value and length of the field at the start of `bytes`, if it is a number of up to seven
/// characters. It is rounded correctly, since the digits and the power of ten are both exact.
#[inline(always)]
pub(super) fn short_number(bytes: &[u8], mark: u8, decimal_mark: u8) -> Option<(f64, usize)> {
    // The next field waits only for this length, so its digits are converted alongside these.
    let word = load(bytes)?;
    let length = length_before(word, [mark, b'\n', b'\r']);
    if length == 8 {
        return None;
    }
    let negative = word as u8 == b'-';
    let (word, end) = (word >> (8 * u32::from(negative)), length - u32::from(negative));
    let whole = length_before(word, [decimal_mark]).min(end);
    let (digits, count) = (word ^ (ONES * u64::from(b'0')), end - u32::from(whole < end));
    let joined = (digits & low_bytes(whole) | (digits >> 8) & !low_bytes(whole)).wrapping_shl(64 - 8 * count);
    if count == 0 || (joined.wrapping_add(ONES * (0x80 - 10)) | joined) & TOPS != 0 {
        return None;
    }
    let pairs = (joined * 10 + (joined >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let size = f64::from((fours * 10_000 + (fours >> 32)) as u32) / TENS[(count - whole) as usize & 7];
    Some((f64::from_bits(size.to_bits() | u64::from(negative) << 63), length as usize))
}

/// A field as it is written, with its padding and quotes.
#[derive(Clone, Copy, Default)]
pub(super) struct Spelling<'a> {
    pub bytes: &'a [u8],
    /// Its bytes after the last whole eight.
    tail: u64,
    column: usize,
    slot: usize,
}

/// What recent spellings meant. A new one takes the place of any that shares its slot.
pub(super) struct Recent<'a>(Vec<(Spelling<'a>, Option<f64>)>);

const SLOT_BITS: u32 = 11;

impl<'a> Spelling<'a> {
    /// The bytes before the next `mark` or `newline`, unless the text is about to end.
    #[inline(always)]
    pub fn at(bytes: &'a [u8], column: usize, mark: u8, newline: u8) -> Option<Self> {
        let mix = |hash: u64, word: u64| (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let (mut length, mut hash) = (0, mix(0, column as u64));
        loop {
            let word = load(&bytes[length..])?;
            let before_end = length_before(word, [mark, newline]);
            if before_end < 8 {
                let tail = word & low_bytes(before_end);
                let slot = (mix(hash, tail) >> (64 - SLOT_BITS)) as usize;
                return Some(Self { bytes: &bytes[..length + before_end as usize], tail, column, slot });
            }
            (length, hash) = (length + 8, mix(hash, word));
        }
    }
}

impl<'a> Recent<'a> {
    pub fn new() -> Self {
        Self(vec![Default::default(); 1 << SLOT_BITS])
    }

    #[inline(always)]
    pub fn get(&self, new: &Spelling) -> Option<f64> {
        let (old, cell) = &self.0[new.slot];
        let alike = (old.tail, old.column, old.bytes.len()) == (new.tail, new.column, new.bytes.len());
        cell.filter(|_| alike && old.bytes.as_chunks::<8>().0.iter().eq(new.bytes.as_chunks::<8>().0))
    }

    pub fn insert(&mut self, spelling: Spelling<'a>, cell: f64) {
        self.0[spelling.slot] = (spelling, Some(cell));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every string of seven of these bytes, against the standard library's parser.
    #[test]
    fn short_numbers_are_exactly_those_of_std() {
        const BYTES: &[u8; 8] = b"0379.-,\xb5";
        for code in 0..1 << 21 {
            let text: Vec<u8> = (0..7).map(|i| BYTES[code >> (3 * i) & 7]).chain(*b",5,").collect();
            let parsed = |length: usize| {
                Some((str::from_utf8(&text[..length]).ok()?.parse::<f64>().ok()?.to_bits(), length))
            };
            let found = short_number(&text, b',', b'.').map(|(value, length)| (value.to_bits(), length));
            assert_eq!(
                found,
                text.iter().position(|&byte| byte == b',').and_then(parsed),
                "{}",
                text.escape_ascii()
            );
        }
        assert_eq!(short_number(b"12345678,", b',', b'.'), None);
        assert_eq!(short_number(b"1234567.,", b',', b'.'), None);
    }
}
