//! The compute and copy engines, and the one timeline that orders their work.
//!
//! Work enters a ring as segments. Each waits until the timeline shows exactly the value of the segment
//! before it, on whichever engine that ran, and ends by storing its own. Nothing can move the timeline past a
//! value while its successor waits, so comparing for equality is enough, and 32 bits may roll over unnoticed.

use std::time::{Duration, Instant};

use super::ring::{Engine, Ring};
use crate::bus::Bar;
use crate::{Error, Gpu, QueueMemory, Result, halves, pm4, sdma};

// Offsets from the start of usable VRAM, which the host reaches through any size of BAR.
const COPY_RING: u64 = 0;
const COPY_RING_SIZE: u64 = 1 << 20;
const COMPUTE_RING: u64 = COPY_RING + COPY_RING_SIZE;
const COMPUTE_RING_SIZE: u64 = 8 << 10;
const EOP: u64 = COMPUTE_RING + COMPUTE_RING_SIZE;
/// Five 64-bit words: the read and write pointers of each ring, then the timeline.
const POINTERS: u64 = EOP + Gpu::EOP_SIZE;
const TIMELINE: u64 = POINTERS + 32;
/// The VRAM that all of the above takes.
pub(super) const RESERVED: u64 = 2 << 20;

/// The most words that a segment adds to its body.
const FRAME_WORDS: usize = 40;

/// A poll sleeps for this share of the time waited so far, which bounds both its lag and its use of the CPU.
const PAUSE_SHARE: u32 = 8;
const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);
const FIRST_PATIENCE: Duration = Duration::from_secs(10);
const FAULT_CHECK_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Engines {
    pub gpu: Gpu,
    rings: [Ring; 2],
    /// The VRAM offset of the timeline.
    timeline: u64,
    /// The value of the last segment, and the last value that the GPU is known to have stored.
    pub issued: u64,
    pub completed: u64,
    /// How long the driver waits for room in a ring or in the staging memory.
    pub patience: Duration,
}

impl Engines {
    pub fn start(mut gpu: Gpu, first_value: u64) -> Result<Self> {
        let base = gpu.usable_vram().start;
        let queue = |engine, ring, ring_size: u64, pointers| {
            let address = |offset| Gpu::UNCACHED_VRAM + base + offset;
            let (read_pointer, write_pointer) = (address(pointers), address(pointers + 8));
            let start = first_value / ring_size * ring_size;
            let memory = QueueMemory { ring: address(ring), ring_size, read_pointer, write_pointer, start };
            (memory, Ring::new(engine, base + ring, ring_size, base + pointers + 8, start))
        };
        let (compute_memory, compute) = queue(Engine::Compute, COMPUTE_RING, COMPUTE_RING_SIZE, POINTERS);
        let (copy_memory, copy) = queue(Engine::Copy, COPY_RING, COPY_RING_SIZE, POINTERS + 16);
        let words =
            [compute_memory.start, compute_memory.start, copy_memory.start, copy_memory.start, first_value];
        gpu.bus().write(Bar::Vram, base + POINTERS, words.map(halves).as_flattened())?;
        gpu.start_compute_queue(compute_memory, Gpu::CACHED_VRAM + base + EOP)?;
        gpu.start_copy_queue(copy_memory)?;
        let (issued, completed) = (first_value, first_value);
        Ok(Self {
            gpu,
            rings: [compute, copy],
            timeline: base + TIMELINE,
            issued,
            completed,
            patience: FIRST_PATIENCE,
        })
    }

    pub fn ring(&mut self, engine: Engine) -> &mut Ring {
        &mut self.rings[engine as usize]
    }

    /// Waits until a segment whose body has `len` words fits its ring.
    pub fn make_room(&mut self, engine: Engine, len: usize) -> Result<()> {
        while let Some(value) = self.rings[engine as usize].blocker(len + FRAME_WORDS, self.completed) {
            self.publish()?;
            self.finish(value)?;
        }
        Ok(())
    }

    /// Adds a segment to a ring, on the host. `body` appends at most `len` words.
    pub fn append(&mut self, engine: Engine, len: usize, body: impl FnOnce(&mut Ring)) -> Result<()> {
        self.make_room(engine, len)?;
        let (timeline, before) = (Gpu::UNCACHED_VRAM + self.timeline, self.issued as u32);
        self.issued += 1;
        let ring = &mut self.rings[engine as usize];
        ring.begin(len + FRAME_WORDS, self.issued);
        let start = ring.pending.len();
        match engine {
            Engine::Compute => {
                pm4::wait_for_equal(&mut ring.pending, timeline, before);
                pm4::memory_barrier(&mut ring.pending, self.gpu.hdp_handshake());
                body(ring);
                pm4::finish_dispatches(&mut ring.pending);
                pm4::signal(&mut ring.pending, timeline, self.issued as u32);
            }
            Engine::Copy => {
                sdma::wait_for_equal(&mut ring.pending, timeline, before);
                body(ring);
                sdma::signal(&mut ring.pending, timeline, self.issued as u32);
            }
        }
        debug_assert!(ring.pending.len() - start <= len + FRAME_WORDS);
        Ok(())
    }

    /// Adds a segment of SDMA packets that are encoded already.
    pub fn append_copies(&mut self, words: &[u32]) -> Result<()> {
        self.append(Engine::Copy, words.len(), |ring| ring.pending.extend(words))
    }

    pub fn publish_ring(&mut self, engine: Engine) -> Result<()> {
        self.rings[engine as usize].publish(self.gpu.bus())
    }

    /// Hands everything appended so far to the GPU.
    pub fn publish(&mut self) -> Result<()> {
        self.publish_ring(Engine::Copy)?;
        self.publish_ring(Engine::Compute)
    }

    /// Waits for the timeline to reach `value`, which is published. Returns whether it did in time.
    pub fn wait(&mut self, value: u64, timeout: Duration) -> Result<bool> {
        if self.completed >= value {
            return Ok(true);
        }
        self.poll(timeout, |engines| Ok(engines.read_timeline()? >= value))
    }

    /// Waits for a value without which the driver cannot go on.
    pub fn finish(&mut self, value: u64) -> Result<()> {
        let reached = self.wait(value, self.patience)?;
        if reached { Ok(()) } else { Err(self.hang("the GPU's timeline", self.completed as u32)) }
    }

    /// Asks `done`, which makes one read, until it agrees or `timeout` has passed. It is asked once more after
    /// that, so work that has ended is never reported late. Work that has faulted is an error, however short the wait.
    pub fn poll(
        &mut self,
        timeout: Duration,
        mut done: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<bool> {
        if done(self)? {
            return Ok(true);
        }
        let (start, mut next_check) = (Instant::now(), FAULT_CHECK_INTERVAL);
        while let Some(left) = timeout.checked_sub(start.elapsed()).filter(|left| !left.is_zero()) {
            let waited = timeout - left;
            if waited >= next_check {
                self.check_for_fault()?;
                next_check = waited + FAULT_CHECK_INTERVAL;
            }
            self.gpu.bus().pause((waited / PAUSE_SHARE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).min(left));
            self.gpu.bus().repeat_poll();
            if done(self)? {
                return Ok(true);
            }
        }
        self.check_for_fault().map(|()| false)
    }

    /// No interrupt reaches the host, so a fault has to be looked for.
    fn check_for_fault(&mut self) -> Result<()> {
        self.gpu.bus().repeat_poll();
        let fault = if self.gpu.may_have_fault()? { self.gpu.take_fault()? } else { None };
        fault.map_or(Ok(()), |fault| Err(fault.into()))
    }

    pub fn hang(&self, what: &'static str, last: u32) -> Error {
        Error::TimedOut { what, waited: self.patience, last }
    }

    fn read_timeline(&mut self) -> Result<u64> {
        let seen = self.gpu.bus().read_word(Bar::Vram, self.timeline)?;
        let value = self.completed + u64::from(seen.wrapping_sub(self.completed as u32));
        if value > self.issued {
            return Err(Error::Implausible { what: "the GPU's timeline", seen });
        }
        self.completed = value;
        Ok(value)
    }
}
