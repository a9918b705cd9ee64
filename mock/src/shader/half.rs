//! Half-precision numbers, for loops that the compiler vectorises.

/// A half-precision number, held wider. It is rounded to nearest even when it is stored.
///
/// The conversions have no branch and no call, so that they vectorise, and they keep a NaN's payload.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Half(pub f32);

impl Half {
    const MIN_NORMAL: f32 = 1.0 / 16384.0;
    /// The difference between the exponent biases, in place.
    const REBIAS: u32 = (127 - 15) << 23;

    #[inline(always)]
    pub fn from_bits(bits: u16) -> Self {
        let (sign, magnitude) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff));
        let subnormal = (magnitude as i32 as f32 * (Self::MIN_NORMAL / 1024.0)).to_bits();
        let normal = (magnitude << 13) + if magnitude >= 0x7c00 { 2 * Self::REBIAS } else { Self::REBIAS };
        Self(f32::from_bits(sign | if magnitude < 0x400 { subnormal } else { normal }))
    }

    #[inline(always)]
    pub fn to_bits(self) -> u16 {
        let (sign, magnitude) = (self.0.to_bits() >> 16 & 0x8000, self.0.abs());
        let bits = magnitude.to_bits();
        // Next to 0.5, floats are as far apart as subnormal halves, so the sum does the rounding.
        let subnormal = (magnitude + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
        let normal = ((bits + 0xfff + (bits >> 13 & 1)).wrapping_sub(Self::REBIAS) >> 13).min(0x7c00);
        let number = if magnitude < Self::MIN_NORMAL { subnormal } else { normal };
        (sign | if magnitude.is_nan() { (bits >> 13 & 0x7fff).max(0x7c01) } else { number }) as u16
    }

    #[inline(always)]
    pub fn bits_toward_zero(value: f32) -> u16 {
        let nearest = Self(value).to_bits();
        nearest - u16::from(Self::from_bits(nearest).0.abs() > value.abs())
    }
}

#[cfg(test)]
mod tests {
    use half::f16;

    use super::*;

    #[test]
    fn conversions_agree_with_the_half_crate_at_and_around_every_tie() {
        for bits in (0..=u16::MAX).filter(|&bits| f16::from_bits(bits).is_finite()) {
            let value = f16::from_bits(bits).to_f32();
            assert_eq!(Half::from_bits(bits).0.to_bits(), value.to_bits(), "{bits:#x}");
            let tie = f32::midpoint(value, f16::from_bits(bits + 1).to_f32());
            for near in [value, tie.next_down(), tie, tie.next_up()] {
                assert_eq!(Half(near).to_bits(), f16::from_f32(near).to_bits(), "{near:e}");
            }
        }
    }
}
