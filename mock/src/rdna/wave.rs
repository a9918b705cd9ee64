//! The registers of one wave.
//!
//! Everything that an instruction can name is a row of 32 lanes. A scalar register or a constant has
//! the same value in each lane, so an operation never asks what kind of operand it has.

use std::ops::{Index, IndexMut};

use crate::shader::{blend, by_lane, each_lane};

pub const LANES: usize = 32;

/// What registers and LDS hold before they are written: a NaN, and no likely address.
pub const POISON: u32 = 0x7ffb_adbd;

/// One value for each lane.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Lanes(pub [u32; LANES]);

impl Lanes {
    #[inline(always)]
    pub fn splat(value: u32) -> Self {
        Self([value; _])
    }

    #[inline(always)]
    pub fn from_fn(value: impl FnMut(usize) -> u32) -> Self {
        Self(by_lane(value))
    }
}

/// The number of a row. Scalar registers come first, under their numbers in the encoding.
pub type Row = u32;

pub const VCC: Row = 106;
pub const TTMP0: Row = 108;
pub const NULL: Row = 124;
pub const M0: Row = 125;
pub const EXEC: Row = 126;
pub const SCALARS: Row = 128;
/// Only its first lane is kept up.
pub const SCC: Row = SCALARS;
/// A mask with every lane in it.
pub const ALL_LANES: Row = SCC + 1;
/// Values on their way through one instruction.
pub const TEMPORARIES: Row = ALL_LANES + 1;
pub const VECTORS: Row = TEMPORARIES + 48;
pub const CONSTANTS: Row = VECTORS + 256;

pub struct Wave {
    pub rows: Vec<Lanes>,
    /// The private memory of each lane in turn.
    pub scratch: Vec<u8>,
}

impl Wave {
    pub fn new(scratch_per_lane: usize) -> Self {
        let rows = vec![Lanes::splat(POISON); CONSTANTS as usize];
        let mut wave = Self { rows, scratch: vec![0; scratch_per_lane * LANES] };
        wave.set_scalar(ALL_LANES, u32::MAX);
        wave
    }

    #[inline(always)]
    pub fn scalar(&self, row: Row) -> u32 {
        self[row].0[0]
    }

    #[inline(always)]
    pub fn set_scalar(&mut self, row: Row, value: u32) {
        self[row] = Lanes::splat(value);
    }

    /// One lane of the 64-bit value in this row and the next.
    #[inline(always)]
    pub fn pair(&self, row: Row, lane: usize) -> u64 {
        u64::from(self[row].0[lane]) | u64::from(self[row + 1].0[lane]) << 32
    }

    /// Writes the lanes that are in `mask`.
    #[inline(always)]
    pub fn write(&mut self, row: Row, mask: u32, new: &Lanes) {
        let old = &mut self[row];
        if mask == u32::MAX {
            *old = *new;
        } else {
            blend(&mut old.0, &new.0, mask.into());
        }
    }
}

impl Index<Row> for Wave {
    type Output = Lanes;

    #[inline(always)]
    fn index(&self, row: Row) -> &Lanes {
        &self.rows[row as usize]
    }
}

impl IndexMut<Row> for Wave {
    #[inline(always)]
    fn index_mut(&mut self, row: Row) -> &mut Lanes {
        &mut self.rows[row as usize]
    }
}

#[inline(always)]
pub fn has_lane(mask: u32, lane: usize) -> bool {
    mask & 1 << lane != 0
}

/// The lanes in a mask, in rising order.
#[inline(always)]
pub fn lanes_of(mask: u32) -> impl Iterator<Item = usize> {
    each_lane(mask.into()).map(|lane| lane % LANES)
}
