//! Page tables: four levels of 512 entries, with pages of 4 KiB, 2 MiB and 1 GiB.
//!
//! The host keeps a copy of every table, so mapping reads nothing back, and each table that changed is
//! written as one run.

use std::collections::BTreeMap;
use std::ops::Range;

use super::hardware::halves;
use super::layout::{ADDRESS_SPACE, PAGE_SIZE, PAGE_TABLES, ROOT_TABLE};
use crate::Generation;

pub const MTYPE_UNCACHED: u32 = 3;

const ENTRIES: usize = 512;
/// How many bits of an address one entry covers, from the root down.
const SHIFTS: [u32; 4] = [39, 30, 21, 12];
const PHYSICAL_LIMIT: u64 = 1 << 44;

const VALID: u64 = 1 << 0;
const SYSTEM: u64 = 1 << 1;
const EXECUTE_READ_WRITE: u64 = 0b111 << 4;
const FRAGMENT_SHIFT: u32 = 7;

/// Whether the GPU's caches may keep the contents of a mapping.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    /// For what kernels work on.
    Cached,
    /// For what the host reads or writes behind the GPU's back: rings, pointers and signals.
    Uncached,
}

/// What a mapping leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Vram(Caching),
    /// PCIe addresses.
    Bus,
}

/// Why a mapping cannot be made or removed. The page tables are as they were.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the variants and fields are")]
pub enum MapError {
    #[error(
        "cannot map {memory:#x?} at {address:#x}: they must be whole pages, of usable memory and addresses"
    )]
    BadRange { address: u64, memory: Range<u64> },
    #[error("cannot map at {address:#x}: that overlaps the mapping at {existing:#x}")]
    Overlap { address: u64, existing: u64 },
    #[error("cannot map at {0:#x}: there is no room for more page tables")]
    TablesExhausted(u64),
    #[error("no mapping that can be removed starts at {0:#x}")]
    NotMapped(u64),
}

#[derive(Clone)]
struct Table {
    entries: Vec<u64>,
    /// The entries that VRAM does not have yet.
    stale: Option<Range<usize>>,
}

impl Table {
    fn new() -> Self {
        Self { entries: vec![0; ENTRIES], stale: Some(0..ENTRIES) }
    }

    fn set(&mut self, index: usize, entry: u64) {
        self.entries[index] = entry;
        let stale = self.stale.get_or_insert(index..index);
        *stale = stale.start.min(index)..stale.end.max(index + 1);
    }
}

pub struct PageTables {
    generation: Generation,
    /// By offset in VRAM. A table lives as long as it has entries.
    tables: BTreeMap<u64, Table>,
    /// The memory of each mapping, by its virtual address.
    mappings: BTreeMap<u64, Range<u64>>,
}

impl PageTables {
    pub fn new(generation: Generation) -> Self {
        Self { generation, tables: [(ROOT_TABLE, Table::new())].into(), mappings: BTreeMap::new() }
    }

    /// Maps `memory` at `address`, with the largest pages that fit.
    pub fn map(&mut self, address: u64, memory: Range<u64>, target: Target) -> Result<(), MapError> {
        let end = address.saturating_add(memory.end.saturating_sub(memory.start));
        let aligned = (address | memory.start | memory.end).is_multiple_of(PAGE_SIZE);
        let inside =
            ADDRESS_SPACE.start <= address && end <= ADDRESS_SPACE.end && memory.end <= PHYSICAL_LIMIT;
        if memory.is_empty() || !aligned || !inside {
            return Err(MapError::BadRange { address, memory });
        }
        if let Some((&existing, other)) = self.mappings.range(..end).next_back()
            && existing + (other.end - other.start) > address
        {
            return Err(MapError::Overlap { address, existing });
        }
        self.mappings.insert(address, memory.clone());
        for page in pages(address, memory) {
            let Some(table) = self.make_path(page) else {
                self.unmap(address)?;
                return Err(MapError::TablesExhausted(address));
            };
            let entry = self.leaf_entry(page, target);
            self.table(table).set(page.index(page.level), entry);
        }
        Ok(())
    }

    /// Removes the whole mapping that starts at `address`.
    pub fn unmap(&mut self, address: u64) -> Result<(), MapError> {
        let memory = self.mappings.remove(&address).ok_or(MapError::NotMapped(address))?;
        pages(address, memory).for_each(|page| self.clear(ROOT_TABLE, 0, page));
        Ok(())
    }

    /// The writes that bring VRAM up to date, as offsets and words.
    pub fn take_writes(&mut self) -> Vec<(u64, Vec<u32>)> {
        let mut writes: Vec<_> = self
            .tables
            .iter_mut()
            .filter_map(|(offset, table)| {
                let stale = table.stale.take()?;
                let words = table.entries[stale.clone()].iter().flat_map(|&entry| halves(entry));
                Some((offset + 8 * stale.start as u64, words.collect::<Vec<_>>()))
            })
            .collect();
        // Whole tables are new. They go first, since a walk may come by as soon as an entry points to them.
        writes.sort_by_key(|(_, words)| words.len() < 2 * ENTRIES);
        writes
    }

    /// The table that holds the entry of `page`, made with those above it if need be.
    fn make_path(&mut self, page: Page) -> Option<u64> {
        (0..page.level).try_fold(ROOT_TABLE, |parent, level| {
            if let Some(child) = self.child(parent, page.index(level)) {
                return Some(child);
            }
            let child =
                PAGE_TABLES.step_by(PAGE_SIZE as usize).find(|free| !self.tables.contains_key(free))?;
            self.tables.insert(child, Table::new());
            self.table(parent).set(page.index(level), directory_entry(child));
            Some(child)
        })
    }

    /// Clears the entry of `page` below `table`, and frees the tables that this empties.
    fn clear(&mut self, table: u64, level: usize, page: Page) {
        let index = page.index(level);
        if level < page.level {
            let Some(child) = self.child(table, index) else { return };
            self.clear(child, level + 1, page);
            if self.tables[&child].entries.iter().any(|&entry| entry != 0) {
                return;
            }
            self.tables.remove(&child);
        }
        self.table(table).set(index, 0);
    }

    fn child(&self, table: u64, index: usize) -> Option<u64> {
        let entry = self.tables[&table].entries[index];
        (entry != 0).then_some(entry & !VALID)
    }

    fn table(&mut self, offset: u64) -> &mut Table {
        self.tables.get_mut(&offset).expect("entries lead only to tables that exist")
    }

    fn leaf_entry(&self, page: Page, target: Target) -> u64 {
        let fragment = u64::from(SHIFTS[page.level] - PAGE_SIZE.ilog2());
        let (leaf, memory_type_shift) = match self.generation {
            Generation::Gfx11 => (u64::from(fragment > 0) << 54, 48),
            Generation::Gfx12 => (1 << 63, 54),
        };
        let uncached = u64::from(MTYPE_UNCACHED) << memory_type_shift;
        let kind = match target {
            Target::Vram(Caching::Cached) => 0,
            Target::Vram(Caching::Uncached) => uncached,
            Target::Bus => uncached | SYSTEM,
        };
        page.memory | VALID | EXECUTE_READ_WRITE | fragment << FRAGMENT_SHIFT | leaf | kind
    }
}

pub fn directory_entry(table: u64) -> u64 {
    table | VALID
}

#[derive(Clone, Copy)]
struct Page {
    address: u64,
    memory: u64,
    /// The level of the table that holds its entry.
    level: usize,
}

impl Page {
    fn index(self, level: usize) -> usize {
        ((self.address - ADDRESS_SPACE.start) >> SHIFTS[level]) as usize % ENTRIES
    }
}

fn pages(mut address: u64, mut memory: Range<u64>) -> impl Iterator<Item = Page> {
    std::iter::from_fn(move || {
        let (level, size) =
            (1..SHIFTS.len()).map(|level| (level, 1 << SHIFTS[level])).find(|&(_, size)| {
                (address | memory.start).is_multiple_of(size) && size <= memory.end - memory.start
            })?;
        let page = Page { address, memory: memory.start, level };
        address += size;
        memory.start += size;
        Some(page)
    })
}
