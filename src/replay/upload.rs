//! Streams a recording's constants to the GPU.

use super::Watch;
use crate::recording::Blob;
use crate::{Buffer, Result};

/// Each upload costs USB transfers, so small constants are gathered up to this size. Large ones are cut to it.
const UPLOAD_SIZE: u64 = 4 << 20;

pub(super) struct Uploader<'a> {
    watch: &'a Watch,
    done: u64,
    total: u64,
    staging: Vec<u8>,
}

impl<'a> Uploader<'a> {
    pub(super) fn new(watch: &'a Watch, total: u64) -> Result<Self> {
        watch.step(0, total).map(|()| Self { watch, done: 0, total, staging: Vec::new() })
    }

    /// Writes blobs at their offsets, which rise, and zeros between them.
    pub(super) fn fill(&mut self, arena: &Buffer, blobs: &[(u64, &Blob)]) -> Result<()> {
        let end = blobs.last().map_or(0, |(offset, blob)| offset + blob.size());
        let mut readers = blobs.iter().map(|(offset, blob)| (*offset, blob.reader())).peekable();
        for start in (0..end).step_by(UPLOAD_SIZE as usize) {
            let size = UPLOAD_SIZE.min(end - start);
            self.staging.resize(size as usize, 0);
            let mut filled = 0;
            while let Some((offset, reader)) = readers.peek_mut().filter(|(offset, _)| *offset < start + size)
            {
                let (at, length) = (*offset - start, reader.remaining().min(start + size - *offset));
                self.staging[filled..at as usize].fill(0);
                filled = (at + length) as usize;
                reader.read(&mut self.staging[at as usize..filled])?;
                *offset += length;
                self.done += length;
                readers.next_if(|(_, reader)| reader.remaining() == 0);
            }
            self.staging[filled..].fill(0);
            arena.write(start, &self.staging)?;
            self.watch.step(self.done, self.total)?;
        }
        Ok(())
    }
}
