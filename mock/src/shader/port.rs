//! A dispatch's window on GPU memory.
//!
//! The port acts as a write-back cache that lasts for one dispatch. It copies a page in when that is
//! first touched, marks each byte that is read or written, and stores the written ones at the end.
//! So the page tables are walked once a page, and an access costs little more than its copy.

use std::collections::BTreeMap;
use std::fmt;

use super::footprint::PageUse;
use super::{Counts, Execution, Footprint};

/// The smallest unit that either GPU maps.
pub const PAGE_SIZE: usize = 4096;

const RECENT_PAGES: usize = 1021;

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

struct Page {
    bytes: [u8; PAGE_SIZE],
    used: PageUse,
    protection: Protection,
}

/// Serves the loads and stores of one dispatch. Stores reach the [`Memory`] in [`Self::finish`].
pub struct Port<'a> {
    memory: &'a mut dyn Memory,
    #[expect(clippy::vec_box, reason = "growing the list should not move whole pages")]
    pages: Vec<Box<Page>>,
    /// The index in `pages` of each page number.
    indices: BTreeMap<u64, usize>,
    /// A direct-mapped cache of `indices`. Its size is prime, since buffers are aligned alike.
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
        let offset = address as usize % PAGE_SIZE;
        if offset + bytes.len() > PAGE_SIZE {
            return self.read_across_pages(address, bytes);
        }
        self.counts.bytes_read += bytes.len() as u64;
        let page = self.page(address, Access::Read)?;
        bytes.copy_from_slice(&page.bytes[offset..offset + bytes.len()]);
        page.used.read.insert(offset, bytes.len());
        Ok(())
    }

    /// Stores one or more bytes. This is fastest where the compiler knows their number.
    #[inline(always)]
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Box<MemoryFault>> {
        let offset = address as usize % PAGE_SIZE;
        if offset + bytes.len() > PAGE_SIZE {
            return self.write_across_pages(address, bytes);
        }
        self.counts.bytes_written += bytes.len() as u64;
        let page = self.page(address, Access::Write)?;
        if page.protection == Protection::ReadOnly {
            return Err(fault(address, Access::Write, "the page is read-only"));
        }
        page.bytes[offset..offset + bytes.len()].copy_from_slice(bytes);
        page.used.written.insert(offset, bytes.len());
        Ok(())
    }

    /// Loads a value for each of up to 64 lanes whose bit is set in `active`.
    #[inline(always)]
    pub fn gather<const N: usize, const LANES: usize>(
        &mut self,
        addresses: &[u64; LANES],
        active: u64,
        values: &mut [[u8; N]; LANES],
    ) -> Result<(), Box<MemoryFault>> {
        let mut lanes = (0..LANES).filter(|lane| active >> lane & 1 != 0);
        lanes.try_for_each(|lane| self.read(addresses[lane], &mut values[lane]))
    }

    /// Stores a value for each of up to 64 lanes whose bit is set in `active`, in rising order.
    #[inline(always)]
    pub fn scatter<const N: usize, const LANES: usize>(
        &mut self,
        addresses: &[u64; LANES],
        active: u64,
        values: &[[u8; N]; LANES],
    ) -> Result<(), Box<MemoryFault>> {
        let mut lanes = (0..LANES).filter(|lane| active >> lane & 1 != 0);
        lanes.try_for_each(|lane| self.write(addresses[lane], &values[lane]))
    }

    /// Ends a dispatch that took so many instructions, and stores what it wrote.
    pub fn finish(self, instructions: u64) -> Execution {
        let mut footprint = Footprint::default();
        for (number, index) in self.indices {
            let (address, page) = (number * PAGE_SIZE as u64, &self.pages[index]);
            for run in page.used.written.runs() {
                self.memory.store(address + run.start as u64, &page.bytes[run]);
            }
            footprint.pages.push((address, page.used.clone()));
        }
        Execution { footprint, counts: Counts { instructions, ..self.counts } }
    }

    #[cold]
    fn read_across_pages(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Box<MemoryFault>> {
        let (head, tail) = bytes.split_at_mut(PAGE_SIZE - address as usize % PAGE_SIZE);
        self.read(address, head)?;
        self.read(address.wrapping_add(head.len() as u64), tail)
    }

    #[cold]
    fn write_across_pages(&mut self, address: u64, bytes: &[u8]) -> Result<(), Box<MemoryFault>> {
        let (head, tail) = bytes.split_at(PAGE_SIZE - address as usize % PAGE_SIZE);
        self.write(address, head)?;
        self.write(address.wrapping_add(head.len() as u64), tail)
    }

    #[inline(always)]
    fn page(&mut self, address: u64, access: Access) -> Result<&mut Page, Box<MemoryFault>> {
        let number = address / PAGE_SIZE as u64;
        let slot = number as u32 as usize % RECENT_PAGES;
        if self.recent[slot].0 != number {
            self.recent[slot] = (number, self.find_or_load(address, access)?);
        }
        Ok(&mut self.pages[self.recent[slot].1])
    }

    #[cold]
    fn find_or_load(&mut self, address: u64, access: Access) -> Result<usize, Box<MemoryFault>> {
        let number = address / PAGE_SIZE as u64;
        if let Some(&index) = self.indices.get(&number) {
            return Ok(index);
        }
        let mut page =
            Box::new(Page { bytes: [0; _], used: PageUse::default(), protection: Protection::ReadOnly });
        let loaded = self.memory.load_page(number * PAGE_SIZE as u64, &mut page.bytes);
        page.protection = loaded.map_err(|reason| fault(address, access, &reason))?;
        self.indices.insert(number, self.pages.len());
        self.pages.push(page);
        Ok(self.pages.len() - 1)
    }
}

#[cold]
fn fault(address: u64, access: Access, reason: &str) -> Box<MemoryFault> {
    Box::new(MemoryFault { address, access, reason: reason.to_owned() })
}
