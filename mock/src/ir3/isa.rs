//! What an instruction says, as Mesa's `src/freedreno/isa/ir3-*.xml` describe it.
//!
//! An instruction is one 64-bit word. Registers and constants are numbered by component, so that 5 is
//! `r1.y`. Half registers have numbers of their own.

use super::opcodes::Opcode;

/// One decoded instruction. It prints as Mesa's disassembler prints it.
#[derive(Clone, Debug)]
pub struct Instruction {
    pub(super) schedule: Schedule,
    /// How many more times it runs. The destination steps each time, as do sources that ask to.
    pub(super) repeat: u8,
    pub(super) operation: Operation,
}

/// The marks that order an instruction in the pipeline. None changes its result.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Schedule {
    pub awaits_memory: bool,
    pub awaits_special: bool,
    pub joins: bool,
    pub nops: u8,
}

#[derive(Clone, Debug)]
pub(super) enum Operation {
    Nop,
    End,
    /// Jumps by `offset` instructions.
    Branch {
        when: When,
        offset: i32,
    },
    /// Masks what follows to the lanes whose `p0.x` has this value, or with `None` lifts the mask.
    Predicate(Option<bool>),
    Move {
        conversion: Conversion,
        target: u8,
        source: Source,
    },
    /// Two moves that both read before either writes.
    Swap {
        conversion: Conversion,
        targets: [u8; 2],
        sources: [u8; 2],
    },
    Arithmetic(Arithmetic),
    Load(Transfer),
    Store(Transfer),
    /// Reads the components in `mask` of one texel through the texture unit.
    Fetch {
        ty: Type,
        target: u8,
        mask: u8,
        coordinates: u8,
        sampler: u8,
        texture: u8,
    },
    LoadImage(ImageTransfer),
    StoreImage(ImageTransfer),
    Barrier(Scopes),
    Fence(Scopes),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum When {
    Always,
    If(Test),
    Either(Test, Test),
    Both(Test, Test),
}

/// A test of one component of the predicate register.
#[derive(Clone, Copy, Debug)]
pub(super) struct Test {
    pub component: u8,
    pub inverted: bool,
}

/// The global, local, read and write bits of a barrier or fence, from high to low.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scopes(pub u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    F16,
    F32,
    U16,
    U32,
    S16,
    S32,
    U8,
}

impl Type {
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::F16 | Self::U16 | Self::S16 => 2,
            Self::F32 | Self::U32 | Self::S32 => 4,
        }
    }

    /// Whether values of this type live in half registers.
    pub fn is_half(self) -> bool {
        self.bytes() < 4
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rounding {
    TowardZero,
    Even,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Conversion {
    pub from: Type,
    pub to: Type,
    pub rounding: Rounding,
}

impl Conversion {
    pub fn even(from: Type, to: Type) -> Self {
        Self { from, to, rounding: Rounding::Even }
    }
}

/// The first of the registers that a whole wave shares, `r48.x`.
pub(super) const SHARED_REGISTERS: u16 = 48 * 4;
/// `r56.x`, the first past those.
pub(super) const SHARED_REGISTERS_END: u16 = 56 * 4;
/// `a0.x`, which indexes registers and constants. That is not emulated.
pub(super) const ADDRESS_REGISTER: u16 = 61 * 4;
/// `p0.x`, the first of four predicates.
pub(super) const PREDICATE_REGISTER: u16 = 62 * 4;

/// Where a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Register(u16),
    Constant(u16),
    Immediate(u32),
    /// An entry of [`FLOAT_TABLE`].
    TableFloat(u8),
}

impl Place {
    /// The place `by` components further on.
    pub fn step(self, by: u8) -> Self {
        match self {
            Self::Register(number) => Self::Register(number + u16::from(by)),
            Self::Constant(number) => Self::Constant(number + u16::from(by)),
            Self::Immediate(_) | Self::TableFloat(_) => self,
        }
    }
}

/// The floats that an instruction can name by index.
pub(super) const FLOAT_TABLE: [(&str, f32); 12] = {
    use std::f32::consts::{E, FRAC_1_PI, LN_2, LOG2_10, LOG2_E, LOG10_2, PI};
    [
        ("0.0", 0.0),
        ("0.5", 0.5),
        ("1.0", 1.0),
        ("2.0", 2.0),
        ("e", E),
        ("pi", PI),
        ("1/pi", FRAC_1_PI),
        ("1/log2(e)", LN_2),
        ("log2(e)", LOG2_E),
        ("1/log2(10)", LOG10_2),
        ("log2(10)", LOG2_10),
        ("4.0", 4.0),
    ]
};

#[derive(Clone, Copy, Debug)]
pub(super) struct Source {
    pub place: Place,
    pub half: bool,
    /// Whether it steps with each repeat.
    pub steps: bool,
    pub negate: bool,
    pub absolute: bool,
}

impl Source {
    pub fn plain(place: Place, half: bool) -> Self {
        Self { place, half, steps: false, negate: false, absolute: false }
    }

    /// The source as repeat number `round` sees it.
    pub fn in_round(self, round: u8) -> Self {
        Self { place: self.place.step(if self.steps { round } else { 0 }), ..self }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Arithmetic {
    pub opcode: &'static Opcode,
    pub sources: Vec<Source>,
    pub target: u8,
    /// Whether it computes in 16 bits.
    pub half: bool,
    /// Whether the result goes to a half register. If that differs from `half`, it is converted.
    pub half_target: bool,
    pub saturate: bool,
}

/// A move of `count` consecutive components between registers and memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transfer {
    pub ty: Type,
    pub count: u8,
    pub data: u8,
    pub address: Address,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Address {
    /// A 64-bit register pair plus bytes.
    Global {
        base: u8,
        offset: i32,
    },
    /// A 64-bit register pair plus `(index << shift) + offset` components.
    Indexed {
        base: u8,
        index: u8,
        shift: u8,
        offset: u8,
    },
    Shared {
        base: u8,
        offset: i32,
    },
    Private {
        base: u8,
        offset: i32,
    },
}

/// A move of one texel of a two-dimensional image that bypasses the texture unit.
#[derive(Clone, Copy, Debug)]
pub(super) struct ImageTransfer {
    pub ty: Type,
    pub count: u8,
    pub data: u8,
    pub coordinates: u8,
    pub image: u8,
}
