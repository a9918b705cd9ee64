//! GPU memory that outlasts the work submitted before its drop.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::abi::{MAX_SYNC_OBJECTS, PAGE_SIZE, SyncRange};
use crate::context::Context;
use crate::object::Object;
use crate::{CacheMode, CacheOp, Device, Result};

/// Memory that both the processor and the GPU can reach.
///
/// Dropping it does not wait. The kernel frees it once everything submitted so far has finished.
pub struct Memory {
    pub(crate) object: Object,
    pub(crate) context: Arc<Context>,
}

impl Memory {
    /// The size of the largest allocation. The kernel gives less than 4 GiB at a time.
    pub const MAX_SIZE: usize = (1 << 32) - PAGE_SIZE;

    pub(crate) fn allocate(context: &Arc<Context>, size: usize, mode: CacheMode) -> Result<Self> {
        Ok(Self { object: Object::allocate(&context.kgsl, size, mode)?, context: context.clone() })
    }

    /// Where the GPU sees it, at the start of a page.
    pub fn address(&self) -> u64 {
        self.object.address
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.object.size
    }

    /// Copies bytes in, without waiting for the GPU.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.object.write(offset, bytes)
    }

    /// Copies bytes out, without waiting for the GPU.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.object.read(offset, bytes)
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Memory({} bytes at {:#x})", self.size(), self.address())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.object.keep_until(self.context.unfinished());
    }
}

impl Device {
    /// Allocates zeroed memory.
    pub fn allocate(&self, size: usize, mode: CacheMode) -> Result<Memory> {
        Memory::allocate(&self.context, size, mode)
    }

    /// Cleans ranges that the processor wrote, or invalidates ranges that the GPU has finished writing.
    ///
    /// Cached allocations share one ioctl for each 128 ranges. Other memory takes none.
    pub fn sync<'a>(
        &self,
        op: CacheOp,
        ranges: impl IntoIterator<Item = (&'a Memory, Range<usize>)>,
    ) -> Result<()> {
        let mut records =
            ranges.into_iter().filter_map(|(memory, range)| memory.object.sync(op, range).transpose());
        while let Some(first) = records.next() {
            let (mut list, mut count): ([SyncRange; MAX_SYNC_OBJECTS], _) = ([first?; _], 1);
            for record in records.by_ref().take(MAX_SYNC_OBJECTS - 1) {
                list[count] = record?;
                count += 1;
            }
            self.context.kgsl.sync(&list[..count])?;
        }
        Ok(())
    }
}
