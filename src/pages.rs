//! Host memory that a driver or another process writes behind our back, and that is therefore never borrowed.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::ptr::{self, NonNull};

use memmap2::{MmapOptions, MmapRaw};
use parking_lot::RwLock;

use crate::error::require;
use crate::{Error, Result};

const PAGE_SIZE: usize = 4096;

pub(crate) struct Pages {
    bytes: NonNull<[u8]>,
    /// Keeps this process's own threads from racing.
    access: RwLock<()>,
    /// Absent if the pages are the caller's.
    _mapping: Option<MmapRaw>,
    pub(crate) file: Option<File>,
}

// SAFETY: the bytes belong to no thread, and are only ever copied, under the lock.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    pub(crate) fn zeroed(size: u64) -> Result<Self> {
        let mapping = MmapOptions::new().len(size as usize).map_anon();
        let exhausted = |cause| Error::OutOfMemory { size, detail: format!("on the host: {cause}") };
        Ok(Self::own(mapping.map_err(exhausted)?.into(), None))
    }

    /// The whole of a dma-buf, or of any file that can be mapped.
    pub(crate) fn map(mut file: File) -> io::Result<Self> {
        // An older kernel's dma-buf tells its size only to a seek.
        let size = match file.metadata()?.len() {
            0 => file.seek(SeekFrom::End(0))?,
            size => size,
        };
        if size == 0 {
            return Err(io::Error::other("it is empty"));
        }
        let map = |file: &File| MmapOptions::new().len(size as usize).map_raw(file);
        let mapping = map(&file)?;
        let mapping = reopen(&file).and_then(|twin| map(&twin)).unwrap_or(mapping);
        Ok(Self::own(mapping, Some(file)))
    }

    /// # Safety
    ///
    /// The bytes must stay mapped and writable, with no Rust reference into them, until the result is dropped.
    pub(crate) unsafe fn borrow(bytes: NonNull<[u8]>) -> Result<Self> {
        let (start, length) = (bytes.addr().get(), bytes.len());
        require!(
            length > 0 && (start | length).is_multiple_of(PAGE_SIZE),
            "cannot import {length} bytes at {start:#x}: both must be multiples of {PAGE_SIZE}, and not zero"
        );
        Ok(Self { bytes, access: RwLock::new(()), _mapping: None, file: None })
    }

    fn own(mapping: MmapRaw, file: Option<File>) -> Self {
        let start = NonNull::new(mapping.as_mut_ptr()).expect("nothing is mapped at null");
        let bytes = NonNull::slice_from_raw_parts(start, mapping.len());
        Self { bytes, access: RwLock::new(()), _mapping: Some(mapping), file }
    }

    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// All that is mapped, up to the end of the last page.
    pub(crate) fn whole(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.bytes.cast(), self.size().next_multiple_of(PAGE_SIZE))
    }

    /// The address of a range, which must lie inside.
    pub(crate) fn address(&self, range: Range<usize>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.size(), "{range:?} lies outside its pages");
        self.bytes.as_ptr().cast::<u8>().wrapping_add(range.start)
    }

    pub(crate) fn store(&self, offset: usize, bytes: &[u8]) {
        let (target, _writing) = (self.address(offset..offset + bytes.len()), self.access.write());
        // SAFETY: the range is mapped, and no reference such as `bytes` points into it.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), target, bytes.len()) }
    }

    pub(crate) fn load(&self, offset: usize, bytes: &mut [u8]) {
        let (source, _reading) = (self.address(offset..offset + bytes.len()), self.access.read());
        // SAFETY: as for `store`, and any value is valid for a byte.
        unsafe { ptr::copy_nonoverlapping(source, bytes.as_mut_ptr(), bytes.len()) }
    }

    /// Brings the processor's cache in step with the other devices that use a dma-buf.
    pub(crate) fn sync(&self) {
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

/// The same file under another open file description. A dma-buf cannot be opened again, and need not be.
///
/// kgsl takes any mapping whose description is still open for a dma-buf, and refuses it if it is none.
fn reopen(file: &File) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    if file.metadata()?.is_file() {
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
        return File::options().read(true).write(true).open(format!("/proc/self/fd/{descriptor}"));
    }
    _ = file;
    Err(io::ErrorKind::Unsupported.into())
}
