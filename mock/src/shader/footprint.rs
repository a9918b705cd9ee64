//! The exact bytes that a dispatch touched, as one bit for each byte of each page.

use std::iter;
use std::ops::Range;

use super::{PAGE_SIZE, by_lane, mask_of};

const WORD_BITS: usize = u64::BITS as usize;

/// A set of offsets within one page.
#[derive(Clone, Debug)]
pub(crate) struct ByteSet([u64; PAGE_SIZE / WORD_BITS]);

impl Default for ByteSet {
    fn default() -> Self {
        Self([0; _])
    }
}

impl ByteSet {
    /// The offsets whose flags are set.
    pub fn from_flags(flags: &[bool; PAGE_SIZE]) -> Self {
        Self(by_lane(|word| mask_of(&flags.as_chunks().0[word])))
    }

    /// Adds a range that is not empty.
    #[inline(always)]
    pub fn insert(&mut self, start: usize, length: usize) {
        let (word, bit) = (start / WORD_BITS, start % WORD_BITS);
        if bit + length <= WORD_BITS {
            self.0[word] |= u64::MAX >> (WORD_BITS - length) << bit;
        } else {
            let last = start + length - 1;
            self.0[word] |= u64::MAX << bit;
            (word + 1..last / WORD_BITS).for_each(|whole| self.0[whole] = u64::MAX);
            self.0[last / WORD_BITS] |= u64::MAX >> (WORD_BITS - 1 - last % WORD_BITS);
        }
    }

    pub fn add(&mut self, other: &Self) {
        iter::zip(&mut self.0, &other.0).for_each(|(ours, theirs)| *ours |= theirs);
    }

    /// The lowest offset that is in both sets.
    pub fn first_shared(&self, other: &Self) -> Option<usize> {
        let shared = iter::zip(&self.0, &other.0).map(|(ours, theirs)| ours & theirs);
        let (index, word) = shared.enumerate().find(|&(_, word)| word != 0)?;
        Some(index * WORD_BITS + word.trailing_zeros() as usize)
    }

    /// The runs of consecutive offsets, in rising order.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let run_from = |offset| {
            let start = self.next(offset, true)?;
            Some(start..self.next(start, false).unwrap_or(PAGE_SIZE))
        };
        iter::successors(run_from(0), move |run| run_from(run.end))
    }

    /// The first offset at or after `from` that is in the set, or that is not.
    fn next(&self, from: usize, present: bool) -> Option<usize> {
        (from / WORD_BITS..self.0.len()).find_map(|index| {
            let word = if present { self.0[index] } else { !self.0[index] };
            let ahead = word & u64::MAX << from.saturating_sub(index * WORD_BITS);
            (ahead != 0).then(|| index * WORD_BITS + ahead.trailing_zeros() as usize)
        })
    }
}

/// What was done to one page.
#[derive(Clone, Debug, Default)]
pub(crate) struct PageUse {
    pub read: ByteSet,
    pub written: ByteSet,
}

/// The GPU virtual addresses that a dispatch read and wrote.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// Sorted by address.
    pub(crate) pages: Vec<(u64, PageUse)>,
}

impl Footprint {
    /// The ranges read, in rising order. None crosses a page boundary.
    pub fn reads(&self) -> impl Iterator<Item = Range<u64>> {
        self.ranges(|page| &page.read)
    }

    /// The ranges written, in rising order. None crosses a page boundary.
    pub fn writes(&self) -> impl Iterator<Item = Range<u64>> {
        self.ranges(|page| &page.written)
    }

    fn ranges(&self, set: fn(&PageUse) -> &ByteSet) -> impl Iterator<Item = Range<u64>> {
        self.pages.iter().flat_map(move |(address, page)| {
            set(page).runs().map(move |run| address + run.start as u64..address + run.end as u64)
        })
    }
}
