//! Output files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::Path;

use crate::{Error, Result};

/// Writes a file beside `path`, and renames it there once it is complete and on disk.
///
/// A link is followed, an existing file keeps its permissions, and a pipe or a device is written in place.
pub fn write_whole(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    let given = path.as_ref();
    let fill = |file: &File| {
        let mut writer = BufWriter::new(file);
        write(&mut writer).and_then(|()| io::Write::flush(&mut writer))
    };
    let replace = || {
        let existing = fs::metadata(given).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return fill(&File::create(given)?);
        }
        let path = if existing.is_some() { fs::canonicalize(given)? } else { std::path::absolute(given)? };
        let folder = path.parent().unwrap_or(&path);
        let partial =
            tempfile::Builder::new().prefix(".hcq-").make_in(folder, |name| File::create_new(name))?;
        if let Some(existing) = existing {
            partial.as_file().set_permissions(existing.permissions())?;
        }
        fill(partial.as_file())?;
        partial.as_file().sync_all()?;
        partial.persist(path).map(drop).map_err(io::Error::from)
    };
    replace().map_err(Error::file(given))
}
