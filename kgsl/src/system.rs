//! Everything that this crate asks of the operating system, and the real thing behind it.

#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::ptr::NonNull;

use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::mman::{self, MapFlags, ProtFlags};
use nix::sys::stat::Mode;

use crate::{CacheOp, Error, Result, cache};

/// What a mapping shows.
#[derive(Debug, Clone, Copy)]
pub enum Source<'a> {
    /// The kgsl descriptor from this offset, which names one of its objects.
    Device(u64),
    /// A dma-buf, from its start.
    DmaBuf(BorrowedFd<'a>),
}

/// An open kgsl descriptor, and the processor's data cache.
///
/// # Safety
///
/// What [`Self::mmap`] returns must be page-aligned, and valid for reads and writes of the whole
/// length until it is given to [`Self::munmap`].
pub unsafe trait System: Send + Sync {
    /// Makes one request. The argument is written back only on success.
    ///
    /// # Safety
    ///
    /// `argument` must be the structure that `request` names, and each pointer in it must be valid for
    /// what the request does with it. `MAP_USER_MEM` keeps its pointer after the call.
    unsafe fn ioctl(&self, request: u32, argument: &mut [u8]) -> Result<(), Errno>;

    /// Maps memory shared, readable and writable, at an address of the system's choice.
    fn mmap(&self, source: Source<'_>, length: usize) -> Result<NonNull<u8>, Errno>;

    /// Ends a mapping.
    ///
    /// # Safety
    ///
    /// `bytes` must be one whole mapping made by [`Self::mmap`], and is not to be used again.
    unsafe fn munmap(&self, bytes: NonNull<[u8]>);

    /// Cleans or invalidates cache lines with no system call. kgsl does neither for imported memory.
    ///
    /// # Safety
    ///
    /// `bytes` must be mapped and writable.
    unsafe fn maintain_cache(&self, op: CacheOp, bytes: NonNull<[u8]>);
}

/// A real device node.
#[derive(Debug)]
pub struct Node(OwnedFd);

impl Node {
    /// Where the node of the GPU is.
    pub const PATH: &str = "/dev/kgsl-3d0";

    /// Opens a node for reading and writing.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let opened = fcntl::open(path, OFlag::O_RDWR | OFlag::O_CLOEXEC, Mode::empty());
        opened.map(Self).map_err(|errno| Error::Open { path: path.to_owned(), errno })
    }
}

// SAFETY: mappings come straight from `mmap(2)`, with both permissions, and only `munmap` ends them.
unsafe impl System for Node {
    unsafe fn ioctl(&self, request: u32, argument: &mut [u8]) -> Result<(), Errno> {
        // SAFETY: the caller vouches for the argument's type and for the pointers in it.
        Errno::result(unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, argument.as_mut_ptr()) })
            .map(drop)
    }

    fn mmap(&self, source: Source<'_>, length: usize) -> Result<NonNull<u8>, Errno> {
        let (file, offset) = match source {
            Source::Device(offset) => (self.0.as_fd(), offset.try_into().or(Err(Errno::EINVAL))?),
            Source::DmaBuf(file) => (file, 0),
        };
        let length = length.try_into().or(Err(Errno::EINVAL))?;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: with no fixed address, the new mapping replaces no other.
        unsafe { mman::mmap(None, length, access, MapFlags::MAP_SHARED, file, offset) }.map(NonNull::cast)
    }

    unsafe fn munmap(&self, bytes: NonNull<[u8]>) {
        // SAFETY: the caller gives up a whole mapping.
        if let Err(errno) = unsafe { mman::munmap(bytes.cast(), bytes.len()) } {
            log::warn!("munmap of {} bytes failed: {errno}", bytes.len());
        }
    }

    unsafe fn maintain_cache(&self, op: CacheOp, bytes: NonNull<[u8]>) {
        // SAFETY: the caller vouches that the bytes are mapped.
        unsafe { cache::maintain(op, bytes) }
    }
}
