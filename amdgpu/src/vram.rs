//! The VRAM allocator.
//!
//! All of VRAM is mapped at boot, so an allocation is bookkeeping on the host and costs no transfer. A heap
//! hands out the smallest free range that fits, and joins neighbours as they come back.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Error, Result};

/// The alignment of every block, which is what code, scratch memory and rings need.
pub(crate) const ALIGNMENT: u64 = 256;

/// A range of virtual addresses to allocate from.
#[derive(Debug, Clone)]
pub(crate) struct Heap {
    free: Arc<Mutex<FreeRanges>>,
}

impl Heap {
    pub fn new(addresses: Range<u64>) -> Self {
        let mut free = FreeRanges::default();
        free.insert(addresses.start, addresses.end - addresses.start);
        Self { free: Arc::new(Mutex::new(free)) }
    }

    /// A block of at least `size` bytes, which hold whatever they held before.
    pub fn allocate(&self, size: u64) -> Result<Block> {
        let mut free = self.lock();
        let rounded = size.max(1).checked_next_multiple_of(ALIGNMENT).unwrap_or(u64::MAX);
        match free.take(rounded) {
            Some(address) => Ok(Block { address, size: rounded, heap: self.clone() }),
            None => Err(Error::OutOfMemory {
                wanted: size,
                free: free.by_address.values().sum(),
                largest: free.by_size.last().map_or(0, |&(size, _)| size),
            }),
        }
    }

    fn lock(&self) -> MutexGuard<'_, FreeRanges> {
        self.free.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// VRAM that goes back to its heap when dropped. Keep it until the work that uses it is submitted.
#[derive(Debug)]
pub struct Block {
    address: u64,
    size: u64,
    heap: Heap,
}

impl Block {
    /// The virtual address of the first byte.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The number of bytes, which is a multiple of 256.
    pub fn size(&self) -> u64 {
        self.size
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.heap.lock().give_back(self.address, self.size);
    }
}

/// The same ranges in two orders: by address to find neighbours, and by size to find a fit.
#[derive(Debug, Default)]
struct FreeRanges {
    by_address: BTreeMap<u64, u64>,
    by_size: BTreeSet<(u64, u64)>,
}

impl FreeRanges {
    fn take(&mut self, size: u64) -> Option<u64> {
        let &(found, address) = self.by_size.range((size, 0)..).next()?;
        self.remove(address);
        if found > size {
            self.insert(address + size, found - size);
        }
        Some(address)
    }

    fn give_back(&mut self, mut address: u64, mut size: u64) {
        size += self.remove(address + size);
        if let Some((&before, &len)) = self.by_address.range(..address).next_back()
            && before + len == address
        {
            size += self.remove(before);
            address = before;
        }
        self.insert(address, size);
    }

    fn insert(&mut self, address: u64, size: u64) {
        self.by_address.insert(address, size);
        self.by_size.insert((size, address));
    }

    /// Removes the range that starts at `address`, if there is one, and returns its size.
    fn remove(&mut self, address: u64) -> u64 {
        let size = self.by_address.remove(&address).unwrap_or(0);
        self.by_size.remove(&(size, address));
        size
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SIZE: u64 = 1 << 16;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn blocks_never_overlap_and_all_come_back(steps in prop::collection::vec((0..9000u64, any::<Option<Index>>()), 0..100)) {
            let heap = Heap::new(SIZE..2 * SIZE);
            let mut blocks: Vec<Block> = Vec::new();
            for (size, victim) in steps {
                if let Ok(block) = heap.allocate(size) {
                    let (start, end) = (block.address, block.address + block.size);
                    prop_assert!(start >= SIZE && end <= 2 * SIZE && end - start >= size && start % ALIGNMENT == 0);
                    prop_assert!(blocks.iter().all(|other| other.address + other.size <= start || end <= other.address));
                    blocks.push(block);
                }
                if let Some(victim) = victim.filter(|_| !blocks.is_empty()) {
                    blocks.swap_remove(victim.index(blocks.len()));
                }
            }
            drop(blocks);
            prop_assert!(heap.allocate(SIZE).is_ok());
        }
    }

    #[test]
    fn exhaustion_gives_the_figures() {
        let heap = Heap::new(0..1024);
        let (first, _second) = (heap.allocate(256), heap.allocate(256));
        drop(first);
        let error = heap.allocate(u64::MAX).unwrap_err();
        assert!(matches!(error, Error::OutOfMemory { wanted: u64::MAX, free: 768, largest: 512 }), "{error}");
    }
}
