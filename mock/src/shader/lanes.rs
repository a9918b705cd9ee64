//! Loops over the lanes of a wave. Those that are inlined take on their caller's instruction set.

use std::iter;

use zerocopy::IntoBytes;

/// Compiles a function for AVX-512 and for AVX2 too, and picks between the versions at run time.
macro_rules! vectorized {
    ($function:item) => {
        #[multiversion::multiversion(targets(
            "x86_64+avx512f+avx512bw+avx512dq+avx512vl+bmi1+bmi2+popcnt",
            "x86_64+avx2+fma+bmi1+bmi2+popcnt",
        ))]
        $function
    };
}
pub(crate) use vectorized;

/// Like `array::from_fn`, which is not always inlined.
#[inline(always)]
pub fn by_lane<T: Copy + Default, const LANES: usize>(mut value: impl FnMut(usize) -> T) -> [T; LANES] {
    let mut values = [T::default(); LANES];
    for (lane, slot) in values.iter_mut().enumerate() {
        *slot = value(lane);
    }
    values
}

/// The lanes of a mask, in rising order.
#[inline(always)]
pub fn each_lane(mut mask: u64) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % u64::BITS as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The lanes for which something holds.
#[inline(always)]
pub fn mask_of(flags: &[bool; 64]) -> u64 {
    // The product has the lowest bit of each of the eight bytes in its top byte.
    let pack = |eight: [u8; 8]| u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_bytes().as_chunks().0.iter().rfold(0, |mask, &eight| mask << 8 | pack(eight))
}

vectorized! {
    /// Takes the lanes in `mask` from `new`. Most instructions have all lanes, so it is kept out of their way.
    #[inline(never)]
    pub fn blend<const LANES: usize>(old: &mut [u32; LANES], new: &[u32; LANES], mask: u64) {
        for (half, (old, new)) in iter::zip(old.as_chunks_mut::<32>().0, new.as_chunks::<32>().0).enumerate() {
            for lane in 0..32 {
                let taken = u32::from((mask >> (32 * half)) as u32 & 1 << lane != 0).wrapping_neg();
                old[lane] = old[lane] & !taken | new[lane] & taken;
            }
        }
    }
}
