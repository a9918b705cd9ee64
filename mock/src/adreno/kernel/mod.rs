//! The kernel driver: memory objects, contexts, and the ring that feeds the GPU.

mod ioctl;
#[deny(unsafe_code)]
mod objects;
mod pages;
#[deny(unsafe_code)]
mod ring;

use std::sync::OnceLock;
use std::thread::Thread;

use parking_lot::{Condvar, Mutex, MutexGuard};

pub use self::objects::Objects;
use self::ring::Ring;
pub use self::ring::{Ending, Submission};
use super::Statistics;
use super::config::{Config, Faults, Traits};
use crate::Complaints;

/// What the callers' threads and the GPU's share.
pub struct Kernel {
    pub traits: Traits,
    pub faults: Faults,
    state: Mutex<State>,
    /// Wakes the callers.
    changed: Condvar,
    /// It idles in `thread::park`, which unlike parking_lot leaves no trace for a forked child.
    gpu: OnceLock<Thread>,
}

pub struct State {
    pub objects: Objects,
    ring: Ring,
    pub complaints: Complaints,
    pub statistics: Statistics,
    pub ledger: crate::costs::Ledger,
}

impl Kernel {
    pub fn new(Config { late, tolerated, traits, faults }: Config) -> Self {
        let state = State {
            objects: Objects::new(traits),
            ring: Ring::new(late),
            complaints: Complaints::tolerating(tolerated),
            statistics: Statistics::default(),
            ledger: Default::default(),
        };
        Self { traits, faults, state: Mutex::new(state), changed: Condvar::new(), gpu: OnceLock::new() }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Tells every thread of a change to the ring or to a context.
    fn announce(&self) {
        self.changed.notify_all();
        self.gpu.get().into_iter().for_each(Thread::unpark);
    }
}
