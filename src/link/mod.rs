//! The shared layer's side of one device: what is running on it, and what that keeps alive.
//!
//! Locks are taken in this order: a link's state, a segment, its work, then a signal or an observer. No thread
//! holds the state of two links.

mod schedule;
mod work;

use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::slice;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

pub(crate) use schedule::{Stream, Wakeups};
pub(crate) use work::{Field, Patch, Segment, Transfer, Value, Work};

use crate::backend::{Backend, Handle, Loaded, Mark, Placement, Region, Submission, Unforked};
use crate::error::require;
use crate::pages::Pages;
use crate::profile::{Activity, Tap};
use crate::recording::Capture;
use crate::sync::{AtomicU64, Condvar, Mutex};
use crate::{DeviceInfo, Error, Kernel, Result};

/// Whatever running work needs to stay alive.
type Resources = Arc<dyn Any + Send + Sync>;

pub(crate) struct Link {
    /// Declared first, so that what ran on the backend is freed before it.
    pub(crate) state: Mutex<State>,
    pub(crate) backend: Unforked<dyn Backend>,
    pub(crate) name: String,
    pub(crate) info: DeviceInfo,
    pub(crate) timeout: Duration,
    /// Tells of a relay's end.
    relayed: Condvar,
    reached: [AtomicU64; 2],
    fault: OnceLock<Error>,
    /// The running work again, for an error to name whoever holds the state.
    launched: Mutex<VecDeque<(Mark, Weak<Mutex<Work>>)>>,
    code: Mutex<HashMap<blake3::Hash, Weak<Handle>>>,
}

#[derive(Default)]
pub(crate) struct State {
    /// Covers all that the backend was given.
    pub(crate) last: Mark,
    running: VecDeque<(Mark, Resources)>,
    held: Vec<schedule::Backlog>,
    pub(crate) recorder: Option<Arc<Mutex<Capture>>>,
    pub(crate) profiler: Option<Box<Tap>>,
}

impl Link {
    pub(crate) fn new(name: String, backend: Box<dyn Backend>, timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            info: backend.describe(),
            backend: Unforked::new(backend),
            launched: Mutex::default(),
            name,
            timeout,
            relayed: Condvar::new(),
            reached: Default::default(),
            fault: OnceLock::new(),
            code: Mutex::default(),
        })
    }

    /// Calls the backend unless it has failed, and remembers if it fails now.
    pub(crate) fn call<T>(&self, call: impl FnOnce(&dyn Backend) -> Result<T>) -> Result<T> {
        self.check_process()?;
        if let Some(fault) = self.fault.get() {
            return Err(fault.clone());
        }
        call(&*self.backend).map_err(|error| match error {
            Error::Fault { kind, detail } => {
                self.fault.get_or_init(|| Error::Fault { kind, detail: detail + &self.suspects() }).clone()
            }
            Error::Timeout { what, after } => Error::Timeout { what: what + &self.suspects(), after },
            _ => error,
        })
    }

    pub(crate) fn check_process(&self) -> Result<()> {
        require!(
            !self.backend.is_inherited(),
            "{} was opened before this process was forked; open it after",
            self.name
        );
        Ok(())
    }

    /// Words about the oldest work that has not finished. Neither GPU says which of its kernels it is in.
    pub(crate) fn suspects(&self) -> String {
        let oldest = self
            .launched
            .lock()
            .iter()
            .find(|(mark, _)| !self.has_reached(*mark))
            .and_then(|(mark, work)| Some((*mark, work.upgrade()?)));
        let describe = |(Mark([wanted, _]), work): (Mark, Arc<Mutex<Work>>)| {
            let seen = self.reached[0].load(Ordering::Acquire);
            Some(format!("; submission {wanted} is awaited and {seen} was last seen, {}", work.try_lock()?))
        };
        oldest.and_then(describe).unwrap_or_default()
    }

    fn note_launched(&self, mark: Mark, work: &Arc<Mutex<Work>>) {
        let mut launched = self.launched.lock();
        while launched.pop_front_if(|(mark, _)| self.has_reached(*mark)).is_some() {}
        launched.push_back((mark, Arc::downgrade(work)));
    }

    /// Calls the backend for memory. Running work may hold some that its owner has dropped, so a failure is
    /// tried again once that work has finished.
    fn call_for_memory<T>(&self, call: impl Fn(&dyn Backend) -> Result<T>) -> Result<T> {
        match self.call(&call) {
            Err(Error::OutOfMemory { .. }) => self.synchronize().and_then(|()| self.call(call)),
            result => result,
        }
    }

    fn check_size(&self, size: u64) -> Result<()> {
        if size > self.info.max_buffer_size {
            let detail = format!("a buffer on {} has at most {}", self.name, self.info.max_buffer_size);
            return Err(Error::OutOfMemory { size, detail });
        }
        Ok(())
    }

    pub(crate) fn allocate(self: &Arc<Self>, size: u64, placement: Placement) -> Result<Region> {
        self.check_size(size)?;
        let handle = self.call_for_memory(|backend| backend.allocate(size.max(1), placement))?;
        Ok(Region::whole(handle, size, placement, Arc::downgrade(self), None))
    }

    pub(crate) fn import(self: &Arc<Self>, pages: &Arc<Pages>) -> Result<Region> {
        let size = pages.size() as u64;
        self.check_size(size)?;
        let handle = self.call_for_memory(|backend| backend.import(pages))?;
        Ok(Region::whole(handle, size, Placement::Host, Arc::downgrade(self), Some(pages.clone())))
    }

    pub(crate) fn load(&self, kernel: &Kernel) -> Result<Arc<Loaded>> {
        let Kernel { code, entry, workgroup, .. } = kernel;
        let (given, wanted) = (code.target(), self.info.target);
        require!(given == wanted, "kernel {entry:?} is for {given}, but {} runs {wanted}", self.name);
        require!(!workgroup.contains(&0), "kernel {entry:?} has the empty workgroup {workgroup:?}");
        let known = self.code.lock().get(&code.digest()).and_then(Weak::upgrade);
        let code = match known {
            Some(known) => known,
            None => {
                let loaded = Arc::new(self.call_for_memory(|backend| backend.load_code(code.bytes()))?);
                let mut cache = self.code.lock();
                if cache.len() == cache.capacity() {
                    cache.retain(|_, code| code.strong_count() > 0);
                }
                cache.insert(code.digest(), Arc::downgrade(&loaded));
                loaded
            }
        };
        let handle = self.call_for_memory(|backend| backend.load_program(&code, kernel))?;
        Ok(Arc::new(Loaded { handle, kernel: kernel.clone(), code }))
    }

    /// Writes memory after all running work. `origin` is where the bytes were read, if on another device.
    pub(crate) fn write(
        self: &Arc<Self>,
        target: &Region,
        bytes: &[u8],
        origin: Option<&(Arc<Link>, Region)>,
    ) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let state = &mut *self.state.lock();
        let from = origin.map(|(link, source)| (&**link, slice::from_ref(source)));
        let activity = || Activity::copy(from, Some((self, slice::from_ref(target))));
        Tap::around(self, state, activity, |state| {
            let mark = self.call(|backend| backend.upload(target, bytes, state.last, self.deadline()))?;
            self.track(state, mark, target.allocation.clone());
            Ok(())
        })?;
        match (&state.recorder, origin) {
            (Some(recorder), Some((_, source))) => recorder.lock().transfer(target, source, bytes),
            (Some(recorder), None) => recorder.lock().host_write(target, bytes.into()),
            (None, _) => {}
        }
        Ok(())
    }

    /// Reads memory after all running work.
    pub(crate) fn read(self: &Arc<Self>, source: &Region, bytes: &mut [u8]) -> Result<()> {
        let state = &mut *self.state.lock();
        let activity = || Activity::copy(Some((self, slice::from_ref(source))), None);
        Tap::around(self, state, activity, |state| self.download(state, source, bytes))?;
        self.retire(state);
        Ok(())
    }

    fn download(&self, state: &State, source: &Region, bytes: &mut [u8]) -> Result<()> {
        if !bytes.is_empty() {
            self.call(|backend| backend.download(source, bytes, state.last, self.deadline()))?;
            self.note_reached(state.last);
        }
        Ok(())
    }

    /// Gives the backend work, keeps `resources` alive for it, and returns the mark of its end.
    pub(crate) fn start_now(
        &self,
        state: &mut State,
        work: Submission<'_>,
        resources: Resources,
    ) -> Result<Mark> {
        let after = work.after;
        let mark = self.call(|backend| backend.submit(work, self.deadline()))?.join(after);
        self.track(state, mark, resources);
        Ok(mark)
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        self.await_relays()?;
        let last = self.state.lock().last;
        self.wait(last)?;
        self.retire(&mut self.state.lock());
        self.call(|_| Ok(()))
    }

    fn wait(&self, mark: Mark) -> Result<()> {
        match self.wait_until(mark, self.deadline())? {
            true => Ok(()),
            false => Err(Error::Timeout {
                what: format!("the work on {}{}", self.name, self.suspects()),
                after: self.timeout,
            }),
        }
    }

    /// Says whether `mark` was reached by `deadline`.
    pub(crate) fn wait_until(&self, mark: Mark, deadline: Instant) -> Result<bool> {
        if !self.has_reached(mark) && self.call(|backend| backend.wait(mark, deadline))? {
            self.note_reached(mark);
        }
        Ok(self.has_reached(mark))
    }

    /// Whether `mark` is known to be reached. It takes no lock.
    pub(crate) fn has_reached(&self, mark: Mark) -> bool {
        Mark(self.reached.each_ref().map(|value| value.load(Ordering::Acquire))).covers(mark)
    }

    fn note_reached(&self, mark: Mark) {
        for (known, value) in self.reached.iter().zip(mark.0) {
            if known.load(Ordering::Relaxed) < value {
                known.fetch_max(value, Ordering::Release);
            }
        }
    }

    /// Keeps `resources` alive until `mark`.
    pub(crate) fn track(&self, state: &mut State, mark: Mark, resources: Resources) {
        state.last = state.last.join(mark);
        self.retire(state);
        state.running.push_back((mark, resources));
    }

    fn retire(&self, state: &mut State) {
        if state.running.front().is_some_and(|(mark, _)| !self.has_reached(*mark)) {
            self.note_reached(self.backend.reached());
        }
        while state.running.pop_front_if(|(mark, _)| self.has_reached(*mark)).is_some() {}
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let last = if self.backend.is_inherited() { Mark::default() } else { self.state.get_mut().last };
        if let Err(error) = self.wait(last) {
            log::warn!("closing {} with unfinished work: {error}", self.name);
        }
    }
}
