//! Holds work on the host until it can enter a ring without blocking it.
//!
//! No thread is dedicated to this: whoever changes a signal starts the work that waited for it. Only a wait
//! for another device, or a copy through the host, gets a thread, a *relay*, for as long as it lasts.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Weak};

use super::{Link, Patch, Segment, State, Work};
use crate::backend::Mark;
use crate::signal::Readiness;
use crate::sync::{Mutex, thread};
use crate::{Error, Result};

/// Keeps the submissions of one queue in order.
#[derive(Default)]
pub(crate) struct Stream(Mutex<Progress>);

#[derive(Default)]
struct Progress {
    last: Mark,
    /// Why held work was given up. Whatever follows it on the queue fails too.
    failure: Option<Error>,
}

/// The held work of one queue.
pub(super) struct Backlog {
    stream: Arc<Stream>,
    jobs: VecDeque<Job>,
    relaying: bool,
}

struct Job {
    segment: Arc<Mutex<Segment>>,
    patches: Vec<Patch>,
    transferred: bool,
}

/// Why a segment cannot start yet.
enum Obstacle {
    Signal,
    /// Something to do on a relay, and whether it is the segment's transfer.
    Relay(Box<dyn FnOnce() -> Result<()> + Send>, bool),
}

/// Devices whose held work may be able to start. They are visited once the caller holds no lock.
#[derive(Default)]
pub(crate) struct Wakeups(Vec<Weak<Link>>);

impl Wakeups {
    pub(crate) fn add(&mut self, links: &mut Vec<Weak<Link>>) {
        self.0.append(links);
    }

    pub(crate) fn run(mut self) {
        while let Some(link) = self.0.pop() {
            if let Some(link) = link.upgrade() {
                link.release(&mut link.state.lock(), &mut self);
            }
        }
    }
}

impl Link {
    /// Starts a segment after the earlier ones of its stream, now or once it can. It takes the patches unless
    /// it fails.
    pub(crate) fn submit(
        self: &Arc<Self>,
        stream: &Arc<Stream>,
        segment: &Arc<Mutex<Segment>>,
        patches: &mut Vec<Patch>,
    ) -> Result<()> {
        self.check_process()?;
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        let job = |patches| Job { segment: segment.clone(), patches, transferred: false };
        if let Some(backlog) = state.held.iter_mut().find(|backlog| Arc::ptr_eq(&backlog.stream, stream)) {
            backlog.jobs.push_back(job(mem::take(patches)));
            return self.call(|_| Ok(()));
        }
        let obstacle = self.try_start(&mut state, stream, segment, patches, false, &mut wakeups)?;
        if obstacle.is_some() {
            state.held.push(Backlog {
                stream: stream.clone(),
                jobs: [job(Vec::new())].into(),
                relaying: false,
            });
            self.release(&mut state, &mut wakeups);
        }
        drop(state);
        wakeups.run();
        self.call(|_| Ok(()))
    }

    fn try_start(
        self: &Arc<Self>,
        state: &mut State,
        stream: &Stream,
        segment: &Mutex<Segment>,
        patches: &mut Vec<Patch>,
        transferred: bool,
        wakeups: &mut Wakeups,
    ) -> Result<Option<Obstacle>> {
        let (mut progress, mut segment) = (stream.0.lock(), segment.lock());
        if let Some(failure) = &progress.failure {
            return Err(failure.clone());
        }
        segment.patch(self, patches)?;
        let mut after = progress.last;
        for &(ref signal, value) in &segment.waits {
            match signal.readiness(value, self)? {
                Readiness::After(mark) => after = after.join(mark),
                Readiness::Unknown => return Ok(Some(Obstacle::Signal)),
                Readiness::Elsewhere => {
                    let signal = signal.clone();
                    return Ok(Some(Obstacle::Relay(Box::new(move || signal.wait(value)), false)));
                }
            }
        }
        if let Some(transfer) = segment.transfer.as_ref().filter(|_| !transferred) {
            let (transfer, link) = (transfer.clone(), self.clone());
            return Ok(Some(Obstacle::Relay(
                Box::new(move || link.wait(after).and_then(|()| transfer.run())),
                true,
            )));
        }
        progress.last = Work::start(&segment.work, self, state, after)?;
        for (signal, value) in &segment.signals {
            signal.promise(*value, self, progress.last, wakeups);
        }
        Ok(None)
    }

    /// Starts all the held work that can start.
    fn release(self: &Arc<Self>, state: &mut State, wakeups: &mut Wakeups) {
        let mut held = mem::take(&mut state.held);
        for backlog in held.iter_mut().filter(|backlog| !backlog.relaying) {
            while let Some(Job { segment, patches, transferred }) = backlog.jobs.front_mut() {
                match self.try_start(state, &backlog.stream, segment, patches, *transferred, wakeups) {
                    Ok(None) => _ = backlog.jobs.pop_front(),
                    Ok(Some(Obstacle::Signal)) => break,
                    Ok(Some(Obstacle::Relay(task, is_transfer))) => {
                        *transferred |= is_transfer;
                        backlog.relaying = true;
                        let (link, stream) = (self.clone(), backlog.stream.clone());
                        thread::spawn(move || link.end_relay(&stream, task()));
                        break;
                    }
                    Err(error) => backlog.fail(error, wakeups),
                }
            }
        }
        held.retain(|backlog| !backlog.jobs.is_empty());
        state.held = held;
    }

    fn end_relay(self: &Arc<Self>, stream: &Arc<Stream>, result: Result<()>) {
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        if let Some(backlog) = state.held.iter_mut().find(|backlog| Arc::ptr_eq(&backlog.stream, stream)) {
            backlog.relaying = false;
            if let Err(error) = result {
                backlog.fail(error, &mut wakeups);
            }
        }
        self.release(&mut state, &mut wakeups);
        self.relayed.notify_all();
        drop(state);
        wakeups.run();
    }

    /// Waits until the only held work is that which waits for a signal nobody has promised.
    pub(crate) fn await_relays(&self) -> Result<()> {
        self.check_process()?;
        let relaying = |state: &mut State| state.held.iter().any(|backlog| backlog.relaying);
        if self.relayed.wait_while_for(&mut self.state.lock(), relaying, self.timeout).timed_out() {
            let what = format!("another device that {} waits for", self.name);
            return Err(Error::Timeout { what, after: self.timeout });
        }
        Ok(())
    }

    pub(crate) fn holds_work(&self) -> bool {
        !self.state.lock().held.is_empty()
    }

    /// Gives up the held work, once that which can still start has done so.
    pub(crate) fn cancel_held(&self) {
        if self.backend.is_inherited() {
            return;
        }
        let error = self.await_relays().err().unwrap_or(Error::Closed);
        let mut wakeups = Wakeups::default();
        let held = mem::take(&mut self.state.lock().held);
        for mut backlog in held {
            backlog.fail(error.clone(), &mut wakeups);
        }
        wakeups.run();
    }
}

impl Backlog {
    /// Drops every job, and tells the signals that they were to set.
    fn fail(&mut self, error: Error, wakeups: &mut Wakeups) {
        for Job { segment, patches, .. } in self.jobs.drain(..) {
            let mut segment = segment.lock();
            for patch in patches {
                if let (super::Field::Signal(index), super::Value::Signal(signal)) = patch {
                    segment.signals[index].0 = signal;
                }
            }
            segment.signals.iter().for_each(|(signal, _)| signal.fail(&error, wakeups));
        }
        self.stream.0.lock().failure = Some(error);
    }
}
