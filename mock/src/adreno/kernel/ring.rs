//! Contexts, and the one ring in which all their submissions run in order.
//!
//! On the late schedule a submission is held until the host waits for it. A host that only looks gets one
//! more now and then, and one that never calls at all gets everything after a second.

use std::collections::{BTreeMap, VecDeque};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use parking_lot::MutexGuard;

use super::{Kernel, State};
use crate::schedule::Late;

const MAX_CONTEXTS: usize = 200;
const QUEUE_LENGTH: usize = 50;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);
/// A context with fault tolerance survives so many faults in so long.
const FAULT_BURST: (usize, Duration) = (3, Duration::from_secs(3));
/// How long the late schedule holds work that nobody asks about.
const PATIENCE: Duration = Duration::from_secs(1);
/// On the late schedule, one look in this many lets a submission run.
const LOOKS: usize = 4;

/// `KGSL_CONTEXT_*`.
mod flag {
    pub const NO_GMEM_ALLOC: u32 = 1 << 1;
    pub const PREAMBLE: u32 = 1 << 4;
    pub const USER_TIMESTAMPS: u32 = 1 << 7;
    pub const NO_FAULT_TOLERANCE: u32 = 1 << 9;
    pub const PRIORITY: u32 = 0xf << 12;
    pub const DEFAULT_PRIORITY: u32 = 8 << 12;
}

/// How a submission ended. The values are those of `GPU_RESET_STAT`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Finished = 0,
    /// It faulted or hung.
    Guilty = 1,
    /// The GPU was reset for another process's fault.
    Innocent = 2,
}

pub struct Submission {
    /// Counts the submissions of all contexts, from 1.
    pub number: u64,
    pub context: u32,
    timestamp: u32,
    /// The address of each indirect buffer, and its number of words.
    pub buffers: Vec<(u64, usize)>,
    /// Whether the kernel ends it if it runs for too long.
    pub watched: bool,
    queued_at: Instant,
}

#[derive(Default)]
struct Context {
    flags: u32,
    queued: u32,
    retired: u32,
    invalid: bool,
    reset_status: Ending,
    /// A fault that it survived, and that the next call will report.
    recovered: bool,
    faults: Vec<Instant>,
    /// The objects to free, each at its timestamp.
    frees: Vec<(u32, u32)>,
}

impl Context {
    fn report_recovery(&mut self) -> Result<(), Errno> {
        if std::mem::take(&mut self.recovered) { Err(Errno::EPROTO) } else { Ok(()) }
    }
}

#[derive(Default)]
pub struct Ring {
    contexts: BTreeMap<u32, Context>,
    last_context: u32,
    waiting: VecDeque<Submission>,
    /// The context whose submission the GPU has.
    running: Option<u32>,
    late: Option<Late>,
    /// The number of the last submission that the late schedule has let go.
    released: u64,
    waits: u64,
    closed: bool,
}

impl Ring {
    pub fn new(late: Option<Late>) -> Self {
        Self { late, ..Self::default() }
    }

    fn context(&mut self, id: u32) -> Result<&mut Context, Errno> {
        self.contexts.get_mut(&id).ok_or(Errno::EINVAL)
    }

    /// A context that existed when the call began.
    fn usable(&mut self, id: u32) -> Result<&mut Context, Errno> {
        let context = self.contexts.get_mut(&id).ok_or(Errno::ENOENT)?;
        if context.invalid { Err(Errno::EDEADLK) } else { Ok(context) }
    }

    fn queue(&self, id: u32) -> impl Iterator<Item = &Submission> {
        self.waiting.iter().filter(move |submission| submission.context == id)
    }
}

impl State {
    /// Drops a context's queue. The kernel then counts all of it as retired.
    fn invalidate(&mut self, id: u32) {
        self.ring.waiting.retain(|submission| submission.context != id);
        if let Ok(context) = self.ring.context(id) {
            (context.invalid, context.retired) = (true, context.queued);
        }
    }

    fn free_retired(&mut self, id: u32) {
        let Ok(Context { frees, retired, .. }) = self.ring.context(id) else { return };
        for (_, object) in frees.extract_if(.., |(timestamp, _)| has_reached(*retired, *timestamp)) {
            self.objects.finish_free(object);
        }
    }
}

/// What system calls do.
impl Kernel {
    /// Returns the context's id and its flags.
    pub fn create_context(&self, mut flags: u32) -> Result<(u32, u32), Errno> {
        let ring = &mut self.lock().ring;
        if flags & flag::PREAMBLE == 0 || flags & flag::NO_GMEM_ALLOC == 0 {
            return Err(Errno::EINVAL);
        }
        if ring.contexts.len() == MAX_CONTEXTS {
            return Err(Errno::ENOSPC);
        }
        if flags & flag::PRIORITY == 0 {
            flags |= flag::DEFAULT_PRIORITY;
        }
        ring.last_context += 1;
        let start = self.traits.timestamp;
        ring.contexts.insert(
            ring.last_context,
            Context { flags, queued: start, retired: start, ..Context::default() },
        );
        Ok((ring.last_context, flags))
    }

    pub fn destroy_context(&self, id: u32) -> Result<(), Errno> {
        let mut state = self.lock();
        let context = state.ring.contexts.remove(&id).ok_or(Errno::EINVAL)?;
        state.invalidate(id);
        self.announce();
        self.changed.wait_while(&mut state, |state| state.ring.running == Some(id));
        context.frees.into_iter().for_each(|(_, object)| state.objects.finish_free(object));
        Ok(())
    }

    /// Returns the submission's timestamp. `proposed` counts only if the context's are the caller's own.
    pub fn submit(&self, id: u32, buffers: Vec<(u64, usize)>, proposed: u32) -> Result<u32, Errno> {
        let (mut state, deadline) = (self.lock(), Instant::now() + QUEUE_TIMEOUT);
        state.ring.context(id)?;
        if !buffers.iter().all(|&(address, words)| state.objects.holds(address, 4 * words as u64)) {
            return Err(Errno::EINVAL);
        }
        while state.ring.queue(id).count() >= QUEUE_LENGTH {
            let oldest = state.ring.queue(id).next().map(|submission| submission.number);
            self.release(&mut state.ring, oldest);
            if self.changed.wait_until(&mut state, deadline).timed_out() {
                return Err(Errno::ETIMEDOUT);
            }
        }
        let State { ring, statistics, .. } = &mut *state;
        let context = ring.usable(id)?;
        let timestamp = match context.flags & flag::USER_TIMESTAMPS {
            0 => context.queued.wrapping_add(1),
            _ if has_reached(context.queued, proposed) => return Err(Errno::ERANGE),
            _ => proposed,
        };
        statistics.submissions += 1;
        let (number, watched) = (statistics.submissions, context.flags & flag::NO_FAULT_TOLERANCE == 0);
        context.queued = timestamp;
        context.recovered |= self.faults.recover == Some(number);
        let outcome = context.report_recovery();
        ring.waiting.push_back(Submission {
            number,
            context: id,
            timestamp,
            buffers,
            watched,
            queued_at: Instant::now(),
        });
        self.announce();
        outcome.map(|()| timestamp)
    }

    pub fn wait(&self, id: u32, timestamp: u32, milliseconds: u32) -> Result<(), Errno> {
        let finite = (1..=i32::MAX as u32).contains(&milliseconds);
        let deadline = finite.then(|| Instant::now() + Duration::from_millis(milliseconds.into()));
        let mut state = self.lock();
        let Context { flags, queued, .. } = *state.ring.context(id)?;
        if flags & flag::USER_TIMESTAMPS == 0 && !has_reached(queued, timestamp) {
            return Err(Errno::EINVAL);
        }
        state.ring.waits += 1;
        let interrupted = self.faults.interrupt.is_some_and(|period| state.ring.waits.is_multiple_of(period));
        let needed = state.ring.queue(id).find(|submission| has_reached(submission.timestamp, timestamp));
        let needed = needed.map(|submission| submission.number);
        self.release(&mut state.ring, needed);
        while !has_reached(state.ring.usable(id)?.retired, timestamp) {
            match deadline {
                _ if interrupted => return Err(Errno::EINTR),
                Some(deadline) if Instant::now() >= deadline => return Err(Errno::ETIMEDOUT),
                Some(deadline) => _ = self.changed.wait_until(&mut state, deadline),
                None => self.changed.wait(&mut state),
            }
        }
        state.ring.usable(id)?.report_recovery()
    }

    /// The last timestamp of a context that was queued.
    pub fn queued(&self, id: u32) -> Result<u32, Errno> {
        self.lock().ring.context(id).map(|context| context.queued)
    }

    pub fn retired(&self, id: u32) -> Result<u32, Errno> {
        self.look(id, |context| context.retired)
    }

    /// Reading clears it.
    pub fn reset_status(&self, id: u32) -> Result<u32, Errno> {
        self.look(id, |context| std::mem::take(&mut context.reset_status) as u32)
    }

    /// Frees an object at once, or when a context's timestamp retires.
    pub fn free(&self, object: u32, after: Option<(u32, u32)>) -> Result<(), Errno> {
        let mut state = self.lock();
        let State { objects, ring, .. } = &mut *state;
        let Some((id, timestamp)) = after else {
            return objects.start_free(object).map(|()| objects.finish_free(object));
        };
        let context = ring.context(id)?;
        if context.flags & flag::USER_TIMESTAMPS == 0 && !has_reached(context.queued, timestamp) {
            return Err(Errno::EINVAL);
        }
        objects.start_free(object)?;
        context.frees.push((timestamp, object));
        state.free_retired(id);
        Ok(())
    }

    /// Closes the descriptor, which ends the GPU's thread.
    pub fn close(&self) {
        self.lock().ring.closed = true;
        self.announce();
    }

    fn look(&self, id: u32, read: impl FnOnce(&mut Context) -> u32) -> Result<u32, Errno> {
        let ring = &mut self.lock().ring;
        if ring.late.as_mut().is_some_and(|late| late.pick(LOOKS) == 0) {
            self.release(ring, ring.waiting.front().map(|submission| submission.number));
        }
        ring.context(id).map(read)
    }

    fn release(&self, ring: &mut Ring, number: Option<u64>) {
        if let Some(number) = number.filter(|&number| number > ring.released) {
            ring.released = number;
            self.announce();
        }
    }
}

/// What the GPU's thread does.
impl Kernel {
    /// Sleeps until a submission may run. There is none once the descriptor is closed.
    pub fn next_submission(&self) -> Option<Submission> {
        let mut state = self.lock();
        self.gpu.get_or_init(thread::current);
        while !state.ring.closed {
            let ring = &mut state.ring;
            let Some(next) = ring.waiting.front() else {
                MutexGuard::unlocked(&mut state, thread::park);
                continue;
            };
            let latest = next.queued_at + PATIENCE;
            if ring.late.is_none() || next.number <= ring.released || Instant::now() >= latest {
                ring.running = Some(next.context);
                self.announce();
                return ring.waiting.pop_front();
            }
            MutexGuard::unlocked(&mut state, || thread::park_timeout(latest - Instant::now()));
        }
        None
    }

    /// Whether nobody wants a running submission any more.
    pub fn is_abandoned(&self, submission: &Submission) -> bool {
        let ring = &mut self.lock().ring;
        ring.closed || ring.usable(submission.context).is_err()
    }

    /// With fault tolerance, the kernel skips a faulty submission and carries on.
    pub fn retire(&self, submission: &Submission, ending: Ending) {
        let (mut state, id) = (self.lock(), submission.context);
        state.ring.running = None;
        if let Ok(context) = state.ring.usable(id) {
            context.retired = submission.timestamp;
            if ending != Ending::Finished {
                context.faults.retain(|fault| fault.elapsed() < FAULT_BURST.1);
                context.faults.push(Instant::now());
                (context.reset_status, context.recovered) = (ending, true);
                if !submission.watched || context.faults.len() > FAULT_BURST.0 {
                    state.invalidate(id);
                }
            }
        }
        state.free_retired(id);
        self.announce();
    }
}

/// Timestamps wrap, and compare within a window of 2^31.
fn has_reached(current: u32, wanted: u32) -> bool {
    current.wrapping_sub(wanted) as i32 >= 0
}
