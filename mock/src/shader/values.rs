//! What a wave loads or stores, on its way between memory and registers.

use std::iter;

use zerocopy::IntoBytes;

use super::{Outcome, blend, by_lane, each_lane, ensure_room};

/// The most that one lane moves at once.
pub type Value = [u32; 4];

/// A value for each lane. A shorter one takes the first bytes, and a load leaves the rest as they were.
#[repr(align(64))]
pub struct Values<const LANES: usize>(pub [Value; LANES]);

impl<const LANES: usize> Values<LANES> {
    #[inline(always)]
    pub fn zeros() -> Self {
        Self([[0; _]; _])
    }

    /// From each lane's first word, its second, and so on.
    #[inline(always)]
    pub fn from_words(words: [&[u32; LANES]; 4]) -> Self {
        let mut values = Self::zeros();
        for (lane, value) in values.0.iter_mut().enumerate() {
            *value = [words[0][lane], words[1][lane], words[2][lane], words[3][lane]];
        }
        values
    }

    #[inline(always)]
    pub fn to_words(&self) -> [[u32; LANES]; 4] {
        let mut words = [[0; LANES]; 4];
        for (lane, value) in self.0.iter().enumerate() {
            [words[0][lane], words[1][lane], words[2][lane], words[3][lane]] = *value;
        }
        words
    }
}

/// Compiles a block for each of the usual lengths, so that a copy in it is one instruction and no call.
macro_rules! with_length {
    ($length:ident, $block:block) => {
        with_length!($length, $block, 1 2 4 8 16)
    };
    ($length:ident, $block:block, $($usual:literal)*) => {
        match $length {
            $($usual => {
                let $length = $usual;
                $block
            })*
            _ => $block,
        }
    };
}
pub(super) use with_length;

/// A memory that no other workgroup sees. Each lane has `size` bytes of it, `stride` after the lane before.
pub struct Local {
    pub resource: &'static str,
    pub size: usize,
    pub stride: usize,
}

impl Local {
    /// Each lane's offset into the whole, once `length` bytes at `base` plus an active lane's address are checked.
    #[inline(always)]
    pub fn offsets<const LANES: usize>(
        &self,
        addresses: &[u32; LANES],
        base: u32,
        active: u64,
        length: usize,
    ) -> Outcome<[u32; LANES]> {
        let mut offsets = [0; LANES];
        blend(&mut offsets, &by_lane(|lane| addresses[lane].wrapping_add(base)), active);
        let limit = (self.size + 1).saturating_sub(length) as u32;
        if offsets.iter().fold(false, |beyond, &offset| beyond | (offset >= limit)) {
            let last = offsets.into_iter().max().unwrap_or(0);
            ensure_room(self.resource, u64::from(last) + length as u64, self.size as u64)?;
        }
        Ok(by_lane(|lane| lane as u32 * self.stride as u32 + offsets[lane]))
    }
}

/// Loads `length` bytes for every lane, from a [`Local`] memory.
#[inline(never)]
pub fn load_local(memory: &[u8], offsets: &[u32], length: usize, values: &mut [Value]) {
    with_length!(length, {
        for (value, &offset) in iter::zip(values, offsets) {
            value.as_mut_bytes()[..length].copy_from_slice(&memory[offset as usize..][..length]);
        }
    });
}

/// Stores `length` bytes for each active lane, to a [`Local`] memory.
#[inline(never)]
pub fn store_local(memory: &mut [u8], offsets: &[u32], active: u64, length: usize, values: &[Value]) {
    with_length!(length, {
        for lane in each_lane(active) {
            memory[offsets[lane] as usize..][..length].copy_from_slice(&values[lane].as_bytes()[..length]);
        }
    });
}
