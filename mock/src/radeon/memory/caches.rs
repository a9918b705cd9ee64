//! The account of which bytes each cache may hold, and which of them are out of date.
//!
//! The host writes through HDP, and SDMA straight to memory. Kernels go through L2, which holds their writes,
//! and read through three caches in front of it. A hub's TLB is one more cache, of page-table entries.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use bitflags::bitflags;

use super::PAGE;
use super::store::cut;
use crate::Complaint;
use crate::radeon::registers::Hub;
use crate::radeon::rules::{MISSING_HDP_FLUSH, MISSING_POLL, MISSING_WRITEBACK, STALE_CACHE, STALE_TLB};
use crate::shader::ByteSet;

bitflags! {
    /// The bits of `GCR_CNTL`, as ACQUIRE_MEM has them (Linux's `nvd.h`).
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct Gcr: u32 {
        const GLI_INV = 1 << 0;
        const GLK_INV = 1 << 7;
        const GLV_INV = 1 << 8;
        const GL1_INV = 1 << 9;
        const GL2_INV = 1 << 14;
        const GL2_WB = 1 << 15;
    }
}

/// A set of physical addresses, by page.
#[derive(Default, Clone)]
pub struct Bytes(BTreeMap<u64, ByteSet>);

impl Bytes {
    pub fn insert(&mut self, range: Range<u64>) {
        for (page, offsets) in cut(range, PAGE) {
            self.0.entry(page).or_default().insert(offsets.start, offsets.len());
        }
    }

    fn add_page(&mut self, page: u64, bytes: &ByteSet) {
        self.0.entry(page).or_default().add(bytes);
    }

    fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(&page, bytes)| self.add_page(page, bytes));
    }

    fn first_shared(&self, page: u64, bytes: &ByteSet) -> Option<u64> {
        Some(page * PAGE + self.0.get(&page)?.first_shared(bytes)? as u64)
    }

    /// The parts of `range` in those pages in which this set has anything.
    fn near(&self, range: &Range<u64>) -> impl Iterator<Item = (u64, ByteSet)> {
        self.0
            .range(range.start / PAGE..range.end.div_ceil(PAGE))
            .map(|(&page, _)| (page, part_of(range, page)))
    }

    fn first_in(&self, range: &Range<u64>) -> Option<u64> {
        self.near(range).find_map(|(page, part)| self.first_shared(page, &part))
    }
}

/// The bytes of `range` in a page that it touches.
fn part_of(range: &Range<u64>, page: u64) -> ByteSet {
    let (start, end) = (range.start.max(page * PAGE), range.end.min((page + 1) * PAGE));
    let mut part = ByteSet::default();
    part.insert((start % PAGE) as usize, (end - start) as usize);
    part
}

#[derive(Default)]
struct Cache {
    held: Bytes,
    stale: Bytes,
}

impl Cache {
    fn overwrite(&mut self, page: u64, bytes: &ByteSet) {
        if self.held.first_shared(page, bytes).is_some() {
            self.stale.add_page(page, bytes);
        }
    }

    fn overwrite_range(&mut self, range: &Range<u64>) {
        let parts: Vec<_> = self.held.near(range).collect();
        parts.iter().for_each(|(page, part)| self.overwrite(*page, part));
    }
}

#[derive(Default)]
struct Tlb {
    /// What has changed since the last request for an invalidation.
    changed: Bytes,
    /// What that request covers, until the host has seen it acknowledged.
    unacknowledged: Bytes,
}

/// The caches that kernels read through, each with the bit that invalidates it.
const LEVELS: [(Gcr, &str); 5] = [
    (Gcr::GLI_INV, "the instruction cache (GLI_INV)"),
    (Gcr::GLK_INV, "the scalar cache (GLK_INV)"),
    (Gcr::GLV_INV, "the vector cache (GLV_INV)"),
    (Gcr::GL1_INV, "L1 (GL1_INV)"),
    (Gcr::GL2_INV, "L2 (GL2_INV)"),
];
const INSTRUCTIONS: usize = 0;
const L2: usize = 4;

#[derive(Default)]
pub struct Caches {
    /// The host's writes since the last HDP flush.
    in_hdp: Bytes,
    /// Writes that L2 has not written back.
    dirty: Bytes,
    levels: [Cache; LEVELS.len()],
    tlbs: [Tlb; 2],
    /// The pages that have served as page tables.
    tables: BTreeSet<u64>,
}

impl Caches {
    pub fn flush_hdp(&mut self) {
        self.in_hdp = Bytes::default();
    }

    pub fn maintain(&mut self, gcr: Gcr) {
        for (cache, _) in self.levels.iter_mut().zip(LEVELS).filter(|(_, (bit, _))| gcr.contains(*bit)) {
            *cache = Cache::default();
        }
        if gcr.contains(Gcr::GL2_WB) {
            self.dirty = Bytes::default();
        }
    }

    /// Starts an invalidation, which misses whatever HDP still holds.
    pub fn invalidate_tlb(&mut self, hub: Hub) {
        let tlb = &mut self.tlbs[hub as usize];
        tlb.unacknowledged.add(&std::mem::replace(&mut tlb.changed, self.in_hdp.clone()));
    }

    pub fn acknowledge_tlb(&mut self, hub: Hub) {
        self.tlbs[hub as usize].unacknowledged = Bytes::default();
    }

    pub fn host_changed(&mut self, changed: &Bytes) {
        self.in_hdp.add(changed);
        self.tlbs.iter_mut().for_each(|tlb| tlb.changed.add(changed));
        for (&page, bytes) in &changed.0 {
            self.levels.iter_mut().for_each(|cache| cache.overwrite(page, bytes));
        }
    }

    /// Notes a write by a packet. The command processor's keep L2 up to date, and some stay in it.
    pub fn queue_wrote(&mut self, range: &Range<u64>, updates_l2: bool, stays_in_l2: bool) {
        let outdated = if updates_l2 { L2 } else { LEVELS.len() };
        self.levels[..outdated].iter_mut().for_each(|cache| cache.overwrite_range(range));
        if stays_in_l2 {
            self.dirty.insert(range.clone());
        }
        for &page in self.tables.range(range.start / PAGE..range.end.div_ceil(PAGE)) {
            self.tlbs.iter_mut().for_each(|tlb| tlb.changed.add_page(page, &part_of(range, page)));
        }
    }

    /// Checks and notes what a kernel read in one page. Whether it used scalar or vector loads is not known.
    pub fn kernel_read(&mut self, page: u64, bytes: &ByteSet, cached: bool) -> Result<(), Complaint> {
        if let Some(address) = self.in_hdp.first_shared(page, bytes) {
            return Err(unflushed("a kernel", address));
        }
        let end = if cached { LEVELS.len() } else { L2 };
        (INSTRUCTIONS + 1..end).try_for_each(|level| self.read_through(level, page, bytes))
    }

    pub fn kernel_fetched(&mut self, code: &Range<u64>) -> Result<(), Complaint> {
        let page = code.start / PAGE;
        self.read_through(INSTRUCTIONS, page, &part_of(code, page))
    }

    pub fn kernel_wrote(&mut self, page: u64, bytes: &ByteSet, cached: bool) {
        self.levels[..L2].iter_mut().for_each(|cache| cache.overwrite(page, bytes));
        if cached {
            self.levels[L2].held.add_page(page, bytes);
            self.dirty.add_page(page, bytes);
        }
    }

    fn read_through(&mut self, level: usize, page: u64, bytes: &ByteSet) -> Result<(), Complaint> {
        let cache = &mut self.levels[level];
        cache.held.add_page(page, bytes);
        cache.stale.first_shared(page, bytes).map_or(Ok(()), |address| Err(stale(level, address)))
    }

    pub fn check_l2_is_fresh(&self, range: &Range<u64>) -> Result<(), Complaint> {
        self.levels[L2].stale.first_in(range).map_or(Ok(()), |address| Err(stale(L2, address)))
    }

    pub fn check_hdp_flushed(&self, reader: &str, range: &Range<u64>) -> Result<(), Complaint> {
        self.in_hdp.first_in(range).map_or(Ok(()), |address| Err(unflushed(reader, address)))
    }

    pub fn check_written_back(&self, reader: &str, range: &Range<u64>) -> Result<(), Complaint> {
        self.dirty.first_in(range).map_or(Ok(()), |address| {
            let detail =
                format!("{reader} reads VRAM at {address:#x}, whose last write is still in L2 (GL2_WB)");
            Err(MISSING_WRITEBACK.broken(detail))
        })
    }

    /// Checks the page-table entry at `address`, which `hub` is about to use.
    pub fn check_entry(&mut self, hub: Hub, address: u64) -> Result<(), Complaint> {
        self.tables.insert(address / PAGE);
        let (entry, tlb) = (address..address + 8, &self.tlbs[hub as usize]);
        self.check_hdp_flushed("the page-table walker", &entry)?;
        let (rule, why) = match (tlb.changed.first_in(&entry), tlb.unacknowledged.first_in(&entry)) {
            (None, None) => return Ok(()),
            (Some(_), _) => {
                (STALE_TLB, "changed after its last invalidation, or was not flushed from HDP before")
            }
            (None, Some(_)) => (MISSING_POLL, "changed, and nobody has waited for the invalidation"),
        };
        Err(rule.broken(format!("the {hub:?} hub uses the page-table entry at {address:#x}, which {why}")))
    }
}

fn unflushed(reader: &str, address: u64) -> Complaint {
    MISSING_HDP_FLUSH
        .broken(format!("{reader} reads VRAM at {address:#x}, which the host wrote after the last flush"))
}

fn stale(level: usize, address: u64) -> Complaint {
    let cache = LEVELS[level].1;
    STALE_CACHE.broken(format!("VRAM at {address:#x} is read, but was rewritten after {cache} loaded it"))
}
