//! The registers that boot uses, under AMD's names.
//!
//! A register lies at an offset, in words, from one of the segment bases that its block reports in the
//! discovery table. Each declaration makes a constant with one method per field, so that
//! `RLC_SAFE_MODE.message(1).cmd(1)` is a register together with some of its bits: to be written, merged into
//! what it holds, or waited for.

mod table;

use std::marker::PhantomData;

pub use table::ALL;
pub(crate) use table::*;

use crate::Generation;

/// A part of the GPU with registers or firmware of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Block {
    /// Graphics and compute, which also holds SDMA's registers.
    Gc,
    /// The host data path, a write buffer between BAR0 and VRAM.
    Hdp,
    /// The memory hub of everything outside [`Block::Gc`].
    Mmhub,
    /// The security processor, or PSP.
    Mp0,
    /// The power controller, or SMU.
    Mp1,
    /// The PCIe interface.
    Nbio,
    /// The interrupt handler.
    Osssys,
    /// The first copy engine.
    Sdma0,
}

/// One of the two units that translate addresses. Their registers differ only in place, and in the `GC` or
/// `MM` before their names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hub {
    /// Serves the compute and copy engines.
    Gc,
    /// Serves the rest, the security processor included.
    Mm,
}

/// Where a register lies, and the fields of it that are in use.
#[derive(Debug, Clone, Copy)]
pub struct Register {
    /// AMD's name, less any prefix that depends on the hub or the generation.
    pub name: &'static str,
    /// The block whose bases apply.
    pub block: Block,
    /// Each field's name, lowest bit and highest bit. Where generations differ, the wider field is given.
    pub fields: &'static [(&'static str, u32, u32)],
    /// Segment and offset: one for all, one per generation, or one per hub and generation.
    places: &'static [(usize, u32)],
}

impl Register {
    /// The segment, and the offset in words from its base.
    pub fn place(&self, generation: Generation) -> (usize, u32) {
        *self.places.get(generation as usize).unwrap_or(&self.places[0])
    }

    /// This register in `hub`, if it is one that both hubs have.
    pub fn in_hub(self, hub: Hub) -> Option<Self> {
        let block = if hub == Hub::Gc { Block::Gc } else { Block::Mmhub };
        let places = self.places.get(..4)?.chunks(2).nth(hub as usize)?;
        Some(Self { block, places, ..self })
    }
}

/// Some bits of a register. `R` only selects the methods that name its fields.
pub(crate) struct Bits<R> {
    pub register: Register,
    /// Words past the declared register, for the members of an array.
    pub index: u32,
    pub mask: u32,
    pub value: u32,
    fields: PhantomData<R>,
}

impl<R> Clone for Bits<R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R> Copy for Bits<R> {}

impl<R> Bits<R> {
    const fn none(register: Register) -> Self {
        Self { register, index: 0, mask: 0, value: 0, fields: PhantomData }
    }

    /// All 32 bits.
    pub fn word(self, value: u32) -> Self {
        self.masked(u32::MAX, value)
    }

    /// The bits in `mask`, for what AMD's tables leave unnamed.
    pub fn masked(self, mask: u32, value: u32) -> Self {
        debug_assert_eq!(value & !mask, 0, "a value overflows its field of {}", self.register.name);
        Self { mask: self.mask | mask, value: self.value & !mask | value, ..self }
    }

    /// The register of the same layout that lies `index` words further on.
    pub fn plus(self, index: u32) -> Self {
        Self { index, ..self }
    }

    /// The same bits in `hub`.
    pub fn of(self, hub: Hub) -> Self {
        Self { register: self.register.in_hub(hub).expect("declared for both hubs"), ..self }
    }

    /// Whether `word` has these bits.
    pub fn matches(self, word: u32) -> bool {
        word & self.mask == self.value
    }

    fn field(self, low: u32, high: u32, value: u32) -> Self {
        self.masked(u32::MAX >> (31 - high) & u32::MAX << low, value << low)
    }
}

/// Declares registers, block by block, as `NAME segment:offset | segment:offset { field: low..=high };`.
macro_rules! registers {
    ($($block:ident {$(
        $name:ident $($segment:literal : $offset:literal)|+
        $({ $($field:ident : $low:literal $(..= $high:literal)?),+ $(,)? })?;
    )+})+) => {
        $($(
            #[allow(non_camel_case_types)]
            pub(crate) enum $name {}

            pub(crate) const $name: Bits<$name> = Bits::none(Register {
                name: stringify!($name),
                block: Block::$block,
                fields: &[$($((stringify!($field), $low, [$($high,)? $low][0])),+)?],
                places: &[$(($segment, $offset)),+],
            });

            impl Bits<$name> {$($(
                pub fn $field(self, value: u32) -> Self {
                    self.field($low, [$($high,)? $low][0], value)
                }
            )+)?}
        )+)+

        /// Every declared register, for comparison with AMD's tables.
        pub const ALL: &[Register] = &[$($($name.register),+),+];
    };
}
use registers;
