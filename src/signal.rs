//! Timelines that order work across queues, devices and the host.
//!
//! A signal lives on the host. Work that sets one leaves a *promise* in it: a value, and the mark at which its
//! device will have reached it. So no GPU ever compares a user's 64-bit value, or spins on a wait that
//! nothing is going to satisfy.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crate::backend::Mark;
use crate::link::{Link, Wakeups};
use crate::sync::{Condvar, Mutex, MutexGuard};
use crate::{DEFAULT_TIMEOUT, Error, Result};

/// A value that only rises, and may be awaited before anything sets it. Clones share it.
///
/// It belongs to no device. If work that was to set it fails, waits for values it has not reached give that
/// work's error.
#[derive(Clone)]
pub struct Signal(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    value: u64,
    promises: VecDeque<Promise>,
    failure: Option<Error>,
    /// Devices that hold work for this signal.
    waiters: Vec<Weak<Link>>,
}

#[derive(Clone)]
struct Promise {
    value: u64,
    link: Arc<Link>,
    mark: Mark,
}

/// What a device must do about a wait.
pub(crate) enum Readiness {
    /// Start after this mark of its own.
    After(Mark),
    /// Hold the work, and wait for the signal on the host: another device is going to set it.
    Elsewhere,
    /// Hold the work until it is woken.
    Unknown,
}

impl State {
    /// Forgets the oldest promises as far as they are known to be kept.
    fn settle(&mut self) {
        while let Some(kept) = self.promises.pop_front_if(|promise| promise.link.has_reached(promise.mark)) {
            self.value = self.value.max(kept.value);
        }
    }

    fn promise_of(&self, value: u64) -> Option<&Promise> {
        self.promises.iter().find(|promise| promise.value >= value)
    }
}

impl Signal {
    /// A signal that starts at `value`.
    pub fn new(value: u64) -> Self {
        let state = Mutex::new(State { value, ..State::default() });
        Self(Arc::new(Shared { state, changed: Condvar::new() }))
    }

    /// The value that it has reached. This asks the GPU, but does not wait for it.
    pub fn value(&self) -> Result<u64> {
        let mut state = self.lock();
        while let Some(Promise { link, mark, .. }) = state.promises.front().cloned() {
            if !MutexGuard::unlocked(&mut state, || link.wait_until(mark, Instant::now()))? {
                break;
            }
            state.settle();
        }
        Ok(state.value)
    }

    /// Raises it to `value` if it is lower, and starts the work that was held for that.
    pub fn set(&self, value: u64) {
        let mut wakeups = Wakeups::default();
        self.change(&mut wakeups, |state| state.value = state.value.max(value));
        wakeups.run();
    }

    /// Waits until it is at least `value`, for as long as the timeout of the device that is to set it, or else
    /// [`DEFAULT_TIMEOUT`].
    pub fn wait(&self, value: u64) -> Result<()> {
        self.wait_within(value, None)
    }

    /// Waits until it is at least `value`, for at most `timeout`.
    pub fn wait_for(&self, value: u64, timeout: Duration) -> Result<()> {
        self.wait_within(value, Some(timeout))
    }

    fn wait_within(&self, value: u64, timeout: Option<Duration>) -> Result<()> {
        // Keeps the deadline within what an `Instant` can hold.
        const LONGEST: Duration = Duration::from_secs(1 << 30);
        let start = Instant::now();
        let mut state = self.lock();
        while state.value < value {
            let promise = state.promise_of(value).cloned();
            let after = timeout.or(promise.as_ref().map(|promise| promise.link.timeout));
            let after = after.unwrap_or(DEFAULT_TIMEOUT).min(LONGEST);
            let in_time = match (promise, &state.failure) {
                (Some(Promise { value, link, mark }), _) => {
                    let kept = MutexGuard::unlocked(&mut state, || link.wait_until(mark, start + after))?;
                    state.value = state.value.max(if kept { value } else { 0 });
                    kept
                }
                (None, Some(failure)) => return Err(failure.clone()),
                (None, None) => !self.0.changed.wait_until(&mut state, start + after).timed_out(),
            };
            state.settle();
            if !in_time && state.value < value {
                let link = state.promise_of(value).map(|promise| &promise.link);
                let (setter, work) =
                    link.map_or(("no running work", String::new()), |link| (&link.name, link.suspects()));
                let what =
                    format!("a signal to rise from {} to {value}; {setter} is to set it{work}", state.value);
                return Err(Error::Timeout { what, after });
            }
        }
        Ok(())
    }

    /// Says how `link` can wait for `value`. Unless it can at once, it is woken when the signal next changes.
    pub(crate) fn readiness(&self, value: u64, link: &Arc<Link>) -> Result<Readiness> {
        let mut state = self.lock();
        let readiness = match (state.promise_of(value), &state.failure) {
            _ if state.value >= value => return Ok(Readiness::After(Mark::default())),
            (Some(promise), _) if Arc::ptr_eq(&promise.link, link) => {
                return Ok(Readiness::After(promise.mark));
            }
            (Some(_), _) => Readiness::Elsewhere,
            (None, Some(failure)) => return Err(failure.clone()),
            (None, None) => Readiness::Unknown,
        };
        let waiter = Arc::downgrade(link);
        if !state.waiters.iter().any(|known| known.ptr_eq(&waiter)) {
            state.waiters.push(waiter);
        }
        Ok(readiness)
    }

    /// Notes that the signal is at `value` once `link` reaches `mark`.
    pub(crate) fn promise(&self, value: u64, link: &Arc<Link>, mark: Mark, wakeups: &mut Wakeups) {
        self.change(wakeups, |state| state.promises.push_back(Promise { value, link: link.clone(), mark }));
    }

    /// Notes that work which was to set the signal never will.
    pub(crate) fn fail(&self, error: &Error, wakeups: &mut Wakeups) {
        self.change(wakeups, |state| _ = state.failure.get_or_insert_with(|| error.clone()));
    }

    fn change(&self, wakeups: &mut Wakeups, change: impl FnOnce(&mut State)) {
        let mut state = self.lock();
        change(&mut state);
        wakeups.add(&mut state.waiters);
        self.0.changed.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.state.lock();
        state.settle();
        state
    }
}

impl PartialEq for Signal {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Signal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Signal(at least {})", self.lock().value)
    }
}
