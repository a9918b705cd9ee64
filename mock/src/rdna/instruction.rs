//! A decoded instruction.

use super::crosslane::Pattern;
use super::operation::{Operation, Type};
use super::table::{Control, Space, Transfer};
use super::wave::Row;

/// One instruction. It displays in LLVM's syntax, without what has no meaning here: the suffix that names
/// the encoding, cache policies, and the operands of waits and hints.
pub struct Instruction {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    pub(super) size: usize,
}

impl Instruction {
    /// Its length in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Its name in LLVM, or that of the first half of a dual instruction.
    pub fn mnemonic(&self) -> &'static str {
        self.name
    }

    /// Whether it only waits, guides the scheduler or maintains a cache. The emulator skips those.
    pub fn is_hint(&self) -> bool {
        matches!(self.kind, Kind::Hint)
    }
}

pub enum Kind {
    Compute(Compute),
    /// Two operations that both read before either writes, and the name of the second.
    Dual(Compute, &'static str, Compute),
    Access(Access),
    Flow(Flow),
    Hint,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    None,
    /// SCC too.
    Scalar(Row),
    Vector(u32),
    Integer(i32),
    /// An index into [`INLINE_FLOATS`].
    Float(usize),
    Literal(u32),
    /// The 16 bits in a SOPK instruction, extended.
    Short(i32),
}

/// The last is 1 / (2 pi), which the hardware has a unit below the nearest double.
pub const INLINE_FLOATS: [f64; 9] =
    [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, f64::from_bits(0x3fc4_5f30_6dc9_c882)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Scalar,
    Vector,
    /// VOP3P, in which the modifiers are per half.
    Packed,
    Dual,
}

pub struct Compute {
    pub operation: &'static Operation,
    pub encoding: Encoding,
    pub result: Operand,
    pub flag: Operand,
    pub sources: [Operand; 4],
    pub modifiers: Modifiers,
    pub dpp: Option<Dpp>,
}

/// Bit `n` of each field is for source `n`.
#[derive(Clone, Copy, Default)]
pub struct Modifiers {
    /// `op_sel`: take the high half. Bit 3 is for the result.
    pub select: u8,
    /// `op_sel_hi`: the same for the upper of two packed operations. In a mixed one, the source is a half.
    pub select_upper: u8,
    pub negate: u8,
    /// In a packed operation this is `neg_hi`.
    pub absolute: u8,
    pub clamp: bool,
}

pub const RESULT_BIT: usize = 3;

pub fn has_bit(bits: u8, index: usize) -> bool {
    bits >> index & 1 != 0
}

/// A data-parallel primitive: the first source comes from other lanes.
#[derive(Clone, Copy)]
pub struct Dpp {
    pub pattern: Pattern,
    /// The rows of 16 lanes, and the banks of 4 in each, that are written.
    pub rows: u32,
    pub banks: u32,
    pub fetch_inactive: bool,
    /// Whether a lane without a source reads 0, or is not written.
    pub zero_missing: bool,
}

pub struct Access {
    pub transfer: &'static Transfer,
    pub result: Operand,
    /// What is added to the base: each lane's offset, or without a base its whole address.
    pub address: Operand,
    pub base: Operand,
    /// With two addresses, this holds a byte for each.
    pub offset: i32,
    pub data: [Operand; 2],
}

impl Access {
    /// The types of `address` and `base`.
    pub fn address_types(&self) -> (Type, Type) {
        match self.transfer.space {
            Space::Lds | Space::Scratch => (Type::B32, Type::B32),
            _ if self.base == Operand::None => (Type::U64, Type::U64),
            _ => (Type::B32, Type::U64),
        }
    }
}

pub struct Flow {
    pub control: Control,
    pub result: Operand,
    pub source: Operand,
    /// For a branch, the distance in words from the next instruction.
    pub immediate: i16,
}
