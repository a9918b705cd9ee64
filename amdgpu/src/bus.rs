//! What the driver needs from whatever lies between the host and the GPU.
//!
//! The host reaches the GPU through its BARs, a word at a time and slowly. The GPU cannot reach the
//! host at all, so bulk data meets in a staging memory that belongs to the bus, and every wait is a poll.

use std::error::Error;
use std::time::Duration;

/// A PCI base address register of the GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bar {
    /// BAR0: the start of VRAM, or all of it.
    Vram,
    /// BAR2: the doorbells.
    Doorbells,
    /// BAR5: the registers.
    Registers,
}

/// Where the GPU finds the bus's own memory, as PCIe addresses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Windows {
    /// The staging memory, of [`STAGING_SIZE`] bytes.
    pub staging: u64,
    /// A word that the GPU may write at any time, and [`Bus::read_fence`] reads.
    pub fence: u64,
    /// A word whose writing releases the download that [`Bus::arm_download`] prepared.
    pub download_trigger: u64,
}

/// The size of the staging memory.
pub const STAGING_SIZE: usize = 512 << 10;
/// Uploads start at multiples of this offset in the staging memory.
pub const SLOT_SIZE: usize = 16 << 10;
/// Uploads and downloads move whole sectors of this size.
pub const SECTOR_SIZE: usize = 512;

/// What the bus knows about itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Health {
    /// Millivolts and milliamperes, if it can measure them.
    pub supply: Option<(u16, i16)>,
    /// Whether the PCIe link is up.
    pub link_up: bool,
}

/// A failure of the bus. The cause is the bus's own error type.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct BusError(pub Box<dyn Error + Send + Sync>);

/// A path to one GPU. Offsets count bytes, and those into a BAR are multiples of 4.
///
/// Calls take effect in the order in which they are made, except that an upload may land late.
pub trait Bus: Send {
    /// The size of `bar` in bytes.
    fn bar_size(&self, bar: Bar) -> u64;

    /// Reads consecutive words. A run costs no more transfers than a single word, unless a download is armed.
    fn read(&mut self, bar: Bar, offset: u64, words: &mut [u32]) -> Result<(), BusError>;

    /// Writes consecutive words, lowest first. One word costs one transfer, and a longer run two.
    fn write(&mut self, bar: Bar, offset: u64, words: &[u32]) -> Result<(), BusError>;

    /// Allows or forbids the GPU to start transactions of its own.
    fn set_bus_master(&mut self, enabled: bool) -> Result<(), BusError>;

    /// Lets time pass on the hardware.
    fn pause(&mut self, duration: Duration);

    /// Says that the next read repeats a poll which failed, so that its transfers are counted apart.
    fn repeat_poll(&mut self);

    /// Where the GPU finds the bus's memory.
    fn windows(&self) -> Windows;

    /// Sends `bytes` to the staging memory at `offset`, a multiple of [`SLOT_SIZE`], padded with zeros to
    /// whole sectors. They land in order, but perhaps only after this returns.
    fn upload(&mut self, offset: usize, bytes: &[u8]) -> Result<(), BusError>;

    /// Prepares to take `len` bytes from the start of the staging memory. Every upload must have landed.
    fn arm_download(&mut self, len: usize) -> Result<(), BusError>;

    /// Waits for the GPU to write [`Windows::download_trigger`], then fills `bytes`, whose length was armed.
    /// Returns `false` if nothing came within `timeout`; the download then stays armed.
    fn download(&mut self, bytes: &mut [u8], timeout: Duration) -> Result<bool, BusError>;

    /// Reads the lowest byte of [`Windows::fence`] in one transfer. More than a byte could be read half-written.
    fn read_fence(&mut self) -> Result<u8, BusError>;

    /// Sets the lowest byte of [`Windows::fence`].
    fn write_fence(&mut self, value: u8) -> Result<(), BusError>;

    /// Gives up on any later transfer after `limit`, or with `None` goes back to the usual deadlines.
    fn hurry(&mut self, _limit: Option<Duration>) {}

    /// Measures the supply, and looks at the link.
    fn health(&mut self) -> Result<Health, BusError> {
        Ok(Health { supply: None, link_up: true })
    }

    /// Reads one word.
    fn read_word(&mut self, bar: Bar, offset: u64) -> Result<u32, BusError> {
        let mut word = [0];
        self.read(bar, offset, &mut word)?;
        Ok(word[0])
    }
}
