//! Memory that the kernel has mapped for the GPU, and the processor's bounds-checked view of it.
//!
//! The GPU may write it at any time, so it is reached through raw pointers only, never as a slice.

#![allow(unsafe_code)]

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use nix::errno::Errno;
use parking_lot::RwLock;

use crate::abi::{self, MemoryFlags, PAGE_SIZE, SyncRange, TimestampEvent};
use crate::error::require;
use crate::ioctl::{Handle, Kgsl};
use crate::{CACHE_LINE, CacheOp, Error, Memory, Result, Source};

/// How the processor caches an allocation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum CacheMode {
    /// Not cached, with stores gathered: fast to write, slow to read.
    #[default]
    WriteCombine = abi::CACHEMODE_WRITECOMBINE,
    /// Every access goes to memory by itself.
    Uncached = abi::CACHEMODE_UNCACHED,
    /// On aarch64 the kernel gives [`Self::WriteBack`] instead.
    WriteThrough = abi::CACHEMODE_WRITETHROUGH,
    /// Cached: fast both ways, but it needs [`Device::sync`](crate::Device::sync).
    WriteBack = abi::CACHEMODE_WRITEBACK,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Origin {
    Allocated(CacheMode),
    DmaBuf,
    Host,
}

/// The kernel's record of some memory, which is freed on drop.
struct Entry {
    kgsl: Arc<Kgsl>,
    handle: Handle,
    busy_until: Option<TimestampEvent>,
}

impl Entry {
    fn new(kgsl: &Arc<Kgsl>, handle: Handle) -> Self {
        Self { kgsl: kgsl.clone(), handle, busy_until: None }
    }

    fn map(&self, source: Source<'_>, length: usize) -> Result<NonNull<[u8]>> {
        let start =
            self.kgsl.system.mmap(source, length).map_err(|errno| Error::System { call: "mmap", errno })?;
        Ok(NonNull::slice_from_raw_parts(start, length))
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let freed = match self.busy_until {
            Some(event) => self.kgsl.free_after(self.handle, event),
            None => self.kgsl.free(self.handle),
        };
        if let Err(error) = freed {
            log::warn!("{:?} stays allocated until the device is closed: {error}", self.handle);
        }
    }
}

pub struct Object {
    entry: Entry,
    origin: Origin,
    /// At least `size` bytes. Any more are padding or a guard page.
    mapping: NonNull<[u8]>,
    /// Keeps this process's own threads from racing.
    access: RwLock<()>,
    pub address: u64,
    pub size: usize,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Object {}
// SAFETY: the bytes are only ever copied through raw pointers, under the lock, and any value is valid for them.
unsafe impl Sync for Object {}

impl Object {
    pub fn allocate(kgsl: &Arc<Kgsl>, size: usize, mode: CacheMode) -> Result<Self> {
        if size > Memory::MAX_SIZE {
            return Err(Error::OutOfMemory(size));
        }
        let exhausted = |error| match error {
            Error::System { errno: Errno::ENOMEM, .. } => Error::OutOfMemory(size),
            other => other,
        };
        let flags = MemoryFlags::USE_CPU_MAP.bits()
            | PAGE_SIZE.ilog2() << abi::MEMALIGN_SHIFT
            | (mode as u32) << abi::CACHEMODE_SHIFT;
        let granted =
            kgsl.allocate(size.max(1).next_multiple_of(PAGE_SIZE) as u64, flags).map_err(exhausted)?;
        let entry = Entry::new(kgsl, Handle::Id(granted.id));
        let source = Source::Device(u64::from(granted.id) * PAGE_SIZE as u64);
        let mapping = entry.map(source, size.max(granted.mmapsize as usize)).map_err(exhausted)?;
        let address = mapping.addr().get() as u64;
        let mut object =
            Self { entry, origin: Origin::Allocated(mode), mapping, access: RwLock::new(()), address, size };
        // The kernel drops a flag that it does not support, and says nothing.
        if !MemoryFlags::from_bits_retain(granted.flags as u32).contains(MemoryFlags::USE_CPU_MAP) {
            object.address = kgsl.object_info(granted.id)?.gpuaddr;
        }
        Ok(object)
    }

    pub fn import_dma_buf(kgsl: &Arc<Kgsl>, file: BorrowedFd<'_>) -> Result<Self> {
        let id = kgsl.import_dma_buf(file)?;
        let entry = Entry::new(kgsl, Handle::Id(id));
        let info = kgsl.object_info(id)?;
        let mapping = entry.map(Source::DmaBuf(file), info.size as usize)?;
        Ok(Self {
            entry,
            origin: Origin::DmaBuf,
            mapping,
            access: RwLock::new(()),
            address: info.gpuaddr,
            size: mapping.len(),
        })
    }

    /// # Safety
    ///
    /// As for [`Device::import_host`](crate::Device::import_host).
    pub unsafe fn import_host(kgsl: &Arc<Kgsl>, mapping: NonNull<[u8]>) -> Result<Self> {
        // SAFETY: the caller lends the bytes.
        let address = unsafe { kgsl.import_host(mapping) }?;
        let entry = Entry::new(kgsl, Handle::Address(address));
        Ok(Self {
            entry,
            origin: Origin::Host,
            mapping,
            access: RwLock::new(()),
            address,
            size: mapping.len(),
        })
    }

    /// Has the kernel keep the memory, once this is dropped, until a submission has retired.
    pub fn keep_until(&mut self, event: Option<TimestampEvent>) {
        self.entry.busy_until = event;
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let (target, _writing) = (self.bytes(offset, bytes.len())?, self.access.write());
        if self.is_cached() {
            // A line is written out whole, so one that is only partly overwritten must not be stale.
            for edge in [offset, offset + bytes.len()] {
                if !edge.is_multiple_of(CACHE_LINE) && edge < self.size {
                    // SAFETY: the byte lies within the mapping.
                    unsafe { self.entry.kgsl.system.maintain_cache(CacheOp::Flush, self.bytes(edge, 1)?) };
                }
            }
        }
        // SAFETY: `target` is that many mapped bytes, which no reference such as `bytes` can overlap.
        unsafe { self.copy(NonNull::from(bytes).cast(), target.cast(), bytes.len()) };
        Ok(())
    }

    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let (source, _reading) = (self.bytes(offset, bytes.len())?, self.access.read());
        // SAFETY: `source` is that many mapped bytes, which no reference such as `bytes` can overlap.
        unsafe { self.copy(source.cast(), NonNull::from(bytes).cast(), source.len()) };
        Ok(())
    }

    /// One aligned word, for loads and stores only: exchanges need cached memory.
    pub fn word(&self, offset: usize) -> &AtomicU32 {
        let word = self.bytes(offset, size_of::<u32>()).ok().map(NonNull::cast::<u32>);
        let word = word.filter(|word| word.is_aligned()).expect("the driver's own offsets are valid");
        // SAFETY: the word is aligned and mapped for as long as `self` is borrowed, and the driver never copies it.
        unsafe { AtomicU32::from_ptr(word.as_ptr()) }
    }

    /// Maintains the cache over a range, or returns the record with which the kernel will.
    pub fn sync(&self, op: CacheOp, range: Range<usize>) -> Result<Option<SyncRange>> {
        let bytes = self.bytes(range.start, range.len())?;
        match (self.origin, self.entry.handle) {
            _ if range.is_empty() || !self.is_cached() => Ok(None),
            (Origin::Allocated(_), Handle::Id(id)) => {
                let op = match op {
                    CacheOp::Clean => abi::GPUMEM_CACHE_CLEAN,
                    CacheOp::Invalidate => abi::GPUMEM_CACHE_INV,
                    CacheOp::Flush => abi::GPUMEM_CACHE_FLUSH,
                };
                let (offset, length) = (range.start as u64, range.len() as u64);
                Ok(Some(SyncRange { offset, length, id, op: op | abi::GPUMEM_CACHE_RANGE }))
            }
            // The kernel files every import as write-combined, whatever its mapping, and so would skip it.
            _ => {
                // SAFETY: the bytes lie within the mapping.
                unsafe { self.entry.kgsl.system.maintain_cache(op, bytes) };
                Ok(None)
            }
        }
    }

    fn is_cached(&self) -> bool {
        !matches!(self.origin, Origin::Allocated(CacheMode::WriteCombine | CacheMode::Uncached))
    }

    fn bytes(&self, offset: usize, length: usize) -> Result<NonNull<[u8]>> {
        let inside = offset.checked_add(length).is_some_and(|end| end <= self.size);
        require!(inside, "{length} bytes at offset {offset} do not fit in memory of {} bytes", self.size);
        // SAFETY: the offset is at most `size`, which is within the mapping.
        Ok(NonNull::slice_from_raw_parts(unsafe { self.mapping.cast().add(offset) }, length))
    }

    /// # Safety
    ///
    /// Both pointers must be valid for `length` bytes, and not overlap.
    unsafe fn copy(&self, source: NonNull<u8>, target: NonNull<u8>, length: usize) {
        // SAFETY: every access is within the `length` bytes that the caller vouches for.
        unsafe {
            if self.origin == Origin::Allocated(CacheMode::Uncached) {
                // aarch64 maps this as device memory, where the unaligned accesses of `memcpy` fault.
                (0..length)
                    .for_each(|index| target.add(index).write_volatile(source.add(index).read_volatile()));
            } else {
                source.copy_to_nonoverlapping(target, length);
            }
        }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        if self.origin != Origin::Host {
            // SAFETY: this is the whole of a mapping that we made, and no pointer into it outlives `self`.
            unsafe { self.entry.kgsl.system.munmap(self.mapping) };
        }
    }
}
