//! A dispatch's window on GPU memory.
//!
//! The port acts as a write-back cache that lasts for one dispatch. It copies a page in when that is
//! first touched, marks each byte that is read or written, and stores the written ones at the end.
//! So the page tables are walked once a page, and an access costs little more than its copy.

use std::collections::BTreeMap;
use std::{fmt, iter};

use super::footprint::{ByteSet, PageUse};
use super::{Counts, Execution, Footprint};

/// The smallest unit that either GPU maps.
pub const PAGE_SIZE: usize = 4096;

const RECENT_PAGES: usize = 4096;
/// The most bytes that one lane gathers.
const MAX_VALUE: usize = 16;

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

/// Any offset has room for a whole value behind it, which spares the bounds checks.
struct Page {
    bytes: [u8; PAGE_SIZE + MAX_VALUE],
    /// A flag for each byte. Setting bits would make each lane's load wait for the one before.
    read: [bool; PAGE_SIZE + MAX_VALUE],
    written: ByteSet,
    protection: Protection,
}

impl Page {
    #[inline(always)]
    fn read(&mut self, address: u64, bytes: &mut [u8]) {
        let range = offset_of(address)..offset_of(address) + bytes.len();
        bytes.copy_from_slice(&self.bytes[range.clone()]);
        self.read[range].fill(true);
    }
}

/// Serves the loads and stores of one dispatch. Stores reach the [`Memory`] in [`Self::finish`].
pub struct Port<'a> {
    memory: &'a mut dyn Memory,
    #[expect(clippy::vec_box, reason = "growing the list should not move whole pages")]
    pages: Vec<Box<Page>>,
    /// The index in `pages` of each page number.
    indices: BTreeMap<u64, usize>,
    /// A direct-mapped cache of `indices`.
    recent: Box<[(u64, usize); RECENT_PAGES]>,
    counts: Counts,
}

impl<'a> Port<'a> {
    /// Opens a port that has touched nothing yet.
    pub fn new(memory: &'a mut dyn Memory) -> Self {
        let recent = Box::new([(u64::MAX, 0); _]);
        Self { memory, pages: Vec::new(), indices: BTreeMap::new(), recent, counts: Counts::default() }
    }

    /// Loads one or more bytes. This is fastest where the compiler knows their number.
    #[inline(always)]
    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Box<MemoryFault>> {
        self.counts.bytes_read += bytes.len() as u64;
        self.read_uncounted(address, bytes)
    }

    /// Stores one or more bytes. This is fastest where the compiler knows their number.
    #[inline(always)]
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Box<MemoryFault>> {
        let offset = offset_of(address);
        if offset + bytes.len() > PAGE_SIZE {
            return self.write_across_pages(address, bytes);
        }
        self.counts.bytes_written += bytes.len() as u64;
        let page = self.page(address, Access::Write)?;
        if page.protection == Protection::ReadOnly {
            return Err(fault(address, Access::Write, "the page is read-only"));
        }
        page.bytes[offset..offset + bytes.len()].copy_from_slice(bytes);
        page.written.insert(offset, bytes.len());
        Ok(())
    }

    /// Loads a value for each of up to 64 lanes whose bit is set in `active`. The others get any value.
    #[inline(always)]
    pub fn gather<const N: usize, const LANES: usize>(
        &mut self,
        mut addresses: [u64; LANES],
        active: u64,
        values: &mut [[u8; N]; LANES],
    ) -> Result<(), Box<MemoryFault>> {
        let Some(&first) = addresses.get(active.trailing_zeros() as usize) else { return Ok(()) };
        self.counts.bytes_read += u64::from(active.count_ones()) * N as u64;
        // Idle lanes repeat an active one's load, which is quicker than to ask each lane.
        if active.count_ones() as usize != LANES {
            for (lane, address) in addresses.iter_mut().enumerate() {
                *address = if active & 1 << lane != 0 { *address } else { first };
            }
        }
        let spread = addresses.iter().fold(0, |spread, &address| {
            spread | (address ^ first) | (address.wrapping_add(N as u64 - 1) ^ first)
        });
        if spread < PAGE_SIZE as u64 {
            let page = self.page(first, Access::Read)?;
            iter::zip(&addresses, values).for_each(|(&address, value)| page.read(address, value));
        } else {
            for (&address, value) in iter::zip(&addresses, values) {
                self.read_uncounted(address, value)?;
            }
        }
        Ok(())
    }

    /// Ends a dispatch that took so many instructions, and stores what it wrote.
    pub fn finish(self, instructions: u64) -> Execution {
        let mut footprint = Footprint::default();
        for (number, index) in self.indices {
            let (address, page) = (number * PAGE_SIZE as u64, &self.pages[index]);
            for run in page.written.runs() {
                self.memory.store(address + run.start as u64, &page.bytes[run]);
            }
            let used = PageUse { read: ByteSet::from_flags(&page.read), written: page.written.clone() };
            footprint.pages.push((address, used));
        }
        Execution { footprint, counts: Counts { instructions, ..self.counts } }
    }

    #[inline(always)]
    fn read_uncounted(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Box<MemoryFault>> {
        // Looking up the first byte's page but comparing with the last byte's also catches a crossing.
        let (number, index) = self.recent[slot_of(address)];
        if number != number_of(address.wrapping_add(bytes.len() as u64 - 1)) || bytes.len() > PAGE_SIZE {
            return self.read_slowly(address, bytes);
        }
        self.pages[index].read(address, bytes);
        Ok(())
    }

    #[cold]
    fn read_slowly(&mut self, mut address: u64, mut bytes: &mut [u8]) -> Result<(), Box<MemoryFault>> {
        while !bytes.is_empty() {
            let (head, tail) = bytes.split_at_mut(bytes.len().min(PAGE_SIZE - offset_of(address)));
            self.page(address, Access::Read)?.read(address, head);
            (address, bytes) = (address.wrapping_add(head.len() as u64), tail);
        }
        Ok(())
    }

    #[cold]
    fn write_across_pages(&mut self, address: u64, bytes: &[u8]) -> Result<(), Box<MemoryFault>> {
        let (head, tail) = bytes.split_at(PAGE_SIZE - offset_of(address));
        self.write(address, head)?;
        self.write(address.wrapping_add(head.len() as u64), tail)
    }

    #[inline(always)]
    fn page(&mut self, address: u64, access: Access) -> Result<&mut Page, Box<MemoryFault>> {
        let slot = slot_of(address);
        if self.recent[slot].0 != number_of(address) {
            self.recent[slot] = (number_of(address), self.find_or_load(address, access)?);
        }
        Ok(&mut self.pages[self.recent[slot].1])
    }

    #[cold]
    fn find_or_load(&mut self, address: u64, access: Access) -> Result<usize, Box<MemoryFault>> {
        let number = number_of(address);
        if let Some(&index) = self.indices.get(&number) {
            return Ok(index);
        }
        let (written, protection) = (ByteSet::default(), Protection::ReadOnly);
        let mut page = Box::new(Page { bytes: [0; _], read: [false; _], written, protection });
        let bytes = page.bytes.first_chunk_mut().expect("a page holds a page");
        let loaded = self.memory.load_page(number * PAGE_SIZE as u64, bytes);
        page.protection = loaded.map_err(|reason| fault(address, access, &reason))?;
        self.indices.insert(number, self.pages.len());
        self.pages.push(page);
        Ok(self.pages.len() - 1)
    }
}

#[inline(always)]
fn number_of(address: u64) -> u64 {
    address / PAGE_SIZE as u64
}

#[inline(always)]
fn offset_of(address: u64) -> usize {
    address as usize % PAGE_SIZE
}

#[inline(always)]
fn slot_of(address: u64) -> usize {
    number_of(address) as usize % RECENT_PAGES
}

#[cold]
fn fault(address: u64, access: Access, reason: &str) -> Box<MemoryFault> {
    Box::new(MemoryFault { address, access, reason: reason.to_owned() })
}
