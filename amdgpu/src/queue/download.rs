//! Reads from VRAM: the copy engine gathers ranges in the staging memory, and then releases them to the host.
//!
//! The bus must be turned towards the host after the last upload has landed, and before the engine releases
//! the data. Where the read waits for kernels whose doorbell has not rung yet, its packets can go out with
//! those of the upload and still come after the turn. That saves a frame one doorbell.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::engines::Engines;
use super::ring::Engine;
use super::staging::Staging;
use crate::bus::{SECTOR_SIZE, STAGING_SIZE};
use crate::{Error, Result, sdma};

/// Each range starts at a multiple of this in the staging memory.
const ALIGNMENT: usize = 64;
/// Bounds the size of a segment.
const MOST_PIECES: usize = 1024;
/// How long the host blocks on a download: a little more than the bus allows any transfer. With less time
/// than this it polls the timeline, and after it too, since only then can it look for a fault.
const BLOCKING_WAIT: Duration = Duration::from_millis(1100);

/// Host memory that a download fills when it arrives.
pub trait Destination: Send + Sync {
    /// Stores `bytes` at `offset`.
    fn fill(&self, offset: usize, bytes: &[u8]);
}

struct Piece {
    from: u64,
    /// Where it lies in the staging memory.
    place: Range<usize>,
    to: Option<(Arc<dyn Destination>, usize)>,
}

#[derive(Default)]
pub(super) struct Downloads {
    pieces: Vec<Piece>,
    /// The timeline value of the segment that gathers the pieces, once the bus is turned for them.
    armed: Option<u64>,
    sectors: Vec<u8>,
    words: Vec<u32>,
}

impl Downloads {
    /// Adds as much of `len` bytes to the next download as fits, and returns how much that is.
    pub fn add(&mut self, from: u64, len: usize, to: Option<(Arc<dyn Destination>, usize)>) -> usize {
        let start = self.len().next_multiple_of(ALIGNMENT);
        let len = if self.pieces.len() < MOST_PIECES { len.min(STAGING_SIZE - start) } else { 0 };
        if len > 0 {
            self.pieces.push(Piece { from, place: start..start + len, to });
        }
        len
    }

    /// Publishes all work so far, and after it the download.
    pub fn start(&mut self, engines: &mut Engines, staging: &mut Staging) -> Result<()> {
        if self.pieces.is_empty() {
            return engines.publish();
        }
        self.words.clear();
        for Piece { from, place, .. } in &self.pieces {
            sdma::copy(&mut self.words, staging.address() + place.start as u64, *from, place.len() as u64);
        }
        engines.make_room(Engine::Copy, self.words.len())?;
        if engines.ring(Engine::Compute).pending.is_empty() {
            staging.drain_all(engines)?;
        }
        engines.append_copies(&self.words)?;
        staging.trigger(&mut engines.ring(Engine::Copy).pending);
        staging.drain_all(engines)?;
        self.sectors.resize(self.len().next_multiple_of(SECTOR_SIZE), 0);
        engines.gpu.bus().arm_download(self.sectors.len())?;
        self.armed = Some(engines.issued);
        engines.publish()
    }

    /// The timeline value that counts as reached only once the download has arrived.
    pub fn awaited(&self) -> Option<u64> {
        self.armed
    }

    /// Takes the download, if one was started. Returns whether it came in time.
    pub fn receive(
        &mut self,
        engines: &mut Engines,
        staging: &mut Staging,
        timeout: Duration,
    ) -> Result<bool> {
        let Some(value) = self.armed else { return Ok(true) };
        let left = timeout.checked_sub(BLOCKING_WAIT);
        if left.is_none() || !staging.receive(engines, &mut self.sectors, BLOCKING_WAIT)? {
            let mark_repeat = |engines: &mut Engines| left.inspect(|_| engines.gpu.bus().repeat_poll());
            mark_repeat(engines);
            if !engines.wait(value, left.unwrap_or(timeout))? {
                return Ok(false);
            }
            mark_repeat(engines);
            if !staging.receive(engines, &mut self.sectors, BLOCKING_WAIT)? {
                return Err(Error::TimedOut { what: "a finished download", waited: BLOCKING_WAIT, last: 0 });
            }
        }
        (self.armed, engines.completed) = (None, engines.completed.max(value));
        for Piece { place, to, .. } in self.pieces.drain(..) {
            if let Some((destination, offset)) = to {
                destination.fill(offset, &self.sectors[place]);
            }
        }
        Ok(true)
    }

    /// The bytes of the last download.
    pub fn received(&self) -> &[u8] {
        &self.sectors
    }

    fn len(&self) -> usize {
        self.pieces.last().map_or(0, |piece| piece.place.end)
    }
}
