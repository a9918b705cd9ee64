//! Tells the mock's own work from the driver's, so that a benchmark can leave it out.
//!
//! A mock works on threads of its own, and on the caller's thread for the length of a transfer or system
//! call. A counting allocator asks [`inside_mock`]; a CPU timer subtracts [`cpu_time`].

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    static SPENT: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// The CPU time between two readings of the clock, in nanoseconds. A visit costs that much more than it sees.
static CLOCK_COST: AtomicU64 = AtomicU64::new(0);
static TIMING: AtomicBool = AtomicBool::new(false);

/// Whether this thread is running a mock's code. It does not allocate, so an allocator may call it.
pub fn inside_mock() -> bool {
    INSIDE.get()
}

/// Makes [`cpu_time`] count from now on. That costs two system calls for each call into a mock.
pub fn start_timing() {
    let cost = |_| {
        let start = thread_cpu_time();
        (thread_cpu_time() - start).as_nanos() as u64
    };
    CLOCK_COST.store((0..100).map(cost).min().unwrap_or(0), Ordering::Relaxed);
    TIMING.store(true, Ordering::Relaxed);
}

/// The CPU time that this thread has spent in calls into a mock since [`start_timing`].
pub fn cpu_time() -> Duration {
    SPENT.get()
}

fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}

/// Counts the caller's thread as inside the mock until it is dropped. Visits may nest.
pub(crate) struct Visit {
    nested: bool,
    start: Option<Duration>,
}

impl Visit {
    pub(crate) fn begin() -> Self {
        let nested = INSIDE.replace(true);
        Self { nested, start: (!nested && TIMING.load(Ordering::Relaxed)).then(thread_cpu_time) }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        if let Some(start) = self.start {
            let clock_cost = Duration::from_nanos(CLOCK_COST.load(Ordering::Relaxed));
            SPENT.set(SPENT.get() + (thread_cpu_time() - start) + clock_cost);
        }
        INSIDE.set(self.nested);
    }
}

/// Starts a thread whose whole life counts as the mock's.
pub(crate) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    let body = || {
        INSIDE.set(true);
        body();
    };
    thread::Builder::new().name(name.into()).spawn(body).expect("the system can start a thread")
}
