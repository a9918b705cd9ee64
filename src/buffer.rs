//! GPU memory. The GPU can write it at any time, so it is only ever copied to and from, never borrowed.

use std::fmt;
use std::ops::Deref;

use crate::backend::Region;
use crate::{Device, Result};

/// Buffers start at multiples of this many bytes. A view at such an offset is a valid argument on any device.
pub const ALIGNMENT: u64 = 256;

/// A range of GPU memory. Clones and views share the memory, which lives as long as they or any work need it.
///
/// The GPU may be using it, so safe code can neither borrow it nor lend it memory of its own:
///
/// ```compile_fail,E0608
/// fn peek(buffer: &hcq::HostBuffer) -> u8 { buffer[0] }
/// ```
/// ```compile_fail,E0277
/// fn peek(memory: &hcq::SharedMemory) -> &[u8] { AsRef::<[u8]>::as_ref(memory) }
/// ```
/// ```compile_fail,E0133
/// fn lend(device: &hcq::Device, bytes: &mut [u8]) { device.import_host(bytes.into()); }
/// ```
/// ```compile_fail,E0277
/// fn lend(queue: &mut hcq::Queue, buffer: &hcq::Buffer, bytes: &mut [u8]) { queue.copy(bytes, buffer); }
/// ```
#[derive(Clone)]
pub struct Buffer {
    pub(crate) region: Region,
    device: Device,
}

impl Buffer {
    pub(crate) fn new(device: &Device, region: Region) -> Self {
        Self { region, device: device.clone() }
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.region.size
    }

    /// The device that it is on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// `size` of its bytes, from `offset`.
    pub fn view(&self, offset: u64, size: u64) -> Result<Self> {
        Ok(Self::new(&self.device, self.region.view(offset, size)?))
    }

    /// Writes bytes, after the work that [`Device::synchronize`] waits for and before any later work.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let (target, link) = (self.region.view(offset, bytes.len() as u64)?, self.device.link());
        link.await_relays()?;
        link.write(&target, bytes, None)
    }

    /// Reads bytes, after the work that [`Device::synchronize`] waits for.
    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let (source, link) = (self.region.view(offset, bytes.len() as u64)?, self.device.link());
        link.await_relays()?;
        link.read(&source, bytes)
    }

    /// Reads all of it.
    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size() as usize];
        self.read(0, &mut bytes)?;
        Ok(bytes)
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Buffer({} bytes on {})", self.size(), self.device.name())
    }
}

/// A [`Buffer`] that also has a host side, which is reached without waiting for the GPU.
///
/// On the Adreno the two sides are one memory behind the processor's cache; elsewhere they are two copies.
/// [`crate::Queue::flush`] shows the host side to the GPU, and [`crate::Queue::invalidate`] does the reverse.
#[derive(Debug, Clone)]
pub struct HostBuffer(pub(crate) Buffer);

impl HostBuffer {
    /// `size` of its bytes, from `offset`.
    pub fn view(&self, offset: u64, size: u64) -> Result<Self> {
        self.0.view(offset, size).map(Self)
    }

    /// Writes the host side.
    pub fn store(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let target = self.region.view(offset, bytes.len() as u64)?;
        self.device.link().check_process()?;
        if bytes.is_empty() { Ok(()) } else { self.device.link().backend.store(&target, bytes) }
    }

    /// Reads the host side.
    pub fn load(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let source = self.region.view(offset, bytes.len() as u64)?;
        self.device.link().check_process()?;
        if bytes.is_empty() { Ok(()) } else { self.device.link().backend.load(&source, bytes) }
    }
}

impl Deref for HostBuffer {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        &self.0
    }
}
