//! Queues of past frames on the GPU.
//!
//! A queue is a ring that never shifts. The host knows which frame each row holds, and each frame it writes a
//! table of the rows to move. A frame that the ring lacks is read from a spare row of zeros.

use hcq::{DType, RecordingBuilder, Replay, Span, Target, TensorType};
use zerocopy::IntoBytes;

use super::kernels::{Kernels, ROW_WORDS, Task, WORKGROUP};
use crate::Result;

/// A model that runs at 20 Hz sees every fourth frame of its past.
pub(super) const FRAME_SKIP: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Queue {
    Images,
    Desires,
    Features,
}

pub(super) struct Ring {
    pub(super) dtype: DType,
    pub(super) width: usize,
    /// The frame in each row.
    frames: Vec<Option<u64>>,
}

impl Ring {
    /// It holds a frame and the `past` before it.
    pub(super) fn new(dtype: DType, width: usize, past: usize) -> Self {
        Self { dtype, width, frames: vec![None; past + 1] }
    }

    fn row(&self, frame: u64) -> usize {
        (frame % self.frames.len() as u64) as usize
    }

    pub(super) fn forget(&mut self, frame: u64) {
        let row = self.row(frame);
        self.frames[row] = None;
    }

    fn start_of(&self, frame: Option<u64>) -> usize {
        let row = frame.map(|frame| self.row(frame)).filter(|&row| self.frames[row] == frame);
        row.unwrap_or(self.frames.len()) * self.width
    }
}

/// A ring for each [`Queue`].
pub(super) type Rings = [Ring; 3];

/// One entry of a table. Offsets count elements.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub(super) to: usize,
    pub(super) from: usize,
    /// How many frames ago the source's row was pushed. A pool also takes the three frames before.
    pub(super) age: usize,
}

/// One end of a move.
#[derive(Clone, Copy)]
pub(super) enum End {
    Tensor(Span, DType),
    Ring(Queue),
}

/// One launch, whose table is an input.
struct Move {
    table: String,
    words: Vec<[u32; ROW_WORDS]>,
    task: Task,
    ends: [End; 2],
    length: usize,
    rows: Vec<Row>,
}

/// The moves of one recording.
#[derive(Default)]
pub(super) struct Moves(Vec<Move>);

impl Moves {
    /// Writes the tables for a frame, and notes what it pushes.
    pub(super) fn prepare(&mut self, replay: &mut Replay, rings: &mut Rings, frame: u64) -> Result<()> {
        for Move { table, words, task, ends, length, rows } in &mut self.0 {
            if let End::Ring(queue) = ends[0] {
                let ring = &mut rings[queue as usize];
                let row = ring.row(frame);
                ring.frames[row] = Some(frame);
            }
            let start = |end: End, age: usize| match end {
                End::Ring(queue) => rings[queue as usize].start_of(frame.checked_sub(age as u64)),
                End::Tensor(..) => 0,
            };
            for (entry, row) in words.iter_mut().zip(&*rows) {
                let [a, b, c, d] = [0, 1, 2, 3].map(|older| start(ends[1], row.age + older) + row.from);
                *entry = [start(ends[0], 0) + row.to, *length, 0, 0, a, b, c, d]
                    .map(|at| (at / task.grain().0) as u32);
            }
            replay.set_input(table, words.as_bytes())?;
        }
        Ok(())
    }
}

/// Writes a recording that has moves.
pub(super) struct Wiring<'a> {
    pub(super) builder: RecordingBuilder,
    pub(super) moves: Moves,
    kernels: &'a Kernels,
    rings: &'a Rings,
    /// The states that hold the rings, once they are used.
    states: [Option<Span>; 3],
}

impl<'a> Wiring<'a> {
    pub(super) fn new(target: Target, kernels: &'a Kernels, rings: &'a Rings) -> Self {
        Self {
            builder: RecordingBuilder::new(target),
            moves: Moves::default(),
            kernels,
            rings,
            states: [None; 3],
        }
    }

    /// Makes a part of a tensor the newest row of a queue.
    pub(super) fn push(&mut self, queue: Queue, source: Span, from: usize) -> Result<()> {
        let Ring { dtype, width, .. } = self.rings[queue as usize];
        self.copy([End::Ring(queue), End::Tensor(source, dtype)], width, [Row { to: 0, from, age: 0 }])
    }

    /// Moves rows of `length` elements to the first end from the second. Desires are pooled on the way.
    pub(super) fn copy(
        &mut self,
        ends: [End; 2],
        length: usize,
        rows: impl IntoIterator<Item = Row>,
    ) -> Result<()> {
        let [(target, to), (source, from)] = ends.map(|end| self.locate(end));
        let task =
            if matches!(ends[1], End::Ring(Queue::Desires)) { Task::Pool(to) } else { Task::Move(from, to) };
        let (rows, table) = (Vec::from_iter(rows), format!("table {}", self.moves.0.len()));
        let input = self.builder.input(&table, TensorType::new(DType::I32, [rows.len(), ROW_WORDS]));
        let (unit, lanes) = task.grain();
        let groups = [length.div_ceil(unit * lanes * WORKGROUP) as u32, rows.len() as u32, 1];
        self.builder.exec("history", self.kernels.get(task)?, groups, [target, source, input]);
        self.moves.0.push(Move { table, words: vec![[0; ROW_WORDS]; rows.len()], task, ends, length, rows });
        Ok(())
    }

    fn locate(&mut self, end: End) -> (Span, DType) {
        match end {
            End::Tensor(span, dtype) => (span, dtype),
            End::Ring(queue) => {
                let Ring { dtype, width, ref frames } = self.rings[queue as usize];
                let declare = || {
                    self.builder
                        .state(format!("{queue:?}"), TensorType::new(dtype, [frames.len() + 1, width]))
                };
                (*self.states[queue as usize].get_or_insert_with(declare), dtype)
            }
        }
    }
}
