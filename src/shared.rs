//! Memory that other processes can map. They can write it at any time, so it is copied, never borrowed.

use std::fmt;
use std::fs::File;
use std::io;
#[cfg(unix)]
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;

use crate::Result;
use crate::error::{invalid, require};
use crate::pages::Pages;

/// Memory behind a descriptor: shared memory, a dma-buf or an ION buffer.
///
/// It belongs to no device. [`crate::Device::import`] shows it to a GPU. Clones share it.
#[derive(Clone)]
pub struct SharedMemory(pub(crate) Arc<Pages>);

impl SharedMemory {
    /// Allocates zeroed memory. Send its descriptor to whoever is to map it.
    pub fn new(size: u64) -> Result<Self> {
        let memory = anonymous_file(size).and_then(Self::map);
        memory.map_err(|cause| invalid!("cannot allocate {size} bytes of shared memory: {cause}"))
    }

    /// Maps all that a descriptor refers to. The descriptor may be closed afterwards.
    ///
    /// As with any mapping, a process that then truncates the file raises `SIGBUS` in this one.
    #[cfg(unix)]
    pub fn open(descriptor: impl AsFd) -> Result<Self> {
        let descriptor = descriptor.as_fd();
        let memory = descriptor.try_clone_to_owned().map(File::from).and_then(Self::map);
        memory.map_err(|cause| {
            invalid!("cannot map descriptor {} for reading and writing: {cause}", descriptor.as_raw_fd())
        })
    }

    fn map(file: File) -> io::Result<Self> {
        Pages::map(file).map(|pages| Self(pages.into()))
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.0.size() as u64
    }

    /// Copies bytes in. A GPU sees them after a [`crate::Queue::flush`].
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.check(offset, bytes.len()).map(|()| self.0.store(offset as usize, bytes))
    }

    /// Copies bytes out. What a GPU wrote is there after a [`crate::Queue::invalidate`].
    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.check(offset, bytes.len()).map(|()| self.0.load(offset as usize, bytes))
    }

    fn check(&self, offset: u64, length: usize) -> Result<()> {
        let size = self.size();
        require!(
            offset.saturating_add(length as u64) <= size,
            "{length} bytes at offset {offset} lie outside shared memory of {size} bytes"
        );
        Ok(())
    }
}

impl PartialEq for SharedMemory {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[cfg(unix)]
impl AsFd for SharedMemory {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.file.as_ref().expect("it was mapped from a file").as_fd()
    }
}

impl fmt::Debug for SharedMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "SharedMemory({} bytes)", self.size())
    }
}

/// It is sealed, so that no receiver can truncate it under a mapping.
#[cfg(target_os = "linux")]
fn anonymous_file(size: u64) -> io::Result<File> {
    use nix::fcntl::{FcntlArg, SealFlag, fcntl};
    use nix::sys::memfd::{MFdFlags, memfd_create};

    let file = File::from(memfd_create(c"hcq", MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?);
    file.set_len(size)?;
    fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_SEAL))?;
    Ok(file)
}

#[cfg(not(target_os = "linux"))]
fn anonymous_file(size: u64) -> io::Result<File> {
    tempfile::tempfile().and_then(|file| file.set_len(size).map(|()| file))
}
