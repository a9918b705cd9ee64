//! Reads a model's bytes from one file or from its chunks.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::chunks;
use crate::error::require;
use crate::ranges::overlap;
use crate::{Error, Result};

/// A file that may be cut into openpilot's chunks. It stays as it was opened, even if it is replaced.
#[derive(Debug)]
pub struct ModelFile {
    name: PathBuf,
    parts: Vec<Part>,
    position: u64,
}

#[derive(Debug)]
struct Part {
    path: PathBuf,
    file: File,
    bytes: Range<u64>,
}

impl ModelFile {
    /// Opens `NAME`, or its chunks if `NAME.chunkmanifest` exists. `path` may be either name.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let name = chunks::plain_name(path.as_ref());
        let (mut parts, mut end) = (Vec::new(), 0);
        for path in chunks::parts(&name)? {
            require!(path == name || path.exists(), "the chunk {} is missing", path.display());
            // Opening a named pipe would wait for its writer.
            require!(path.is_file() || !path.exists(), "{} is not a regular file", path.display());
            let file = File::open(&path).map_err(Error::file(&path))?;
            let start = end;
            end += file.metadata().map_err(Error::file(&path))?.len();
            parts.push(Part { path, file, bytes: start..end });
        }
        for pair in parts.windows(2) {
            let [before, after] = [0, 1].map(|index| pair[index].bytes.end - pair[index].bytes.start);
            require!(
                before >= after,
                "the chunk {} has {before} bytes and the next has {after}: it is truncated, or they are swapped",
                pair[0].path.display()
            );
        }
        Ok(Self { name, parts, position: 0 })
    }

    /// Its plain name.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.parts.last().map_or(0, |part| part.bytes.end)
    }

    /// Words to follow a complaint about these bytes, if they lie in chunks.
    pub(crate) fn suspects(&self, bytes: &Range<u64>) -> String {
        let chunks = self.parts.iter().filter(|part| self.parts.len() > 1 && overlap(&part.bytes, bytes));
        let names: Vec<_> = chunks.map(|part| part.path.display().to_string()).collect();
        if names.is_empty() {
            String::new()
        } else {
            format!("; is {} damaged or swapped?", names.join(" or "))
        }
    }

    /// Reads bytes that are needed only once, and keeps them out of the page cache. On a small device a large
    /// model there would push out the code of other processes.
    pub(crate) fn read_once(&mut self, start: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.position = start;
        self.read_exact(bytes)?;
        #[cfg(target_os = "linux")]
        for part in self.parts.iter().filter(|part| overlap(&part.bytes, &(start..self.position))) {
            use nix::fcntl::{PosixFadviseAdvice::POSIX_FADV_DONTNEED, posix_fadvise};
            // The kernel drops only whole folios, so this reaches back to the start of the largest.
            let from = start.saturating_sub(part.bytes.start) & !((2 << 20) - 1);
            let length = self.position - part.bytes.start - from;
            _ = posix_fadvise(&part.file, from as _, length as _, POSIX_FADV_DONTNEED);
        }
        Ok(())
    }
}

impl Read for ModelFile {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let index = self.parts.partition_point(|part| part.bytes.end <= self.position);
        let Some(Part { file, bytes: range, .. }) = self.parts.get_mut(index) else { return Ok(0) };
        file.seek(SeekFrom::Start(self.position - range.start))?;
        let count = file.take(range.end - self.position).read(bytes)?;
        self.position += count as u64;
        Ok(count)
    }
}
