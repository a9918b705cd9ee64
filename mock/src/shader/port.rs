//! A dispatch's window on GPU memory.
//!
//! The port acts as a write-back cache that lasts for one dispatch. It copies a page in when that is
//! first touched, marks each byte that is read or written, and stores the written ones at the end.
//! So the page tables are walked once a page, and an access costs little more than its copy.

use std::collections::BTreeMap;
use std::{fmt, iter};

use zerocopy::IntoBytes;

use super::mirror::{MIRROR_SIZE, Mirror};
use super::{Counts, Execution, Footprint, Values, each_lane};

/// The smallest unit that either GPU maps.
pub const PAGE_SIZE: usize = 4096;

const RECENT_MIRRORS: usize = 61;

/// GPU memory as a shader addresses it.
pub trait Memory {
    /// Copies out the page at the aligned virtual `address`, or says why it cannot be read.
    fn load_page(&mut self, address: u64, bytes: &mut [u8; PAGE_SIZE]) -> Result<Protection, String>;

    /// Stores bytes within one page that [`Self::load_page`] reported as writable.
    fn store(&mut self, address: u64, bytes: &[u8]);
}

/// What a shader may do to a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// A store faults.
    ReadOnly,
    /// Loads and stores work.
    ReadWrite,
}

/// The direction of a memory access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A load, or an instruction fetch.
    Read,
    /// A store.
    Write,
}

impl fmt::Display for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
        })
    }
}

/// An access that the page tables do not allow.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("page fault on a {access} of {address:#x}: {reason}")]
pub struct MemoryFault {
    /// The first byte that could not be reached.
    pub address: u64,
    /// What was tried.
    pub access: Access,
    /// Why it failed, in the words of the [`Memory`].
    pub reason: String,
}

/// Serves the loads and stores of one dispatch. Stores reach the [`Memory`] in [`Self::finish`].
pub(crate) struct Port<'a> {
    memory: &'a mut dyn Memory,
    mirrors: Vec<Box<Mirror>>,
    /// The index in `mirrors` of each one's address.
    indices: BTreeMap<u64, usize>,
    /// A direct-mapped cache of `indices`.
    recent: [(u64, usize); RECENT_MIRRORS],
    counts: Counts,
}

pub(super) type Moved<T = ()> = Result<T, Box<MemoryFault>>;

impl<'a> Port<'a> {
    /// Opens a port that has touched nothing yet.
    pub fn new(memory: &'a mut dyn Memory) -> Self {
        let (mirrors, indices, counts) = Default::default();
        Self { memory, mirrors, indices, recent: [(u64::MAX, 0); _], counts }
    }

    #[inline(never)]
    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> Moved {
        self.counts.bytes_read += bytes.len() as u64;
        self.by_page(Access::Read, address, bytes.len(), |done, part| {
            bytes[done..][..part.len()].copy_from_slice(part);
        })
    }

    #[inline(never)]
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Moved {
        self.counts.bytes_written += bytes.len() as u64;
        self.by_page(Access::Write, address, bytes.len(), |done, part| {
            part.copy_from_slice(&bytes[done..][..part.len()]);
        })
    }

    /// Loads `length` bytes for each of up to 64 lanes whose bit is set in `active`. The others get any value.
    #[inline(always)]
    pub fn gather<const LANES: usize>(
        &mut self,
        addresses: &[u64; LANES],
        active: u64,
        length: usize,
        Values(values): &mut Values<LANES>,
    ) -> Moved {
        let mut offsets = [0; LANES];
        let Some(index) = self.locate(addresses, active, length, &mut offsets) else {
            return each_lane(active)
                .try_for_each(|lane| self.read(addresses[lane], &mut values[lane].as_mut_bytes()[..length]));
        };
        self.counts.bytes_read += u64::from(active.count_ones()) * length as u64;
        self.mirrors[index].gather(self.memory, &offsets, length, values)
    }

    /// Stores `length` bytes for each lane whose bit is set in `active`.
    #[inline(always)]
    pub fn scatter<const LANES: usize>(
        &mut self,
        addresses: &[u64; LANES],
        active: u64,
        length: usize,
        Values(values): &Values<LANES>,
    ) -> Moved {
        let mut offsets = [0; LANES];
        let Some(index) = self.locate(addresses, active, length, &mut offsets) else {
            return each_lane(active)
                .try_for_each(|lane| self.write(addresses[lane], &values[lane].as_bytes()[..length]));
        };
        self.counts.bytes_written += u64::from(active.count_ones()) * length as u64;
        self.mirrors[index].scatter(self.memory, &offsets, active, length, values)
    }

    /// Ends a dispatch that took so many instructions, and stores what it wrote.
    pub fn finish(self, instructions: u64, barriers: u64, registers: u32) -> Execution {
        let mut footprint = Footprint::default();
        for &index in self.indices.values() {
            self.mirrors[index].write_back(self.memory, &mut footprint);
        }
        Execution { footprint, registers, counts: Counts { instructions, barriers, ..self.counts } }
    }

    /// If the active lanes all go to one mirror and none crosses a page, sets their offsets and gives its index.
    #[inline(always)]
    fn locate<const LANES: usize>(
        &mut self,
        addresses: &[u64; LANES],
        active: u64,
        length: usize,
        offsets: &mut [u32; LANES],
    ) -> Option<usize> {
        let first = *addresses.get(active.trailing_zeros() as usize)?;
        let (mut spread, mut crossing) = (0, 0);
        for (lane, (offset, &address)) in iter::zip(offsets, addresses).enumerate() {
            // Idle lanes repeat an active one's address, which is quicker than to ask each lane later.
            let address = if active & 1 << lane != 0 { address } else { first };
            *offset = address as u32;
            spread |= address ^ first;
            crossing |= *offset ^ offset.wrapping_add(length as u32 - 1);
        }
        (spread < MIRROR_SIZE as u64 && crossing < PAGE_SIZE as u32).then(|| self.index_of(first))
    }

    /// Touches a range. `part` gets its bytes in each page, and how many came before them.
    #[inline(always)]
    fn by_page(
        &mut self,
        access: Access,
        start: u64,
        length: usize,
        mut part: impl FnMut(usize, &mut [u8]),
    ) -> Moved {
        let mut done = 0;
        while done < length {
            let address = start.wrapping_add(done as u64);
            let (index, bytes) =
                (self.index_of(address), (length - done).min(PAGE_SIZE - address as usize % PAGE_SIZE));
            part(done, self.mirrors[index].touch(self.memory, access, address as u32, bytes)?);
            done += bytes;
        }
        Ok(())
    }

    #[inline(always)]
    fn index_of(&mut self, address: u64) -> usize {
        let (base, slot) =
            (address - address % MIRROR_SIZE as u64, address as usize / MIRROR_SIZE % RECENT_MIRRORS);
        if self.recent[slot].0 != base {
            self.recent[slot] = (base, self.find_or_add(base));
        }
        self.recent[slot].1
    }

    #[cold]
    fn find_or_add(&mut self, base: u64) -> usize {
        *self.indices.entry(base).or_insert_with(|| {
            self.mirrors.push(Mirror::take(base));
            self.mirrors.len() - 1
        })
    }
}

impl Drop for Port<'_> {
    fn drop(&mut self) {
        self.mirrors.drain(..).for_each(Mirror::recycle);
    }
}
