//! A thread that makes a driver's blocking calls, so that all other threads can wait with a deadline.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{Error, Result};

/// A program that never waits is held back here, so that its jobs do not pile up.
const MAX_WAITING: usize = 256;

/// Runs jobs one after another, and numbers them from 1. The first that fails is the last.
pub(super) struct Worker<J> {
    shared: Arc<Shared<J>>,
    thread: Option<JoinHandle<()>>,
}

struct Shared<J> {
    state: Mutex<State<J>>,
    /// Wakes those who wait for the thread.
    progressed: Condvar,
}

struct State<J> {
    waiting: VecDeque<J>,
    given: u64,
    done: u64,
    failure: Option<Error>,
    closed: bool,
}

impl<J: Send + 'static> Worker<J> {
    pub(super) fn spawn(name: &str, mut run: impl FnMut(&J) -> Result<()> + Send + 'static) -> Result<Self> {
        let waiting = VecDeque::with_capacity(MAX_WAITING);
        let state = Mutex::new(State { waiting, given: 0, done: 0, failure: None, closed: false });
        let shared = Arc::new(Shared { state, progressed: Condvar::new() });
        let theirs = shared.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || theirs.serve(&mut run));
        let unavailable = |cause| Error::Unavailable { device: name.into(), reason: format!("{cause}") };
        Ok(Self { shared, thread: Some(thread.map_err(unavailable)?) })
    }

    /// Adds all the jobs or none, and gives the number of the last.
    pub(super) fn give(&self, jobs: impl IntoIterator<Item = J>, deadline: Instant) -> Result<u64> {
        let given = self.shared.state.lock().given;
        self.finish(given.saturating_sub(MAX_WAITING as u64), deadline)?;
        let state = &mut *self.shared.state.lock();
        for job in jobs {
            state.waiting.push_back(job);
            state.given += 1;
        }
        self.wake();
        Ok(state.given)
    }

    /// The number of the last job that has been run and dropped.
    pub(super) fn done(&self) -> u64 {
        self.shared.state.lock().done
    }

    /// Says whether job `number` was done by `deadline`.
    pub(super) fn wait(&self, number: u64, deadline: Instant) -> Result<bool> {
        let mut state = self.shared.state.lock();
        let pending = |state: &mut State<J>| state.done < number && state.failure.is_none();
        self.shared.progressed.wait_while_until(&mut state, pending, deadline);
        state.failure.clone().map_or(Ok(state.done >= number), Err)
    }

    pub(super) fn finish(&self, number: u64, deadline: Instant) -> Result<()> {
        let after = deadline.saturating_duration_since(Instant::now());
        let late = || Error::Timeout { what: "the driver to finish its work".into(), after };
        self.wait(number, deadline)?.then_some(()).ok_or_else(late)
    }
}

impl<J> Worker<J> {
    fn wake(&self) {
        self.thread.iter().for_each(|handle| handle.thread().unpark());
    }
}

impl<J> Shared<J> {
    fn serve(&self, run: &mut dyn FnMut(&J) -> Result<()>) {
        while let Some(job) = self.next() {
            if let Err(error) = run(&job) {
                // Nothing says that the driver has stopped using what the job names.
                std::mem::forget(job);
                self.state.lock().failure = Some(error);
                self.progressed.notify_all();
                return;
            }
            drop(job);
            self.state.lock().done += 1;
            self.progressed.notify_all();
        }
    }

    fn next(&self) -> Option<J> {
        let mut state = self.state.lock();
        while state.waiting.is_empty() && !state.closed {
            // parking_lot lists its sleepers for the whole process, so a forked child would inherit a dead one.
            MutexGuard::unlocked(&mut state, thread::park);
        }
        if state.closed { None } else { state.waiting.pop_front() }
    }
}

impl<J> Drop for Worker<J> {
    /// A thread that is still inside the driver is left behind, and keeps what its job names alive.
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        state.closed = true;
        let idle = state.done == state.given;
        drop(state);
        self.wake();
        if let Some(thread) = self.thread.take().filter(|_| idle) {
            _ = thread.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{self, Receiver};
    use std::time::Duration;

    use super::*;

    /// Each job ends with the result that it is sent.
    fn worker() -> Worker<Receiver<Result<()>>> {
        Worker::spawn("test", |job: &Receiver<_>| job.recv().unwrap_or(Ok(()))).unwrap()
    }

    #[test]
    fn a_stuck_job_blocks_no_wait_no_giver_and_no_drop() {
        let (worker, (_keep, stuck)) = (worker(), mpsc::channel());
        let soon = Instant::now() + Duration::from_millis(10);
        assert!(!worker.wait(worker.give([stuck], soon).unwrap(), soon).unwrap());
        let more = std::iter::repeat_with(|| worker.give([mpsc::channel().1], soon));
        assert_eq!(more.take_while(Result::is_ok).count(), MAX_WAITING);
    }

    #[test]
    fn a_failure_reaches_those_who_wait_for_later_jobs() {
        let (worker, (result, failing)) = (worker(), mpsc::channel());
        let deadline = Instant::now() + Duration::from_secs(60);
        let last = worker.give([mpsc::channel().1, failing, mpsc::channel().1], deadline).unwrap();
        result.send(Err(Error::Closed)).unwrap();
        assert!(matches!(worker.wait(last, deadline), Err(Error::Closed)));
        assert_eq!(worker.done(), 1);
    }
}
