//! Host memory that a driver reads and writes behind our back, and that is therefore never borrowed.

#![allow(unsafe_code)]

use std::fs::File;
use std::ops::Range;
use std::ptr::{self, NonNull};

use memmap2::{MmapOptions, MmapRaw};

use crate::error::require;
use crate::{Error, Result};

const PAGE_SIZE: usize = 4096;

pub(super) struct Pages {
    bytes: NonNull<[u8]>,
    /// Absent if the pages are the caller's.
    _mapping: Option<MmapRaw>,
    file: Option<File>,
}

// SAFETY: the bytes belong to no thread, and are only ever copied.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    pub(super) fn zeroed(size: u64) -> Result<Self> {
        let mapping = MmapOptions::new().len(size as usize).map_anon();
        let exhausted = |cause| Error::OutOfMemory { size, detail: format!("on the host: {cause}") };
        Ok(Self::own(mapping.map_err(exhausted)?.into(), None))
    }

    /// The whole of a dma-buf, or of any file that can be mapped.
    #[cfg(unix)]
    pub(super) fn map(descriptor: std::os::fd::BorrowedFd<'_>) -> Result<Self> {
        let refuse =
            |cause| crate::error::invalid!("cannot map the descriptor to read and write it: {cause}");
        let file = File::from(descriptor.try_clone_to_owned().map_err(refuse)?);
        let mapping = MmapRaw::map_raw(&file).map_err(refuse)?;
        require!(mapping.len() > 0, "cannot import the descriptor: it holds no bytes");
        Ok(Self::own(mapping, Some(file)))
    }

    /// # Safety
    ///
    /// The bytes must stay mapped and writable, with no Rust reference into them, until the result is dropped.
    pub(super) unsafe fn borrow(bytes: NonNull<[u8]>) -> Result<Self> {
        let (start, length) = (bytes.addr().get(), bytes.len());
        require!(
            length > 0 && (start | length).is_multiple_of(PAGE_SIZE),
            "cannot import {length} bytes at {start:#x}: both must be multiples of {PAGE_SIZE}, and not zero"
        );
        Ok(Self { bytes, _mapping: None, file: None })
    }

    fn own(mapping: MmapRaw, file: Option<File>) -> Self {
        let start = NonNull::new(mapping.as_mut_ptr()).expect("nothing is mapped at null");
        Self { bytes: NonNull::slice_from_raw_parts(start, mapping.len()), _mapping: Some(mapping), file }
    }

    pub(super) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The address of a range, which must lie inside.
    pub(super) fn address(&self, range: Range<usize>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.size(), "{range:?} lies outside its pages");
        self.bytes.as_ptr().cast::<u8>().wrapping_add(range.start)
    }

    pub(super) fn store(&self, offset: usize, bytes: &[u8]) {
        let target = self.address(offset..offset + bytes.len());
        // SAFETY: the range is mapped, and no reference such as `bytes` points into it.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), target, bytes.len()) }
    }

    pub(super) fn load(&self, offset: usize, bytes: &mut [u8]) {
        let source = self.address(offset..offset + bytes.len());
        // SAFETY: as for `store`.
        unsafe { ptr::copy_nonoverlapping(source, bytes.as_mut_ptr(), bytes.len()) }
    }

    /// Brings the processor's cache in step with the other devices that use a dma-buf.
    pub(super) fn sync(&self) {
        #[cfg(target_os = "linux")]
        if let Some(file) = &self.file {
            const READ_AND_WRITE: u64 = 3;
            const END: u64 = 4;
            nix::ioctl_write_ptr!(dma_buf_sync, b'b', 0, u64);
            // Ending an access cleans the cache, and starting the next invalidates it.
            for flags in [READ_AND_WRITE | END, READ_AND_WRITE] {
                // SAFETY: the request only reads the flags. Any other file refuses it, and needs none.
                _ = unsafe { dma_buf_sync(std::os::fd::AsRawFd::as_raw_fd(file), &flags) };
            }
        }
    }
}
