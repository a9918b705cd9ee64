//! A kgsl context: one queue of submissions, which run in order.
//!
//! The kernel numbers them with 32-bit timestamps that count up and wrap. A *mark* is the same count in
//! 64 bits. Each submission ends with a signal that stores its timestamp in the *fence*, so a finished
//! one is known without a system call. The kernel's own table of retired timestamps would not do: after
//! a fault it also covers the work that was thrown away.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use parking_lot::Mutex;
use zerocopy::IntoBytes;

use crate::abi::{self, CommandObject, ContextFlags, PAGE_SIZE, TimestampEvent};
use crate::cache::device_barrier;
use crate::ioctl::Kgsl;
use crate::object::Object;
use crate::packet::{Fixed, Packets};
use crate::{CacheMode, Error, Reset, Result};

/// The most unfinished submissions. The kernel queues 50, and then blocks for longer than any deadline.
const IN_FLIGHT: u64 = 48;
/// After this a drop leaves a context to be closed in the background.
const CLOSING_TIME: Duration = Duration::from_secs(1);

/// Offsets in the context's own page. Each unfinished submission has a slot for its closing signal.
const FLUSH_TARGET: usize = 0;
const FENCE: usize = 64;
const BORDER_COLOR: usize = 512;
const SLOTS: usize = 1024;
const SLOT_SIZE: usize = 64;
const _: () = assert!(SLOTS + IN_FLIGHT as usize * SLOT_SIZE <= PAGE_SIZE);

/// Space that each submission reuses.
#[derive(Default)]
struct Scratch {
    signal: Packets,
    buffers: Vec<CommandObject>,
}

pub struct Context {
    pub kgsl: Arc<Kgsl>,
    pub id: u32,
    page: Object,
    submitted: AtomicU64,
    /// The highest mark that the fence has been seen to reach.
    seen: AtomicU64,
    /// Its lock also keeps marks in the kernel's order.
    scratch: Mutex<Scratch>,
    lost: OnceLock<Reset>,
}

impl Context {
    pub fn create(kgsl: Arc<Kgsl>, priority: u8) -> Result<Self> {
        // With fault tolerance the kernel may skip work, or run it twice, and carry on.
        let flags = ContextFlags::PREAMBLE
            | ContextFlags::NO_GMEM_ALLOC
            | ContextFlags::NO_FAULT_TOLERANCE
            | ContextFlags::PWR_CONSTRAINT;
        let fields = u32::from(priority) << abi::CONTEXT_PRIORITY_SHIFT
            | abi::CONTEXT_PREEMPT_STYLE_FINEGRAIN << abi::CONTEXT_PREEMPT_STYLE_SHIFT;
        let page = Object::allocate(&kgsl, PAGE_SIZE, CacheMode::WriteCombine)?;
        let id = kgsl.create_context(flags.bits() | fields)?;
        let context = Self {
            kgsl,
            id,
            page,
            submitted: 0.into(),
            seen: 0.into(),
            scratch: Mutex::default(),
            lost: OnceLock::new(),
        };
        let start = context.kgsl.queued_timestamp(id)?;
        context.page.word(FENCE).store(start, Ordering::Release);
        context.submitted.store(start.into(), Ordering::Release);
        Ok(context)
    }

    pub fn fixed(&self) -> Fixed {
        let at = |offset| self.page.address + offset as u64;
        Fixed { flush_target: at(FLUSH_TARGET), border_color: at(BORDER_COLOR) }
    }

    /// The mark of the last submission.
    pub fn submitted(&self) -> u64 {
        self.submitted.load(Ordering::Acquire)
    }

    /// The mark of the last submission that has finished. What it wrote can be read afterwards.
    pub fn finished(&self) -> u64 {
        let submitted = self.submitted();
        let ahead = self.page.word(FENCE).load(Ordering::Acquire).wrapping_sub(submitted as u32) as i32;
        device_barrier();
        let finished = submitted.saturating_add_signed(ahead.into());
        self.seen.fetch_max(finished, Ordering::AcqRel);
        finished
    }

    /// Whether a mark has been reached. Looking at the fence takes a barrier, so what it showed is remembered.
    pub fn has_finished(&self, mark: u64) -> bool {
        mark <= self.seen.load(Ordering::Acquire) || mark <= self.finished()
    }

    /// The last submission, unless it has finished.
    pub fn unfinished(&self) -> Option<TimestampEvent> {
        let last = self.submitted();
        (!self.has_finished(last)).then_some(TimestampEvent { context_id: self.id, timestamp: last as u32 })
    }

    pub fn submit(&self, commands: &[CommandObject], timeout: Duration) -> Result<u64> {
        if let Some(&reset) = self.lost.get() {
            return Err(Error::Lost(reset));
        }
        let started = Instant::now();
        let mut scratch = self.scratch.lock();
        let Scratch { signal, buffers } = &mut *scratch;
        let mark = self.submitted() + 1;
        self.wait(mark.saturating_sub(IN_FLIGHT), timeout)?;

        let slot = SLOTS + (mark % IN_FLIGHT) as usize * SLOT_SIZE;
        signal.0.clear();
        signal.signal(self.page.address + FENCE as u64, mark as u32, self.fixed());
        self.page.write(slot, signal.0.as_bytes())?;
        buffers.clear();
        buffers.extend_from_slice(commands);
        buffers.push(indirect_buffer(self.page.address + slot as u64, signal.0.len()));
        device_barrier();

        while let Err(error) = self.kgsl.submit(self.id, buffers) {
            match error.errno() {
                // This reports an earlier fault that the context survived. The submission is queued.
                Some(Errno::EPROTO) => break,
                Some(Errno::EINTR | Errno::EAGAIN) if started.elapsed() < timeout => {}
                Some(Errno::EINTR | Errno::EAGAIN | Errno::ETIMEDOUT) => {
                    return Err(Error::QueueFull(started.elapsed()));
                }
                Some(Errno::EDEADLK | Errno::ENOENT) => return Err(self.lose()),
                _ => return Err(error),
            }
        }
        self.submitted.store(mark, Ordering::Release);
        Ok(mark)
    }

    /// Sleeps until a mark is reached. Only the fence decides, whatever the kernel and the clock say.
    pub fn wait(&self, mark: u64, timeout: Duration) -> Result<()> {
        if self.has_finished(mark) {
            return Ok(());
        }
        let started = Instant::now();
        loop {
            let remaining = timeout.saturating_sub(started.elapsed());
            let outcome = match self.lost.get() {
                Some(&reset) => Err(Error::Lost(reset)),
                None if remaining.is_zero() => Err(self.overdue(mark, timeout)),
                None => self.sleep(mark, remaining),
            };
            if self.has_finished(mark) {
                return Ok(());
            }
            outcome?;
        }
    }

    /// Whether the context has been lost, and why.
    pub fn reset_status(&self) -> Result<Option<Reset>> {
        if self.lost.get().is_none() {
            let reset = match self.kgsl.reset_status(self.id)? {
                abi::CTX_STAT_NO_ERROR => return Ok(None),
                abi::CTX_STAT_GUILTY_CONTEXT_RESET_EXT => Reset::Guilty,
                abi::CTX_STAT_INNOCENT_CONTEXT_RESET_EXT => Reset::Innocent,
                _ => Reset::Unknown,
            };
            self.lost.get_or_init(|| reset);
        }
        Ok(self.lost.get().copied())
    }

    /// Sleeps once in the kernel. It may wake early.
    fn sleep(&self, mark: u64, time: Duration) -> Result<()> {
        match self.kgsl.wait(self.id, mark as u32, time.as_micros().div_ceil(1000)) {
            // Work that retired without reaching its signal was skipped.
            Ok(()) if !self.has_finished(mark) => Err(self.lose()),
            Ok(()) => Ok(()),
            Err(error) => match error.errno() {
                Some(Errno::EINTR | Errno::EAGAIN | Errno::ETIMEDOUT | Errno::EPROTO) => Ok(()),
                Some(Errno::EDEADLK | Errno::ENOENT) => Err(self.lose()),
                _ => Err(error),
            },
        }
    }

    /// A caller that only polls never sleeps, and so would not otherwise hear of a fault.
    fn overdue(&self, wanted: u64, timeout: Duration) -> Error {
        match self.reset_status() {
            Ok(Some(reset)) => Error::Lost(reset),
            _ => Error::Timeout { wanted, seen: self.finished(), timeout },
        }
    }

    fn lose(&self) -> Error {
        let reset = self.reset_status().ok().flatten().unwrap_or(Reset::Unknown);
        Error::Lost(*self.lost.get_or_init(|| reset))
    }
}

impl Drop for Context {
    /// The kernel drops what is queued and sees out what has started, which takes it 35 s if that hangs.
    fn drop(&mut self) {
        let (kgsl, id) = (self.kgsl.clone(), self.id);
        let destroy = move || {
            let outcome = kgsl.destroy_context(id);
            drop(kgsl);
            if let Err(error) = outcome {
                log::warn!("context {id} stays until the device is closed: {error}");
            }
        };
        let Some(running) = self.unfinished() else { return destroy() };
        let (alive, ended) = mpsc::channel::<()>();
        thread::spawn(move || {
            destroy();
            drop(alive);
        });
        if ended.recv_timeout(CLOSING_TIME) == Err(RecvTimeoutError::Timeout) {
            self.page.keep_until(Some(running));
        }
    }
}

/// The record that has the GPU run so many words from an address.
pub fn indirect_buffer(gpuaddr: u64, words: usize) -> CommandObject {
    CommandObject {
        gpuaddr,
        size: (words * size_of::<u32>()) as u64,
        flags: abi::CMDLIST_IB,
        offset: 0,
        id: 0,
    }
}
