//! The pieces that a queue is cut into, each of which is one submission to a backend.

use std::fmt;
use std::sync::Arc;

use super::{Link, State};
use crate::backend::{Argument, Engine, Handle, Mark, Op, Region, Reuse, Submission};
use crate::profile::Tap;
use crate::sync::Mutex;
use crate::{Result, Signal};

/// Commands that need no decision by the host between them. They happen in the order of the fields.
pub(crate) struct Segment {
    pub(crate) waits: Vec<(Signal, u64)>,
    pub(crate) transfer: Option<Transfer>,
    /// Apart from the signals, because running work must not keep its own device alive through them.
    pub(crate) work: Arc<Mutex<Work>>,
    pub(crate) signals: Vec<(Signal, u64)>,
}

/// The GPU's part of a segment.
pub(crate) struct Work {
    /// Declared first, so that it is freed before what it names.
    batch: Option<Handle>,
    pub(crate) engine: Engine,
    pub(crate) flushes: HostRanges,
    pub(crate) ops: Vec<Op>,
    pub(crate) invalidations: HostRanges,
    /// The ops that have changed since they were encoded.
    stale: Vec<usize>,
    last_run: Mark,
}

/// Ranges to flush or invalidate.
#[derive(Default)]
pub(crate) struct HostRanges {
    given: Vec<Region>,
    /// Those that are not empty. A slot is set to an empty range to skip its turn.
    pub(crate) active: Vec<Region>,
}

impl HostRanges {
    /// Adds a range, and returns its number.
    pub(crate) fn push(&mut self, region: Region) -> usize {
        self.active.extend((region.size > 0).then(|| region.clone()));
        self.given.push(region);
        self.given.len() - 1
    }

    fn replace(&mut self, index: usize, region: Region) {
        self.given[index] = region;
        self.active.clear();
        self.active.extend(self.given.iter().filter(|region| region.size > 0).cloned());
    }
}

/// A copy that has an end on another device, and so goes through the host.
#[derive(Clone)]
pub(crate) struct Transfer {
    pub(crate) target: (Arc<Link>, Region),
    pub(crate) source: (Arc<Link>, Region),
}

impl Transfer {
    /// Bounds the host memory that a transfer takes.
    const CHUNK: u64 = 16 << 20;

    pub(super) fn run(&self) -> Result<()> {
        let Self { target: (to, target), source: (from, source) } = self;
        let mut chunk = Vec::new();
        for offset in (0..source.size).step_by(Self::CHUNK as usize) {
            let size = Self::CHUNK.min(source.size - offset);
            chunk.resize(size as usize, 0);
            let origin = (from.clone(), source.view(offset, size)?);
            from.read(&origin.1, &mut chunk)?;
            to.write(&target.view(offset, size)?, &chunk, Some(&origin))?;
        }
        Ok(())
    }
}

/// A place in a segment that a slot can fill.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Field {
    Wait(usize),
    Signal(usize),
    Flush(usize),
    Invalidation(usize),
    Groups { op: usize },
    Argument { op: usize, index: usize },
    CopyTarget { op: usize },
    CopySource { op: usize },
}

/// What a slot holds.
#[derive(Clone)]
pub(crate) enum Value {
    Signal(Signal),
    Level(u64),
    Groups([u32; 3]),
    Scalar(u32),
    Memory(Region),
}

/// A validated change to a segment.
pub(crate) type Patch = (Field, Value);

impl Segment {
    /// Changes the segment for its next run. Its GPU part can only change once the last run has ended.
    pub(super) fn patch(&mut self, link: &Link, patches: &mut Vec<Patch>) -> Result<()> {
        let mut work = None;
        if patches.iter().any(|(field, _)| !matches!(field, Field::Wait(_) | Field::Signal(_))) {
            link.wait(work.insert(self.work.lock()).last_run)?;
        }
        for (field, value) in patches.drain(..) {
            let event = match (field, &mut work) {
                (Field::Wait(index), _) => &mut self.waits[index],
                (Field::Signal(index), _) => &mut self.signals[index],
                (_, work) => {
                    work.as_mut().expect("it was locked for this field").patch(field, value);
                    continue;
                }
            };
            match value {
                Value::Signal(signal) => event.0 = signal,
                Value::Level(value) => event.1 = value,
                _ => unreachable!("a slot's type fits its fields"),
            }
        }
        Ok(())
    }
}

impl Work {
    pub(crate) fn new(engine: Engine) -> Self {
        Self {
            batch: None,
            engine,
            flushes: HostRanges::default(),
            ops: Vec::new(),
            invalidations: HostRanges::default(),
            stale: Vec::new(),
            last_run: Mark::default(),
        }
    }

    pub(crate) fn encode(&mut self, link: &Link, reuse: Reuse) -> Result<()> {
        if !self.ops.is_empty() {
            self.batch = Some(link.call_for_memory(|backend| backend.encode(self.engine, reuse, &self.ops))?);
        }
        Ok(())
    }

    fn patch(&mut self, field: Field, value: Value) {
        let op = match (field, value) {
            (Field::Flush(index), Value::Memory(region)) => return self.flushes.replace(index, region),
            (Field::Invalidation(index), Value::Memory(region)) => {
                return self.invalidations.replace(index, region);
            }
            (
                Field::Groups { op }
                | Field::Argument { op, .. }
                | Field::CopyTarget { op }
                | Field::CopySource { op },
                value,
            ) => {
                patch_op(&mut self.ops[op], field, value);
                op
            }
            _ => unreachable!("a slot's type fits its fields"),
        };
        self.stale.push(op);
    }

    /// Gives the work to the backend, and returns the mark of its end.
    pub(super) fn start(
        shared: &Arc<Mutex<Self>>,
        link: &Arc<Link>,
        state: &mut State,
        after: Mark,
    ) -> Result<Mark> {
        let work = &mut *shared.lock();
        if work.batch.is_none() && work.flushes.active.is_empty() && work.invalidations.active.is_empty() {
            return link.call(|_| Ok(after));
        }
        if let Some(batch) = &mut work.batch {
            work.stale.sort_unstable();
            work.stale.dedup();
            for &index in &work.stale {
                link.call(|backend| backend.update(batch, &work.ops, index))?;
            }
            work.stale.clear();
        }
        if let Some(recorder) = &state.recorder {
            recorder.lock().work(link, work, |source, bytes| link.download(state, source, bytes))?;
        }
        work.last_run = match Tap::start(link, state, work)? {
            Some(mark) => {
                link.track(state, mark, shared.clone());
                mark
            }
            None => {
                let (flushes, invalidations) = (&work.flushes.active, &work.invalidations.active);
                let submission = Submission { after, flushes, batch: work.batch.as_mut(), invalidations };
                link.start_now(state, submission, shared.clone())?
            }
        };
        link.note_launched(work.last_run, shared);
        Ok(work.last_run)
    }
}

impl fmt::Display for Work {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        let names =
            self.ops.iter().filter_map(|op| if let Op::Exec(exec) = op { Some(exec.name()) } else { None });
        let (names, queue) =
            (Vec::from_iter(names), if self.engine == Engine::Copy { "copy" } else { "compute" });
        let (shown, rest) = names.split_at(names.len().min(SHOWN));
        write!(out, "on the {queue} queue, with the kernels {shown:?}")?;
        if rest.is_empty() { Ok(()) } else { write!(out, " and {} more", rest.len()) }
    }
}

fn patch_op(op: &mut Op, field: Field, value: Value) {
    match (op, field, value) {
        (Op::Exec(exec), _, Value::Groups(groups)) => exec.groups = groups,
        (Op::Exec(exec), Field::Argument { index, .. }, Value::Scalar(bits)) => {
            exec.arguments[index] = Argument::Scalar(bits);
        }
        (Op::Exec(exec), Field::Argument { index, .. }, Value::Memory(region)) => {
            exec.arguments[index] = Argument::Memory(region);
        }
        (Op::Copy { target, .. }, Field::CopyTarget { .. }, Value::Memory(region)) => *target = region,
        (Op::Copy { source, .. }, Field::CopySource { .. }, Value::Memory(region)) => *source = region,
        _ => unreachable!("a slot's type fits its fields"),
    }
}
