//! Arithmetic on all lanes of a register at once, in loops that the compiler vectorises.

use crate::shader::{Half, by_lane, mask_of};

pub(super) const LANES: usize = 64;

/// One bit for each lane.
pub(super) type Mask = u64;

/// One register component of a wave. A half value takes the low 16 bits of its lane, under zeros.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub(super) struct Row(pub [u32; LANES]);

impl Row {
    pub fn splat(value: u32) -> Self {
        Self([value; LANES])
    }

    /// The lanes that are not zero.
    #[inline(always)]
    pub fn truth(&self) -> Mask {
        mask_of(&by_lane(|lane| self.0[lane] != 0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Condition {
    Lt,
    Le,
    Gt,
    Ge,
    Eq,
    Ne,
}

impl Condition {
    /// It has no branch, so that one loop serves all conditions.
    #[inline(always)]
    fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let is = |wanted: [Self; 2]| (self == wanted[0]) | (self == wanted[1]);
        is([Self::Lt, Self::Le]) & (a < b)
            | is([Self::Gt, Self::Ge]) & (a > b)
            | (is([Self::Le, Self::Ge]) | (self == Self::Eq)) & (a == b)
            | (self == Self::Ne) & (a != b)
    }
}

/// The row of a result, and those of its three sources.
pub(super) type Operands = [u16; 4];

#[inline(always)]
fn apply(rows: &mut [Row], run: &[Operands], lane: impl Fn([u32; 3]) -> u32) {
    for &[target, a, b, c] in run {
        let (a, b, c) = (&rows[usize::from(a)].0, &rows[usize::from(b)].0, &rows[usize::from(c)].0);
        rows[usize::from(target)].0 = by_lane(|index| lane([a[index], b[index], c[index]]));
    }
}

/// A type that a lane can be read as, or set from.
trait Lane {
    fn from_lane(bits: u32) -> Self;
    fn into_lane(self) -> u32;
}

macro_rules! lane_types {
    ($($ty:ty: $from:expr, $into:expr;)*) => {$(
        impl Lane for $ty {
            #[inline(always)]
            fn from_lane(bits: u32) -> Self {
                $from(bits)
            }

            #[inline(always)]
            fn into_lane(self) -> u32 {
                $into(self)
            }
        }
    )*};
}

lane_types! {
    u32: u32::from, u32::from;
    i32: u32::cast_signed, i32::cast_unsigned;
    f32: f32::from_bits, f32::to_bits;
    bool: |bits| bits != 0, u32::from;
}

macro_rules! lane {
    ($ty:ty, |$($source:ident),+| $result:expr) => {
        |[a, b, c]: [u32; 3]| {
            let [$($source,)+ ..] = [<$ty>::from_lane(a), <$ty>::from_lane(b), <$ty>::from_lane(c)];
            $result.into_lane()
        }
    };
}

macro_rules! functions {
    ($($name:ident: $ty:ty, |$($source:ident),+| $result:expr;)*) => {
        /// What a step computes in each lane.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Function {
            $($name,)*
            CompareFloat(Condition),
            CompareSigned(Condition),
            CompareUnsigned(Condition),
        }

        impl Function {
            /// Computes one result after another. It is large, so the interpreter calls it in one place.
            #[inline(always)]
            pub fn apply(self, rows: &mut [Row], run: &[Operands]) {
                match self {
                    $(Self::$name => apply(rows, run, lane!($ty, |$($source),+| $result)),)*
                    Self::CompareFloat(it) => apply(rows, run, lane!(f32, |a, b| it.holds(a, b))),
                    Self::CompareSigned(it) => apply(rows, run, lane!(i32, |a, b| it.holds(a, b))),
                    Self::CompareUnsigned(it) => apply(rows, run, lane!(u32, |a, b| it.holds(a, b))),
                }
            }

            /// The result in one lane.
            pub fn evaluate(self, sources: [u32; 3]) -> u32 {
                match self {
                    $(Self::$name => (lane!($ty, |$($source),+| $result))(sources),)*
                    Self::CompareFloat(it) => (lane!(f32, |a, b| it.holds(a, b)))(sources),
                    Self::CompareSigned(it) => (lane!(i32, |a, b| it.holds(a, b)))(sources),
                    Self::CompareUnsigned(it) => (lane!(u32, |a, b| it.holds(a, b)))(sources),
                }
            }
        }
    };
}

functions! {
    Identity: u32, |a| a;
    Select: u32, |a, b, c| if b != 0 { a } else { c };

    AddFloat: f32, |a, b| a + b;
    MulFloat: f32, |a, b| a * b;
    // The Adreno rounds the product before it adds.
    MadFloat: f32, |a, b, c| a * b + c;
    MadHalf: f32, |a, b, c| Half::from_bits(Half(a * b).to_bits()).0 + c;
    MinFloat: f32, |a, b| a.min(b);
    MaxFloat: f32, |a, b| a.max(b);
    Saturate: f32, |a| if a > 0.0 { a.min(1.0) } else { 0.0 };
    Sign: f32, |a| f32::from(a > 0.0) - f32::from(a < 0.0);
    Floor: f32, |a| a.floor();
    Ceil: f32, |a| a.ceil();
    RoundEven: f32, |a| a.round_ties_even();
    Truncate: f32, |a| a.trunc();
    Reciprocal: f32, |a| a.recip();
    Root: f32, |a| a.sqrt();
    ReciprocalRoot: f32, |a| a.sqrt().recip();
    Log2: f32, |a| a.log2();
    Exp2: f32, |a| a.exp2();
    Sin: f32, |a| a.sin();
    Cos: f32, |a| a.cos();

    Add: u32, |a, b| a.wrapping_add(b);
    Sub: u32, |a, b| a.wrapping_sub(b);
    AddThree: u32, |a, b, c| a.wrapping_add(b).wrapping_add(c);
    SaturatingAddUnsigned: u32, |a, b| a.saturating_add(b);
    SaturatingSubUnsigned: u32, |a, b| a.saturating_sub(b);
    SaturatingAddSigned: i32, |a, b| a.saturating_add(b);
    SaturatingSubSigned: i32, |a, b| a.saturating_sub(b);
    Absolute: i32, |a| a.wrapping_abs();
    MinUnsigned: u32, |a, b| a.min(b);
    MaxUnsigned: u32, |a, b| a.max(b);
    MinSigned: i32, |a, b| a.min(b);
    MaxSigned: i32, |a, b| a.max(b);
    MulLow: u32, |a, b| (a & 0xffff) * (b & 0xffff);
    MadShifted: u32, |a, b, c| (((a & 0xffff) * (b >> 16)) << 16).wrapping_add(c);
    MadUnsigned24: u32, |a, b, c| (a & 0xff_ffff).wrapping_mul(b & 0xff_ffff).wrapping_add(c);
    MadSigned24: i32, |a, b, c| (a << 8 >> 8).wrapping_mul(b << 8 >> 8).wrapping_add(c);

    And: u32, |a, b| a & b;
    Or: u32, |a, b| a | b;
    Xor: u32, |a, b| a ^ b;
    Not: u32, |a| !a;
    AndOr: u32, |a, b, c| a & b | c;
    ShiftLeft: u32, |a, b| a.wrapping_shl(b);
    ShiftRight: u32, |a, b| a.wrapping_shr(b);
    ShiftRightSigned: i32, |a, b| a.wrapping_shr(b as u32);
    ShiftLeftAnd: u32, |a, b, c| b.wrapping_shl(a) & c;
    ShiftRightAnd: u32, |a, b, c| b.wrapping_shr(a) & c;
    ShiftLeftOr: u32, |a, b, c| b.wrapping_shl(a) | c;
    ShiftRightOr: u32, |a, b, c| b.wrapping_shr(a) | c;
    ReverseBits: u32, |a| a.reverse_bits();
    CountOnes: u32, |a| a.count_ones();
    LeadingZeros: u32, |a| leading_zeros(a);
    LeadingSigns: i32, |a| leading_zeros((a ^ a >> 31) as u32);

    ExtendByte: i32, |a| a << 24 >> 24;
    ExtendShort: i32, |a| a << 16 >> 16;
    WidenHalf: u32, |a| Half::from_bits(a as u16).0;
    NarrowEven: f32, |a| u32::from(Half(a).to_bits());
    NarrowTowardZero: f32, |a| u32::from(Half::bits_toward_zero(a));
    SignedToFloatEven: i32, |a| a as f32;
    UnsignedToFloatEven: u32, |a| a as f32;
    SignedToFloatTowardZero: i32, |a| truncate_to_float(a.unsigned_abs()).copysign(a as f32);
    UnsignedToFloatTowardZero: u32, |a| truncate_to_float(a);
    FloatToSigned: f32, |a| a as i32;
    FloatToUnsigned: f32, |a| a as u32;
}

/// The GPU gives all ones where no bit is set.
fn leading_zeros(value: u32) -> u32 {
    if value == 0 { u32::MAX } else { value.leading_zeros() }
}

fn truncate_to_float(value: u32) -> f32 {
    let lost = (u32::BITS - value.leading_zeros()).saturating_sub(f32::MANTISSA_DIGITS);
    (value >> lost << lost) as f32
}
