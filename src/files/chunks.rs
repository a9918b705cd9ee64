//! openpilot's layout for large files: `NAME.chunkmanifest` holds a count, and `NAME.chunk01of18` and so on
//! the bytes. The manifest wins over a plain `NAME`, and trailing chunks may be empty.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use super::write_whole;
use crate::error::invalid;
use crate::{Error, Result};

/// The bytes of one of openpilot's chunks.
pub const CHUNK_SIZE: u64 = 45 << 20;
const MANIFEST: &str = "chunkmanifest";
/// Each chunk takes a descriptor. This many hold 22 GiB.
const MAX_CHUNKS: u64 = 500;

/// The plain name of a file, given that or its manifest's.
pub(super) fn plain_name(path: &Path) -> PathBuf {
    if path.extension().is_some_and(|extension| extension == MANIFEST) {
        path.with_extension("")
    } else {
        path.into()
    }
}

/// The files that hold the bytes of `name`, in order.
pub(super) fn parts(name: &Path) -> Result<Vec<PathBuf>> {
    Ok(count(name)?.map_or_else(|| vec![name.into()], |count| chunks(name, count).collect()))
}

fn count(name: &Path) -> Result<Option<u64>> {
    let (manifest, mut bytes) = (name.with_added_extension(MANIFEST), Vec::new());
    if !manifest.exists() {
        return Ok(None);
    }
    File::open(&manifest)
        .and_then(|file| file.take(64).read_to_end(&mut bytes))
        .map_err(Error::file(&manifest))?;
    let text = String::from_utf8_lossy(&bytes);
    match text.trim_start_matches('\u{feff}').trim().parse() {
        Ok(count @ 1..=MAX_CHUNKS) => Ok(Some(count)),
        _ => Err(invalid!("{} holds {text:?}, not a count from 1 to {MAX_CHUNKS}", manifest.display())),
    }
}

fn chunks(name: &Path, count: u64) -> impl Iterator<Item = PathBuf> {
    (1..=count).map(move |number| name.with_added_extension(format!("chunk{number:02}of{count:02}")))
}

/// Writes a plain file, and then removes any chunks that would hide it.
pub(crate) fn write_unchunked(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    let name = plain_name(path);
    let old = count(&name).ok().flatten();
    write_whole(&name, write)?;
    let manifest = name.with_added_extension(MANIFEST);
    if manifest.exists() {
        fs::remove_file(&manifest).map_err(Error::file(manifest))?;
    }
    discard(chunks(&name, old.unwrap_or(0)));
    Ok(())
}

/// Writes a file as chunks. Their names hold their count, so under a new count they disturb nothing, and
/// replacing the manifest changes the old file for the new at once.
pub(crate) fn write_chunked(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    let name = &plain_name(path);
    let spool = || {
        let mut whole = tempfile::tempfile_in(std::path::absolute(name)?.with_file_name(""))?;
        let mut writer = BufWriter::new(&whole);
        write(&mut writer).and_then(|()| writer.flush())?;
        drop(writer);
        Ok((whole.stream_position()?, whole))
    };
    let (size, whole) = spool().map_err(Error::file(name))?;
    let (wanted, mut old) = (size.div_ceil(CHUNK_SIZE).max(1), count(name).ok().flatten());
    if wanted >= MAX_CHUNKS {
        return Err(invalid!("{size} bytes need {wanted} chunks, and the limit is {}", MAX_CHUNKS - 1));
    }
    // If the old file has the wanted count, the new one first takes its place with an empty chunk more.
    let detour = (old == Some(wanted)).then_some(wanted + 1);
    for count in detour.into_iter().chain([wanted]) {
        publish(name, &whole, count).inspect_err(|_| discard(chunks(name, count)))?;
        discard(chunks(name, old.replace(count).unwrap_or(0)));
    }
    discard([name.clone()]);
    Ok(())
}

fn publish(name: &Path, mut whole: &File, count: u64) -> Result<()> {
    whole.rewind().map_err(Error::file(name))?;
    for chunk in chunks(name, count) {
        write_whole(chunk, |file| io::copy(&mut whole.take(CHUNK_SIZE), file).map(drop))?;
    }
    write_whole(name.with_added_extension(MANIFEST), |file| write!(file, "{count}"))
}

/// Removes files that nothing refers to. One that stays does no harm.
fn discard(paths: impl IntoIterator<Item = PathBuf>) {
    paths.into_iter().for_each(|path| _ = fs::remove_file(path));
}
