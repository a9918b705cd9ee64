//! A kernel lowered for one dispatch: blocks of steps over a file of [`Row`]s.
//!
//! The file holds only the registers in use, then temporaries and constants, each in its own row.

use super::image::Image;
use super::isa::When;
use super::lanes::{Function, Operands, Row};
use crate::shader::Cause;

/// What a register, or shared or private memory, holds before it is written: a NaN in either precision.
pub(super) const GARBAGE: u32 = 0x7fc0_7e01;

/// An index into a wave's rows.
pub(super) type RowId = u16;

/// The row that a masked result passes through.
pub(super) const STAGING: RowId = 0;

pub(super) struct Program {
    /// In the order of their addresses.
    pub blocks: Vec<Block>,
    pub entry: usize,
    /// The rows as a wave starts.
    pub rows: Vec<Row>,
    pub predicates: [RowId; 4],
    pub local_id: Option<[RowId; 3]>,
    pub group_id: Option<[RowId; 3]>,
}

/// Instructions that are entered only at the first, and left only after the last.
pub(super) struct Block {
    /// The number of the first.
    pub start: u32,
    pub instructions: u32,
    pub steps: Vec<Step>,
    pub operands: Vec<Operands>,
    pub exit: Exit,
}

/// Where a wave goes after a block. Any lanes that do not branch or end go on to the next one.
#[derive(Clone, Copy)]
pub(super) enum Exit {
    Next,
    Branch { when: When, block: usize },
    Barrier,
    End,
}

pub(super) enum Step {
    /// Takes the block's next `count` operands. With `masked`, lanes that are not active keep their value.
    Compute {
        function: Function,
        count: usize,
        masked: bool,
    },
    /// Gives all lanes the value of the first active one.
    Broadcast {
        target: RowId,
        source: RowId,
    },
    Predicate(Option<bool>),
    Load(Box<Transfer>),
    Store(Box<Transfer>),
}

/// A move of up to four consecutive components between each lane and memory.
pub(super) struct Transfer {
    pub instruction: u32,
    pub location: Location,
    pub component_bytes: usize,
    /// One for each component.
    pub rows: Vec<RowId>,
}

pub(super) enum Location {
    /// `base + (index << shift) + offset`, in 64 bits.
    Global {
        base: [RowId; 2],
        index: RowId,
        shift: u32,
        offset: i64,
    },
    Shared {
        base: RowId,
        offset: i32,
    },
    Private {
        base: RowId,
        offset: i32,
    },
    /// Outside the image, a load gives zeros and a store does nothing.
    Texel {
        image: Image,
        coordinates: [RowId; 2],
    },
}

/// A failure at an instruction.
pub(super) struct Stop {
    pub instruction: u32,
    pub cause: Box<Cause>,
}
