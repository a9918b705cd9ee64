//! The GPU's unified cache (UCHE), and the command processor's way around it.
//!
//! Kernels read and write through the cache. A page that they have read stays as it was until an
//! invalidation, and what they write reaches memory only with a flush.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::Complaint;
use crate::adreno::kernel::Kernel;
use crate::adreno::rules;
use crate::shader::{Access, Memory, MemoryFault, PAGE_SIZE, Protection};

/// The pages above which it empties itself between dispatches. That is far more than the real one holds.
const CAPACITY: usize = 16 << 10;

pub struct Cache<'a> {
    kernel: &'a Kernel,
    pages: HashMap<u64, (Box<[u8; PAGE_SIZE]>, Protection)>,
    /// The offsets in each page that have been written and not flushed.
    dirty: BTreeMap<u64, Vec<Range<usize>>>,
}

impl<'a> Cache<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        Self { kernel, pages: HashMap::new(), dirty: BTreeMap::new() }
    }

    pub fn flush(&mut self) -> Result<(), Complaint> {
        for (page, runs) in std::mem::take(&mut self.dirty) {
            for run in runs {
                write(self.kernel, page + run.start as u64, &self.pages[&page].0[run])?;
            }
        }
        Ok(())
    }

    pub fn invalidate(&mut self) -> Result<(), Complaint> {
        self.insist_on_flush(0..u64::MAX, "the cache is invalidated")?;
        self.dirty.clear();
        self.pages.clear();
        Ok(())
    }

    /// Makes room after a dispatch.
    pub fn evict(&mut self) -> Result<(), Complaint> {
        if self.kernel.traits.coherent || self.pages.len() > CAPACITY {
            self.flush()?;
            self.pages.clear();
        }
        Ok(())
    }

    /// Objects if `event` happens while some of a range is not flushed.
    pub fn insist_on_flush(&self, range: Range<u64>, event: &str) -> Result<(), Complaint> {
        let pages = self.dirty.range(page_of(range.start)..range.end);
        let mut runs = pages.flat_map(|(page, runs)| {
            runs.iter().map(move |run| page + run.start as u64..page + run.end as u64)
        });
        let dirty = runs.find(|run| run.start < range.end && range.start < run.end);
        self.kernel.insist(rules::MISSING_FLUSH, dirty.is_none(), || {
            format!("{event} before a kernel's write of {:#x?} has been flushed", dirty.unwrap_or_default())
        })
    }
}

impl Memory for Cache<'_> {
    fn load_page(&mut self, address: u64, bytes: &mut [u8; PAGE_SIZE]) -> Result<Protection, String> {
        let objects = &self.kernel.lock().objects;
        match self.pages.get(&address) {
            // A page that has been unmapped faults even if it is cached.
            Some((cached, protection)) if objects.holds(address, 1) => {
                *bytes = **cached;
                Ok(*protection)
            }
            _ => {
                let protection = objects.read(address, bytes)?;
                self.pages.insert(address, (Box::new(*bytes), protection));
                Ok(protection)
            }
        }
    }

    fn store(&mut self, address: u64, bytes: &[u8]) {
        let (page, start) = (page_of(address), address as usize % PAGE_SIZE);
        let (cached, _) = self.pages.get_mut(&page).expect("a page is loaded before it is stored to");
        let run = start..start + bytes.len();
        cached[run.clone()].copy_from_slice(bytes);
        let runs = self.dirty.entry(page).or_default();
        if runs.last() != Some(&run) {
            runs.push(run);
        }
    }
}

/// Reads words from memory, as the command processor does.
pub fn read(kernel: &Kernel, mut address: u64, count: usize) -> Result<Vec<u32>, Complaint> {
    let mut words = vec![0u32; count];
    let (objects, mut rest) = (&kernel.lock().objects, zerocopy::IntoBytes::as_mut_bytes(&mut words[..]));
    while !rest.is_empty() {
        let (part, later) = rest.split_at_mut(rest.len().min(PAGE_SIZE - address as usize % PAGE_SIZE));
        objects.read(address, part).map_err(|reason| page_fault(address, Access::Read, reason))?;
        (address, rest) = (address + part.len() as u64, later);
    }
    Ok(words)
}

/// Writes bytes of one page to memory.
pub fn write(kernel: &Kernel, address: u64, bytes: &[u8]) -> Result<(), Complaint> {
    kernel.lock().objects.write(address, bytes).map_err(|reason| page_fault(address, Access::Write, reason))
}

fn page_fault(address: u64, access: Access, reason: String) -> Complaint {
    rules::PAGE_FAULT.broken(MemoryFault { address, access, reason }.to_string())
}

fn page_of(address: u64) -> u64 {
    address - address % PAGE_SIZE as u64
}
