//! The arithmetic opcodes: how each is encoded, how it reads its sources, and what it computes.
//!
//! Numbers are from Mesa's `ir3-cat2.xml` to `ir3-cat4.xml`, and meanings from `ir3_compiler_nir.c`.

use Domain::{Bits, Float, Signed, SignedBits, Unsigned};

use super::isa::Type;
use super::lanes::Function::{self, *};

/// How an opcode reads its sources, which decides what `(neg)` does and how half registers widen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Domain {
    Float,
    Unsigned,
    Signed,
    /// `(neg)` inverts each bit.
    Bits,
    /// As `Bits`, with the top one as a sign.
    SignedBits,
}

impl Domain {
    /// The type of its values in half or full registers.
    pub fn ty(self, half: bool) -> Type {
        let (narrow, wide) = match self {
            Float => (Type::F16, Type::F32),
            Signed | SignedBits => (Type::S16, Type::S32),
            Unsigned | Bits => (Type::U16, Type::U32),
        };
        if half { narrow } else { wide }
    }
}

#[derive(Debug)]
pub(super) struct Opcode {
    code: u8,
    pub name: &'static str,
    pub arity: usize,
    pub domain: Domain,
    pub function: Function,
}

impl Opcode {
    /// Whether it gives the right result on half sources that were widened.
    pub fn widens(&self, saturate: bool) -> bool {
        !matches!(self.function, ReverseBits | LeadingZeros | LeadingSigns)
            && (!saturate || self.domain == Float)
    }

    /// What it computes under `(sat)`, if that is defined. Floats are clamped afterwards.
    pub fn saturating(&self) -> Option<Function> {
        match (self.domain, self.function) {
            (_, CompareFloat(_)) => None,
            (Float, function) => Some(function),
            (Unsigned, Add) => Some(SaturatingAddUnsigned),
            (Unsigned, Sub) => Some(SaturatingSubUnsigned),
            (Signed, Add) => Some(SaturatingAddSigned),
            (Signed, Sub) => Some(SaturatingSubSigned),
            _ => None,
        }
    }
}

/// A family of opcodes that share an encoding.
pub(super) struct Table(&'static [Opcode]);

impl Table {
    pub fn find(&self, code: u8) -> Option<&'static Opcode> {
        self.0.iter().find(|opcode| opcode.code == code)
    }
}

const fn op(code: u8, name: &'static str, arity: usize, domain: Domain, function: Function) -> Opcode {
    Opcode { code, name, arity, domain, function }
}

/// Category 2, without the comparisons.
pub(super) const BINARY: Table = Table(&[
    op(0, "add.f", 2, Float, AddFloat),
    op(1, "min.f", 2, Float, MinFloat),
    op(2, "max.f", 2, Float, MaxFloat),
    op(3, "mul.f", 2, Float, MulFloat),
    op(4, "sign.f", 1, Float, Sign),
    op(6, "absneg.f", 1, Float, Identity),
    op(9, "floor.f", 1, Float, Floor),
    op(10, "ceil.f", 1, Float, Ceil),
    op(11, "rndne.f", 1, Float, RoundEven),
    op(13, "trunc.f", 1, Float, Truncate),
    op(16, "add.u", 2, Unsigned, Add),
    op(17, "add.s", 2, Signed, Add),
    op(18, "sub.u", 2, Unsigned, Sub),
    op(19, "sub.s", 2, Signed, Sub),
    op(22, "min.u", 2, Unsigned, MinUnsigned),
    op(23, "min.s", 2, Signed, MinSigned),
    op(24, "max.u", 2, Unsigned, MaxUnsigned),
    op(25, "max.s", 2, Signed, MaxSigned),
    op(26, "absneg.s", 1, Signed, Identity),
    op(28, "and.b", 2, Bits, And),
    op(29, "or.b", 2, Bits, Or),
    op(30, "not.b", 1, Bits, Not),
    op(31, "xor.b", 2, Bits, Xor),
    op(48, "mul.u24", 2, Unsigned, MadUnsigned24),
    op(49, "mul.s24", 2, Signed, MadSigned24),
    op(50, "mull.u", 2, Unsigned, MulLow),
    op(51, "bfrev.b", 1, Bits, ReverseBits),
    op(52, "clz.s", 1, Signed, LeadingSigns),
    op(53, "clz.b", 1, Bits, LeadingZeros),
    op(54, "shl.b", 2, Bits, ShiftLeft),
    op(55, "shr.b", 2, Bits, ShiftRight),
    op(56, "ashr.b", 2, SignedBits, ShiftRightSigned),
    op(61, "cbits.b", 1, Bits, CountOnes),
]);

/// The comparisons of category 2, by opcode and then by their three bits of condition.
pub(super) const COMPARISONS: [(u8, Table); 3] = {
    use super::lanes::Condition::{Eq, Ge, Gt, Le, Lt, Ne};
    macro_rules! conditions {
        ($name:literal, $domain:expr, $function:expr) => {
            Table(
                const {
                    &[
                        op(0, concat!($name, ".lt"), 2, $domain, $function(Lt)),
                        op(1, concat!($name, ".le"), 2, $domain, $function(Le)),
                        op(2, concat!($name, ".gt"), 2, $domain, $function(Gt)),
                        op(3, concat!($name, ".ge"), 2, $domain, $function(Ge)),
                        op(4, concat!($name, ".eq"), 2, $domain, $function(Eq)),
                        op(5, concat!($name, ".ne"), 2, $domain, $function(Ne)),
                    ]
                },
            )
        };
    }
    [
        (5, conditions!("cmps.f", Float, CompareFloat)),
        (20, conditions!("cmps.u", Unsigned, CompareUnsigned)),
        (21, conditions!("cmps.s", Signed, CompareSigned)),
    ]
};

/// Category 3, on full registers.
pub(super) const TERNARY: Table = Table(&[
    op(3, "madsh.m16", 3, Unsigned, MadShifted),
    op(4, "mad.u24", 3, Unsigned, MadUnsigned24),
    op(5, "mad.s24", 3, Signed, MadSigned24),
    op(7, "mad.f32", 3, Float, MadFloat),
    op(9, "sel.b32", 3, Bits, Select),
    op(15, "sad.s32", 3, Signed, AddThree),
]);

/// Category 3, on half registers.
pub(super) const TERNARY_HALF: Table = Table(&[
    op(6, "mad.f16", 3, Float, MadHalf),
    op(8, "sel.b16", 3, Bits, Select),
    op(14, "sad.s16", 3, Signed, AddThree),
]);

/// The second form of category 3, which takes immediates. The first source shifts the second.
pub(super) const SHIFT_AND_MASK: Table = Table(&[
    op(8, "shrm", 3, Bits, ShiftRightAnd),
    op(9, "shlm", 3, Bits, ShiftLeftAnd),
    op(10, "shrg", 3, Bits, ShiftRightOr),
    op(11, "shlg", 3, Bits, ShiftLeftOr),
    op(12, "andg", 3, Bits, AndOr),
]);

/// Category 4, the special function unit.
pub(super) const SPECIAL: Table = Table(&[
    op(0, "rcp", 1, Float, Reciprocal),
    op(1, "rsq", 1, Float, ReciprocalRoot),
    op(2, "log2", 1, Float, Log2),
    op(3, "exp2", 1, Float, Exp2),
    op(4, "sin", 1, Float, Sin),
    op(5, "cos", 1, Float, Cos),
    op(6, "sqrt", 1, Float, Root),
    op(9, "hrsq", 1, Float, ReciprocalRoot),
    op(10, "hlog2", 1, Float, Log2),
    op(11, "hexp2", 1, Float, Exp2),
]);
