//! Physical memory, and each client's way to it.
//!
//! VRAM and the bridge's windows share one space of physical addresses, in which the latter have [`SYSTEM`] added.

pub mod caches;
pub mod hub;
mod store;

use std::collections::HashMap;
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use self::caches::{Bytes, Caches};
use self::hub::{Permission, Span};
use self::store::Store;
use super::boot::discovery;
use super::config::Config;
use super::machine::Machine;
use super::registers::Hub;
use super::rules::COMPUTE_ON_BRIDGE;
use super::traffic::Engine;
use crate::Complaint;
use crate::shader::PAGE_SIZE;

pub const SYSTEM: u64 = 1 << 60;
pub const PAGE: u64 = PAGE_SIZE as u64;

/// What a card's memory holds before anything is written.
const GARBAGE: u8 = 0xCD;
/// In bytes per second. Sparse memory copies in no time, which timestamps would show as a speed that no card has.
const FASTEST_COPY: f64 = 160e9;

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

pub fn word_at(bytes: &[u8], offset: usize) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|index| bytes[offset + index]))
}

pub fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

pub struct Memory {
    store: Store,
    pub caches: Caches,
    /// For pages that a queue may poll: the last transfer that a write to them had to wait for.
    causes: HashMap<u64, u64>,
}

impl Memory {
    pub fn new(config: &Config) -> Self {
        let mut store = Store::new(if config.traces { 0 } else { GARBAGE });
        store.write(config.vram_size() - discovery::DISTANCE_FROM_TOP, &discovery::table(config));
        Self { store, caches: Caches::default(), causes: HashMap::new() }
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) {
        self.store.read(address, bytes);
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) {
        self.store.write(address, bytes);
    }

    pub fn load<const N: usize>(&self, address: u64) -> [u8; N] {
        let mut bytes = [0; N];
        self.read(address, &mut bytes);
        bytes
    }

    pub fn cause_of(&self, address: u64) -> u64 {
        self.causes.get(&(address / PAGE)).copied().unwrap_or(0)
    }

    fn set_cause(&mut self, range: &Range<u64>, transfer: u64) {
        for page in range.start / PAGE..range.end.div_ceil(PAGE) {
            let cause = self.causes.entry(page).or_default();
            *cause = transfer.max(*cause);
        }
    }
}

impl Machine {
    pub fn host_writes(&mut self, offset: u64, bytes: &[u8]) {
        let mut old = vec![0; bytes.len()];
        self.memory.read(offset, &mut old);
        // Writing a word again with the value that it has cannot make any copy of it stale.
        let mut changed = Bytes::default();
        for (address, (old, new)) in (offset..).step_by(4).zip(old.chunks(4).zip(bytes.chunks(4))) {
            if old != new {
                changed.insert(address..address + 4);
            }
        }
        self.memory.caches.host_changed(&changed);
        self.memory.write(offset, bytes);
        self.host_caused(&(offset..offset + bytes.len() as u64));
    }

    /// Notes a write of the host's, for which a queue may be waiting.
    pub fn host_caused(&mut self, range: &Range<u64>) {
        self.memory.set_cause(range, self.counts.transfers);
        self.schedule.stir();
    }

    pub fn host_reads(&mut self, offset: u64, bytes: &mut [u8]) {
        let range = offset..offset + bytes.len() as u64;
        self.note(self.memory.caches.check_written_back("the host", &range));
        self.bridge.dma.host_read(&range);
        self.memory.read(offset, bytes);
    }

    /// The physical addresses behind `len` bytes that a queue or one of its kernels uses.
    pub fn spans(
        &mut self,
        engine: Engine,
        address: u64,
        len: u64,
        permission: Permission,
    ) -> Result<Vec<Span>, Complaint> {
        let spans = self.translate(Hub::GC, address, len, permission)?;
        if engine == Engine::Compute && spans.iter().any(|span| span.range.start >= SYSTEM) {
            let detail = format!("{engine} touches {address:#x}, which is mapped to the bridge's memory");
            self.complaints.record(COMPUTE_ON_BRIDGE.broken(detail));
        }
        Ok(spans)
    }

    /// Reads packets, pointers or a polled word. The queues fetch these past every cache.
    pub fn fetch(&mut self, engine: Engine, address: u64, bytes: &mut [u8]) -> Result<(), Complaint> {
        let spans = self.spans(engine, address, bytes.len() as u64, Permission::Read)?;
        self.gather(&spans, bytes);
        Ok(())
    }

    pub fn gather(&mut self, spans: &[Span], mut bytes: &mut [u8]) {
        for Span { range, .. } in spans {
            let part = bytes.split_off_mut(..(range.end - range.start) as usize).unwrap_or_default();
            self.memory.read(range.start, part);
            self.bridge.dma.gpu_read(range);
        }
    }

    /// Writes a fence, a timestamp, a pointer or immediate data.
    pub fn report(&mut self, engine: Engine, address: u64, mut bytes: &[u8]) -> Result<(), Complaint> {
        for span in self.spans(engine, address, bytes.len() as u64, Permission::Write)? {
            let part = bytes.split_off(..(span.range.end - span.range.start) as usize).unwrap_or_default();
            self.queue_writes(engine, &span, false);
            self.memory.write(span.range.start, part);
            self.memory.set_cause(&span.range, self.queues.cause(engine));
            self.bridge.dma.gpu_fenced(&span.range);
        }
        Ok(())
    }

    /// Copies `len` bytes. With `through_l2`, as the command processor does it, they pass the kernels' L2.
    pub fn copy(
        &mut self,
        engine: Engine,
        (source, destination, len): (u64, u64, u64),
        through_l2: bool,
    ) -> Result<(), Complaint> {
        let (mut done, began) = (0, Instant::now());
        for from in self.spans(engine, source, len, Permission::Read)? {
            let caches = &self.memory.caches;
            let visible =
                caches.check_hdp_flushed(&engine.to_string(), &from.range).and_then(|()| match through_l2 {
                    true => caches.check_l2_is_fresh(&from.range),
                    false => caches.check_written_back("SDMA", &from.range),
                });
            self.note(visible.and_then(|()| self.bridge.dma.check_landed(&from.range)));
            self.bridge.dma.gpu_read(&from.range);
            let Range { mut start, end } = from.range;
            for to in self.spans(engine, destination.wrapping_add(done), end - start, Permission::Write)? {
                self.queue_writes(engine, &to, through_l2);
                self.memory.store.copy(start, to.range.clone());
                start += to.range.end - to.range.start;
            }
            done += end - from.range.start;
        }
        thread::sleep(Duration::from_secs_f64(len as f64 / FASTEST_COPY).saturating_sub(began.elapsed()));
        Ok(())
    }

    /// Repeats `pattern` over `len` bytes.
    pub fn fill(
        &mut self,
        engine: Engine,
        (destination, len): (u64, u64),
        pattern: [u8; 4],
        through_l2: bool,
    ) -> Result<(), Complaint> {
        for span in self.spans(engine, destination, len, Permission::Write)? {
            self.queue_writes(engine, &span, through_l2);
            self.memory.store.fill(span.range, pattern);
        }
        Ok(())
    }

    fn queue_writes(&mut self, engine: Engine, span: &Span, through_l2: bool) {
        if span.range.start >= SYSTEM {
            let outcome = self.gpu_writes_bridge(&span.range, self.queues.cause(engine));
            self.note(outcome);
        } else {
            self.memory.caches.queue_wrote(&span.range, engine == Engine::Compute, through_l2 && span.cached);
        }
        self.schedule.gpu_wrote(&span.range);
    }
}
