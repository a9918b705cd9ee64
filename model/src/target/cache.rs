//! Machine code on disk, by the hash of its source and its compiler.
//!
//! An entry appears whole, by renaming, and carries a checksum. So several processes can share a folder, and
//! any of them can be killed. A cache that cannot be used only costs time.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

/// Only files that end in this are ever removed, so the folder may hold others.
const SUFFIX: &str = ".hcq-code";

pub struct Cache<'a> {
    folder: &'a Path,
    limit: u64,
    compiler: blake3::Hash,
    grown: AtomicBool,
}

impl<'a> Cache<'a> {
    pub fn new(folder: &'a Path, limit: u64, compiler: &str) -> Self {
        Self { folder, limit, compiler: blake3::hash(compiler.as_bytes()), grown: AtomicBool::new(false) }
    }

    pub fn get_or_make<E>(
        &self,
        source: &str,
        make: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        let key = blake3::keyed_hash(self.compiler.as_bytes(), source.as_bytes());
        let path = self.folder.join(format!("{key}{SUFFIX}"));
        let checksum = |code: &[u8]| *blake3::keyed_hash(key.as_bytes(), code).as_bytes();
        if let Ok(entry) = fs::read(&path)
            && let Some((code, sum)) = entry.split_last_chunk()
            && *sum == checksum(code)
        {
            self.tolerate(File::open(&path).and_then(|file| file.set_modified(SystemTime::now())));
            return Ok(code.to_vec());
        }
        let code = make()?;
        self.tolerate(self.write(path, &[&code[..], &checksum(&code)].concat()));
        Ok(code)
    }

    fn write(&self, path: PathBuf, entry: &[u8]) -> io::Result<()> {
        fs::create_dir_all(self.folder)?;
        let mut partial = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(self.folder)?;
        partial.write_all(entry)?;
        partial.persist(path)?;
        self.grown.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Removes the entries that were used longest ago, until the rest fit the limit.
    pub fn trim(&self) {
        if !self.grown.load(Ordering::Relaxed) {
            return;
        }
        let describe = |entry: fs::DirEntry| {
            let found =
                entry.metadata().ok().filter(|_| entry.file_name().to_string_lossy().ends_with(SUFFIX))?;
            Some((found.modified().ok()?, found.len(), entry.path()))
        };
        let mut entries: Vec<_> =
            fs::read_dir(self.folder).into_iter().flatten().flatten().filter_map(describe).collect();
        entries.sort_unstable();
        let mut kept = 0;
        for (_, size, path) in entries.into_iter().rev() {
            kept += size;
            if kept > self.limit {
                self.tolerate(fs::remove_file(path));
            }
        }
    }

    fn tolerate(&self, result: io::Result<()>) {
        if let Err(error) = result {
            log::debug!("the compile cache in {}: {error}", self.folder.display());
        }
    }
}
