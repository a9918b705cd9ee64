//! Cuts a queue's commands into segments, and puts barriers where their memory accesses conflict.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use crate::backend::{Engine, Op, Reuse};
use crate::link::{Link, Segment, Transfer, Work};
use crate::ranges::Ranges;
use crate::sync::Mutex;
use crate::{Access, Result, Signal};

/// The parts of a segment, in the order in which they happen. Going back starts a new segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Wait,
    Transfer,
    Flush,
    Run,
    Invalidate,
    Signal,
}

/// A segment that is still being built.
pub(super) struct Draft {
    pub(super) waits: Vec<(Signal, u64)>,
    pub(super) transfer: Option<Transfer>,
    pub(super) work: Work,
    pub(super) signals: Vec<(Signal, u64)>,
}

/// The memory that was touched since the last barrier.
#[derive(Default)]
struct Touched {
    read: Ranges,
    written: Ranges,
}

impl Touched {
    fn conflicts(&self, range: &Range<u64>, access: Access) -> bool {
        self.written.overlaps(range) || (access.writes() && self.read.overlaps(range))
    }

    fn insert(&mut self, range: Range<u64>, access: Access) {
        if access.writes() { self.written.insert(range) } else { self.read.insert(range) }
    }

    fn clear(&mut self) {
        self.read.clear();
        self.written.clear();
    }
}

pub(super) struct Plan {
    pub(super) engine: Engine,
    drafts: Vec<Draft>,
    stage: Stage,
    touched: Touched,
}

impl Plan {
    pub(super) fn new(engine: Engine) -> Self {
        Self { engine, drafts: Vec::new(), stage: Stage::Wait, touched: Touched::default() }
    }

    /// The segment that takes a command of this stage, and its number.
    pub(super) fn at(&mut self, stage: Stage) -> (usize, &mut Draft) {
        let before = mem::replace(&mut self.stage, stage);
        if self.drafts.is_empty() || stage < before || (stage, before) == (Stage::Transfer, Stage::Transfer) {
            let work = Work::new(self.engine);
            self.drafts.push(Draft { waits: Vec::new(), transfer: None, work, signals: Vec::new() });
            self.touched.clear();
        }
        let index = self.drafts.len() - 1;
        (index, &mut self.drafts[index])
    }

    /// Adds an op, after a barrier if it needs one, and returns its segment and its number there.
    ///
    /// A buffer in a slot may become any buffer, so `anywhere` is what the op's slots do to all memory.
    pub(super) fn push(&mut self, op: Op, anywhere: Option<Access>) -> (usize, usize) {
        const EVERYTHING: Range<u64> = 0..u64::MAX;
        let (segment, _) = self.at(Stage::Run);
        let (ops, touched) = (&mut self.drafts[segment].work.ops, &mut self.touched);
        let mut conflict = anywhere.is_some_and(|access| touched.conflicts(&EVERYTHING, access));
        op.for_each_region(|region, access| {
            conflict = conflict || touched.conflicts(&region.addresses(), access)
        });
        if conflict {
            ops.push(Op::Barrier);
        }
        if conflict || matches!(op, Op::MemoryBarrier) {
            touched.clear();
        }
        op.for_each_region(|region, access| touched.insert(region.addresses(), access));
        if let Some(access) = anywhere {
            touched.insert(EVERYTHING, access);
        }
        ops.push(op);
        (segment, ops.len() - 1)
    }

    pub(super) fn barriers(&self) -> usize {
        self.drafts.iter().flat_map(|draft| &draft.work.ops).filter(|op| matches!(op, Op::Barrier)).count()
    }

    /// Encodes the segments, and leaves the plan empty.
    pub(super) fn encode(&mut self, link: &Link, reuse: Reuse) -> Result<Vec<Arc<Mutex<Segment>>>> {
        let encode = |Draft { waits, transfer, mut work, signals }| {
            work.encode(link, reuse)?;
            Ok(Arc::new(Mutex::new(Segment { waits, transfer, work: Arc::new(Mutex::new(work)), signals })))
        };
        self.drafts.drain(..).map(encode).collect()
    }

    pub(super) fn clear(&mut self) {
        self.drafts.clear();
    }
}
