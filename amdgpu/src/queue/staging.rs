//! The staging memory, through which bulk data passes in both directions.
//!
//! The bus cannot say when an upload has landed, so each chunk ends in a marker that the copy engine polls
//! for. The host remembers the last word of every sector and picks a marker unlike the word that it replaces:
//! no earlier payload can pass for it. After each chunk the engine stores the chunk's number in the fence,
//! which tells the host that the chunk's part of the memory is free again.

use std::time::Duration;

use super::engines::Engines;
use super::ring::Engine;
use crate::bus::{SECTOR_SIZE, STAGING_SIZE, Windows};
use crate::{Error, Result, sdma};

const HALF: usize = STAGING_SIZE / 2;
const MARKER_SIZE: usize = size_of::<u32>();
const MARKER_BASE: u32 = 0x5100_0000;

/// The largest payload of a chunk, and of one that leaves the other half free.
pub(super) const LARGEST_CHUNK: usize = STAGING_SIZE - MARKER_SIZE;
pub(super) const HALF_CHUNK: usize = HALF - MARKER_SIZE;

/// A place in the staging memory for one upload. Chunks are numbered, and sent in that order.
#[derive(Debug, Clone, Copy)]
pub(super) struct Chunk {
    number: u64,
    /// The chunk that must have left the memory before this one is sent.
    after: u64,
    offset: usize,
    /// The length with padding and marker.
    len: usize,
    marker: u32,
}

pub(super) struct Staging {
    windows: Windows,
    /// The last word of each sector, once every planned chunk has landed.
    sector_ends: Vec<u32>,
    /// The last chunk planned for each half.
    occupants: [u64; 2],
    sent: u64,
    drained: u64,
}

impl Staging {
    /// Overwrites what the boot left in the memory with the zeros that it puts at `spare`.
    pub fn start(engines: &mut Engines, spare: u64) -> Result<Self> {
        let (windows, first, mut words) = (engines.gpu.windows(), engines.issued, Vec::new());
        sdma::zero(&mut words, spare, STAGING_SIZE as u64);
        sdma::finish_copies(&mut words);
        sdma::copy(&mut words, windows.staging, spare, STAGING_SIZE as u64);
        engines.gpu.bus().write_fence(first as u8)?;
        engines.append_copies(&words)?;
        engines.publish()?;
        engines.finish(engines.issued)?;
        let sector_ends = vec![0; STAGING_SIZE / SECTOR_SIZE];
        Ok(Self { windows, sector_ends, occupants: [first; 2], sent: first, drained: first })
    }

    /// The GPU address of the memory's first byte.
    pub fn address(&self) -> u64 {
        self.windows.staging
    }

    /// Finds a place for `payload`, which is whole words, and appends the packets that wait for it, `unload` it
    /// from the address given, and free the place.
    pub fn plan(
        &mut self,
        payload: &[u8],
        words: &mut Vec<u32>,
        unload: impl FnOnce(&mut Vec<u32>, u64),
    ) -> Chunk {
        let len = (payload.len() + MARKER_SIZE).next_multiple_of(SECTOR_SIZE);
        let [low, high] = self.occupants;
        let halves = match len {
            ..=HALF if low <= high => 0..1,
            ..=HALF => 1..2,
            _ => 0..2,
        };
        let (number, offset) = (low.max(high) + 1, halves.start * HALF);
        let after = self.occupants[halves.clone()].iter().copied().fold(0, u64::max);
        self.occupants[halves].fill(number);

        let last_sector = (offset + len) / SECTOR_SIZE - 1;
        let usual = MARKER_BASE | number as u32 & 0xFF_FFFF;
        let marker = if self.sector_ends[last_sector] == usual { !usual } else { usual };
        self.remember(offset, payload);
        self.sector_ends[last_sector] = marker;

        let address = self.address() + offset as u64;
        sdma::wait_for_equal(words, address + (len - MARKER_SIZE) as u64, marker);
        unload(words, address);
        sdma::write(words, self.windows.fence, &number.to_le_bytes());
        Chunk { number, after, offset, len, marker }
    }

    /// Sends the payload in `wire`, and leaves `wire` empty.
    pub fn send(&mut self, engines: &mut Engines, chunk: Chunk, wire: &mut Vec<u8>) -> Result<()> {
        self.drain(engines, chunk.after)?;
        wire.resize(chunk.len - MARKER_SIZE, 0);
        wire.extend(chunk.marker.to_le_bytes());
        engines.gpu.bus().upload(chunk.offset, wire)?;
        self.sent = chunk.number;
        wire.clear();
        Ok(())
    }

    /// Waits until every chunk has left the memory.
    pub fn drain_all(&mut self, engines: &mut Engines) -> Result<()> {
        self.drain(engines, self.sent)
    }

    /// Appends the packet that releases an armed download.
    pub fn trigger(&self, words: &mut Vec<u32>) {
        sdma::write(words, self.windows.download_trigger, &[0; 4]);
    }

    /// Fills `sectors` from an armed download. Returns whether it came in time.
    pub fn receive(&mut self, engines: &mut Engines, sectors: &mut [u8], timeout: Duration) -> Result<bool> {
        let arrived = engines.gpu.bus().download(sectors, timeout)?;
        if arrived {
            self.remember(0, sectors);
        }
        Ok(arrived)
    }

    fn remember(&mut self, offset: usize, bytes: &[u8]) {
        let (sectors, _) = bytes.as_chunks::<SECTOR_SIZE>();
        for (end, &[.., a, b, c, d]) in self.sector_ends[offset / SECTOR_SIZE..].iter_mut().zip(sectors) {
            *end = u32::from_le_bytes([a, b, c, d]);
        }
    }

    /// At most two chunks are under way, so the fence's lowest byte, which cannot be torn, says enough.
    fn drain(&mut self, engines: &mut Engines, number: u64) -> Result<()> {
        if self.drained >= number {
            return Ok(());
        }
        engines.publish_ring(Engine::Copy)?;
        let drained = engines.poll(engines.patience, |engines| {
            let seen = engines.gpu.bus().read_fence()?;
            self.drained += u64::from(seen.wrapping_sub(self.drained as u8));
            if self.drained > self.sent {
                return Err(Error::Implausible { what: "the upload fence", seen: seen.into() });
            }
            Ok(self.drained >= number)
        })?;
        if drained { Ok(()) } else { Err(engines.hang("the upload fence", self.drained as u8 as u32)) }
    }
}
