//! The GPU's thread, and how the host waits for it.
//!
//! The host has no way to wait but to poll. So a read of bytes that it has read before, and that have not
//! changed since, is taken for a wait. The late schedule runs only then, and only until those bytes are written.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::machine::Machine;
use super::memory::overlap;
use super::queues::{Launch, Progress};
use super::traffic::Engine;
use crate::accounting;

/// How many reads are remembered, for a driver that polls several places in turn.
const RECENT_READS: usize = 8;
/// How long a kernel may run before the host is let past it, so that a driver's own deadline can end it.
const LONGEST_DRAIN: Duration = Duration::from_secs(60);

pub type Guard<'a> = MutexGuard<'a, Machine>;

/// Whether the queues have reason to run.
#[derive(Default)]
pub struct Schedule {
    /// Something has happened since the queues were last found empty or blocked.
    stirred: bool,
    /// The physical addresses for whose writing the host waits.
    awaited: Option<Range<u64>>,
    recent_reads: VecDeque<Range<u64>>,
    copy_first: bool,
    last_doorbell: Option<Instant>,
    closing: bool,
}

impl Schedule {
    pub fn stir(&mut self) {
        self.stirred = true;
    }

    pub fn doorbell(&mut self) {
        self.stirred = true;
        self.recent_reads.clear();
        self.last_doorbell = Some(Instant::now());
    }

    /// Notes that the host reads `range`, and says whether that repeats a poll.
    pub fn repeats_poll(&mut self, range: &Range<u64>) -> bool {
        let repeats = self.recent_reads.contains(range);
        if !repeats {
            self.recent_reads.truncate(RECENT_READS - 1);
            self.recent_reads.push_front(range.clone());
        }
        repeats
    }

    pub fn gpu_wrote(&mut self, range: &Range<u64>) {
        self.recent_reads.retain(|read| !overlap(read, range));
        self.awaited.take_if(|awaited| overlap(awaited, range));
    }
}

impl Machine {
    fn is_busy(&self) -> bool {
        self.schedule.stirred && self.queues.have_work() && self.complaints.first().is_none()
    }

    fn may_run(&self) -> bool {
        self.is_busy() && (self.config.late.is_none() || self.schedule.awaited.is_some())
    }

    fn holds_host(&self) -> bool {
        self.is_busy() && self.schedule.awaited.is_some()
    }

    /// Runs one packet of the first queue that can go on.
    fn run_one(&mut self) -> Option<Box<Launch>> {
        let mut order = [Engine::Compute, Engine::Copy];
        order.rotate_left(self.schedule.copy_first.into());
        for engine in order {
            match self.advance(engine) {
                Progress::Blocked => {}
                Progress::Done => return None,
                Progress::Launch(launch) => return Some(launch),
            }
        }
        self.schedule.stirred = false;
        self.schedule.awaited = None;
        None
    }
}

struct Shared {
    machine: Mutex<Machine>,
    wake_host: Condvar,
}

impl Shared {
    fn run(&self) {
        let mut machine = self.machine.lock();
        while !machine.schedule.closing {
            if !machine.may_run() {
                // Unlike parking_lot, this leaves no trace for a forked child.
                MutexGuard::unlocked(&mut machine, thread::park);
                continue;
            }
            if let Some(launch) = machine.run_one() {
                let meanwhile = || self.copy_beside(&launch);
                let outcome = MutexGuard::unlocked(&mut machine, || launch.run(&self.machine, &meanwhile));
                machine.finish_dispatch(&launch, outcome);
            }
            self.release_host(&machine);
            MutexGuard::bump(&mut machine);
        }
    }

    /// Lets SDMA work while a kernel runs, and says whether the kernel is to stop.
    fn copy_beside(&self, launch: &Launch) -> bool {
        let mut machine = self.machine.lock();
        while machine.may_run() && matches!(machine.advance(Engine::Copy), Progress::Done) {}
        self.release_host(&machine);
        machine.schedule.closing || !machine.is_running(launch)
    }

    fn release_host(&self, machine: &Machine) {
        if !machine.holds_host() {
            self.wake_host.notify_all();
        }
    }
}

/// A machine and its thread, which ends when this is dropped.
pub struct Worker {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub fn start(machine: Machine) -> Self {
        let machine = Mutex::new(machine);
        let shared = Arc::new(Shared { machine, wake_host: Condvar::new() });
        let for_thread = Arc::clone(&shared);
        Self { shared, thread: Some(accounting::spawn("mock radeon", move || for_thread.run())) }
    }

    pub fn lock(&self) -> Guard<'_> {
        self.shared.machine.lock()
    }

    pub fn wake(&self, machine: &Machine) {
        if machine.may_run() {
            self.unpark();
        }
    }

    fn unpark(&self) {
        self.thread.iter().for_each(|handle| handle.thread().unpark());
    }

    /// Waits until the GPU writes to `range` or can do no more, for at most `patience`.
    pub fn await_write(&self, machine: &mut Guard<'_>, range: Range<u64>, patience: Duration) {
        if machine.is_busy() {
            machine.schedule.awaited = Some(range);
            machine.schedule.copy_first = machine.config.late.as_mut().is_some_and(|late| late.pick(2) == 1);
            self.wake(machine);
            self.shared.wake_host.wait_while_for(machine, |machine| machine.holds_host(), patience);
            if !machine.is_busy() {
                machine.schedule.awaited = None;
            }
        }
    }

    /// Waits until the GPU can do no more.
    pub fn drain(&self, machine: &mut Guard<'_>) {
        let running = machine.schedule.last_doorbell.map_or(Duration::ZERO, |rung| rung.elapsed());
        self.await_write(machine, 0..0, LONGEST_DRAIN.saturating_sub(running));
    }

    /// Lets real time pass only where that serves a purpose: while the GPU works, or will never finish.
    pub fn rest(&self, machine: &mut Guard<'_>, duration: Duration) {
        if machine.is_busy() {
            // With no poll on record, the bytes that the host last read have changed already.
            if let Some(range) = machine.schedule.recent_reads.front().cloned() {
                self.await_write(machine, range, duration);
            }
        } else if machine.queues.are_unfinished() {
            MutexGuard::unlocked(machine, || thread::sleep(duration));
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.lock().schedule.closing = true;
        self.unpark();
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            log::error!("the mock Radeon's thread panicked");
        }
    }
}
