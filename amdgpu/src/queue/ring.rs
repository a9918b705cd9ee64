//! A ring of packets, and the bookkeeping that keeps the host from overrunning it.

use std::collections::VecDeque;

use super::forecast::Forecast;
use crate::bus::{Bar, Bus};
use crate::{Gpu, Result, halves, pm4, sdma};

/// Words that are never filled: an engine may signal before it has read the few words that follow.
const SLACK: u64 = 64;

/// One of the two parts of the GPU that execute packets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Engine {
    Compute,
    Copy,
}

impl Engine {
    /// Its doorbell, and what one word adds to its pointers.
    fn addressing(self) -> (u64, u64) {
        match self {
            Self::Compute => (Gpu::COMPUTE_DOORBELL, 1),
            Self::Copy => (Gpu::COPY_DOORBELL, 4),
        }
    }
}

/// Positions count words, and never wrap.
pub(super) struct Ring {
    engine: Engine,
    /// The VRAM offsets of the ring and of its write pointer.
    base: u64,
    write_pointer: u64,
    capacity: u64,
    /// The position up to which the GPU has been told.
    published: u64,
    /// The words after that, which are still on the host.
    pub pending: Vec<u32>,
    /// The timeline value and the starting position of each segment that may not have ended.
    segments: VecDeque<(u64, u64)>,
    forecast: Forecast,
}

impl Ring {
    pub fn new(engine: Engine, base: u64, size: u64, write_pointer: u64, start: u64) -> Self {
        let (pending, segments) = (Vec::with_capacity(2048), VecDeque::with_capacity(64));
        let (capacity, published, forecast) = (size / 4, start / engine.addressing().1, Forecast::new());
        Self { engine, base, write_pointer, capacity, published, pending, segments, forecast }
    }

    /// The timeline value that must be reached before a segment of `len` words fits, if it does not yet.
    pub fn blocker(&mut self, len: usize, completed: u64) -> Option<u64> {
        while self.segments.pop_front_if(|&mut (value, _)| value <= completed).is_some() {}
        let end = self.position() + self.padding(len) + len as u64 + SLACK;
        let &(_, oldest) = self.segments.front().filter(|&&(_, start)| end - start > self.capacity)?;
        // Waiting for half of the ring spreads the cost of the wait over many segments.
        let wanted = (end - self.capacity).max(oldest + self.capacity / 2);
        self.segments.iter().take_while(|&&(_, start)| start < wanted).last().map(|&(value, _)| value)
    }

    /// Starts a segment of at most `len` words that will signal `value`. No segment crosses the ring's end.
    pub fn begin(&mut self, len: usize, value: u64) {
        debug_assert!(len as u64 <= self.capacity / 4);
        self.segments.push_back((value, self.position()));
        let filler = match self.engine {
            Engine::Compute => pm4::FILLER,
            Engine::Copy => sdma::FILLER,
        };
        self.pending.resize(self.pending.len() + self.padding(len) as usize, filler);
    }

    /// The GPU address that the next word will have.
    pub fn next_address(&self) -> u64 {
        Gpu::UNCACHED_VRAM + self.base + 4 * (self.position() % self.capacity)
    }

    /// Sends the pending words, then the write pointer, then the doorbell: five transfers, or three if the
    /// words were foreseen.
    pub fn publish(&mut self, bus: &mut dyn Bus) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let end = self.position();
        if !self.forecast.observe(&self.pending) {
            self.write_pending(bus)?;
        }
        let (doorbell, units_per_word) = self.engine.addressing();
        let [old, new] = [self.published, end].map(|words| halves(words * units_per_word));
        bus.write(Bar::Vram, self.write_pointer, if old[1] == new[1] { &new[..1] } else { &new })?;
        bus.write(Bar::Doorbells, doorbell, &new)?;
        self.published = end;
        self.pending.clear();
        Ok(())
    }

    /// Writes the pending words and, as far as the ring is free before its end, those likely to follow.
    fn write_pending(&mut self, bus: &mut dyn Bus) -> Result<()> {
        let end = self.position();
        let oldest = self.segments.front().map_or(self.published, |&(_, start)| start);
        let limit = end.next_multiple_of(self.capacity).min(oldest + self.capacity - SLACK);
        self.pending.extend(self.forecast.write_ahead(limit.saturating_sub(end) as usize));

        let start = self.published % self.capacity;
        let (before_end, wrapped) =
            self.pending.split_at(self.pending.len().min((self.capacity - start) as usize));
        bus.write(Bar::Vram, self.base + 4 * start, before_end)?;
        if !wrapped.is_empty() {
            bus.write(Bar::Vram, self.base, wrapped)?;
        }
        Ok(())
    }

    fn position(&self) -> u64 {
        self.published + self.pending.len() as u64
    }

    fn padding(&self, len: usize) -> u64 {
        let to_end = self.capacity - self.position() % self.capacity;
        if len as u64 > to_end { to_end } else { 0 }
    }
}
