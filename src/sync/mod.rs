//! The locks, atomics and threads of the shared layer. In unit tests they are loom's, which tries every schedule.

#[cfg(test)]
mod schedules;
#[cfg(test)]
mod with_loom;

#[cfg(test)]
pub(crate) use {
    loom::{sync::atomic::AtomicU64, thread},
    with_loom::{Condvar, Mutex, MutexGuard},
};
#[cfg(not(test))]
pub(crate) use {
    parking_lot::{Condvar, Mutex, MutexGuard},
    std::{sync::atomic::AtomicU64, thread},
};
