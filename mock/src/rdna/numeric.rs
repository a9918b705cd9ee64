//! Arithmetic that Rust does not have, or has with other corner cases.

use super::operation::{Halves, Value};
pub(crate) use crate::shader::Half;

impl Halves {
    #[inline(always)]
    pub fn unpack(self) -> [f32; 2] {
        [Half::from_bits(self.0 as u16).0, Half::from_bits((self.0 >> 16) as u16).0]
    }
}

/// The two brain floats in a register.
#[inline(always)]
pub fn unpack_bf16(bits: u32) -> [f32; 2] {
    [f32::from_bits(bits << 16), f32::from_bits(bits & 0xffff_0000)]
}

#[inline(always)]
pub fn pack(low: u16, high: u16) -> u32 {
    u32::from(low) | u32::from(high) << 16
}

/// A float of any width. Rare operations are written once, on `f64`.
pub trait Float: Value + PartialOrd {
    const BITS: u32;
    const MANTISSA_BITS: i32;
    const MAX_EXPONENT: i32;
    fn widen(self) -> f64;
    fn narrow(value: f64) -> Self;
}

macro_rules! floats {
    ($($rust:ty: $bits:literal, $mantissa:literal, $exponent:literal, $widen:expr, $narrow:expr;)*) => {$(
        impl Float for $rust {
            const BITS: u32 = $bits;
            const MANTISSA_BITS: i32 = $mantissa;
            const MAX_EXPONENT: i32 = $exponent;

            #[inline(always)]
            fn widen(self) -> f64 {
                ($widen)(self)
            }

            #[inline(always)]
            fn narrow(value: f64) -> Self {
                ($narrow)(value)
            }
        }
    )*};
}

floats! {
    Half: 16, 10, 15, |Half(value)| f64::from(value), |value| Half(round_to_odd(value));
    f32: 32, 23, 127, f64::from, |value| value as f32;
    f64: 64, 52, 1023, f64::from, f64::from;
}

/// Narrows so that a second rounding, to half precision, gives what one rounding would.
#[inline(always)]
fn round_to_odd(value: f64) -> f32 {
    const DROPPED: u64 = (1 << 29) - 1;
    let bits = value.to_bits();
    f64::from_bits((bits | ((bits & DROPPED) + DROPPED)) & !DROPPED) as f32
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

fn is_subnormal<F: Float>(value: f64) -> bool {
    value.abs() < power_of_two(1 - F::MAX_EXPONENT)
}

#[inline(always)]
fn is_nan<F: Float>(value: F) -> bool {
    value.partial_cmp(&value).is_none()
}

/// The smaller number, with -0 below +0. A NaN loses.
#[inline(always)]
pub fn min<F: Float>(a: F, b: F) -> F {
    let smaller = if (a < b) | is_nan(b) { a } else { b };
    if a == b { F::decode(a.encode() | b.encode()) } else { smaller }
}

/// The larger number, with +0 above -0. A NaN loses.
#[inline(always)]
pub fn max<F: Float>(a: F, b: F) -> F {
    let larger = if (a > b) | is_nan(b) { a } else { b };
    if a == b { F::decode(a.encode() & b.encode()) } else { larger }
}

pub fn median<F: Float>(a: F, b: F, c: F) -> F {
    if is_nan(a) | is_nan(b) | is_nan(c) { min(min(a, b), c) } else { max(min(a, b), min(max(a, b), c)) }
}

/// What `clamp` does to a float. A NaN becomes 0.
#[inline(always)]
pub fn saturate<F: Float>(value: F) -> F {
    min(max(value, F::narrow(0.0)), F::narrow(1.0))
}

/// The transcendental unit has no single-precision subnormals.
#[inline(always)]
pub fn flush(value: f32) -> f32 {
    if value.abs() < f32::MIN_POSITIVE { 0f32.copysign(value) } else { value }
}

pub fn fraction<F: Float>(value: F) -> F {
    let below_one = 1.0 - power_of_two(-1 - F::MANTISSA_BITS);
    let fraction = value.widen() - value.widen().floor();
    F::narrow(if fraction > below_one { below_one } else { fraction })
}

#[inline(always)]
pub fn ldexp<F: Float>(value: F, exponent: i32) -> F {
    F::narrow(match F::BITS {
        64 => libm::ldexp(value.widen(), exponent),
        _ => value.widen() * power_of_two(exponent.clamp(-300, 300)),
    })
}

/// The mantissa in [0.5, 1) and its exponent. Zeros, infinities and NaNs stay, with an exponent of 0.
#[inline(always)]
pub fn frexp<F: Float>(value: F) -> (F, i32) {
    let wide = value.widen();
    let (mantissa, exponent) = if F::BITS == 64 {
        libm::frexp(wide)
    } else {
        let exponent = (wide.to_bits() >> 52 & 0x7ff) as i32 - 1022;
        (f64::from_bits(wide.to_bits() & !(0x7ff << 52) | 1022 << 52), exponent)
    };
    if wide.is_finite() & (wide != 0.0) { (F::narrow(mantissa), exponent) } else { (value, 0) }
}

/// Whether `classes` has the bit of the value's class: the two NaNs, then from -inf up to +inf.
pub fn is_in_class<F: Float>(value: F, classes: u32) -> bool {
    let (wide, bits) = (value.widen(), value.encode());
    let rank = u32::from(wide != 0.0) + u32::from(!is_subnormal::<F>(wide)) + u32::from(wide.is_infinite());
    let class = match bits >> (F::BITS - 1) {
        _ if wide.is_nan() => (bits >> (F::MANTISSA_BITS - 1) & 1) as u32,
        0 => 6 + rank,
        _ => 5 - rank,
    };
    classes >> class & 1 != 0
}

/// The power of two by which a division keeps its steps clear of subnormals.
fn division_shift<F: Float>() -> i32 {
    2 * F::BITS as i32
}

/// Scales `value`, which is the denominator or the numerator. The flag says that only one of the two is
/// scaled, so that [`divide_fused`] must undo it.
pub fn divide_scale<F: Float>(value: F, denominator: F, numerator: F) -> (F, bool) {
    let (bottom, top, shift) = (denominator.widen(), numerator.widen(), division_shift::<F>());
    if bottom == 0.0 || top == 0.0 {
        return (F::narrow(f64::NAN), false);
    }
    let exponent = |value: F| (value.encode() >> F::MANTISSA_BITS) as i32 & (2 * F::MAX_EXPONENT + 1);
    let only = |chosen: F, shift| (if value == chosen { ldexp(value, shift) } else { value }, true);
    let huge_quotient = exponent(numerator) - exponent(denominator) >= (F::MAX_EXPONENT + 1) / 4 * 3;
    match (is_subnormal::<F>(1.0 / bottom), is_subnormal::<F>(top / bottom)) {
        _ if huge_quotient => only(denominator, shift),
        _ if is_subnormal::<F>(bottom) => (ldexp(value, shift), false),
        (true, true) => only(denominator, -shift),
        (true, false) => (ldexp(value, -shift), false),
        (false, true) => only(numerator, shift),
        _ if exponent(numerator) <= F::MANTISSA_BITS + 1 => (ldexp(value, shift), false),
        _ => (value, false),
    }
}

/// The last step of a division: a quotient was scaled down if it is large, and up if it is small.
pub fn divide_fused<F: Float>(a: F, b: F, quotient: F, scaled: bool, fused: fn(F, F, F) -> F) -> F {
    if !scaled {
        return fused(a, b, quotient);
    }
    let shift = if quotient.widen().abs() >= 1.0 { division_shift::<F>() } else { -division_shift::<F>() };
    F::narrow(a.widen().mul_add(b.widen(), quotient.widen()) * power_of_two(shift))
}

/// Gives a quotient its sign, and the results that zeros, infinities and NaNs call for.
pub fn divide_fixup<F: Float>(quotient: F, denominator: F, numerator: F) -> F {
    let (bottom, top) = (denominator.widen(), numerator.widen());
    if !bottom.is_finite() || !top.is_finite() || bottom == 0.0 || top == 0.0 {
        return F::narrow(top / bottom);
    }
    // Only an overflow in the steps before leaves a NaN here.
    let magnitude = if is_nan(quotient) { f64::INFINITY } else { quotient.widen() };
    F::narrow(magnitude.copysign(top * bottom))
}

#[cfg(test)]
mod tests {
    use half::f16;

    use super::Half;

    #[test]
    fn halves_convert_as_the_half_crate_does() {
        for bits in 0..=u16::MAX {
            let wide = Half::from_bits(bits);
            assert_eq!(wide.to_bits(), bits);
            if wide.0.is_finite() {
                assert_eq!(wide.0.to_bits(), f16::from_bits(bits).to_f32().to_bits());
                let tie = (wide.0 + Half::from_bits(bits + 1).0.clamp(-65536.0, 65536.0)) / 2.0;
                for value in [tie.next_down(), tie, tie.next_up()] {
                    assert_eq!(Half(value).to_bits(), f16::from_f32(value).to_bits(), "{value}");
                }
            }
        }
    }
}
