//! Arithmetic on all lanes of a register at once, in loops that the compiler vectorises.

use std::array;

use half::f16;

use crate::shader::vectorized;

pub(super) const LANES: usize = 64;
/// Lanes that are loaded before any is stored, so that a target may also be a source.
const CHUNK: usize = 16;

/// One bit for each lane.
pub(super) type Mask = u64;

/// One register component of a wave. A half value takes the low 16 bits of its lane, under zeros.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub(super) struct Row(pub [u32; LANES]);

/// The bit of each lane within its half of a [`Mask`].
const LANE_BITS: [u32; 32] = {
    let mut bits = [0; 32];
    let mut lane = 0;
    while lane < 32 {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

impl Row {
    pub fn splat(value: u32) -> Self {
        Self([value; LANES])
    }

    /// The lanes that are not zero.
    #[inline(always)]
    pub fn truth(&self) -> Mask {
        let [low, high] = array::from_fn(|half| {
            let lanes = self.0[half * 32..][..32].iter().zip(LANE_BITS);
            lanes.fold(0, |mask, (&value, bit)| mask | if value != 0 { bit } else { 0 })
        });
        Mask::from(high) << 32 | Mask::from(low)
    }

    /// Takes the lanes in `mask` from `other`.
    #[inline(always)]
    pub fn blend(&mut self, other: &Self, mask: Mask) {
        for (half, bits) in [mask as u32, (mask >> 32) as u32].into_iter().enumerate() {
            for (offset, bit) in LANE_BITS.into_iter().enumerate() {
                let (lane, take) = (half * 32 + offset, u32::from(bits & bit != 0).wrapping_neg());
                self.0[lane] = self.0[lane] & !take | other.0[lane] & take;
            }
        }
    }
}

/// The lanes of a mask, in rising order.
pub(super) fn each_lane(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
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

/// Sets the row `target` from three others.
pub(super) type Kernel = fn(rows: &mut [Row], target: usize, sources: [u16; 3]);

vectorized! {
    fn apply<F: Fn(u32, u32, u32) -> u32>(rows: &mut [Row], target: usize, sources: [u16; 3], lane: F) {
        for chunk in 0..LANES / CHUNK {
            let load = |source: usize| rows[usize::from(sources[source])].0.as_chunks::<CHUNK>().0[chunk];
            let (a, b, c) = (load(0), load(1), load(2));
            let results = &mut rows[target].0.as_chunks_mut::<CHUNK>().0[chunk];
            for index in 0..CHUNK {
                results[index] = lane(a[index], b[index], c[index]);
            }
        }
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

macro_rules! kernel {
    ($ty:ty, |$($source:ident),+| $result:expr) => {
        |rows, target, sources| {
            apply(rows, target, sources, |a, b, c| {
                let [$($source,)+ ..] = [<$ty>::from_lane(a), <$ty>::from_lane(b), <$ty>::from_lane(c)];
                $result.into_lane()
            })
        }
    };
}

macro_rules! comparison {
    ($ty:ty, $condition:expr) => {
        match $condition {
            Condition::Lt => kernel!($ty, |a, b| a < b),
            Condition::Le => kernel!($ty, |a, b| a <= b),
            Condition::Gt => kernel!($ty, |a, b| a > b),
            Condition::Ge => kernel!($ty, |a, b| a >= b),
            Condition::Eq => kernel!($ty, |a, b| a == b),
            Condition::Ne => kernel!($ty, |a, b| a != b),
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
            pub fn kernel(self) -> Kernel {
                match self {
                    $(Self::$name => kernel!($ty, |$($source),+| $result),)*
                    Self::CompareFloat(condition) => comparison!(f32, condition),
                    Self::CompareSigned(condition) => comparison!(i32, condition),
                    Self::CompareUnsigned(condition) => comparison!(u32, condition),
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
    MadHalf: f32, |a, b, c| f16::from_f32(a * b).to_f32() + c;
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
    WidenHalf: u32, |a| widen_half(a);
    NarrowEven: f32, |a| u32::from(f16::from_f32(a).to_bits());
    NarrowTowardZero: f32, |a| narrow_toward_zero(a);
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

/// Unlike the `half` crate's scalar conversion, this one vectorises.
#[inline(always)]
fn widen_half(bits: u32) -> u32 {
    const REBIAS: f32 = (1u128 << (127 - 15)) as f32;
    const SMALLEST: f32 = 1.0 / (1 << 24) as f32;
    let magnitude = bits & 0x7fff;
    let widened = match magnitude {
        ..0x400 => (magnitude as i32 as f32 * SMALLEST).to_bits(),
        0x400..0x7c00 => (magnitude << 13) + REBIAS.to_bits() - 1f32.to_bits(),
        _ => magnitude << 13 | f32::INFINITY.to_bits(),
    };
    widened | (bits & 0x8000) << 16
}

fn narrow_toward_zero(value: f32) -> u32 {
    let nearest = f16::from_f32(value);
    u32::from(nearest.to_bits()) - u32::from(nearest.to_f32().abs() > value.abs())
}

fn truncate_to_float(value: u32) -> f32 {
    let lost = (u32::BITS - value.leading_zeros()).saturating_sub(f32::MANTISSA_DIGITS);
    (value >> lost << lost) as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_half_widens_as_the_half_crate_has_it() {
        for bits in 0..=u16::MAX {
            let (ours, theirs) = (f32::from_bits(widen_half(bits.into())), f16::from_bits(bits).to_f32());
            assert!(ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan(), "{bits:#x}");
        }
    }
}
