//! The bytes of a file or of standard input, decompressed, and readable again and again.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use bzip2::read::MultiBzDecoder;
use encoding_rs_io::DecodeReaderBytesBuilder;
use liblzma::read::XzDecoder;
use stepsize::{Observer, Result};

use crate::message::{failed, refuse};

pub(crate) type Bytes = Box<dyn Read + Send>;

/// An open file. Its readers share one position, so only the newest may be used.
pub(crate) struct Input<'a> {
    file: File,
    length: u64,
    observer: &'a dyn Observer,
}

/// The name of a path in messages.
pub(crate) fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

/// Copies a stream that can be read only once to a file that vanishes with the process.
fn spool(mut stream: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut stream, &mut file)?;
    Ok(file)
}

impl<'a> Input<'a> {
    /// Opens `path`; `-` is standard input.
    pub fn open(path: &Path, observer: &'a dyn Observer) -> Result<Self> {
        let file = if path == "-" {
            spool(io::stdin())
        } else if path.is_file() {
            File::open(path)
        } else {
            File::open(path).and_then(spool)
        };
        let file = file.map_err(failed)?;
        Ok(Self { length: file.metadata().map_err(failed)?.len(), file, observer })
    }

    /// The first bytes of the content.
    pub fn truncated(self, length: u64) -> Result<Self> {
        Ok(Self { file: spool(self.bytes()?.take(length)).map_err(failed)?, length, ..self })
    }

    fn rewound(&self) -> io::Result<File> {
        (&self.file).rewind()?;
        self.file.try_clone()
    }

    fn decompressed(&self) -> io::Result<Option<Bytes>> {
        let mut magic = Vec::new();
        self.rewound()?.take(10).read_to_end(&mut magic)?;
        Ok(match magic[..] {
            [0x1f, 0x8b, ..] => Some(Box::new(flate2::read::MultiGzDecoder::new(self.rewound()?))),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
                Some(Box::new(MultiBzDecoder::new(self.rewound()?)))
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
                Some(Box::new(XzDecoder::new_multi_decoder(self.rewound()?)))
            }
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Box::new(zstd::Decoder::new(self.rewound()?)?)),
            _ => None,
        })
    }

    /// The content from its start.
    pub fn bytes(&self) -> Result<Bytes> {
        let plain = || Ok(Box::new(self.rewound()?) as Bytes);
        self.decompressed().and_then(|bytes| bytes.map_or_else(plain, Ok)).map_err(failed)
    }

    /// The content, for formats that jump about in it.
    pub fn seekable(&self) -> Result<File> {
        self.decompressed().and_then(|bytes| bytes.map_or_else(|| self.rewound(), spool)).map_err(failed)
    }

    /// The content without a byte-order mark, and as UTF-8 if that mark says UTF-16.
    pub fn text(&self) -> Result<Bytes> {
        Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(self.bytes()?)))
    }

    /// Tells the observer how far the newest reader has come.
    pub fn report(&self) -> Result<()> {
        self.observer.report("reading", (&self.file).stream_position().map_err(failed)?, self.length)
    }
}

/// Appends up to `wanted` bytes, and says whether the stream ended first.
pub(crate) fn read_more(bytes: &mut dyn Read, buffer: &mut Vec<u8>, wanted: usize) -> Result<bool> {
    buffer.reserve(wanted.min(1 << 24));
    match bytes.take(wanted as u64).read_to_end(buffer) {
        Ok(found) => Ok(found < wanted),
        Err(error) => refuse!("the file is damaged or cut short: {error}"),
    }
}
