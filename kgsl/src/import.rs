//! Lends the GPU memory that something else allocated.
//!
//! The kernel answers a bad import with a bare `EFAULT` or `EINVAL`, and answers a pointer into a dma-buf
//! with the address of that buffer's start. So imports are checked here first.

#![allow(unsafe_code)]

use std::fs;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::NonNull;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::abi::PAGE_SIZE;
use crate::error::require;
use crate::object::Object;
use crate::{CacheOp, Device, Error, Memory, Result};

impl Device {
    /// Imports and maps the whole of a dma-buf or ION buffer. The descriptor may be closed afterwards.
    ///
    /// The processor may cache it, so use [`Self::sync`] around each use by the GPU.
    pub fn import_dma_buf(&self, file: impl AsFd) -> Result<Memory> {
        let file = file.as_fd();
        let flags = fcntl(file, FcntlArg::F_GETFL).map_err(|errno| Error::System { call: "fcntl", errno })?;
        let writable = OFlag::from_bits_retain(flags) & OFlag::O_ACCMODE == OFlag::O_RDWR;
        require!(
            writable,
            "cannot import descriptor {}: it is not open for reading and writing",
            file.as_raw_fd()
        );
        self.adopt(Object::import_dma_buf(&self.context.kgsl, file).map_err(|error| match error.errno() {
            Some(Errno::EINVAL) => {
                Error::Invalid(format!("descriptor {} is not a dma-buf: {error}", file.as_raw_fd()))
            }
            _ => error,
        })?)
    }

    /// Imports whole pages of this process's own writable memory.
    ///
    /// The processor caches them, so use [`Self::sync`] around each use by the GPU.
    ///
    /// # Safety
    ///
    /// The bytes must stay mapped, and no Rust reference may point into them, until the result has been
    /// dropped and all work submitted before that has finished.
    pub unsafe fn import_host(&self, bytes: NonNull<[u8]>) -> Result<Memory> {
        let (start, length) = (bytes.addr().get(), bytes.len());
        let refuse = |reason| Error::Invalid(format!("cannot import {length} bytes at {start:#x}: {reason}"));
        if length == 0 || !start.is_multiple_of(PAGE_SIZE) || !length.is_multiple_of(PAGE_SIZE) {
            return Err(refuse(format!("both must be multiples of {PAGE_SIZE}, and not zero")));
        }
        let maps =
            fs::read("/proc/self/maps").map_err(|error| refuse(format!("/proc/self/maps: {error}")))?;
        check_writable(&String::from_utf8_lossy(&maps), start..start.saturating_add(length))
            .map_err(refuse)?;
        // SAFETY: the caller's promise is the one that this needs.
        self.adopt(unsafe { Object::import_host(&self.context.kgsl, bytes) }?)
    }

    /// Cleans a new import, so that no older store can later be evicted over what the GPU writes.
    fn adopt(&self, object: Object) -> Result<Memory> {
        let memory = Memory { object, context: self.context.clone() };
        self.sync(CacheOp::Clean, [(&memory, 0..memory.size())])?;
        Ok(memory)
    }
}

/// Walks the text of `/proc/self/maps`, which is sorted by address, over a range.
fn check_writable(maps: &str, mut rest: Range<usize>) -> Result<(), String> {
    let regions = maps.lines().filter_map(|line| {
        let (start, line) = line.split_once('-')?;
        let (end, details) = line.split_once(' ')?;
        Some((usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?, details))
    });
    for (region, details) in regions {
        if !region.contains(&rest.start) {
            continue;
        }
        if !details.starts_with("rw") {
            return Err(format!("the page at {:#x} is read-only or inaccessible", rest.start));
        }
        if details.contains("anon_inode:dmabuf") || details.contains(" /dmabuf:") {
            return Err("they are part of a dma-buf, which is imported by its descriptor".to_owned());
        }
        rest.start = region.end;
        if rest.is_empty() {
            return Ok(());
        }
    }
    Err(format!("nothing is mapped at {:#x}", rest.start))
}
