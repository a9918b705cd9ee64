//! What the two queues have in common: doorbells, rings, indirect buffers and waits.

mod dispatch;
mod pm4;
mod sdma;

use std::collections::VecDeque;

pub use dispatch::Launch;
use zerocopy::IntoBytes;

use super::bridge::dma::SRAM;
use super::machine::Machine;
use super::memory::hub::Permission;
use super::rules::{BAD_PACKET, LEFT_POLLING, LOST_DOORBELL, RING_OVERRUN, STALE_WRITE_POINTER};
use super::traffic::{Engine, Step};
use crate::Complaint;

const ENGINES: [Engine; 2] = [Engine::Compute, Engine::Copy];

/// The handshake by which a queue flushes HDP: `GPU_HDP_FLUSH_REQ` and `_DONE`, as dword addresses.
const HDP_HANDSHAKE: [u32; 2] = [0xE26, 0xE27];

/// A ring as its registers describe it. Addresses are virtual, and positions count words.
pub struct Ring {
    pub base: u64,
    pub words: u64,
    pub start: u64,
    pub doorbell: u64,
    pub write_pointer: u64,
    pub read_pointer: Option<u64>,
}

pub enum Progress {
    /// The queue is empty, waits, or has stopped.
    Blocked,
    Done,
    /// A kernel is to be run.
    Launch(Box<Launch>),
}

/// The words that one doorbell added, as they were then.
struct Submission {
    words: VecDeque<u32>,
    /// The number of the transfer that rang.
    transfer: u64,
}

struct Queue {
    ring: Ring,
    read: u64,
    write: u64,
    submissions: VecDeque<Submission>,
    /// The rest of the indirect buffer that is being run.
    indirect: VecDeque<u32>,
    /// A packet that has been fetched and waits.
    waiting: Option<Vec<u32>>,
    /// The transfer that submitted the current packet, and the last one that it had to wait for.
    submitted: u64,
    cause: u64,
    /// The queue has faulted or hangs, and only a reset helps.
    stuck: bool,
    busy: bool,
    pipe: dispatch::Pipe,
}

impl Queue {
    fn has_work(&self) -> bool {
        self.busy || self.waiting.is_some() || !self.indirect.is_empty() || !self.submissions.is_empty()
    }
}

#[derive(Default)]
pub struct Queues([Option<Queue>; 2]);

impl Queues {
    pub fn create(&mut self, engine: Engine, ring: Ring) {
        self.0[engine as usize] = Some(Queue {
            read: ring.start,
            write: ring.start,
            ring,
            submissions: VecDeque::new(),
            indirect: VecDeque::new(),
            waiting: None,
            submitted: 0,
            cause: 0,
            stuck: false,
            busy: false,
            pipe: dispatch::Pipe::default(),
        });
    }

    /// Drops a queue with its work, and says whether there was one.
    pub fn remove(&mut self, engine: Engine) -> bool {
        self.0[engine as usize].take().is_some()
    }

    /// Stops the work of a process that has gone, since the next one will write over its page tables.
    pub fn abandon(&mut self) {
        self.0.iter_mut().flatten().for_each(|queue| queue.stuck |= queue.has_work());
    }

    pub fn exists(&self, engine: Engine) -> bool {
        self.0[engine as usize].is_some()
    }

    /// Whether a queue has work that it may still get done.
    pub fn have_work(&self) -> bool {
        self.0.iter().flatten().any(|queue| !queue.stuck && queue.has_work())
    }

    pub fn are_stuck(&self) -> bool {
        self.0.iter().flatten().any(|queue| queue.stuck)
    }

    pub fn are_unfinished(&self) -> bool {
        self.have_work() || self.are_stuck()
    }

    pub fn cause(&self, engine: Engine) -> u64 {
        self.0[engine as usize].as_ref().map_or(0, |queue| queue.cause)
    }

    fn get(&mut self, engine: Engine) -> &mut Queue {
        self.0[engine as usize].as_mut().expect("only a queue that exists runs packets")
    }
}

impl Engine {
    /// How many units of this queue's pointers make one word.
    fn pointer_scale(self) -> u64 {
        match self {
            Self::Compute => 1,
            Self::Copy => 4,
        }
    }
}

fn malformed(engine: Engine, packet: &[u32], why: &str) -> Complaint {
    BAD_PACKET.broken(format!("{engine} cannot run {:x?}: {why}", &packet[..packet.len().min(12)]))
}

impl Machine {
    pub fn ring(&mut self, doorbell: u64, value: u64) -> Result<(), Complaint> {
        self.counts.doorbells += 1;
        let listens = |engine: &Engine| {
            self.queues.0[*engine as usize].as_ref().is_some_and(|it| it.ring.doorbell == doorbell)
        };
        let lost = || LOST_DOORBELL.broken(format!("no active queue listens to doorbell {doorbell:#x}"));
        let engine = ENGINES.into_iter().find(listens).ok_or_else(lost)?;
        if engine == Engine::Compute {
            let outcome = self.check_queue_descriptor();
            self.note(outcome);
        }
        let queue = self.queues.get(engine);
        let (read, write, size, pointer) =
            (queue.read, queue.write, queue.ring.words, queue.ring.write_pointer);
        let mut in_memory = 0u64;
        self.fetch(engine, pointer, in_memory.as_mut_bytes())?;
        if in_memory != value {
            let detail = format!(
                "{engine} is rung with {value:#x}, but its write pointer in memory is {in_memory:#x}"
            );
            self.complaints.record(STALE_WRITE_POINTER.broken(detail));
        }
        let (end, scale) = (value / engine.pointer_scale(), engine.pointer_scale());
        if end < write || !value.is_multiple_of(scale) {
            let detail =
                format!("the write pointer of {engine} goes from {:#x} to {value:#x}", write * scale);
            return Err(STALE_WRITE_POINTER.broken(detail));
        } else if end - read > size {
            let detail = format!("{engine} has {} words to run, in a ring of {size}", end - read);
            return Err(RING_OVERRUN.broken(detail));
        } else if end > write {
            let words = self.read_ring(engine, write, (end - write) as usize)?.into();
            let queue = self.queues.get(engine);
            queue.submissions.push_back(Submission { words, transfer: self.counts.transfers });
            queue.write = end;
        }
        self.schedule.doorbell();
        Ok(())
    }

    fn read_ring(&mut self, engine: Engine, position: u64, count: usize) -> Result<Vec<u32>, Complaint> {
        let Ring { base, words: size, .. } = self.queues.get(engine).ring;
        let mut words = vec![0; count];
        let (head, wrapped) = words.split_at_mut(count.min((size - position % size) as usize));
        self.fetch(engine, base.wrapping_add(position % size * 4), head.as_mut_bytes())?;
        self.fetch(engine, base, wrapped.as_mut_bytes())?;
        Ok(words)
    }

    /// Runs the next packet of a queue. A complaint that leaves no way on stops the queue, as a fault would.
    pub fn advance(&mut self, engine: Engine) -> Progress {
        if !self.queues.0[engine as usize].as_ref().is_some_and(|queue| !queue.stuck && queue.has_work()) {
            return Progress::Blocked;
        }
        self.run_next(engine).unwrap_or_else(|complaint| {
            self.complaints.record(complaint);
            self.queues.get(engine).stuck = true;
            Progress::Done
        })
    }

    fn run_next(&mut self, engine: Engine) -> Result<Progress, Complaint> {
        let packet = match self.queues.get(engine).waiting.take() {
            Some(packet) => packet,
            None => {
                let packet = self.next_packet(engine)?;
                if !self.observer.admit(|| Step::Packet { engine, words: packet.clone() }) {
                    return Ok(Progress::Done);
                }
                packet
            }
        };
        let progress = match engine {
            Engine::Compute => self.run_pm4(&packet)?,
            Engine::Copy => self.run_sdma(&packet)?,
        };
        if matches!(progress, Progress::Blocked) {
            self.queues.get(engine).waiting = Some(packet);
        }
        Ok(progress)
    }

    fn next_packet(&mut self, engine: Engine) -> Result<Vec<u32>, Complaint> {
        let queue = self.queues.get(engine);
        if !queue.indirect.is_empty() {
            return take_packet(engine, &mut queue.indirect);
        }
        let submission = queue.submissions.front_mut().expect("a queue with work has a submission");
        let packet = take_packet(engine, &mut submission.words)?;
        queue.submitted = submission.transfer;
        queue.cause = queue.cause.max(submission.transfer);
        queue.pipe.begin(submission.transfer);
        if submission.words.is_empty() {
            queue.submissions.pop_front();
        }
        let (position, size) = (queue.read, queue.ring.words);
        queue.read += packet.len() as u64;
        let (read, report) = (queue.read, queue.ring.read_pointer);
        if engine == Engine::Copy && position % size + packet.len() as u64 > size {
            return Err(malformed(engine, &packet, "it crosses the end of the ring"));
        } else if self.read_ring(engine, position, packet.len())? != packet {
            let detail =
                format!("word {:#x} in the ring of {engine} was overwritten before it ran", position % size);
            return Err(RING_OVERRUN.broken(detail));
        }
        if let Some(address) = report {
            self.report(engine, address, (read * engine.pointer_scale()).as_bytes())?;
        }
        Ok(packet)
    }

    /// Fetches a whole indirect buffer at once, since the hardware may read as far ahead as it likes.
    fn enter_indirect(&mut self, engine: Engine, address: u64, count: u32) -> Result<(), Complaint> {
        let mut words = vec![0u32; count as usize];
        self.fetch(engine, address, words.as_mut_bytes())?;
        self.queues.get(engine).indirect = words.into();
        Ok(())
    }

    /// Compares a word of memory with `reference`. Both engines number their comparisons alike.
    fn poll(
        &mut self,
        engine: Engine,
        address: u64,
        function: u32,
        reference: u32,
        mask: u32,
    ) -> Result<Progress, Complaint> {
        let range = self.spans(engine, address & !3, 4, Permission::Read)?.remove(0).range;
        loop {
            let value = u32::from_le_bytes(self.memory.load(range.start)) & mask;
            let [less, equal] = [value < reference, value == reference];
            if [true, less, less || equal, equal, !equal, !less, !less && !equal, false]
                [function as usize & 7]
            {
                break;
            } else if !self.land_next(&range) {
                return Ok(Progress::Blocked);
            }
        }
        let (dma, queue) = (&mut self.bridge.dma, self.queues.get(engine));
        if dma.check_landed(&range).is_ok() {
            dma.gpu_read(&range);
        }
        queue.cause = queue.cause.max(self.memory.cause_of(range.start));
        if SRAM.contains(&range.start)
            && queue.submitted < dma.last_download
            && dma.last_download < dma.last_upload
        {
            let detail =
                format!("{engine} has polled {address:#x} for this upload since before the last download");
            self.complaints.record(LEFT_POLLING.broken(detail));
        }
        Ok(Progress::Done)
    }

    pub fn check_no_queue_polls(&mut self) {
        for (engine, queue) in ENGINES.iter().zip(&self.queues.0) {
            if let Some(packet) = queue.as_ref().and_then(|queue| queue.waiting.as_ref()) {
                let detail =
                    format!("{engine} is left in the wait {packet:x?}, which no submitted work satisfies");
                self.complaints.record(LEFT_POLLING.broken(detail));
            }
        }
    }
}

fn take_packet(engine: Engine, words: &mut VecDeque<u32>) -> Result<Vec<u32>, Complaint> {
    let available = words.make_contiguous();
    let length = match engine {
        Engine::Compute => pm4::length(available[0]),
        Engine::Copy => sdma::length(available),
    };
    match length {
        Some(length) if length <= available.len() => Ok(words.drain(..length).collect()),
        Some(_) => Err(malformed(engine, available, "the packet is cut short")),
        None => Err(malformed(engine, available, "the header is unknown")),
    }
}
