//! Profiles, plans and models as versioned JSON files, written whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stepsize::Result;

use crate::message::{failed, in_file, quoted, refuse};

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    /// The kind of content.
    stepsize: String,
    version: u32,
    content: T,
}

/// Whether a file begins as a saved profile, plan or model does.
pub fn is_saved(path: &Path) -> bool {
    begins_with(path, "{\"stepsize\"") || begins_with(path, "{\"content\"")
}

/// Whether a file begins as one of this kind does.
pub fn is_saved_as<T: Saved>(path: &Path) -> bool {
    begins_with(path, &format!("{{\"stepsize\":\"{}\"", T::KIND.replace(' ', "")))
}

/// Spaces do not count.
fn begins_with(path: &Path, text: &str) -> bool {
    let mut start = Vec::new();
    // Reading from a pipe would take bytes that its real reader needs.
    let read =
        path.is_file() && File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok();
    start.retain(|byte| !byte.is_ascii_whitespace());
    read && start.starts_with(text.as_bytes())
}

/// Replaces a file in one step: after a kill, a full disk or an error of `write`, the old one is
/// still whole. Devices and pipes, which cannot be replaced, are written directly.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let cannot = |error: io::Error| failed(format!("cannot write {}: {error}", path.display()));
    let fill = |file: &File| {
        let mut buffered = BufWriter::new(file);
        write(&mut buffered).and_then(|()| buffered.flush().map_err(cannot))
    };
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return fill(&File::create(path).map_err(cannot)?);
    }
    // A link is followed, so that the file it names is the one replaced.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(cannot)?;
    let mut builder = tempfile::Builder::new();
    let new =
        builder.prefix(".stepsize-").make_in(path.parent().unwrap_or(&path), |path| File::create_new(path));
    let new = new.map_err(cannot)?;
    old.map_or(Ok(()), |old| new.as_file().set_permissions(old.permissions())).map_err(cannot)?;
    fill(new.as_file())?;
    new.as_file().sync_all().map_err(cannot)?;
    new.persist(&path).map(drop).map_err(|error| cannot(error.error))
}

/// The same for a text.
pub fn write_text(path: &Path, text: &str) -> Result<()> {
    let cannot = |error: io::Error| failed(format!("cannot write {}: {error}", path.display()));
    write_atomically(path, |file| file.write_all(text.as_bytes()).map_err(cannot))
}

/// What can be kept in a file.
pub trait Saved: Serialize + DeserializeOwned {
    /// The name of this kind of file.
    const KIND: &'static str;

    /// The version of this kind that this release writes, and the newest that it reads.
    const VERSION: u32;

    /// Brings the content of an earlier version up to date.
    fn migrate(_content: &mut Value, _version: u32) {}

    /// Checks that the parts fit together, since anyone can edit a file.
    fn check(&self) -> Result<()>;

    /// Writes the file, atomically.
    fn save(&self, path: &Path) -> Result<()> {
        self.check()?;
        let envelope = Envelope { stepsize: Self::KIND.into(), version: Self::VERSION, content: self };
        let text = serde_json::to_string(&envelope).map_err(failed)?;
        write_atomically(path, |out| writeln!(out, "{text}").map_err(failed).map_err(in_file(path.display())))
    }

    /// Reads the content that a file of some version holds.
    fn from_content(mut content: Value, version: u32) -> Result<Self> {
        let (kind, newest) = (Self::KIND, Self::VERSION);
        if !(1..=newest).contains(&version) {
            refuse!(
                "this {kind} has version {version}, and this release reads up to {newest}; upgrade stepsize"
            );
        }
        if version < newest {
            Self::migrate(&mut content, version);
        }
        let damaged = |error: &dyn std::fmt::Display| failed(format!("the {kind} is damaged: {error}"));
        let content: Self = serde_json::from_value(content).map_err(|error| damaged(&error))?;
        content.check().map_err(|error| damaged(&error))?;
        Ok(content)
    }

    /// Reads a file of this kind.
    fn load(path: &Path) -> Result<Self> {
        let kind = Self::KIND;
        let load = || {
            let file = io::BufReader::new(File::open(path).map_err(failed)?);
            let envelope: Envelope<Value> = match serde_json::from_reader(file) {
                Ok(envelope) => envelope,
                Err(error) => refuse!("this is not a saved {kind}: {error}"),
            };
            if envelope.stepsize != kind {
                refuse!("this file holds a {}, not a {kind}", quoted(&envelope.stepsize));
            }
            Self::from_content(envelope.content, envelope.version)
        };
        load().map_err(in_file(path.display()))
    }
}
