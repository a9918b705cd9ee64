//! The memory objects of a process, and the GPU's page table, which follows from them.
//!
//! An object lives until it has been both freed and unmapped. Nothing here waits for the GPU.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::ptr::NonNull;
use std::sync::{Arc, Weak};

use hcq_kgsl::CacheOp;
use nix::errno::Errno;

use super::pages::{Maintenance, Pages};
use crate::adreno::config::Traits;
use crate::shader::{PAGE_SIZE, Protection};

const PAGE: u64 = PAGE_SIZE as u64;

/// `KGSL_MEMFLAGS_*`.
pub mod flag {
    pub const TYPE: u64 = 0xff << 8;
    pub const ALIGNMENT: u64 = 0xff << 16;
    pub const READ_ONLY: u64 = 1 << 24;
    pub const CACHE_MODE: u64 = 3 << 26;
    /// Set in write-through and write-back mode.
    pub const CACHED: u64 = 2 << 26;
    pub const CPU_MAP: u64 = 1 << 28;
}

pub struct Object {
    pages: Arc<Pages>,
    pub flags: u64,
    pub size: u64,
    /// The size with any guard page.
    pub footprint: u64,
    /// With `USE_CPU_MAP`, there is none before `mmap`.
    pub address: Option<u64>,
    imported: bool,
    mapped: bool,
    life: Life,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Held,
    /// A free waits for a timestamp.
    Pending,
    Freed,
}

/// What a mapping keeps alive.
enum Mapping {
    Object(u32),
    DmaBuf(Vec<Arc<Pages>>),
}

pub struct Objects {
    traits: Traits,
    objects: BTreeMap<u32, Object>,
    last_id: u32,
    by_address: BTreeMap<u64, u32>,
    next_address: u64,
    allocated: u64,
    mappings: BTreeMap<usize, Mapping>,
    /// Imported pages, with the device and inode of those that are a dma-buf.
    imports: Vec<(Weak<Pages>, Option<[u64; 2]>)>,
}

impl Objects {
    pub fn new(traits: Traits) -> Self {
        Self {
            traits,
            objects: BTreeMap::new(),
            last_id: 0,
            by_address: BTreeMap::new(),
            next_address: traits.first_address,
            allocated: 0,
            mappings: BTreeMap::new(),
            imports: Vec::new(),
        }
    }

    /// The number of objects, and the bytes of those that were allocated.
    pub fn usage(&self) -> (usize, u64) {
        (self.objects.len(), self.allocated)
    }

    pub fn get(&self, id: u32) -> Result<&Object, Errno> {
        self.objects.get(&id).ok_or(Errno::EINVAL)
    }

    /// The id of the object that holds a GPU address.
    pub fn find(&self, address: u64) -> Result<u32, Errno> {
        let (start, &id) = self.by_address.range(..=address).next_back().ok_or(Errno::EINVAL)?;
        if address - start < self.objects[&id].size { Ok(id) } else { Err(Errno::EINVAL) }
    }

    /// Flags that the kernel does not know are dropped without an error.
    pub fn allocate(&mut self, size: u64, flags: u64) -> Result<u32, Errno> {
        if !(1..=u32::MAX.into()).contains(&size) {
            return Err(Errno::EINVAL);
        }
        let size = size.next_multiple_of(PAGE);
        if self.allocated + size > self.traits.memory {
            return Err(Errno::ENOMEM);
        }
        let cached = flags & flag::CACHED != 0;
        let known = flag::TYPE | flag::ALIGNMENT | flag::READ_ONLY | flag::CACHE_MODE;
        let known = if self.traits.cpu_map { known | flag::CPU_MAP } else { known };
        // arm64 has no write-through mode.
        let flags = flags & known | if cached { flag::CACHE_MODE } else { 0 };
        let pages = Pages::allocate(size as usize, cached && !self.traits.coherent)?;
        self.allocated += size;
        Ok(self.insert(Arc::new(pages), flags, false))
    }

    /// The mapped allocation that some addresses of the process overlap.
    pub fn allocation_at(&self, range: &Range<usize>) -> Option<&Arc<Pages>> {
        let (_, Mapping::Object(id)) = self.mappings.range(..range.end).next_back()? else { return None };
        Some(&self.objects[id].pages).filter(|pages| pages.view().end > range.start)
    }

    pub fn import(&mut self, pages: Pages, flags: u64) -> u32 {
        let pages = self.remember(pages, None);
        self.insert(pages, flags & flag::READ_ONLY, true)
    }

    pub fn import_dma_buf(&mut self, file: BorrowedFd<'_>, flags: u64) -> Result<u32, Errno> {
        let pages = self.dma_buf(file)?;
        Ok(self.insert(pages, flags & flag::READ_ONLY, true))
    }

    /// Starts a free. [`Self::finish_free`] completes it, at once or when a timestamp retires.
    pub fn start_free(&mut self, id: u32) -> Result<(), Errno> {
        let object = self.objects.get_mut(&id).ok_or(Errno::EINVAL)?;
        if object.life != Life::Held {
            return Err(Errno::EBUSY);
        }
        object.life = Life::Pending;
        Ok(())
    }

    pub fn finish_free(&mut self, id: u32) {
        self.release(id, |object| object.life = Life::Freed);
    }

    pub fn map(&mut self, offset: u64, length: u64) -> Result<NonNull<u8>, Errno> {
        let id = u32::try_from(offset / PAGE).ok().filter(|_| offset.is_multiple_of(PAGE));
        let id = id.ok_or(Errno::EINVAL)?;
        let object = self.objects.get_mut(&id).filter(|object| !object.imported).ok_or(Errno::EINVAL)?;
        let (length, start) = (length.next_multiple_of(PAGE), object.pages.pointer());
        let cpu_map = object.flags & flag::CPU_MAP != 0;
        if length != object.footprint && (cpu_map || length != object.size) {
            return Err(Errno::ERANGE);
        }
        if object.mapped || cpu_map && object.address.is_some() {
            return Err(Errno::EBUSY);
        }
        object.mapped = true;
        self.by_address.insert(*object.address.get_or_insert(start.addr().get() as u64), id);
        self.mappings.insert(start.addr().get(), Mapping::Object(id));
        Ok(start)
    }

    pub fn map_dma_buf(&mut self, file: BorrowedFd<'_>, length: u64) -> Result<NonNull<u8>, Errno> {
        let pages = self.dma_buf(file)?;
        if !(1..=pages.view().len() as u64).contains(&length) {
            return Err(Errno::EINVAL);
        }
        let start = pages.pointer();
        if let Mapping::DmaBuf(all) =
            self.mappings.entry(start.addr().get()).or_insert(Mapping::DmaBuf(Vec::new()))
        {
            all.push(pages);
        }
        Ok(start)
    }

    pub fn has_mapped(&self, address: usize) -> bool {
        self.mappings.contains_key(&address)
    }

    pub fn unmap(&mut self, address: usize) {
        match self.mappings.remove(&address) {
            Some(Mapping::Object(id)) => self.release(id, |object| object.mapped = false),
            Some(Mapping::DmaBuf(mut all)) if all.len() > 1 => {
                all.pop();
                self.mappings.insert(address, Mapping::DmaBuf(all));
            }
            _ => {}
        }
    }

    /// `GPUOBJ_SYNC` of one object. Imports count as write-combined, and so are passed over.
    pub fn sync(&self, id: u32, op: Maintenance, range: Option<(u64, u64)>) -> Result<(), Errno> {
        let Ok(object) = self.get(id) else { return Ok(()) };
        let (offset, length) = range.unwrap_or((0, object.size));
        let end = offset.checked_add(length).filter(|&end| end <= object.size).ok_or(Errno::ERANGE)?;
        if !object.imported {
            object.pages.maintain(op, offset as usize..end as usize);
        }
        Ok(())
    }

    /// The process's own cache instructions, over some of its addresses.
    pub fn maintain(&self, op: CacheOp, range: Range<usize>) {
        let op = match op {
            CacheOp::Clean => Maintenance::Clean,
            CacheOp::Invalidate | CacheOp::Flush => Maintenance::CleanAndInvalidate,
        };
        let imports = self.imports.iter().filter_map(|(pages, _)| pages.upgrade());
        for pages in imports.chain(self.allocation_at(&range).cloned()) {
            let view = pages.view();
            let (start, end) = (range.start.max(view.start), range.end.min(view.end));
            if start < end {
                pages.maintain(op, start - view.start..end - view.start);
            }
        }
    }

    /// Reads bytes of one page as the GPU does.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<Protection, String> {
        let (object, offset) = self.translate(address)?;
        object.pages.read(offset, bytes);
        Ok(if object.flags & flag::READ_ONLY == 0 { Protection::ReadWrite } else { Protection::ReadOnly })
    }

    /// Writes bytes of one page as the GPU does.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), String> {
        let (object, offset) = self.translate(address)?;
        if object.flags & flag::READ_ONLY != 0 {
            return Err("the page is read-only".into());
        }
        object.pages.write(offset, bytes);
        Ok(())
    }

    /// Whether one object holds all of so many bytes.
    pub fn holds(&self, address: u64, length: u64) -> bool {
        self.room_at(address).is_some_and(|room| length <= room)
    }

    /// The bytes from an address to the end of its object.
    pub fn room_at(&self, address: u64) -> Option<u64> {
        self.translate(address).ok().map(|(object, offset)| object.size - offset as u64)
    }

    fn translate(&self, address: u64) -> Result<(&Object, usize), String> {
        let object = self.find(address).and_then(|id| self.get(id)).or(Err("nothing is mapped there"))?;
        Ok((object, (address - object.address.unwrap_or(address)) as usize))
    }

    fn insert(&mut self, pages: Arc<Pages>, flags: u64, imported: bool) -> u32 {
        self.last_id += 1;
        let size = pages.view().len() as u64;
        let footprint = if self.traits.guard_page { size + PAGE } else { size };
        // An address is never used twice, so a use after free always faults.
        let address = (flags & flag::CPU_MAP == 0).then_some(self.next_address);
        if let Some(address) = address {
            self.by_address.insert(address, self.last_id);
            self.next_address += size + PAGE;
        }
        let object =
            Object { pages, flags, size, footprint, address, imported, mapped: false, life: Life::Held };
        self.objects.insert(self.last_id, object);
        self.last_id
    }

    /// Gives up one hold on an object, and destroys it if that was the last.
    fn release(&mut self, id: u32, give_up: impl FnOnce(&mut Object)) {
        let Some(object) = self.objects.get_mut(&id) else { return };
        give_up(object);
        if object.life == Life::Freed && !object.mapped {
            self.allocated -= if object.imported { 0 } else { object.size };
            object.address.and_then(|address| self.by_address.remove(&address));
            self.objects.remove(&id);
        }
    }

    /// No process can make a dma-buf without a driver, so any file of whole pages stands in for one.
    fn dma_buf(&mut self, file: BorrowedFd<'_>) -> Result<Arc<Pages>, Errno> {
        let file = File::from(file.try_clone_to_owned().or(Err(Errno::EBADF))?);
        let whole_pages = |size: u64| size > 0 && size.is_multiple_of(PAGE);
        let status = file.metadata().ok().filter(|status| whole_pages(status.len())).ok_or(Errno::EINVAL)?;
        let identity = Some([status.dev(), status.ino()]);
        match self
            .imports
            .iter()
            .filter(|(_, other)| *other == identity)
            .find_map(|(pages, _)| pages.upgrade())
        {
            Some(pages) => Ok(pages),
            None => {
                let pages = Pages::of_file(&file, status.len() as usize, self.traits.caches_imports())?;
                Ok(self.remember(pages, identity))
            }
        }
    }

    fn remember(&mut self, pages: Pages, identity: Option<[u64; 2]>) -> Arc<Pages> {
        let pages = Arc::new(pages);
        self.imports.retain(|(pages, _)| pages.strong_count() > 0);
        self.imports.push((Arc::downgrade(&pages), identity));
        pages
    }
}
